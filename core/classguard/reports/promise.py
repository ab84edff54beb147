"""A calibration in words, beside that of a baseline rule."""

from contextlib import suppress
from dataclasses import dataclass

from classguard.epsilons import format_eps, format_share
from classguard.errors import InputError
from classguard.protection.goals import Goal
from classguard.protection.records import Records
from classguard.protection.rules import rule_class
from classguard.protection.search.config import SEARCH_VERSION
from classguard.reports.table import DASH
from classguard.runs.calibrating import Calibration, Estimate, calibrate
from classguard.runs.info import WARNING, RunInfo


@dataclass(frozen=True, repr=False)
class Advice:
    """The rule that was asked for, and the other one where that meets the goal too."""

    info: RunInfo
    chosen: Calibration
    rival: Calibration | None

    @property
    def answer(self) -> str:
        chosen = self.chosen
        if chosen.eps == 0 and chosen.rule == "search":
            lead = "The model alone meets this goal" if chosen.goal.miss else "No ε is small enough"
        else:
            lead = f"Use {level_text(self.info, chosen)}"
        cost = [] if chosen.load is None else [f"{chosen.load.value:.1%} of images go to review"]
        if chosen.missed is not None and not chosen.goal.miss:
            cost.append(f"{1 - chosen.missed.value:.1%} of protected images are found or held back")
        return f"{lead}{': ' * bool(cost)}{', and '.join(cost)}."

    @property
    def meaning(self) -> list[str]:
        return [*promise_text(self.chosen), *self._comparison()]

    @property
    def warnings(self) -> list[str]:
        return [*self.info.warnings, *missing_checks(self.info, self.chosen)]

    @property
    def headings(self) -> list[str]:
        return ["", *(rule_class(each.rule).title for each in self._both)]

    @property
    def rows(self) -> list[list[str]]:
        both, prevalence = self._both, self.chosen.prevalence
        where = "" if prevalence is None else f", if {100 * prevalence:.3g}% are protected"
        rows = [
            ["Holds back at", *(level_text(self.info, each) for each in both)],
            [f"Review load{where}", *(_text(each.load) for each in both)],
        ]
        if self.info.protected:
            rows.append(["Missed, on held-out images", *(_text(each.missed) for each in both)])
        attacks = list(self.chosen.missed_under)[1:]
        return rows + [
            [f"Missed under {name}", *(f"{each.missed_under[name]:.1%}" for each in both)]
            for name in attacks
        ]

    @property
    def _both(self) -> list[Calibration]:
        return [each for each in (self.chosen, self.rival) if each is not None]

    def _comparison(self) -> list[str]:
        rules = {each.rule == "threshold": each for each in self._both}
        if len(rules) < 2 or not (ours := rules[False]).load or not (cheap := rules[True]).load:
            return []
        costs = (cheap.load, ours.load) if self.chosen.goal.miss else (cheap.missed, ours.missed)
        as_good = bool(costs[0] and costs[1] and costs[0].value <= costs[1].value)
        words = [
            "On these clean images a plain probability threshold does at least as well, for one "
            "forward pass an image."
        ] * as_good
        if attacks := list(ours.missed_under)[1:]:
            name = max(attacks, key=lambda each: cheap.missed_under[each] + ours.missed_under[each])
            words.append(
                f"Under {name} the threshold misses {cheap.missed_under[name]:.1%}, and the "
                f"{rule_class(ours.rule).title.lower()} {ours.missed_under[name]:.1%}."
            )
        elif as_good:
            words.append("Add an attack to the run to see where the two differ.")
        return [" ".join(words)] if words else []

    def __repr__(self) -> str:
        return "\n".join([self.answer, *self.meaning, *self.warnings])


def advise(info: RunInfo, records: Records, goal: Goal) -> Advice:
    goal = goal.but(eps=info.search_rule.scale.parse(goal.eps)) if goal.eps else goal
    chosen, rival = calibrate(info, records, goal), None
    if not goal.fixed:
        other = None if goal.rule == "threshold" else "threshold"
        with suppress(InputError):
            rival = calibrate(info, records, goal.but(rule=other))
    return Advice(info, chosen, rival)


def level_text(info: RunInfo, calibration: Calibration) -> str:
    rule = info.build_rule(calibration.rule)
    smoothed = f", smoothed at σ = {format_eps(calibration.sigma)}" if calibration.sigma else ""
    return rule.scale.phrase(calibration.level(rule)) + smoothed


def promise_text(calibration: Calibration) -> list[str]:
    goal = calibration.goal
    if goal.fixed:
        what = "ε" if goal.eps else "level"
        return [f"This {what} was chosen by hand, so it carries no promise."]
    kind = "protected images" if goal.miss else "images"
    share = format_share(goal.miss or goal.review or 0)
    if calibration.grouped:  # a large group counts no more than a small one
        fate = "is both misclassified and accepted" if goal.miss else "goes to review"
        image = "a protected image" if goal.miss else "an image"
        claim = f"{image} from a random group {fate} at most {share} of the time"
        claim += ". If hard cases come in larger groups, their share of all images can be higher"
    else:
        fate = "are both misclassified and accepted" if goal.miss else "go to review"
        claim = f"at most {share} of {kind} {fate}"
    source = f"{calibration.chosen_on:,} {kind}{', one from each group' * calibration.grouped}"
    return [
        f"The promise: in the long run, {claim}. It was worked out from {source}. Such a "
        f"sample gives a false promise at most {format_share(1 - goal.confidence)} of the time.",
        "It holds for new images that are drawn like these, provided that the model was not "
        "trained or tuned on these. It does not cover an attacker, or a change of camera, site or "
        "population.",
    ]


def missing_checks(info: RunInfo, calibration: Calibration) -> list[str]:
    """What a guard from this run cannot do."""
    gaps, again = [], "run and calibrate again"
    if calibration.familiarity is None:
        remedy = again if info.search_version is None else "calibrate on more images"
        gaps.append(f"cannot tell unfamiliar images, such as blank frames; {remedy}")
    if info.behaviour is None:
        gaps.append(f"knows its model by its weights alone, and not by its outputs; {again}")
    if calibration.rule == "search" and info.search_version != SEARCH_VERSION:
        gaps.append(
            f"was calibrated with an earlier search, and with no test of its gradients; {again}"
        )
    return [f"{WARNING}This guard {gap}." for gap in gaps]


def _text(estimate: Estimate | None) -> str:
    if estimate is None:
        return DASH
    interval = f"{100 * estimate.low:.1f}–{100 * estimate.high:.1f}%"
    return f"{estimate.value:.1%} ({interval}) of {estimate.images:,}"
