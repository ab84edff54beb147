"""Write the index by which checkpoints are recognised. Rerun it when timm gains models."""

import csv

import timm
from torchvision import models

from classguard.models.checkpoints.architectures import RESNET_DEPTHS, skeleton
from classguard.models.checkpoints.fingerprints import Fingerprint, fingerprint
from classguard.models.zoos import TORCHVISION_OPTIONS, blueprint
from classguard_resources import ARCHITECTURES


def main() -> None:
    # In order of preference. Among timm's variants, the plainest has the shortest name.
    names = [*RESNET_DEPTHS, "small-cnn"]
    names += [f"torchvision:{name}" for name in models.list_models(models)]
    names += [f"timm:{name}" for name in sorted(timm.list_models(pretrained=True), key=len)]
    with ARCHITECTURES.open("w", newline="") as file:
        index = csv.writer(file, lineterminator="\n")
        index.writerow(["arch", *Fingerprint._fields])
        for arch in dict.fromkeys(name.partition(".")[0] for name in names):
            for side in (28, 32, 64) if arch == "small-cnn" else (32,):
                module = blueprint(arch, {}) if ":" in arch else skeleton(arch, (side, side))
                index.writerow([arch, *fingerprint(module.state_dict())])
        for name, options in TORCHVISION_OPTIONS.items():  # with or without auxiliary heads
            other = not options.get("aux_logits", True)
            module = blueprint(f"torchvision:{name}", {"aux_logits": other})
            index.writerow([f"torchvision:{name}", *fingerprint(module.state_dict())])


if __name__ == "__main__":
    main()
