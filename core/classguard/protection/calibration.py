"""Choosing the level of a rule from held-out images, with a bound that holds for new ones.

Misses and load are monotone in the level, so trying many levels needs no multiple-test correction.
Nor do several conditions: the most cautious of their levels is wrong only if the level for the
truly worst condition is.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import scipy
from numpy.typing import NDArray

from classguard.epsilons import format_share
from classguard.errors import InputError
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import Rule
from classguard.smoothing.confidence import binomial_upper_bound

Mask = NDArray[np.bool_]

MANY = 10  # images that no level accepts, from which more data is not the remedy
ROUNDING = 1e-4  # of a score
CHOOSING = 0.8  # of the protected images, for a promise about misses; the rest choose the rule


class OutOfReachError(InputError):
    """The images cannot support the goal. `nearest` is the strictest share that they can."""

    def __init__(self, message: str, nearest: float = 1.0) -> None:
        super().__init__(message)
        self.nearest = nearest


@dataclass(frozen=True)
class Scores:
    """One rule's view of N images under A conditions, of which the first is the clean one."""

    score: NDArray[np.float64]  # N × A; infinite if predicted protected
    predicted_protected: Mask  # N × A
    positive: Mask  # N: what must not be missed; never an unread image
    strata: tuple[Mask, Mask]  # N each: the protected images and the others, unread ones included
    units: NDArray[np.int64] | None
    span: tuple[float, float]  # the lowest and the highest level
    grouped: bool = False  # whether the units are groups, and not only copies
    unfamiliar: Mask | None = None  # N × A: the guard reviews these at any level, but catches none

    @classmethod
    def of(cls, records: Records, rule: Rule) -> "Scores":
        """Longer searches and branch and bound are left out: a guard would not make them."""
        unknown = np.full_like(records.harder, np.nan)
        records = replace(records, harder=np.full_like(unknown, np.inf), branched=unknown)
        inside = np.isin(records.label, rule.protected or ())
        return cls(
            rule.scores(records),
            rule.predicted_protected(records),
            rule.positive(records)[:, 0],
            (inside, ~inside & ((records.label != NO_CLASS) | records.unread)),
            records.units,
            rule.scale.span,
            bool(records.group.any()),
        )

    def under(self, rows: Sequence[int]) -> Self:
        """Only these conditions. A level is always chosen to cover all that there are."""
        rows = list(rows)
        return replace(
            self,
            score=self.score[:, rows],
            predicted_protected=self.predicted_protected[:, rows],
            unfamiliar=None if self.unfamiliar is None else self.unfamiliar[:, rows],
        )

    @cached_property
    def unit(self) -> NDArray[np.int64]:
        return np.arange(len(self.score)) if self.units is None else self.units

    @cached_property
    def review_score(self) -> NDArray[np.float64]:
        """N × A: the level from which a guard sends the image to review."""
        forced = False if self.unfamiliar is None else self.unfamiliar
        return np.where(forced & ~self.predicted_protected, -np.inf, self.score)

    @cached_property
    def miss_score(self) -> NDArray[np.float64]:
        """N × A: the level below which a protected image is misclassified and accepted."""
        return np.where(self.predicted_protected, -np.inf, self.score)

    def clear_of_ties(self, level: float) -> float:
        """A slightly higher level that decides every image of the run alike.

        A chosen level is some image's own score, which another batch may round to the other side.
        """
        above = self.score[self.score > level].min(initial=np.inf)
        size = max(abs(level), self.span[0] < 0)  # log-odds are no more exact near 0
        return float(min(level + ROUNDING * size, (level + above) / 2, self.span[1]))


@dataclass(frozen=True)
class ChosenLevel:
    level: float
    chosen_on: int  # images, one from each group
    held_out: Mask  # the images of the groups that took no part in the choice


def images_needed(share: float, confidence: float, hits: int = 0) -> int:
    """The fewest draws with which so many `hits` still bound a rate by `share`."""
    return math.ceil(scipy.special.bdtrin(hits, 1 - confidence, share) - 1e-9)


def for_misses(
    scores: Scores, target: float, confidence: float, random: np.random.Generator
) -> ChosenLevel:
    """The lowest level at which at most `target` of the protected images are missed."""
    drawn, held_out = draw_for_misses(scores, target, confidence, random)
    return ChosenLevel(level_for_misses(scores, drawn, target, confidence), len(drawn), held_out)


