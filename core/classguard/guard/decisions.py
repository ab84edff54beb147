"""What a guard says about each image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from classguard.data.batches import Sample
from classguard.guard.drift import drift_events
from classguard.guard.file import GuardFile
from classguard.protection.baseline import Baseline
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import Rule, Status

if TYPE_CHECKING:
    from classguard.runs.blocks import Evaluated

SCORES = "probability", "log_odds", "views_log_odds", "radius", "unfamiliarity"
COLUMNS = "path", "decision", "status", "prediction", "class", "distance", "problem", *SCORES
STATUS_NAMES = np.array([each.name.lower() for each in Status], object)

Row = dict[str, str | int | float | None]
"""One image's cells, by COLUMNS. A score that was not computed is None."""


@dataclass(frozen=True)
class Decisions:
    """One entry per image, in the order given. A score that was not computed is NaN."""

    prediction: NDArray[np.int64]  # a model output; −1 if unreadable, or on an abstention
    review: NDArray[np.bool_]  # whether it must go to a person
    status: NDArray[np.object_]  # why, in the words of the per-image CSV
    distance: NDArray[np.float64]  # 0 if predicted protected; infinite if no witness was found
    witness: NDArray[np.float32]  # N × C × H × W; NaN where there is none
    probability: NDArray[np.float64]  # of the protected set, at the guard's operating point
    log_odds: NDArray[np.float64]  # the same, which does not round to 0 or 1
    views_log_odds: NDArray[np.float64]  # over all the views, where the guard needed all
    radius: NDArray[np.float64]  # certified, in the guard's norm
    unfamiliarity: NDArray[np.float64]  # the Mahalanobis distance over its cut-off

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))


@dataclass(frozen=True)
class Decided:
    """A block of images, with all that the guard found out about them."""

    samples: Sequence[Sample]
    records: Records
    decisions: Decisions
    baseline: Baseline | None

    @property
    def events(self) -> list[NDArray[np.bool_] | None]:
        return drift_events(self.baseline, self.records)

    def near_a_tie(self, margin: float) -> NDArray[np.bool_]:
        """The images whose two leading logits are this close."""
        return self.records.confidence[:, 0] <= margin

    def rows(self, class_names: Sequence[str]) -> list[Row]:
        found, rows = self.decisions, list[Row]()
        for at, sample in enumerate(self.samples):
            status, output = found.status[at], int(found.prediction[at])
            unreviewed = "protected" if status == "protected" else "accept"
            decision = "review" if found.review[at] else unreviewed
            named = (None, None) if output == NO_CLASS else (output, class_names[output])
            distance, *scores = (_number(vars(found)[name][at]) for name in ("distance", *SCORES))
            cells = sample.path, decision, status, *named, distance, sample.problem, *scores
            rows.append(dict(zip(COLUMNS, cells, strict=True)))
        return rows


def decided(block: "Evaluated", guard: GuardFile, rule: Rule) -> Decided:
    records, calibration = block.records, guard.calibration
    status = rule.decide(records, calibration.level(rule))[:, 0]
    review, reason = status >= Status.REJECTED, STATUS_NAMES[status]
    unfamiliarity, views = np.full((2, len(records)), np.nan)
    if (known := calibration.familiarity) is not None:
        unfamiliarity = known.distances(records.appearance) / max(known.cutoff, 1e-30)
        far = ~(unfamiliarity <= 1) & (status != Status.PROTECTED) & ~records.unread
        review[far], reason[far] = True, "unfamiliar"
    if rule.name == "views":
        views = np.where(np.isnan(records.views[:, 0]).any(1), np.nan, -rule.score(records)[:, 0])
    witness = np.full((len(records), *guard.info.shape), np.nan, np.float32)
    for (row, _), pictures in block.pictures.items():
        if pictures.witness is not None:
            witness[row] = pictures.witness.image
    distance = np.where(np.isnan(witness[:, 0, 0, 0]), np.inf, records.nearest[:, 0])
    distance[status == Status.PROTECTED] = 0
    columns = records.probability, records.odds, rule.radii(records)
    # Copies, since the caller may change them while the records wait for the drift test.
    probability, odds, radius = (each[:, 0].copy() for each in columns)
    found = rule.predictions(records)[:, 0].copy(), review, reason, distance, witness
    decisions = Decisions(*found, probability, odds, views, radius, unfamiliarity)
    return Decided(block.samples, records, decisions, calibration.baseline)


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
