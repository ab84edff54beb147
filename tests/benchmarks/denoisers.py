"""Certified accuracy of ResNet-56 at σ = 0.25 with no denoiser, DnCNN and diffusion.

Needs CLASSGUARD_REFERENCE_DATA, and downloads the diffusion model.
"""

from functools import partial

import click
from reference import ROOT, cifar10, load, timed

from classguard import certify

DENOISERS = {
    "none": None,
    "DnCNN": ROOT / "models/dncnn_color_sigma60to70.pt",
    "diffusion": "hf:google/ddpm-cifar10-32",
}
RADII = (0.125, 0.25)


@click.command(help=__doc__)
@click.option("--count", default=50)
@click.option("--samples", default=64)
def main(count, samples):
    images, labels, _ = cifar10()
    settings = {"radius": RADII, "samples": samples, "selection": 8, "fixed": True, "force": True}
    for name, denoiser in DENOISERS.items():
        data = images[:count], labels[:count]
        result, seconds = timed(
            partial(certify, load("resnet56"), data, 0.25, denoiser=denoiser, **settings)
        )
        shares = (f"{result.certified_accuracy(radius):.0%} at {radius}" for radius in (0, *RADII))
        print(f"{name}: {', '.join(shares)}; {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
