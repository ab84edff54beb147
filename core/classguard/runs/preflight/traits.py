"""What a form needs to know of a loaded model and its data, to ask only what matters."""

from dataclasses import dataclass

import numpy as np

from classguard.models.device_choice import choose_device
from classguard.models.remembered import sidecar
from classguard.runs.setup.loaded import Setup

IMAGENET_CLASSES = 1000


@dataclass(frozen=True)
class Traits:
    idle: frozenset[str]  # the settings that could change nothing here
    can_remember: bool  # whether the model has a file to keep its settings beside
    unused_gpu: str  # the check's sentence about it, if there is one


def traits(setup: Setup) -> Traits:
    settings, images = setup.settings, setup.reader.images
    classes = len(setup.labels.classes.names[: setup.labels.other])
    dicom = any("DICOM" in note for note in images.notes)
    matters = {
        "arch": settings.arch,
        "arch_options": settings.arch and not settings.shortcut,
        "shortcut": settings.shortcut,
        "weights_key": settings.weights_key,
        "output": settings.output,
        "channel_order": setup.shape[0] == 3,
        "white": dicom or images.white or setup.original.dtype != np.uint8,
        "window": dicom,
        "label_map": setup.labelled or images.labels.classes,
        "stratify": setup.labelled,
        "subset": classes > 2,
        "preset": classes == IMAGENET_CLASSES,
        "holdout": setup.held_out is not None or len(setup.learnt),
    }
    unused = choose_device(settings.device).unused
    return Traits(
        frozenset(name for name, value in matters.items() if not value),
        sidecar(settings) is not None,
        unused.sentence() if unused else "",
    )
