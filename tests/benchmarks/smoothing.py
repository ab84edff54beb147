"""Deciding radius 0.25 at σ = 0.25 and α = 0.001 with a cap of 100,000 samples, beside ART.

ART takes as long on every image, so it is timed on a few and scaled. Needs
CLASSGUARD_REFERENCE_DATA, and `pip install adversarial-robustness-toolbox statsmodels`.
"""

import click
import numpy as np
import torch
from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing
from reference import GPU, cifar10, load, timed

from classguard import certify

SIGMA, CAP, ALPHA = 0.25, 100_000, 0.001


@click.command(help=__doc__)
@click.option("--count", default=200)
@click.option("--peer-count", default=2)
@click.option("--peer-batch", default=4096 if GPU else 128)
@click.option("--agree-count", default=30, help="Images on which --fixed is compared with ART.")
def main(count, peer_count, peer_batch, agree_count):
    (images, labels, _), model = cifar10(), load("resnet20_noise")
    images, labels = images[7000 : 7000 + count], labels[7000 : 7000 + count]
    peer = PyTorchRandomizedSmoothing(
        model,
        torch.nn.CrossEntropyLoss(),
        (3, 32, 32),
        10,
        device_type="gpu" if GPU else "cpu",
        sample_size=100,
        scale=SIGMA,
        alpha=ALPHA,
    )
    result, ours = timed(lambda: certify(model, (images, labels), SIGMA, radius=0.25))
    _, theirs = timed(lambda: peer.certify(images[:peer_count].numpy(), CAP, peer_batch))
    samples, ours, theirs = 100 + result.records.draws.mean(), ours / count, theirs / peer_count
    print(
        f"{samples:,.0f} samples an image, {(CAP + 100) / samples:.1f}× fewer than --fixed; "
        f"{ours:.2f} s against {theirs:.1f} s an image, {theirs / ours:.1f}×; "
        f"certified accuracy {result.certified_accuracy(0.25):.1%}",
        flush=True,
    )
    few = images[:agree_count]
    fixed = certify(model, few, SIGMA, samples=1000, fixed=True)
    predictions, radii = peer.certify(few.numpy(), 1000, peer_batch)
    gaps = np.nan_to_num(fixed.radii()) - radii
    print(
        f"--fixed less ART at 1,000 samples: radius {gaps.mean():+.4f} ± "
        f"{gaps.std() / len(gaps) ** 0.5:.4f}, at most {np.abs(gaps).max():.3f}; "
        f"{(fixed.predictions() == predictions).sum()} of {len(few)} predictions alike"
    )


if __name__ == "__main__":
    main()
