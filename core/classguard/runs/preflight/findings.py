"""What a sample of the data says about a model and its set-up."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, get_args

import numpy as np
import scipy
import torch
from torch import Tensor

from classguard.data.labels import UNLABELLED
from classguard.data.mapping import label_names
from classguard.errors import InputError, counted, listing
from classguard.frames import describe_size
from classguard.models.conformance import mismatch
from classguard.models.device_choice import choose_device
from classguard.models.readings import describe
from classguard.options import setting
from classguard.runs.as_typed import as_text
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.ranking import CLOSE, ENOUGH
from classguard.runs.setup.scoring import can_be_beaten, surely_better

FAR_BETTER, FAR_BETTER_ORDER = 0.1, 0.2  # in accuracy
CONVERSION_IMAGES = 4
OFTEN = 0.1  # the share of the images on which two readings that fit alike may disagree


Level = Literal["note", "warning", "stop"]


@dataclass(frozen=True)
class Finding:
    """After a warning the results are still valid; after a stop they would be wrong."""

    level: Level
    text: str
    # Settings, as they would be typed, that mend it and that the text does not spell out.
    remedy: Mapping[str, str] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.level == "warning" else self.text


note, warning, stop = (partial(Finding, level) for level in get_args(Level))


def setup_findings(setup: Setup) -> list[Finding]:
    """The findings that do not depend on the protected classes."""
    of_model = _description, _conversion, _multi_label, _ambiguous_readings
    of_fit = _labels, _better_reading, _permuted_labels
    return [finding for check in (_unused_gpu, *of_model, *of_fit) for finding in check(setup)]


def enforce(findings: Iterable[Finding], force: bool | None) -> None:
    for finding in findings:
        if finding.level == "stop" and not force:
            raise InputError(finding.text)


def _unused_gpu(setup: Setup) -> Iterator[Finding]:
    if unused := choose_device(setup.settings.device).unused:
        yield Finding("note" if unused.deliberate else "warning", unused.sentence())


def _description(setup: Setup) -> Iterator[Finding]:
    reader, scored = setup.reader, setup.scored
    if setup.recalled_from:
        yield note(f"Its settings were found in {setup.recalled_from.name}.")
    yield note(
        f"The model is read as {describe(setup.network)}. It takes {describe_size(setup.shape)} "
        f"images and returns {setup.classifier.output_kind}."
    )
    for line in reader.images.notes:
        text = line.removeprefix("Warning: ")
        yield note(text) if text == line else warning(text)
    if count := len(scored.right):
        yield note(reader.labels.how)
        what = (
            "The share with every finding right" if setup.network.multi_label else "Top-1 accuracy"
        )
        yield note(f"{what} is {scored.accuracy:.0%} on a sample of {count}.")
    tried = min(setup.probes.count, len(reader.indices))
    if unreadable := tried - len(setup.probes.samples):
        text = f"{unreadable} of {tried} sampled images cannot be used; such images go to review."
        yield warning(text)
    if setup.original.dtype != np.uint8 and setup.images.max() <= 1 / 16:
        yield stop("The images are nearly black; if they hold 12-bit data, give `white=4095`.")


def _conversion(setup: Setup) -> Iterator[Finding]:
    images = setup.images[:CONVERSION_IMAGES]
    if (difference := mismatch(setup.network, images)) is not None:
        yield stop(
            f"Converted to PyTorch, the model's outputs differ from onnxruntime's by up to "
            f"{difference:.3g}; give the model that it was exported from."
        )


def _multi_label(setup: Setup) -> Iterator[Finding]:
    model, told = setup.classifier.model, setup.settings.multi_label is not None
    if model.multi_label:
        yield note(
            "It is read as multi-label: an image is protected when any protected finding reaches "
            "its threshold. If its classes exclude one another, give `multi_label=False`."
        )
    elif setup.reader.images.labels.multi_hot and not (told or model.activation or model.single):
        yield warning(
            "Some images have several labels or none, but the model's classes are read as "
            "excluding one another. Was it trained with a sigmoid for each? If so give "
            "`multi_label=True`, and if not `multi_label=False`."
        )


def _ambiguous_readings(setup: Setup) -> Iterator[Finding]:
    """Whether the sample really distinguishes the chosen reading from the others."""
    if not setup.ranking:
        return
    won, *others = setup.ranking
    readings = setup.ranker.readings
    resized = setup.reader.frame.size != readings.native
    if resized and len({each.network.frame.size for each in others}) > 1 and not won.beats_chance:
        yield stop(
            "The model does not say its input size, and at no usual size does it surely beat "
            "chance on a sample; give `size`."
        )
    alike = [
        each
        for each in others
        if len(each.labels) >= min(ENOUGH, len(won.labels)) and won.lead_over(each)[0] <= CLOSE
    ]
    alike.sort(key=lambda each: each.network.body is won.network.body)  # other networks first
    if alike:
        named = listing((f"({describe(each.network)})" for each in alike), 2)
        differ = max(map(won.disagreement, alike)) > OFTEN
        yield Finding(
            "warning" if differ else "note",
            f"Other readings fit the data equally well{', with other predictions' * differ}: "
            f"{named}; say which it is, if you know.",
        )


def _labels(setup: Setup) -> Iterator[Finding]:
    own, mapping = setup.reader.images.labels, setup.labels
    if not setup.labelled:
        yield note("The images are unlabelled, so only the review load is shown.")
    elif own.values is not None and (count := int((setup.reader.outputs == UNLABELLED).sum())):
        names = label_names(own, mapping)
        present = np.unique(own.values[setup.reader.outputs == UNLABELLED]).tolist()
        listed = listing(
            "blank" if label == UNLABELLED else f"'{names[label]}'" for label in present
        )
        yield warning(
            f"{counted(count, 'image has', 'images have')} no class of the model's ({listed}), "
            "and will count as unlabelled."
        )


def _better_reading(setup: Setup) -> Iterator[Finding]:
    """Low accuracy is no fault in itself. Another reading that does far better is."""
    right, errors = setup.scored.right.tolist(), 1 - setup.scored.accuracy
    if len(right) < 2 or errors <= FAR_BETTER:
        return
    labelled = (each.index for each in setup.samples if each.label != UNLABELLED)
    mistakes = [index for index, is_right in zip(labelled, right, strict=True) if not is_right]
    # Half of what a far better reading must mend. Near chance, two settings may be wrong at once.
    least = FAR_BETTER / errors / 2 if errors <= 0.5 else 0
    if (found := setup.ranker.rival(setup.choice, mistakes, least, FAR_BETTER)) is None:
        return
    best, own = found
    if best.lead_over(own)[0] > FAR_BETTER and surely_better(best.right, own.right, FAR_BETTER):
        ours, theirs = own.network.settled, best.network.settled
        changed = {name for name in theirs if theirs[name] not in (None, ours.get(name))}
        changed |= {"mean", "std"} if changed & {"mean", "std"} else set()
        needed = " ".join(setting(n, as_text(n, theirs[n])) for n in theirs if n in changed)
        yield stop(
            f"The model gets {own.accuracy:.0%} of a sample right, but {best.accuracy:.0%} with "
            f"{needed}; use that, or add `force=True`."
        )


def _permuted_labels(setup: Setup) -> Iterator[Finding]:
    """Whether the labels fit the outputs far better in another order.

    The order is fitted on one half of the sample and tested on the other, and the reverse.
    """
    scored, names = setup.scored, setup.labels.classes.names
    known = scored.truth.sum(1) == 1
    logits = scored.logits[known, : setup.labels.other]
    labels, predictions = scored.labels[known].cpu(), logits.argmax(1).cpu()
    if not can_be_beaten(labels == predictions, FAR_BETTER_ORDER):
        return
    classes, (truth, guess) = torch.stack([labels, predictions]).unique(return_inverse=True)

    def order(rows: Tensor) -> Tensor:
        confusion = np.eye(len(classes)) / 2  # with no evidence, a label stays where it is
        np.add.at(confusion, (truth[rows].numpy(), guess[rows].numpy()), 1)
        return torch.tensor(scipy.optimize.linear_sum_assignment(confusion, maximize=True)[1])

    even = torch.arange(len(labels)) % 2 == 0
    right = torch.where(even, order(~even)[truth], order(even)[truth]) == guess
    # A constant prediction can be permuted to fit one class, but not two.
    if surely_better(right, truth == guess, FAR_BETTER_ORDER) and len(truth[right].unique()) > 1:
        share = float(right.float().mean())
        moved = list(enumerate(order(torch.ones_like(even)).tolist()))
        pairs = [
            f"'{names[classes[a]]}' is output {classes[b]}"
            for a, b in moved
            if a != b and a in truth
        ]
        yield stop(
            f"The model gets {scored.accuracy:.0%} of a sample right, but {share:.0%} "
            f"if {listing(pairs, 3)}; mend `class_names` or `label_map`, or add `force=True`.",
            _reordering(setup, {int(classes[a]): int(classes[b]) for a, b in moved}),
        )


def _reordering(setup: Setup, moves: Mapping[int, int]) -> dict[str, str]:
    """The setting that `moves` each output's labels to another.

    Where the class names were only taken from the labels, they move too.
    """
    own, mapping = setup.reader.images.labels, setup.labels
    if own.classes and not (setup.network.class_names or setup.settings.label_map):
        names = mapping.classes.names[: mapping.other]
        before = {to: at for at, to in moves.items()}
        moved = [names[before.get(at, at)] for at in range(len(names))]
        return {"class_names": as_text("class_names", moved)}
    pairs = zip(label_names(own, mapping), mapping.outputs, strict=True)
    chosen = {name: "" if at == UNLABELLED else moves.get(at, at) for name, at in pairs}
    return {"label_map": as_text("label_map", chosen)}
