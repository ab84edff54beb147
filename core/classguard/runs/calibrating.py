"""From a run and a goal to a rule and its level, with what they cost on held-out images."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from classguard.errors import InputError
from classguard.protection.baseline import Baseline
from classguard.protection.calibration import (
    ChosenLevel,
    Mask,
    OutOfReachError,
    Scores,
    choosing_half,
    draw_for_misses,
    for_review,
    level_for_misses,
    rank_of_level,
)
from classguard.protection.choice import (
    cheapest,
    enough_to_choose,
    trial_load,
    trial_misses,
    within_reach,
)
from classguard.protection.estimates import Estimate, at_prevalence, estimate
from classguard.protection.familiarity import Familiarity
from classguard.protection.goals import Goal
from classguard.protection.passes import mean_passes
from classguard.protection.records import Records
from classguard.protection.rules import RuleName
from classguard.protection.rules.base import Rule
from classguard.runs.candidates import check_answerable, rules_for
from classguard.runs.info import RunInfo

CALIBRATION_STREAM, FAMILIARITY_STREAM, REVIEW_STREAM, BASELINE_STREAM = 4, 5, 6, 7
CLEAN = (0,)

Rows = Sequence[int]
"""Places in the run's table of conditions. The clean row comes first."""


class Calibration(BaseModel, frozen=True):
    goal: Goal
    rule: RuleName
    sigma: float  # of the classifier that it guards; 0 for the model itself
    eps: float | None
    threshold: float | None  # the level of a rule that has no ε, as a probability
    chosen_on: int  # images
    grouped: bool
    prevalence: float | None  # at which shares of all images are stated
    load: Estimate | None  # of clean images
    missed: Estimate | None  # FN / (TP + FN + TR); against an attacker, those not flagged if clean
    missed_under: dict[str, float]  # the same on each row, of all the run's images
    # Format 1 has none of these.
    familiarity: Familiarity | None = None  # None also from too few images
    baseline: Baseline | None = None  # for noticing drift; the same
    covers: tuple[str, ...] = ()  # the rows that the promise covers, besides the clean one
    load_under: dict[str, float] = {}  # on each row, of all the run's images
    flagged: Estimate | None = None  # the clean images that are predicted protected
    cost: Estimate | None = None  # those that are reviewed, or flagged without being protected
    false_alarms: Estimate | None = None  # the share of the other images that reach a person
    passes: float | None = None  # forward passes for an image; None for convex bounds
    changed_labels: tuple[int, int] = (0, 0)  # corrected and excluded, after the results were seen

    def level(self, rule: Rule) -> float:
        return rule.scale.level(self.eps or self.threshold or 0)


