"""The check before a run. The window, the command line and the API all make this one."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.filesize import decimal

from classguard.data.batches import Reader, Sample
from classguard.data.labels import UNLABELLED
from classguard.data.mapping import label_names
from classguard.epsilons import format_distance
from classguard.errors import counted, listing, printable
from classguard.models.margins import target_classes
from classguard.runs.info import RunInfo
from classguard.runs.preflight.certification_checks import check_bounds, check_smoothing
from classguard.runs.preflight.findings import Finding, enforce, note, setup_findings, stop, warning
from classguard.runs.preflight.forecast import Forecast, forecast, measure
from classguard.runs.preflight.gradient_findings import gradient_findings
from classguard.runs.preflight.planning import describe_run, with_smaller_epsilons
from classguard.runs.preflight.unseen import select_images
from classguard.runs.proving import bounder_for
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup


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
        settings = self.info.settings
        meaningless = settings.multi_label and not self.info.protected
        enforce(self.findings, settings.force and not meaningless)

    def __repr__(self) -> str:
        return printable("\n".join(map(str, self.findings)))


def check_run(
    settings: RunSettings,
    setup: Setup,
    folder: Path | None = None,
    known: Sequence[Finding] | None = None,
) -> Check:
    """`folder` is where the run will go. `known` are the set-up's own findings, if at hand."""
    setup = setup if settings.needs_gradients else setup.guided_by(None)
    gradients = setup.guidance()
    # The paper's search has only gradients to go by.
    misleading = gradients == "outputs" and settings.search == "published"
    info = describe_run(settings, setup)
    info = info.model_copy(update={"gradients": gradients, "misleading": misleading})
    classifier = setup.operating_at(info.protected, settings.threshold)
    images, probes, protected = setup.images, setup.probes, classifier.mask(info.protected or ())
    reader = setup.reader.preferring(info.protected)
    extra = _protected_examples(setup, reader, info.protected or ())
    logits, samples = classifier.head(setup.scored.logits), [*setup.samples, *extra]
    if extra:
        logits = torch.cat([logits, classifier.logits(reader.stacked(extra, classifier.device)[0])])
    predictions = logits.argmax(1)
    rows = _label_rows(reader, predictions.tolist(), samples)
    # Not by the batch size, or the suited sizes would depend on the device.
    count = min(len(images), 2 if setup.heavy else 32 if probes.small else 8)
    targets = target_classes(logits[:count], protected)
    share = float(protected[predictions[: len(images)]].float().mean())
    measured = measure(classifier, settings.norm, images[:count], targets, info.total)
    if not (settings.eps or settings.sigma):
        info = with_smaller_epsilons(info, measured.epsilons)
    expected = forecast(measured, info.settings, info.total, images[0].cpu().numpy(), share)
    bounder = bounder_for(classifier, images, info.settings)
    tried = images[:count], logits[:count], targets
    findings = (
        *(setup_findings(setup) if known is None else known),
        *_protected(info, rows, predictions.tolist(), samples),
        *filter(None, [select_images(settings, setup).finding]),
        *check_smoothing(setup, classifier, info.settings, info.procedures),
        *(check_bounds(bounder, info.settings, *tried) if bounder else ()),
        *gradient_findings(info, classifier, measured.without_gradient),
        *_estimates(info, expected, folder),
    )
    info = info.model_copy(update={"notes": tuple(map(str, findings))})
    return Check(info, findings, rows, expected)


def _protected_examples(setup: Setup, reader: Reader, protected: Sequence[int]) -> list[Sample]:
    """Further images of the protected classes, if the probe set has too few."""
    probes, seen = setup.probes, setup.samples
    found = sum(not set(protected).isdisjoint(each.members) for each in seen)
    if reader.images.labels.values is None or not protected or found >= probes.first // 2:
        return []
    rest = probes.order[~np.isin(probes.order, [each.index for each in seen])]
    return reader.readable(rest[np.isin(reader.outputs[rest], protected)][: probes.first].tolist())


def _label_rows(
    reader: Reader, predictions: Sequence[int], samples: Sequence[Sample]
) -> tuple[LabelRow, ...]:
    own, mapping = reader.images.labels, reader.labels
    names, counts = label_names(own, mapping), None
    if own.values is not None:
        counts = np.bincount(own.values[reader.indices] + 1, minlength=len(names) + 1)[1:]
    labels = [reader.images.label(each.index) for each in samples]
    sampled = Counter(labels)
    right = Counter(
        label
        for label, prediction in zip(labels, predictions, strict=True)
        if label != UNLABELLED and prediction in (mapping.outputs[label], *mapping.members[label])
    )
    return tuple(
        LabelRow(
            name,
            output,
            None if counts is None else int(counts[label]),
            0 if output == UNLABELLED else sampled[label],
            right[label],
        )
        for label, (name, output) in enumerate(zip(names, mapping.outputs, strict=True))
        if counts is None or counts[label]
    )


def _protected(
    info: RunInfo, rows: Sequence[LabelRow], predictions: Sequence[int], samples: Sequence[Sample]
) -> Iterator[Finding]:
    if info.settings.multi_label and not info.protected:
        yield stop(
            "The model is multi-label, so it has no one class that could change; choose the "
            "findings to protect."
        )
    if not info.protected or not info.labelled:
        return
    own = [row for row in rows if row.output in info.protected]
    names = listing(map(info.class_name, info.protected), 3)
    found = [
        prediction in info.protected
        for prediction, sample in zip(predictions, samples, strict=True)
        if set(sample.members) & set(info.protected)
    ]
    if not own:
        yield warning(f"The data has no image of {names}, so there is no recall to show.")
    elif found and set(predictions).isdisjoint(info.protected):
        yield warning(
            f"The model never predicts {names} on the sample, which has "
            f"{counted(len(found), 'such image')}."
        )
    elif found:
        count = sum(row.count or 0 for row in own)
        whole = f" of its {count:,} images" if count else ""
        yield note(f"On {names}, it finds {sum(found)} of {len(found)} sampled{whole}.")


def _estimates(info: RunInfo, expected: Forecast, folder: Path | None) -> Iterator[Finding]:
    if expected.epsilons and not info.settings.sigma:
        epsilons = (format_distance(eps, info.settings.norm) for eps in expected.epsilons)
        yield note(f"Sizes that suit this model: ε = {listing(epsilons)}.")
    yield note(f"{info.total:,} images take {expected}.")
    if folder is not None:
        free = shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free
        if free < expected.size:
            yield warning(f"Only {decimal(free)} are free there; lower `storage`.")
