"""Every feature through the API, the command line and the window, beside its fastest peer.

    xvfb-run python tests/benchmarks/suite.py [WORDS]

WORDS keep the rows whose title holds one of them. Times are of the whole job; the command line's
include starting Python. A peer's is scaled from a short trial, since its work is the same for every
image and step. Needs CLASSGUARD_REFERENCE_DATA, the model hub, and what peers.py names.
"""

import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import click
import formats
import interfaces
import numpy as np
import torch
from reference import ROOT, timed

from classguard.epsilons import DEFAULT_EPSILONS
from classguard.imagenet import preset_classes
from classguard.runs.as_typed import as_text
from classguard.runs.settings import SetupSettings
from classguard.runs.setup.assembly import set_up

CIFAR, PHOTOS = {"data": ROOT / "cifar10/test.npz"}, {"data": ROOT / "imagenet"}
READING = {"shortcut": "trailing", "mean": 0, "std": 1}
MODELS = {
    "ResNet-20": CIFAR | READING | {"model": ROOT / "models/resnet20_pgd.safetensors"},
    "ResNet-18": PHOTOS | {"model": "timm:resnet18.a1_in1k"},
    "ViT-B": PHOTOS | {"model": "hf:google/vit-base-patch16-224"},
    "Small CNN": {"model": "demo:bounds", "data": "demo:fashion-mnist"},
    "Demo": {"model": "demo:standard", "protect": "coat", "search": "none"},
    "Malaria": {"model": ROOT / "malaria/malaria_model.onnx", "data": ROOT / "malaria/list.csv"},
}
ONE, TWENTY = {"protect": 0}, {"protect": ",".join(preset_classes("imagenet-a")[1])}
FORWARD = ONE | {"search": "none"}
ATTACK = {"attack_eps": "4/255", "attack_steps": 20}
SMOOTH = {"sigma": 0.25, "radius": 0.25, "samples": 10_000, "force": True}
DENOISE = SMOOTH | {"samples": 32, "selection": 8, "radius": 0.1}
DENOISE |= {"denoiser": ROOT / "models/dncnn_color_sigma60to70.pt"}
TRAIN = {"epochs": 1, "holdout": 0, "adversary": "worst"}
FILES, SQUASH = {"data": formats.pngs}, {"fit": "squash"}
EXPORTED = ONE | {"model": formats.onnx, "shortcut": None}
FINDINGS = ONE | {"multi_label": True, "force": True}

