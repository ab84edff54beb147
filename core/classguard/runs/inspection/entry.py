"""One image of a stored run under one condition, as further work on it takes it up."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from classguard.errors import InputError
from classguard.models.classifier import Classifier
from classguard.models.margins import target_classes, target_probability
from classguard.protection.records import Records
from classguard.runs.info import RunInfo
from classguard.runs.setup.loaded import Setup
from classguard.runs.store.pictures import View

SAME_INPUT = 1e-3  # the relative difference in η up to which a remade attack is the recorded one


class Entry(NamedTuple):
    """The tensors have one row."""

    classifier: Classifier
    image: Tensor
    logits: Tensor
    targets: Tensor


def entry_of(info: RunInfo, setup: Setup, record: Records, attack: int, view: View) -> Entry:
    """`view` is what the model was shown for `record`, stored or remade."""
    if attack and not is_recorded(info, view, record.probability[0, attack]):
        raise InputError(
            "This attacked image was not stored, and came out differently when it was made again; "
            "run again with a larger `storage`."
        )
    classifier = setup.operating_at(info.protected, info.settings.threshold)
    image, logits = (
        torch.tensor(each[None], device=classifier.device) for each in (view.image, view.logits)
    )
    targets = target_classes(logits, classifier.mask(info.protected or ()))
    return Entry(classifier, image, logits, targets)


def is_recorded(info: RunInfo, view: View, probability: float) -> bool:
    """Whether a remade attack is the recorded one. Rounding can send it another way."""
    logits = torch.tensor(view.logits[None])
    protected = torch.tensor(np.isin(np.arange(logits.shape[1]), info.protected or ()))
    remade = float(target_probability(logits, target_classes(logits, protected)))
    return bool(np.isclose(remade, probability, SAME_INPUT, np.finfo(np.float32).tiny))


def alike(record: Records, attack: int) -> list[int]:
    """The conditions that showed the model the very image that `attack` did."""
    untouched: list[int] = np.flatnonzero(record.moved[0] == 0).tolist()
    return untouched if attack in untouched else [attack]
