"""A run with the rule and the level at which a report shows it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from classguard.errors import InputError
from classguard.options import flag, respelled
from classguard.protection.goals import Goal
from classguard.protection.records import Records
from classguard.reports.advice import Advice, Load, advise, advising
from classguard.reports.alternatives import usual_goal
from classguard.reports.documents.options import Contents
from classguard.reports.documents.privacy import public, without_folders
from classguard.reports.figures import AttackFigures, Figures, figures
from classguard.reports.slices import Slices, column_named, slices
from classguard.runs.info import RunInfo
from classguard.runs.store.runfile import RunFile
from classguard.steps import Steps, pausing_with

if TYPE_CHECKING:
    from classguard.runs.setup.loaded import Setup


@dataclass(frozen=True)
class ReportContext:
    letter: str  # empty in a report of one run
    file: RunFile
    info: RunInfo  # as the report may describe it
    figures: Figures
    advice: Advice | str | None  # or why the goal cannot be met
    level: float  # of the rule of `figures`
    slices: Slices | None
    assumed: bool  # whether the advice is for a usual goal, since none was given

    @property
    def records(self) -> Records:
        return self.figures.records

    @property
    def partial(self) -> bool:
        return len(self.records) < self.info.total

    @property
    def prefix(self) -> str:
        """The prefix of its charts' file names."""
        return f"{self.letter}-" if self.letter else ""

    @property
    def attacks(self) -> dict[str, AttackFigures]:
        """By name, the clean one first."""
        return dict(zip(map(str, self.info.settings.attacks), self.figures.attacks, strict=True))

    def titled(self, title: str) -> str:
        return f"{title}, run {self.letter}" if self.letter else title


def report_context(
    goal: Goal | None,
    file: RunFile,
    letter: str,
    contents: Contents,
    load: Load | Advice | None = None,
) -> Steps[ReportContext]:
    """A run that lacks the goal's rule or ε is shown at the nearest that it has."""
    info, records = public(file.info, bool(contents.names)), file.records()
    by = contents.by and column_named(file.columns(), contents.by)
    rule = info.rule
    with suppress(InputError):
        rule = info.rules_named(goal.named, goal.sigma)[0] if goal else rule
    level = rule.scale.parse(goal.fixed) if goal and goal.fixed else info.initial_level(rule)
    advice: Advice | str | None = None
    if goal is None or goal.fixed:
        advice = _unasked(info, records, goal)
    else:
        try:
            if isinstance(load, Advice):
                advice = replace(load, info=public(load.info, bool(contents.names)))
            else:
                steps = advising(info, records, goal, load or partial(_load, file))
                advice = yield from pausing_with(None, steps)
            rule = info.rules_named(advice.chosen.rule, advice.chosen.sigma)[0]
            level = advice.chosen.level(rule)
            level = level if level > rule.scale.span[0] else info.initial_level(rule)
        except InputError as error:
            advice = respelled(without_folders(str(error)), flag)
    level, sliced = rule.scale.nearest(level), None
    if by and isinstance(advice, Advice):
        sliced = advice.sliced(file.columns(), by).slices
    elif by:
        sliced = slices(file.columns(), by, records, rule, level)
    if sliced and not contents.names:
        sliced = sliced.unnamed()
    drawn = yield from figures(info, records, rule)
    return ReportContext(letter, file, info, drawn, advice, level, sliced, goal is None)


def _unasked(info: RunInfo, records: Records, goal: Goal | None) -> Advice | None:
    """For a level that was chosen by hand, or for a usual goal, where the run allows it."""
    if not (info.protected and np.isin(records.truth, info.protected).any()):
        return None
    with suppress(InputError):
        return advise(info, records, goal or usual_goal(info, records))
    return None


def _load(file: RunFile) -> "Setup":
    from classguard.runs.setup.reopening import set_up_again  # which imports torch

    return set_up_again(file.info)
