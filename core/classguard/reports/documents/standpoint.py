"""A run as a report sees it: under one rule, and at one ε."""

from contextlib import suppress
from dataclasses import dataclass

from classguard.errors import InputError
from classguard.protection.goals import Goal
from classguard.protection.records import Records
from classguard.protection.rules.base import SearchRule
from classguard.reports.documents.privacy import public
from classguard.reports.figures import AttackFigures, Figures, figures
from classguard.reports.promise import Advice, advise
from classguard.reports.table import Row, row_at, size_meant
from classguard.runs.info import RunInfo
from classguard.runs.runfile import RunFile
from classguard.steps import Steps


@dataclass(frozen=True)
class Run:
    letter: str  # empty in a report of one run
    file: RunFile
    info: RunInfo  # as the report may describe it
    figures: Figures
    advice: Advice | str | None  # or why the goal cannot be met
    eps: float

    @property
    def records(self) -> Records:
        return self.figures.records

    @property
    def partial(self) -> bool:
        return len(self.records) < self.info.total

    @property
    def prefix(self) -> str:
        """Of its charts' files."""
        return f"{self.letter}-" if self.letter else ""

    @property
    def attacks(self) -> dict[str, AttackFigures]:
        """By name, the clean one first."""
        return dict(zip(map(str, self.info.settings.attacks), self.figures.attacks, strict=True))

    def rows(self) -> list[Row]:
        """One for each attack, at the report's ε."""
        return [
            row_at(self.info, drawn.pair, self.figures.rule, self.eps, attack)
            for attack, drawn in enumerate(self.figures.attacks)
        ]

    def titled(self, title: str) -> str:
        return f"{title}, run {self.letter}" if self.letter else title


def seen_at(goal: Goal | None, file: RunFile, letter: str, names: bool) -> Steps[Run]:
    """A run that lacks the goal's rule or ε is shown at the nearest that it has."""
    info, records = public(file.info, names), file.records()
    rule = _rule(info, goal)
    eps = rule.nearest_size(size_meant(info, goal.eps) if goal and goal.eps else info.initial_eps)
    advice: Advice | str | None = None
    if goal is not None and not goal.eps:
        try:
            advice = advise(info, records, goal)
            eps = advice.chosen.eps or eps
        except InputError as error:
            advice = str(error)
    return Run(letter, file, info, (yield from figures(info, records, rule)), advice, eps)


def _rule(info: RunInfo, goal: Goal | None) -> SearchRule:
    if goal is not None:
        with suppress(InputError):
            return info.rules_named(goal.rule, goal.sigma)[0]
    return info.rule