def draw_for_misses(
    scores: Scores, target: float, confidence: float, random: np.random.Generator
) -> tuple[NDArray[np.int64], Mask]:
    """The protected images that set the level, and the images held out. No score bears on it."""
    drawn = _one_from_each(scores, scores.positive, random)
    needed = images_needed(target, confidence)
    if len(drawn) < needed:
        least = _rounded_up(binomial_upper_bound(0, len(drawn), 1 - confidence))
        raise OutOfReachError(
            f"A promise of {format_share(target)} at {format_share(confidence)} confidence needs "
            f"at least {needed:,} {_draws(scores)}, and there are {len(drawn):,}; add more"
            + (f", or allow {format_share(least)}." if len(drawn) > 1 else "."),
            least,
        )
    available, drawn = len(drawn), drawn[: max(needed, round(CHOOSING * len(drawn)))]
    # As large a share of the unread ones is set aside, so that the rest stay a fair sample.
    unread = np.setdiff1d(scores.unit[scores.strata[0]], scores.unit[scores.positive])
    unread = random.permutation(unread)[: round(len(unread) * len(drawn) / available)]
    return drawn, ~np.isin(scores.unit, np.append(scores.unit[drawn], unread))


def rank_of_level(count: int, target: float, confidence: float) -> int:
    """Which of so many protected images sets the level, counting the hardest as 1."""
    # The Clopper–Pearson bound on k misses is at most the target when k or fewer are this unlikely.
    allowed = scipy.special.bdtr(np.arange(count), count, target) <= 1 - confidence
    return max(1, int(allowed.sum()))


def level_for_misses(
    scores: Scores, drawn: NDArray[np.int64], target: float, confidence: float
) -> float:
    ranked = np.sort(scores.miss_score[drawn], 0)
    level = max(scores.span[0], ranked[-rank_of_level(len(drawn), target, confidence)].max())
    if level > scores.span[1]:
        left = int((ranked > scores.span[1]).sum(0).max())
        least = _rounded_up(binomial_upper_bound(left, len(drawn), 1 - confidence))
        raise OutOfReachError(
            f"Even at the run's largest ε, {left:,} of {len(drawn):,} {_draws(scores)} are missed, "
            f"which can promise only {format_share(least)}; run it again with a larger ε, allow "
            "that, or give `rule='threshold'`.",
            least,
        )
    return float(level)


def choosing_half(scores: Scores, random: np.random.Generator) -> Mask:
    """The images of half of the units."""
    units = random.permutation(np.unique(scores.unit))
    return np.isin(scores.unit, units[: -(-len(units) // 2)])


def for_review(
    scores: Scores,
    half: Mask,
    target: float,
    confidence: float,
    prevalence: float | None,
    random: np.random.Generator,
) -> ChosenLevel:
    """The highest level at which at most `target` of all images go to review, going by `half`.

    With a `prevalence`, the protected images and the others are bounded apart, and mixed.
    """
    units = np.unique(scores.unit)
    strata, weights, sure = [half], [1.0], confidence
    if prevalence is not None:
        strata = [half & each for each in scores.strata]
        weights, sure = [prevalence, 1 - prevalence], (1 + confidence) / 2
    drawn = [_one_from_each(scores, among, random) for among in strata]
    used = np.concatenate(drawn)
    sizes: Any = np.array([len(rows) for rows in drawn])

    def held(score: NDArray[np.float64], level: float) -> NDArray[np.int64]:
        return np.array([(score[rows] <= level).sum() for rows in drawn])

    def load(score: NDArray[np.float64], level: float) -> float:
        return float(np.dot(weights, binomial_upper_bound(held(score, level), sizes, 1 - sure)))

    def highest(score: NDArray[np.float64]) -> float:
        levels = np.unique(np.append(score[used].clip(*scores.span), scores.span))
        return float(levels[bisect_right(levels, target, key=partial(load, score)) - 1])

    lowest = scores.span[0]
    worst = max(scores.review_score.T, key=partial(load, level=lowest))
    if (least := load(worst, lowest)) > target:
        least, forced = _rounded_up(least), held(worst, lowest)
        needed = 2 * images_needed(target, confidence, int(forced.sum()))
        remedy = f"allow that, or use {f'at least {needed:,}' if needed > len(units) else 'more'}"
        if forced.sum() >= MANY and (share := np.dot(weights, forced / sizes.clip(1))) >= target:
            under = " under one of the rows in `under`" * (scores.score.shape[1] > 1)
            remedy = (
                f"allow that, since {share:.0%} go to review at any level{under}, as unfamiliar, "
                "unread or undecided"
            )
        raise OutOfReachError(
            f"These {len(units):,} {'groups' if scores.grouped else 'images'} can promise a "
            f"review load of {format_share(least)} at best; {remedy}.",
            least,
        )
    return ChosenLevel(min(map(highest, scores.review_score.T)), len(used), ~half)


def _one_from_each(scores: Scores, among: Mask, random: np.random.Generator) -> NDArray[np.int64]:
    """One image from each group that has any, in random order."""
    rows = random.permutation(np.flatnonzero(among))
    return random.permutation(rows[np.unique(scores.unit[rows], return_index=True)[1]])


def _draws(scores: Scores) -> str:
    if scores.grouped:
        return "groups with a protected image"
    return "protected images" if scores.units is None else "distinct protected images"


def _rounded_up(share: float | NDArray[np.float64]) -> float:
    return math.ceil(1000 * float(share)) / 1000
