"""The misses and the review load of each site, device or patient, the worst first."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from classguard.data.labels import plain, spelling
from classguard.errors import InputError, suggestion
from classguard.protection.calibration import Mask, Scores
from classguard.protection.estimates import Estimate, estimate
from classguard.protection.familiarity import Familiarity
from classguard.protection.records import Records
from classguard.protection.rules.base import Rule
from classguard.reports.promise import estimate_text

MOST_SHOWN = 20
LONGEST = 40  # characters of a value
BLANK = "(blank)"


@dataclass(frozen=True)
class Slice:
    value: str
    images: int
    missed_alone: Estimate | None  # by the model without the guard
    missed: Estimate | None
    load: Estimate | None  # at the slice's own share of protected images


@dataclass(frozen=True)
class Slices:
    """Of all the run's clean images, by the values of one column."""

    column: str
    level: str  # in words
    slices: Sequence[Slice]
    miss: float | None = None  # the promised share, over all slices together

    @property
    def title(self) -> str:
        return f"By {self.column}, at {self.level}: worst first, with 95% intervals"

    @property
    def headings(self) -> list[str]:
        return [self.column, "Images", "Missed by the model alone", "Missed", "Review load"]

    @property
    def rows(self) -> list[list[str]]:
        return [
            [
                each.value[:LONGEST] + "…" * (len(each.value) > LONGEST),
                f"{each.images:,}",
                *map(estimate_text, (each.missed_alone, each.missed, each.load)),
            ]
            for each in self.slices[:MOST_SHOWN]
        ]

    @property
    def meaning(self) -> str:
        count = len(self.slices)
        words = [f"These are the worst {MOST_SHOWN} of {count:,}."] * (count > MOST_SHOWN)
        if miss := self.miss:
            above = sum(bool(each.missed and each.missed.low > miss) for each in self.slices)
            words.append(
                f"The promise is about all slices together. For {above:,} of {count:,}, the whole "
                "interval of misses lies above it; by chance alone, up to one in 40 would."
            )
        return " ".join(words)

    def unnamed(self) -> "Slices":
        """With ranks for the values, which may be those of patients."""
        ranked = enumerate(self.slices, 1)
        return replace(self, slices=[replace(each, value=str(rank)) for rank, each in ranked])


def column_named(columns: Mapping[str, Mapping[int, str]], typed: str) -> str:
    if not columns:
        raise InputError("`by` takes a further column of a list of images, and this run has none.")
    for name in sorted(columns, key=lambda name: name != typed):
        if plain(name) == plain(typed):
            return name
    raise InputError(f"This run has no column '{typed}'; {suggestion(typed, list(columns))}")


def slices(
    columns: Mapping[str, Mapping[int, str]],
    by: str,
    records: Records,
    rule: Rule,
    level: float,
    familiarity: Familiarity | None = None,
) -> Slices:
    """`columns` has each column's text by image index, as `RunFile.columns` gives it."""
    column, members = column_named(columns, str(by)), defaultdict(list)
    spelled: dict[str, str] = {}  # "North" and "north " are one site, as they would be one group
    shown = {
        cell: spelled.setdefault(spelling(cell), cell)
        for cell in sorted({*columns[column].values()})
    }
    for row, index in enumerate(records.index.tolist()):
        members[shown.get(columns[column].get(index, ""), "") or BLANK].append(row)
    unfamiliar = familiarity.unfamiliar(records.appearance)[:, None] if familiarity else None
    scores = replace(Scores.of(records, rule).under([0]), unfamiliar=unfamiliar)
    weights, everything = rule.weights(records), np.ones(len(records), bool)
    shares = (
        (~scores.predicted_protected[:, 0], scores.positive),
        (scores.miss_score[:, 0] > level, scores.positive),
        (scores.review_score[:, 0] <= level, everything),
    )

    def measured(value: str, rows: NDArray[np.int64]) -> Slice:
        distinct, units = np.unique(scores.unit[rows], return_inverse=True)
        if len(distinct) == 1:  # a slice that is one group is asked about that group's images
            units = np.arange(len(rows))

        def share(hits: Mask, among: Mask) -> Estimate | None:
            return estimate(hits[rows], among[rows], units, weights=weights[rows])

        return Slice(value, len(rows), *(share(*each) for each in shares))

    found = [measured(value, np.array(rows)) for value, rows in sorted(members.items())]
    return Slices(column, rule.scale.phrase(level), sorted(found, key=_badness, reverse=True))


def _badness(each: Slice) -> tuple[float, ...]:
    """By the intervals' lower ends, so that one miss of one does not come before 20 of 100."""
    missed, load = each.missed, each.load.low if each.load else 0
    return (missed.value and missed.low, missed.value, load) if missed else (0, 0, load)
