"""How long set-up and the check take, in a fresh process and again in a warm one.

Needs CLASSGUARD_REFERENCE_DATA, and for the large models the model hub.
"""

import compileall
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import click
import timm
import torch
from reference import ROOT, timed

import classguard

CASES = {
    "cifar": (ROOT / "models/resnet20_pgd.safetensors", ROOT / "cifar10/test.npz"),
    "resnet18": ("timm:resnet18.a1_in1k", ROOT / "imagenet"),
    "state-dict": (None, ROOT / "imagenet"),
    "vit": ("hf:google/vit-base-patch16-224", ROOT / "imagenet"),
}


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES))
@click.option("--precision", default="float32")
def main(cases, precision):
    compileall.compile_dir(Path(classguard.__file__).parent, quiet=1)  # as an installation does
    for case in cases or ["cifar"]:
        with tempfile.TemporaryDirectory() as folder:
            model, data = CASES[case]
            if model is None:
                weights = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict()
                torch.save(weights, model := Path(folder) / "resnet18.pt")
            check = partial(classguard.check, model, data, precision=precision)
            check()  # so that nothing is downloaded or imported on the clock
            flags = "--model", model, "--data", data, "--precision", precision
            command = [sys.executable, "-m", "classguard", "check", *flags]
            _, cold = timed(partial(subprocess.run, command, check=True, capture_output=True))
            print(f"{case}: {timed(check)[1]:.1f} s in Python, {cold:.1f} s from the command line")


if __name__ == "__main__":
    main()
