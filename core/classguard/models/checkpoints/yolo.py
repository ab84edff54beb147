"""What an ultralytics checkpoint says of its classifier. That package is the user's to install."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from classguard.errors import InputError
from classguard.frames import Frame
from classguard.models.network import UNNORMALISED, Network

# Once imported, it would otherwise go online, and run pip whenever an image cannot be read.
ENVIRONMENT = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}


def as_trained(network: Network, arguments: Mapping[str, Any]) -> Network:
    """`network` as ultralytics' ClassificationPredictor feeds it, given the file's `train_args`."""
    module: Any = network.body()
    if (task := arguments.get("task", "classify")) != "classify":
        raise InputError(
            f"'{network.name}' is an ultralytics model for the task '{task}'; give a classifier, "
            "such as one trained from yolo11n-cls."
        )
    # A model keeps the transforms that it was validated with; older files have the defaults.
    kept = getattr(getattr(module, "transforms", None), "transforms", ())
    steps = {type(step).__name__: step for step in kept}
    size = _sides(steps["CenterCrop"].size if "CenterCrop" in steps else arguments["imgsz"])
    resize = _sides(steps["Resize"].size) if "Resize" in steps else size
    frame = Frame(
        getattr(module, "yaml", {}).get("channels", 3),
        size,
        "crop" if resize[0] == resize[1] else "squash",
        None if resize == size else resize,
        steps["Resize"].interpolation.value if "Resize" in steps else "bilinear",
    )
    normalisation = UNNORMALISED
    if (step := steps.get("Normalize")) and (any(step.mean) or any(s != 1 for s in step.std)):
        normalisation = tuple(map(float, step.mean)), tuple(map(float, step.std))
    names = tuple(str(module.names[output]) for output in range(len(module.names)))
    return replace(
        network,
        normalisation=normalisation,
        frame=frame,
        class_names=names,
        guessed=(),
        multi_label=False,
    )


def _sides(size: Any) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])
