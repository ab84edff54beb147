"""The evidence that forward passes give: predictions, log-odds and views."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from classguard.attacks.norms import NORMS
from classguard.data.batches import Sample
from classguard.models.classifier import Classifier
from classguard.models.devices import full_precision
from classguard.models.margins import soft_margin, target_classes
from classguard.protection.familiarity import Features, appearance
from classguard.protection.records import LEAST_ODDS, MOST_ODDS, Records, group_key
from classguard.protection.rules.views import STAGES, band_for, bracket, undecided
from classguard.protection.views import VIEWS, View
from classguard.runs.info import RunInfo
from classguard.runs.inputs import Inputs, labels_of
from classguard.runs.setup.loaded import Setup
from classguard.steps import Steps


def predictions(
    info: RunInfo, protected: Tensor, samples: Sequence[Sample], inputs: Inputs
) -> Records:
    """The records of a block, before any search or proof."""
    records, usable = info.blank_records(len(samples)), inputs.usable
    records.index[:] = [sample.index for sample in samples]
    records.label[:] = labels_of(info, samples, usable)
    records.group[:] = [group_key(sample.group) for sample in samples]
    records.checksum[:] = [sample.checksum for sample in samples]
    records.appearances[inputs.at] = _appearance(inputs.images)
    for row in {*np.flatnonzero(records.checksum).tolist()} - {*inputs.row.tolist()}:
        records.appearance[row] = appearance(np.array([samples[row].pixels]))[0]
    at, logits = usable.at, usable.logits
    odds, leading = soft_margin(logits, target_classes(logits, protected)), logits.topk(2).values
    records.prediction[at] = logits.argmax(1).cpu().numpy()
    found = torch.stack([odds.sigmoid(), odds, *leading.unbind(1)]).cpu().numpy()
    records.probability[at], records.odds[at] = found[0], _bounded(found[1])
    records.confidence[at] = np.minimum(found[2] - found[3], -LEAST_ODDS)
    if usable.attack.any():
        changed = usable.where(usable.attack > 0)
        clean = usable.images[np.searchsorted(usable.row[usable.attack == 0], changed.row)]
        records.moved[changed.at] = NORMS[info.settings.norm].distance(clean, changed.images)
    info.settle_protected(records)
    return records


def record_views(
    classifier: Classifier, info: RunInfo, records: Records, inputs: Inputs, level: float | None
) -> Steps[None]:
    """With a `level`, an image has no more views than it takes to decide it there."""
    protected = classifier.mask(info.protected or ())
    for taken, stage in pairwise(STAGES):
        if level is not None:
            so_far = [records.odds[inputs.at], *records.views[inputs.at].T[: taken - 1]]
            inputs = inputs.where(undecided(*bracket(so_far, info.view_band or 0), level))
        if not len(inputs.row):
            return
        targets = target_classes(inputs.logits, protected)
        odds = yield from _odds_of_views(classifier, inputs.images, targets, VIEWS[taken:stage])
        records.views[*inputs.at, taken - 1 : stage - 1] = odds


def measure_view_band(setup: Setup, info: RunInfo) -> Steps[float]:
    """From how far the views of the probe images disagree."""
    classifier = setup.operating_at(info.protected, info.settings.threshold)
    images, logits = setup.images, classifier.head(setup.scored.logits)
    targets = target_classes(logits, classifier.mask(info.protected or ()))
    return band_for((yield from _odds_of_views(classifier, images, targets, VIEWS)))


def _odds_of_views(
    classifier: Classifier, images: Tensor, targets: Tensor, views: Sequence[View]
) -> Steps[NDArray[np.float64]]:
    """Images × views."""
    odds, size = np.empty((len(images), len(views))), max(1, classifier.batch_size // len(views))
    for start in range(0, len(images), size):
        rows = slice(start, start + size)
        logits = classifier.logits(torch.cat([view.of(images[rows]) for view in views]))
        margins = soft_margin(logits, targets[rows].repeat(len(views), 1)).cpu().numpy()
        odds[rows] = _bounded(margins).reshape(len(views), -1).T
        yield
    return odds


def _appearance(images: Tensor) -> Features:
    """On the images' own device. On a CPU, NumPy is the quicker."""
    if images.device.type == "cpu":
        return cast(Features, appearance(images.numpy()))
    with full_precision(images.device):
        return cast(Features, appearance(images, torch).cpu().numpy())


def _bounded(odds: NDArray[np.float32]) -> NDArray[np.float64]:
    """Logits that are not numbers count as the most suspect."""
    return np.fmax(np.fmin(odds, MOST_ODDS, dtype=np.float64), LEAST_ODDS)
