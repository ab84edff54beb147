"""A run with the rule and the level at which a report shows it."""

from contextlib import suppress
from dataclasses import dataclass

from classguard.errors import InputError
from classguard.options import flag, respelled
from classguard.protection.goals import Goal
from classguard.protection.records import Records
from classguard.reports.documents.privacy import public
from classguard.reports.figures import AttackFigures, Figures, figures
from classguard.reports.promise import Advice, advise
from classguard.runs.info import RunInfo
from classguard.runs.store.runfile import RunFile
from classguard.steps import Steps


@dataclass(frozen=True)
class ReportContext:
    letter: str  # empty in a report of one run
    file: RunFile
    info: RunInfo  # as the report may describe it
    figures: Figures
    advice: Advice | str | None  # or why the goal cannot be met
    level: float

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
    goal: Goal | None, file: RunFile, letter: str, names: bool
) -> Steps[ReportContext]:
    """A run that lacks the goal's rule or ε is shown at the nearest that it has."""
    info, records = public(file.info, names), file.records()
    rule = info.rule
    with suppress(InputError):
        rule = info.rules_named(goal.rule, goal.sigma)[0] if goal else rule
    level = rule.scale.parse(goal.fixed) if goal and goal.fixed else info.initial_level(rule)
    advice: Advice | str | None = None
    if goal is not None and not goal.fixed:
        try:
            advice = advise(info, records, goal)
            level = advice.chosen.level(rule) or level
        except InputError as error:
            advice = respelled(str(error), flag)
    drawn = yield from figures(info, records, rule)
    return ReportContext(letter, file, info, drawn, advice, rule.scale.nearest(level))