class Calibrator:
    """One split of a run's images for one goal, shared by every rule and condition."""

    def __init__(self, info: RunInfo, records: Records, goal: Goal) -> None:
        self.info, self.goal = info, goal
        self.records = records.take(np.argsort(records.index))
        if goal.eps and info.settings.method == "branch":  # only a guard with no promise branches
            self.records = replace(self.records, radius=self.records.proved)
        self.rules = rules_for(info, goal)
        check_answerable(goal, info, records)
        self.rows = tuple(sorted({0, *(info.settings.rows_of(goal.under) if goal.under else ())}))
        self._plain = cache(lambda rule: Scores.of(self.records, rule))
        self._images = self._plain(self.rules[0])  # for what no rule bears on
        self._clean = self.records.beside_clean(0)
        self._everything = np.ones(len(records), bool)
        random = self._random(CALIBRATION_STREAM)
        self.drawn, self.held_out = np.empty(0, np.int64), self._everything
        if goal.miss:
            drawn = draw_for_misses(self._images, goal.miss, goal.confidence, random)
            self.drawn, self.held_out = drawn
        elif goal.review:
            self.held_out = ~choosing_half(self._images, random)

    def trials(self, rows: Rows) -> dict[RuleName, float]:
        """Each rule's cost on the held-out images. Empty if there is no choice, or too few."""
        goal, held_out = self.goal, self.held_out
        if len(self.rules) < 2 or not enough_to_choose(self._images, held_out, goal.miss):
            return {}
        weights = np.ones(len(held_out))
        if (share := self.prevalence) is not None:
            inside, outside = (each & held_out for each in self._images.strata)
            weights = share * inside / inside.sum() + (1 - share) * outside / max(1, outside.sum())

        def cost(rule: Rule) -> float:
            if rule.needs != "logits" and not self._may_reach(rule, rows):
                return np.inf
            if goal.miss:  # which images are unfamiliar depends on those that set the level
                return trial_load(self._plain(rule).under(rows), held_out, weights, goal.miss)
            return trial_misses(self.scores(rule).under(rows), held_out, weights, goal.review or 0)

        return {rule.name: cost(rule) for rule in self.rules}

    def best(self, rows: Rows) -> Rule:
        trials = self.trials(rows)
        return self.info.build_rule(cheapest(trials)) if trials else self.rules[0]

    def calibration(self, rule: Rule, rows: Rows) -> Calibration:
        goal, scores = self.goal, self.scores(rule).under(rows)
        if goal.fixed:
            return self.measured(rule, ChosenLevel(rule.scale.parse(goal.fixed), 0, self.held_out))
        try:
            choice = self._level(scores, rows)
        except OutOfReachError as error:
            raise OutOfReachError(self._refusal(str(error), rule, rows), error.nearest) from None
        # Witnesses often lie just inside a listed ε, so round up to that ε.
        listed = (each for each in rule.scale.listed if each >= choice.level)
        level = min([scores.clear_of_ties(choice.level), *listed])
        return self.measured(rule, replace(choice, level=level), rows)

    def measured(self, rule: Rule, choice: ChosenLevel, rows: Rows = CLEAN) -> Calibration:
        """What the rule does at a level that is already chosen."""
        level, scores, settings = choice.level, self.scores(rule), self.info.settings
        rule.scale.check(level)
        names, protected = [*map(str, settings.attacks)], self.info.protected is not None
        held, missed = scores.review_score <= level, scores.miss_score > level
        flagged, others = scores.predicted_protected[:, 0], scores.strata[1]
        unflagged = ~flagged if self.goal.attacker else missed[:, 0]

        def share(hits: Mask, most: Mask | None = None) -> Estimate | None:
            return at_prevalence(scores, hits, choice.held_out, self.prevalence, most)

        def by_row(hits: Mask, weights: NDArray[np.float64]) -> dict[str, float]:
            shares = weights @ hits / weights.sum() if weights.any() else ()
            return dict(zip(names, map(float, shares), strict=False))

        positive = scores.positive & protected
        return Calibration(
            goal=self.goal,
            rule=rule.name,
            sigma=rule.sigma,
            eps=level if rule.scale.norm else None,
            threshold=None if rule.scale.norm else rule.scale.typed(level),
            chosen_on=choice.chosen_on,
            grouped=scores.grouped,
            prevalence=self.prevalence,
            load=share(held[:, 0], ~flagged),
            missed=estimate(unflagged, positive & choice.held_out, scores.units),
            missed_under=by_row(missed, positive.astype(float)),
            familiarity=self._familiarity[0],
            baseline=self._baseline,
            covers=tuple(names[row] for row in rows if row),
            load_under=by_row(held, self.weights),
            flagged=self.share_of_all(flagged) if protected else None,
            cost=share(held[:, 0] | flagged & others, ~flagged) if protected else None,
            false_alarms=estimate(held[:, 0] | flagged, others & choice.held_out, scores.units)
            if protected
            else None,
            passes=mean_passes(rule, self._clean, level, settings.selection),
            changed_labels=self.records.changed_labels,
        )

    def scores(self, rule: Rule) -> Scores:
        return replace(self._plain(rule), unfamiliar=self._familiarity[1])

    def share_of_all(self, hits: Mask) -> Estimate | None:
        return at_prevalence(self._images, hits, self._everything, self.prevalence)

    @cached_property
    def prevalence(self) -> float | None:
        """The protected share at which loads are stated; None if the run does not know it."""
        inside, outside = self._images.strata
        if self._mixing is not None or not inside.any():
            return self._mixing
        return float(inside.sum() / (inside | outside).sum())

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """N: the share of production that each image stands for, up to a common factor."""
        inside, share = self._images.strata[0], self._mixing
        if share is None:
            return np.ones(len(inside))
        return np.where(inside, share / max(1, inside.sum()), (1 - share) / max(1, (~inside).sum()))

    @cached_property
    def _mixing(self) -> float | None:
        """The protected share in production, unless the run is a fair sample of it."""
        weights, inside = self.rules[0].weights(self.records), self._images.strata[0]
        if self.goal.prevalence is not None or np.allclose(weights, weights[0]):
            return self.goal.prevalence
        return float(weights[inside].sum() / weights.sum())

    @cached_property
    def _familiarity(self) -> tuple[Familiarity | None, Mask | None]:
        """The check, and which images of each row it finds unfamiliar, out of sample."""
        features = self.records.appearance
        # A bound on the review load must count unfamiliar images outside the fit.
        among = np.isfinite(features).all(1) & (self.held_out | (not self.goal.review))
        units, random = self._images.unit[among], self._random(FAMILIARITY_STREAM)
        if (fitted := Familiarity.fit(features[among], units, random)) is None:
            return None, None
        rows = self.records.appearances.swapaxes(0, 1)
        unfamiliar = np.stack([fitted[0].unfamiliar(each) for each in rows], 1)
        unfamiliar[among, 0] = fitted[1]
        return fitted[0], unfamiliar

    @cached_property
    def _baseline(self) -> Baseline | None:
        return Baseline.fit(self.records, self.info.protected, self._random(BASELINE_STREAM))

    def _level(self, scores: Scores, rows: Rows) -> ChosenLevel:
        if not (miss := self.goal.miss):
            return self._for_review(scores, ~self.held_out)
        self._check_attacked(rows)
        level = level_for_misses(scores, self.drawn, miss, self.goal.confidence)
        return ChosenLevel(level, len(self.drawn), self.held_out)

    def _for_review(self, scores: Scores, half: Mask) -> ChosenLevel:
        about = self.goal.review or 0, self.goal.confidence, self._mixing
        return for_review(scores, half, *about, self._random(REVIEW_STREAM))

    def _meets_review(self, rule: Rule, rows: Rows, half: Mask) -> bool:
        with suppress(OutOfReachError):
            return bool(self._for_review(self.scores(rule).under(rows), half))
        return False

    def _may_reach(self, rule: Rule, rows: Rows) -> bool:
        """Going by the held-out images alone, so it spends none of the promise's risk."""
        if not (miss := self.goal.miss):
            return self._meets_review(rule, rows, self.held_out)
        share = rank_of_level(len(self.drawn), miss, self.goal.confidence) / len(self.drawn)
        return within_reach(self._plain(rule).under(rows), self.held_out, share)

    def _refusal(self, text: str, rule: Rule, rows: Rows) -> str:
        if self.goal.review and self._meets_review(
            self.info.build_rule("threshold"), rows, ~self.held_out
        ):
            text += " With `rule='threshold'`, the goal can be met."
        won = rule.needs != "logits" and self.trials(rows) and rule == self.best(rows)
        return f"The {rule.name} rule won the trial, but falls short. {text}" if won else text

    def _check_attacked(self, rows: Rows) -> None:
        """An image that no attack tried to hide must not count as one that withstood it."""
        attacked = any(not self.info.settings.attacks[row].severity for row in rows[1:])
        if attacked and self.records.newly(self.info.protected or ()).any():
            raise InputError(
                "Some labels were corrected to a protected class after the attacks were made; "
                "correct them in the data, and run it again."
            )

    def _random(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.info.settings.seed, stream])


def calibrate(info: RunInfo, records: Records, goal: Goal) -> Calibration:
    if goal.attacker:
        raise InputError("A promise against an attacker needs the model; use the run's calibrate.")
    calibrator = Calibrator(info, records, goal)
    return calibrator.calibration(calibrator.best(calibrator.rows), calibrator.rows)
