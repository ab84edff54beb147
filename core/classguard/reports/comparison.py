"""The table of one run or of several, as a list or as a matrix of attack against level."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from classguard.attacks.conditions import CAMERA_CHANGES
from classguard.reports.table import DASH, Column, Row

RUN = "Run", "Which of the compared runs."
ATTACK = "Condition", "What the images went through first: an attack, or a camera change."


@dataclass(frozen=True)
class Entry:
    """One row of one run's table."""

    run: str
    attack: int
    row: Row
    columns: Sequence[Column]  # those that the run has


@dataclass(frozen=True)
class Spot:
    """A cell: a label, or one figure of an entry."""

    entry: Entry | None
    column: Column | None = None
    label: str = DASH

    @property
    def value(self) -> float | None:
        return getattr(self.entry.row, self.column.key) if self.entry and self.column else None

    def text(self, intervals: bool) -> str:
        if self.entry is None or self.column is None:
            return self.label
        return (self.column.with_interval if intervals else self.column.text)(self.entry.row)


@dataclass(frozen=True)
class Sheet:
    headings: list[tuple[str, str]]  # each title with its meaning
    lines: list[list[Spot]]


def all_columns(entries: Sequence[Entry]) -> list[Column]:
    return list({column.key: column for each in entries for column in each.columns}.values())


def as_list(entries: Sequence[Entry]) -> Sheet:
    """Matching rows of different runs are adjacent."""
    columns, several = all_columns(entries), _several(entries)
    epsilons = {eps for each in entries for eps in each.row.rule.scale.listed}

    def line(entry: Entry) -> list[Spot]:
        labels = [str(entry.row.attack), entry.row.label(epsilons), *[entry.run] * several]
        figures = [_figure(entry, each) for each in columns]
        return [Spot(entry, label=text) for text in labels] + figures

    ordered = sorted(entries, key=lambda each: (_attack_order(each), _level(each), each.run))
    symbols = " or ".join(dict.fromkeys(each.row.rule.scale.symbol for each in entries))
    headings = [ATTACK, (symbols, "The level of the rule."), *[RUN] * several]
    headings += [(each.title, each.meaning) for each in columns]
    return Sheet(headings, list(map(line, ordered)))


def as_matrix(entries: Sequence[Entry], column: Column) -> Sheet:
    rows = {_level(each): each.row for each in entries}
    epsilons, several = sorted(rows), _several(entries)
    lines: dict[tuple[str, int], list[Spot]] = {}
    for entry in sorted(entries, key=lambda each: (_attack_order(each), each.run)):
        texts = str(entry.row.attack), *[entry.run] * several
        labels = [Spot(entry, label=text) for text in texts]
        line = lines.setdefault((entry.run, entry.attack), labels + [Spot(None)] * len(epsilons))
        line[len(labels) + epsilons.index(_level(entry))] = _figure(entry, column)
    headings = [(rows[eps].label(epsilons), column.meaning) for eps in epsilons]
    return Sheet([ATTACK, *[RUN] * several, *headings], list(lines.values()))


def _level(entry: Entry) -> float:
    return entry.row.level or -math.inf


def _several(entries: Sequence[Entry]) -> bool:
    return len({each.run for each in entries}) > 1


def _attack_order(entry: Entry) -> tuple[float, int, bool, str]:
    attack = entry.row.attack
    camera = list(CAMERA_CHANGES).index(attack.name) if attack.condition.camera else -1
    return attack.eps, camera, bool(attack.condition.starts_from), str(attack)


def _figure(entry: Entry, column: Column) -> Spot:
    return Spot(entry, column if column in entry.columns else None)
