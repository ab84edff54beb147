"""The protection table beside torchattacks, on the same model, images and machine.

Needs CLASSGUARD_REFERENCE_DATA, and `pip install --no-deps torchattacks`.
"""

import math
from functools import partial

import click
import numpy as np
import torch
import torchattacks
from reference import MODELS, cifar10, load, timed

from classguard import protect

SIZES = [level / 255 for level in (2, 4, 8, 16, 32)]
STEPS = 30


def peer_rejections(model, images, target, batch_size):
    """The paper's procedure. Like ours, it skips the images that are predicted protected."""
    counts = np.zeros(len(SIZES), int)
    with torch.no_grad():
        outside = torch.cat([model(part).argmax(1) != target for part in images.split(batch_size)])
    for batch in images[outside].split(batch_size):
        for column, eps in enumerate(SIZES):
            attack = torchattacks.PGD(model, eps, eps / math.sqrt(STEPS), STEPS)
            attack.set_mode_targeted_by_label(quiet=True)
            points = attack(batch, torch.full((len(batch),), target))
            with torch.no_grad():
                counts[column] += int((model(points).argmax(1) == target).sum())
    return counts.tolist()


@click.command(help=__doc__)
@click.option("--model", "names", multiple=True, default=list(MODELS))
@click.option("--protect", "classes", multiple=True, default=["bird", "ship"])
@click.option("--first", default=5000, help="The position of the first test image.")
@click.option("--count", default=512)
@click.option("--peer-batch", default=64)
def main(names, classes, first, count, peer_batch):
    images, labels, class_names = cifar10()
    images, labels = images[first : first + count], labels[first : first + count]
    for name in names:
        model = load(name)
        for protected in classes:
            target = class_names.index(protected)
            torch.manual_seed(0)
            # The whole call: set-up, check, search, float32 verdicts and the run file. It is timed
            # before and after the peer, so that a drift in the machine's speed evens out.
            call = partial(protect, model, (images, labels), target, eps=SIZES, device="cpu")
            result, before = timed(call)
            theirs, peer = timed(partial(peer_rejections, model, images, target, peer_batch))
            seconds = (before + timed(call)[1]) / 2, peer
            ours = [int(result.rejected(eps).sum()) for eps in SIZES]
            assert result.metrics(SIZES[0]).inconclusive == 0
            print(
                f"{name}, {protected}: {seconds[0]:.1f} s against {seconds[1]:.1f} s, "
                f"{seconds[1] / seconds[0]:.1f}×; {result.records.steps.mean():.1f} gradients an "
                f"image; rejected {ours} against {theirs}",
                flush=True,
            )


if __name__ == "__main__":
    main()
