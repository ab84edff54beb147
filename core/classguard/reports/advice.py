"""The answer to a goal: the recommended guard, the other rules beside it, and the price list."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from classguard.errors import InputError
from classguard.protection.goals import Goal
from classguard.protection.records import Records
from classguard.protection.rules import RuleName, rule_class
from classguard.protection.rules.base import Rule
from classguard.reports import promise
from classguard.reports.corrections import correction_warnings
from classguard.reports.prices import (
    MEANING,
    Price,
    Today,
    attacker_price,
    price_headings,
    price_rows,
    prices,
    today,
)
from classguard.reports.promise import estimate_text, level_text, passes_text
from classguard.reports.slices import Slices, slices
from classguard.runs.calibrating import Calibration, Calibrator
from classguard.runs.candidates import competes, usable_rules
from classguard.runs.events import Progress
from classguard.runs.info import RunInfo

if TYPE_CHECKING:
    from classguard.runs.setup.loaded import Setup

Load = Callable[[], "Setup"]


@dataclass(frozen=True, repr=False)
class Advice:
    """`chosen` is the guard to save, with `info`."""

    info: RunInfo  # against an attacker, with the new operating threshold and the attacker's ε
    records: Records  # those that `chosen` was measured on
    chosen: Calibration
    others: tuple[Calibration, ...]  # the other rules that meet the goal
    today: Today
    prices: tuple[Price, ...] = ()  # none for a level that was chosen by hand
    competed: bool = False  # whether the rule was left to the data
    trials: Mapping[RuleName, float] = field(default_factory=dict)  # the costs that chose it
    slices: Slices | None = None
    refusals: Mapping[RuleName, str] = field(default_factory=dict)  # why the rest are not `others`

    @property
    def rule(self) -> Rule:
        return self.info.rules_named(self.chosen.rule, self.chosen.sigma)[0]

    @property
    def rival(self) -> Calibration | None:
        """The threshold, or beside a threshold the witness rule."""
        wanted = "search" if self.chosen.rule == "threshold" else "threshold"
        return next((each for each in self.others if each.rule == wanted), None)

    @property
    def affordable(self) -> bool:
        return promise.affordable(self.chosen)

    @property
    def answer(self) -> str:
        return promise.answer_text(self.info, self.chosen)

    @property
    def meaning(self) -> list[str]:
        remedy = [] if self.affordable else [promise.training_text(self.info, self.chosen)]
        why = [*self._choice(), *self.left_out]
        return [*remedy, *promise.promise_text(self.chosen), *self._today(), *why]

    @property
    def left_out(self) -> list[str]:
        """The run's rules that are not in the table of rules, each with the cause."""
        return [
            f"{promise.RULE_NAMES[name].capitalize()} is left out, since it cannot meet this goal. "
            f"{refusal.partition(';')[0].rstrip('.')}."
            for name, refusal in self.refusals.items()
        ]

    @property
    def warnings(self) -> list[str]:
        gaps = promise.missing_checks(self.info, self.chosen)
        return [*self.info.warnings, *correction_warnings(self.info, self.records), *gaps]

    @property
    def headings(self) -> list[str]:
        """Of the table of rules, in which the chosen one comes first."""
        return ["", *(rule_class(each.rule).title for each in self._all)]

    @property
    def rows(self) -> list[list[str]]:
        chosen, goal = self.chosen, self.chosen.goal
        share = chosen.prevalence
        where = "" if share is None else f", if {100 * share:.3g}% of images are protected"
        lines: dict[str, Callable[[Calibration], str]] = {
            "Sends to review at": lambda each: level_text(self.info, each),
            f"Review load{where}": lambda each: estimate_text(each.load),
        }
        if goal.attacker:
            lines["Flags at"] = lambda _: promise.flagging_text(self.info)
            lines["Reviews and false alarms"] = lambda each: estimate_text(each.cost)
            lines["Not flagged, on held-out images"] = lambda each: estimate_text(each.missed)
        elif self.info.protected:
            lines["Missed, on held-out images"] = lambda each: estimate_text(each.missed)
        if self.trials:
            title = f"{'Load' if goal.miss else 'Missed'} in the trial that chose"
            lines[title] = lambda each: promise.trial_text(self.trials[each.rule])
        lines["Forward passes an image"] = passes_text
        rows = [[title, *map(text, self._all)] for title, text in lines.items()]
        return rows + [
            [f"Missed under {name}", *(f"{each.missed_under[name]:.1%}" for each in self._all)]
            for name in list(chosen.missed_under)[1:]
        ]

    @property
    def price_headings(self) -> list[str]:
        return price_headings(self.chosen.goal.volume)

    @property
    def price_rows(self) -> list[list[str]]:
        """Today's practice, and then one for each of `prices`."""
        return price_rows(self.info, self.today, self.prices, self.chosen.goal.volume)

    @property
    def recommended_rows(self) -> list[int]:
        return [row for row, each in enumerate(self.prices, 1) if each.recommended]

    @property
    def price_notes(self) -> list[str]:
        """What the columns mean, and why the first line with no guard has none."""
        problems = [f"{each.condition}: {each.problem}" for each in self.prices if each.problem]
        return [MEANING, *problems[:1]]

    def sliced(self, columns: Mapping[str, Mapping[int, str]], by: str) -> "Advice":
        chosen, rule = self.chosen, self.rule
        found = slices(columns, by, self.records, rule, chosen.level(rule), chosen.familiarity)
        return replace(self, slices=replace(found, miss=chosen.goal.miss))

    @property
    def _all(self) -> list[Calibration]:
        return [self.chosen, *self.others]

    def _today(self) -> list[str]:
        now, chosen = self.today, self.chosen
        missed, volume = now.missed.get("clean"), chosen.goal.volume
        if not (now.threshold and missed and now.flagged and chosen.load and chosen.flagged):
            return []
        total = promise.load_text(chosen.load.value + chosen.flagged.value, volume)
        return [
            f"Your present threshold of {now.threshold:.4g} misses {estimate_text(missed)} clean "
            f"protected images, and flags {promise.load_text(now.flagged.value, volume)}. "
            f"With this guard, {total} reach a person, flagged or sent to review."
        ]

    def _choice(self) -> list[str]:
        """Why this rule, where the table alone would not say."""
        chosen, words = self.chosen, []

        def cost(each: Calibration) -> float:
            share = each.load if chosen.goal.miss else each.missed
            return share.value if share else 0

        best = min(self._all, key=cost)
        name = promise.RULE_NAMES[best.rule]
        if self.competed and self.others and not self.trials:
            words.append(
                "Too few protected images are left to choose a rule, so it is the threshold."
            )
        elif self.competed and best is not chosen:
            words.append(
                f"The figures of {name} are lower, but it won no clear lead in the trial. Only the "
                "trial may choose: a level that is cheap by luck makes a false promise more often."
            )
        elif best is not chosen and not chosen.goal.attacker:
            words.append(f"On these images {name} does better; `rule='best'` lets the data choose.")
        if self.rule.needs == "bounds" and self.info.settings.method == "branch" and self.prices:
            words.append(
                "This guard proves by CROWN alone, since what branching proves in its time cannot "
                "be repeated; a guard from `eps` branches."
            )
        if self.competed and not self.info.settings.views:
            words.append("Averaged views often cost less; run again with `views=True` to try them.")
        return words

    def __repr__(self) -> str:
        return "\n".join([self.answer, *self.meaning, *self.warnings])


