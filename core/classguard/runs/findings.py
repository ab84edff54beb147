"""What a sample of the data says about a model and its set-up."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy
import torch
from torch import Tensor

from classguard.data.labels import UNLABELLED
from classguard.data.mapping import label_names
from classguard.errors import InputError, listing
from classguard.frames import describe_size
from classguard.models.readings import describe
from classguard.options import flag
from classguard.runs.settings import as_text
from classguard.runs.setup import Setup
from classguard.runs.trial import CLOSE, Scored

FAR_BETTER = 0.15  # in the mean probability of the right class
SURELY = 3.0  # standard errors


@dataclass(frozen=True)
class Finding:
    """A warning leaves the results true. A stop would make them wrong."""

    level: Literal["note", "warning", "stop"]
    text: str

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.level == "warning" else self.text


def setup_findings(setup: Setup) -> list[Finding]:
    """Those that hold whatever is protected."""
    return [*_understanding(setup), *_labels(setup), *_rival(setup), *_scrambled(setup)]


def enforce(findings: Iterable[Finding], force: bool | None) -> None:
    for finding in findings:
        if finding.level == "stop" and not force:
            raise InputError(finding.text)


def is_erratic(setup: Setup) -> bool:
    """Whether an image's logits change from call to call, or with its neighbours in the batch."""
    images = setup.trial.sample(setup.reader.frame)[0][:3]
    alone, together = (setup.classifier.judge(batch)[0] for batch in (images[:1], images))
    usable = alone.isfinite() & together.isfinite()
    return bool((alone - together)[usable].norm() > 1e-3 * alone[usable].norm() + 1e-5)


def _understanding(setup: Setup) -> Iterator[Finding]:
    reader, frame, scored = setup.reader, setup.reader.frame, setup.scored
    if setup.recalled_from:
        yield Finding("note", f"Its settings were found in {setup.recalled_from.name}.")
    yield Finding(
        "note",
        f"The model is read as {describe(setup.network)}. It takes {describe_size(setup.shape)} "
        f"images and returns {setup.classifier.output_kind}.",
    )
    whole = [each for each in setup.ranking[1:] if len(each.labels) == len(scored.labels)]
    if alike := [each.network for each in whole if each.score >= scored.score - CLOSE]:
        others = listing((f"({describe(network)})" for network in alike), 2)
        yield Finding("note", f"The data fits {others} as well; say which it is, if you know.")
    if frame.fit and (frame.resize or setup.original.shape[:2] != frame.size):
        yield Finding("note", f"Images are brought to that size by --fit {frame.fit}.")
    yield from (Finding("note", note) for note in reader.images.notes)
    if len(scored.belief):
        yield Finding("note", reader.labels.how)
        count = len(scored.belief)
        yield Finding("note", f"Top-1 accuracy is {scored.accuracy:.0%} on a sample of {count}.")
    tried = min(setup.trial.count, len(reader.indices))
    if unreadable := tried - len(scored.labels):
        text = f"{unreadable} of {tried} sampled images cannot be used; such images are held back."
        yield Finding("warning", text)
    if setup.original.dtype != np.uint8 and setup.trial.sample(frame)[0].max() <= 1 / 16:
        text = "The images are nearly black; if they hold 12-bit data, give --white 4095."
        yield Finding("stop", text)


def _labels(setup: Setup) -> Iterator[Finding]:
    own, mapping = setup.reader.images.labels, setup.reader.labels
    if not len(setup.scored.belief):
        yield Finding("note", "The images are unlabelled, so only the rejection rate is shown.")
    elif own.values is not None and (count := int((setup.reader.outputs == UNLABELLED).sum())):
        names = label_names(own, mapping)
        present = np.unique(own.values[setup.reader.outputs == UNLABELLED]).tolist()
        listed = listing(
            "blank" if label == UNLABELLED else f"'{names[label]}'" for label in present
        )
        text = (
            f"{count:,} image(s) have no class of the model's ({listed}), and count as unlabelled."
        )
        yield Finding("warning", text)


def _rival(setup: Setup) -> Iterator[Finding]:
    """Low accuracy is no fault in itself. Another reading that does far better is."""
    own, trial = setup.scored, setup.trial
    if not setup.rivals or len(own.belief) < 2 or own.score > 1 - FAR_BETTER:
        return
    try:
        best = trial.rank([setup.network, *setup.rivals], FAR_BETTER / 3)[0]
    except InputError:
        return
    if best.network is setup.network:
        return
    best = best if len(best.labels) == len(own.labels) else trial.score(best.network, trial.count)
    if len(best.belief) == len(own.belief) and _far_better(best, own):
        ours, theirs = setup.network.settled, best.network.settled
        changed = {name for name in theirs if theirs[name] != ours.get(name)}
        changed |= {"mean", "std"} if changed & {"mean", "std"} else set()
        flags = " ".join(f"{flag(n)} {as_text(n, theirs[n])}" for n in theirs if n in changed)
        yield Finding(
            "stop",
            f"The model gets {own.accuracy:.0%} of a sample right, but {best.accuracy:.0%} with "
            f"{flags}; use that, or add --force.",
        )


def _far_better(rival: Scored, own: Scored) -> bool:
    return (
        _surely_above(rival.belief - own.belief, FAR_BETTER) and rival.accuracy > own.accuracy + 0.1
    )


def _surely_above(gains: Tensor, least: float) -> bool:
    return bool(gains.mean() > max(least, SURELY * float(gains.std()) / len(gains) ** 0.5))


def _scrambled(setup: Setup) -> Iterator[Finding]:
    """Whether the labels fit the outputs far better in another order.

    The order is fitted on one half of the sample and judged on the other, and the reverse.
    """
    scored, names = setup.scored, setup.reader.labels.classes.names
    known = scored.labels != UNLABELLED
    labels, predictions = scored.labels[known].cpu(), scored.logits[known].argmax(1).cpu()
    if len(labels) < 8:
        return
    classes, (truth, guess) = torch.stack([labels, predictions]).unique(return_inverse=True)

    def order(rows: Tensor) -> Tensor:
        confusion = np.eye(len(classes)) / 2  # with no evidence, a label stays where it is
        np.add.at(confusion, (truth[rows].numpy(), guess[rows].numpy()), 1)
        return torch.tensor(scipy.optimize.linear_sum_assignment(confusion, maximize=True)[1])

    even = torch.arange(len(labels)) % 2 == 0
    right = torch.where(even, order(~even)[truth], order(even)[truth]) == guess
    # A model that always says one thing can be "mended" for one class, but not for two.
    if (
        _surely_above(right.float() - (truth == guess).float(), 0.2)
        and len(truth[right].unique()) > 1
    ):
        share = float(right.float().mean())
        moved = enumerate(order(torch.ones_like(even)).tolist())
        pairs = [
            f"'{names[classes[a]]}' is output {classes[b]}"
            for a, b in moved
            if a != b and a in truth
        ]
        yield Finding(
            "stop",
            f"The model gets {scored.accuracy:.0%} of a sample right, but {share:.0%} "
            f"if {listing(pairs, 3)}; mend --class-names or --label-map, or add --force.",
        )
