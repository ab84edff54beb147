"""Write the index by which checkpoints are recognised. Rerun it when timm gains models."""

import csv

import timm
import torch
from torchvision import models

from classguard.models.architectures import RESNET_DEPTHS, skeleton
from classguard.models.fingerprints import Fingerprint, fingerprint
from classguard_resources import ARCHITECTURES


def main() -> None:
    # In order of preference. Among timm's variants, the plainest has the shortest name.
    names = [*RESNET_DEPTHS, "small-cnn"]
    names += [f"torchvision:{name}" for name in models.list_models(models)]
    names += [f"timm:{name}" for name in sorted(timm.list_models(pretrained=True), key=len)]
    with ARCHITECTURES.open("w", newline="") as file, torch.device("meta"):
        index = csv.writer(file, lineterminator="\n")
        index.writerow(["arch", *Fingerprint._fields])
        for arch in dict.fromkeys(name.partition(".")[0] for name in names):
            for side in (28, 32, 64) if arch == "small-cnn" else (32,):
                try:
                    module = skeleton(arch, (side, side))
                except (NotImplementedError, RuntimeError):  # it computes with its own weights
                    with torch.device("cpu"):
                        module = skeleton(arch, (side, side))
                index.writerow([arch, *fingerprint(module.state_dict())])


if __name__ == "__main__":
    main()