# Feature, model, images, job, settings, and the peer's gradients and predictions for each image.
# A setting that is a function makes its file, from the number of images.
ROWS = [
    ("protect", "ResNet-20", 10, "protect", ONE, 150, 5),
    ("protect", "ResNet-20", 1000, "protect", ONE, 150, 5),
    ("protect", "ResNet-20", 10_000, "protect", ONE, 150, 5),
    ("protect ℓ2", "ResNet-20", 1000, "protect", ONE | {"norm": "l2"}, 150, 5),
    ("protect", "ResNet-18", 10, "protect", ONE, 150, 5),
    ("protect 20 classes", "ResNet-18", 40, "protect", TWENTY, 150, 5),
    ("protect 20 classes ℓ2", "ResNet-18", 10, "protect", TWENTY | {"norm": "l2"}, 150, 5),
    ("protect 20 classes", "ViT-B", 10, "protect", TWENTY, 150, 5),
    ("attack and protect", "ResNet-20", 250, "protect", ONE | ATTACK, 320, 10),
    ("attack and protect", "ResNet-18", 10, "protect", ONE | ATTACK, 320, 10),
    ("views, no search", "ResNet-20", 1000, "protect", FORWARD | {"views": True}, 0, 0),
    ("views, no search", "ResNet-18", 20, "protect", FORWARD | {"views": True}, 0, 0),
    ("camera changes, no search", "ResNet-20", 500, "protect", FORWARD | {"shift": "all"}, 0, 0),
    ("camera changes, no search", "ResNet-18", 10, "protect", FORWARD | {"shift": "all"}, 0, 0),
    ("thorough search", "ResNet-20", 20, "protect", ONE | {"search": "thorough"}, 0, 0),
    ("APGD", "ResNet-20", 30, "protect", ONE | {"attack": "apgd", "attack_eps": "4/255"}, 0, 0),
    ("reject", "ResNet-20", 500, "reject", {}, 150, 5),
    ("reject", "ResNet-18", 10, "reject", {}, 150, 5),
    ("certify", "ResNet-20", 10, "certify", SMOOTH, 0, 10_100),
    ("denoise", "ResNet-20", 10, "certify", DENOISE, 0, 0),
    ("bound", "Small CNN", 50, "bound", {"eps": "16/255"}, 0, 0),
    ("branch", "Small CNN", 20, "bound", {"eps": "16/255", "method": "branch", "budget": 1}, 0, 0),
    ("train", "ResNet-20", 512, "train", TRAIN, 11.5, 0),
    ("train", "ResNet-18", 10, "train", TRAIN, 11.5, 0),
    ("guard", "ResNet-20", 500, "guard", ONE, 30, 1),
    ("load", "ResNet-20", 10_000, "check", ONE, 0, 0),
    ("load", "ViT-B", 277, "check", TWENTY, 0, 0),
    ("report", "ResNet-20", 500, "report", ONE, 0, 0),
    ("format: ONNX", "ResNet-20", 500, "protect", EXPORTED, 0, 0),
    ("format: Keras ONNX", "Malaria", 200, "protect", {"protect": "Parasitized"}, 0, 0),
    ("format: multi-label", "ResNet-20", 200, "protect", FINDINGS, 0, 0),
    ("format: list of PNG files", "Demo", 20_000, "protect", FILES, 0, 0),
    ("format: Parquet", "Demo", 20_000, "protect", {"data": formats.parquet}, 0, 0),
    ("format: DICOM, 7.5 MP", "Demo", 40, "protect", SQUASH | {"data": formats.dicom}, 0, 0),
    ("format: TIFF, 7.5 MP", "Demo", 40, "protect", SQUASH | {"data": formats.tiff}, 0, 0),
    ("stored: audit", "ResNet-20", 10, "audit", ONE, 0, 0),
    ("stored: calibrate", "Demo", 200, "calibrate", FILES, 0, 0),
    ("stored: calibrate", "Demo", 20_000, "calibrate", FILES, 0, 0),
    ("stored: review a folder", "Demo", 200, "review", FILES, 0, 0),
    ("stored: review a folder", "Demo", 20_000, "review", FILES, 0, 0),
    ("stored: deploy to a folder", "ResNet-20", 500, "bundle", FORWARD, 0, 0),
    ("stored: deploy to ONNX", "ResNet-20", 500, "onnx", FORWARD, 0, 0),
]


class Plain(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, images):
        scores = self.module(images)
        return getattr(scores, "logits", scores)


@cache
def limits(model, norm):
    """The bare model's two rates, and the fastest peer with its seconds per gradient."""
    from peers import bare_rates, fastest_pgd

    setup = set_up(SetupSettings.parse(MODELS[model]))
    images, module = (
        setup.images,
        Plain(setup.network.module()).eval(),
    )
    name, batch, each = fastest_pgd(module, images, norm)
    return bare_rates(module, images[:batch]), name, each


def one_round(job, settings, window):
    with tempfile.TemporaryDirectory() as folder:
        return interfaces.each_way(job, settings, Path(folder), window)


@click.command(help=__doc__)
@click.argument("words", nargs=-1)
@click.option("--rounds", default=1, help="Take the three ways in turn, and give the best times.")
def main(words, rounds):
    window = click.get_current_context().with_resource(interfaces.window_process())
    helping = partial(
        subprocess.run, [sys.executable, "-m", "classguard", "--help"], capture_output=True
    )
    print(f"--help: {min(timed(helping)[1] for _ in range(5)):.2f} s")
    print("| Feature | Model | Images | API | Command line | Window | Peer | In model | Limit |")
    for feature, model, count, job, own, gradients, passes in ROWS:
        if words and not any(word in f"{feature} {model} {count}." for word in words):
            continue
        given = (MODELS[model] | own | {"limit": count}).items()
        settings = {
            name: each(count) if callable(each) else each
            for name, each in given
            if each is not None
        }
        if job not in ("certify", "train"):
            settings.setdefault("eps", as_text("eps", DEFAULT_EPSILONS[own.get("norm", "linf")]))
        results = [one_round(job, settings, window) for _ in range(rounds)]
        seconds, share = np.min([times for times, _ in results], 0), min(results)[1]
        cells = [feature, model, f"{count:,}", *(f"{each:.1f} s" for each in seconds)]
        theirs = limit = ""
        if gradients or passes:
            (forward, both), peer, each = limits(model, own.get("norm", "linf"))
            taken = count * (gradients * each + passes / forward)
            theirs = f"{peer if gradients else 'ART'}, {taken:,.0f} s"
            limit = f"{forward:,.0f}; {both:,.1f}"
        cells += [theirs, f"{share:.0%}" * (share > 0 and job not in ("train", "bound")), limit]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
