"""The check before a run. The window, the command line and the API all make this one."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from rich.filesize import decimal

from classguard.attacks.margins import target_classes
from classguard.data.labels import UNLABELLED
from classguard.data.mapping import label_names
from classguard.errors import listing
from classguard.models.classifier import Classifier
from classguard.runs.findings import Finding, enforce, setup_findings
from classguard.runs.forecast import Forecast, forecast
from classguard.runs.info import RunInfo
from classguard.runs.planning import describe_run
from classguard.runs.prospects import bound_prospects, smoothing_prospects
from classguard.runs.proving import bounder_for
from classguard.runs.settings import RunSettings
from classguard.runs.setup import Setup
from classguard.sizes import format_size


@dataclass(frozen=True)
class LabelRow:
    """One label of the data."""

    name: str
    output: int  # UNLABELLED if the model has no such class
    count: int | None  # in the whole dataset, where it lists its labels
    sampled: int
    right: int  # of those sampled


@dataclass(frozen=True)
class Check:
    info: RunInfo  # of the run that these settings would make
    findings: tuple[Finding, ...]
    labels: tuple[LabelRow, ...]
    forecast: Forecast

    @property
    def passed(self) -> bool:
        return not any(finding.level == "stop" for finding in self.findings)

    def enforce(self) -> None:
        enforce(self.findings, self.info.settings.force)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.findings))


def check_run(
    settings: RunSettings,
    setup: Setup,
    folder: Path | None = None,
    known: Sequence[Finding] | None = None,
) -> Check:
    """`folder` is where the run will go. `known` are the set-up's own findings, if at hand."""
    info = describe_run(settings, setup)
    classifier = setup.operating_at(info.protected, settings.threshold)
    images, _ = setup.trial.sample(setup.reader.frame)
    logits, labels = _with_protected_examples(setup, classifier, info)
    predictions = logits.argmax(1)
    rows = _label_rows(setup, predictions, labels)
    count = min(len(images), classifier.batch_size, 2 * setup.trial.first)
    targets = target_classes(logits[:count], classifier.mask(info.protected or ()))
    share = float(classifier.mask(info.protected or ())[predictions[: len(images)]].float().mean())
    expected = forecast(classifier, info, images[:count], targets, share)

    def proofs() -> Iterator[Finding]:
        nonlocal expected
        seconds = yield from smoothing_prospects(setup, classifier, info)
        if (bounder := bounder_for(setup, classifier, info)) is not None:
            seconds += yield from bound_prospects(
                bounder, info, images[:count], logits[:count], targets
            )
        total = expected.seconds + seconds * info.total * len(settings.attacks)
        expected = replace(expected, seconds=total)

    findings = (
        *(setup_findings(setup) if known is None else known),
        *_protected(info, rows, predictions.tolist()),
        *_unseen(setup.held_out, info.settings.holdout),
        *proofs(),
        *_gradients(info, classifier, expected),
        *_outlook(info, expected, folder),
    )
    return Check(
        info.model_copy(update={"notes": tuple(map(str, findings))}), findings, rows, expected
    )


def _with_protected_examples(
    setup: Setup, classifier: Classifier, info: RunInfo
) -> tuple[torch.Tensor, torch.Tensor]:
    """The sample's logits and labels. A rare protected class is given examples of its own."""
    logits, labels, reader = classifier.head(setup.scored.logits), setup.scored.labels, setup.reader
    wanted, listed = setup.trial.first, reader.images.labels.values is not None
    if listed and info.protected and np.isin(labels.cpu(), info.protected).sum() < wanted // 2:
        unseen = setup.trial.order[setup.trial.count :]
        extra = unseen[np.isin(reader.outputs[unseen], info.protected)][:wanted]
        images, more = setup.trial.read(extra.tolist(), reader.frame)
        return torch.cat([logits, classifier.logits(images)]), torch.cat([labels, more])
    return logits, labels


def _label_rows(
    setup: Setup, predictions: torch.Tensor, labels: torch.Tensor
) -> tuple[LabelRow, ...]:
    own, mapping = setup.reader.images.labels, setup.reader.labels
    names, classes = label_names(own, mapping), setup.classifier.classes
    counts = None
    if own.values is not None:
        counts = np.bincount(own.values[setup.reader.indices] + 1, minlength=len(names) + 1)[1:]
    # Shifted by one, so that the unlabelled have a bin.
    sampled = (labels + 1).bincount(minlength=classes + 1).tolist()
    right = (labels[labels == predictions] + 1).bincount(minlength=classes + 1).tolist()
    return tuple(
        LabelRow(
            name,
            output,
            None if counts is None else int(counts[label]),
            0 if output == UNLABELLED else sampled[output + 1],
            right[output + 1],
        )
        for label, (name, output) in enumerate(zip(names, mapping.outputs, strict=True))
        if counts is None or counts[label]
    )


def _protected(
    info: RunInfo, rows: Sequence[LabelRow], predictions: list[int]
) -> Iterator[Finding]:
    if not info.protected or not info.labelled:
        return
    own = [row for row in rows if row.output in info.protected]
    names = listing(map(info.class_name, info.protected), 3)
    by_output = {row.output: row for row in own}.values()
    sampled, right = sum(row.sampled for row in by_output), sum(row.right for row in by_output)
    if not own:
        yield Finding(
            "warning", f"The data has no image of {names}, so there is no recall to show."
        )
    elif sampled and set(predictions).isdisjoint(info.protected):
        text = f"The model never predicts {names} on the sample, which has {sampled} such image(s)."
        yield Finding("warning", text)
    elif sampled:
        count = sum(row.count or 0 for row in own)
        whole = f" of its {count:,} images" if count else ""
        yield Finding("note", f"On {names}, it gets {right} right of {sampled} sampled{whole}.")


def _unseen(held_out: int | None, holdout: int | None) -> Iterator[Finding]:
    if held_out is not None and not 0 < (holdout or 0) <= held_out:
        text = "These images were used in training, so the figures flatter the model."
        yield Finding("warning", text)
    elif holdout:
        text = "Only the images that training holds out are used; --holdout 0 takes all."
        yield Finding("note", text)


def _gradients(info: RunInfo, classifier: Classifier, expected: Forecast) -> Iterator[Finding]:
    if info.rule.name == "strict" and len(info.settings.attacks) == 1:
        return  # neither its decisions nor its rows rest on a gradient
    if fault := classifier.gradient_fault:
        remedy = "remove no_grad() or detach() from it, or use smoothing, which needs none"
        yield Finding("stop", f"The model gives no gradients ({fault}); {remedy}.")
    if info.erratic:
        yield Finding(
            "warning",
            "The model gives one image different outputs, so every search will be inconclusive; "
            "turn off its dropout, noise or batch statistics.",
        )
    if expected.without_gradient:
        yield Finding(
            "warning",
            f"The gradient is zero or not a number on {expected.without_gradient:.0%} of a sample; "
            "such images will be inconclusive, and held back.",
        )


def _outlook(info: RunInfo, expected: Forecast, folder: Path | None) -> Iterator[Finding]:
    if expected.sizes and not info.settings.sigma:
        yield Finding(
            "note", f"Sizes that suit this model: ε = {listing(map(format_size, expected.sizes))}."
        )
    yield Finding("note", f"{info.total:,} images take {expected}.")
    if folder is not None:
        free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free
        if free < expected.size:
            yield Finding("warning", f"Only {decimal(free)} are free there; lower --storage.")