def advise(info: RunInfo, records: Records, goal: Goal) -> Advice:
    """For a goal without an `attacker`, which needs no model."""
    if goal.attacker:
        raise InputError("A promise against an attacker needs the model; use the run's calibrate.")
    goal = goal.but(eps=info.search_rule.scale.parse(goal.eps)) if goal.eps else goal
    calibrator = Calibrator(info, records, goal)
    rows, now = calibrator.rows, today(calibrator)
    chosen, others = calibrator.calibration(rule := calibrator.best(rows), rows), []
    if goal.fixed:
        return Advice(info, calibrator.records, chosen, (), now)
    refusals: dict[RuleName, str] = {}
    for other in usable_rules(info):
        try:
            others += [calibrator.calibration(other, rows)] if other != rule else []
        except InputError as error:
            refusals[other.name] = str(error)
    trials = calibrator.trials(rows)
    lines = tuple(prices(calibrator))
    found = chosen, tuple(others), now, lines, competes(info, goal), trials
    return Advice(info, calibrator.records, *found, refusals=refusals)


def advising(
    info: RunInfo, records: Records, goal: Goal, load: Load
) -> Generator[Progress, None, Advice]:
    """For any goal. Only one with an `attacker` may call `load`, and pauses after model steps."""
    if not goal.attacker:
        return advise(info, records, goal)
    from classguard.runs.attacker_cover import cover_attacker  # which imports torch

    goal = goal.but(attacker=info.search_rule.scale.parse(goal.attacker))
    plain = Calibrator(info, records, goal.but(attacker=None))
    now = today(plain)
    cover = yield from cover_attacker(info, records, goal, load)
    line = attacker_price(info, cover.chosen, promise.affordable(cover.chosen))
    lines = *prices(plain, recommend=False), line
    return Advice(cover.info, cover.records, cover.chosen, cover.others, now, lines)
