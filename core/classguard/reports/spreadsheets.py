"""The metrics and the per-image records as CSV."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from classguard.files import writing
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules import Status
from classguard.reports.table import table
from classguard.runs.runfile import RunFile

METRICS = (
    *("tp", "fp", "fn", "tn", "true_rejections", "false_rejections"),
    *("accuracy", "precision", "recall", "rejection_rate", "rejection_precision"),
    *("cost", "risk", "inconclusive", "known_witnesses", "search_failures"),
)
SAMPLE_COLUMNS = (
    *("index", "path", "attack", "attack_eps", "status", "label", "prediction", "distance"),
    *("radius", "radius_method", "radius_classifier", "radius_norm", "radius_targets", "problem"),
)


def write_metrics(file: RunFile, records: Records, path: Path) -> None:
    rows = (
        [row.attack.name, row.attack.eps, row.eps, *(getattr(row, name) for name in METRICS)]
        for row in table(file.info, records)
    )
    _write(path, ("attack", "attack_eps", "eps", *METRICS), rows)


def write_samples(file: RunFile, records: Records, path: Path) -> None:
    _write(path, SAMPLE_COLUMNS, _samples(file, records.take(np.argsort(records.index))))


def _samples(file: RunFile, records: Records) -> Iterator[Sequence[object]]:
    paths, problems, rule = file.paths(), file.problems(), file.info.rule
    statuses = rule.decide(records, rule.sizes[-1])
    # A row must explain the table at every ε, also where the search broke down after a witness.
    statuses[np.isfinite(records.nearest) & (statuses != Status.PROTECTED)] = Status.REJECTED
    statuses[records.failed.any(2)] = Status.INCONCLUSIVE
    for column, attack in enumerate(file.info.settings.attacks):
        for row, index in enumerate(records.index.tolist()):
            classes = records.label[row], records.prediction[row, column]
            distance = float(records.nearest[row, column])
            yield (
                *(index, paths[index], attack.name, attack.eps),
                Status(statuses[row, column]).name.lower(),
                *(None if output == NO_CLASS else int(output) for output in classes),
                distance if math.isfinite(distance) else None,
                *[None] * 5,  # a search certifies no radius
                problems.get(index),
            )


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with writing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_inert, row) for row in rows)


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value
