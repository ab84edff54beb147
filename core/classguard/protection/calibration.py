"""Choosing the level of a rule from held-out images, with a bound that holds for new ones.

Misses and load are monotone in the level, so trying many levels needs no multiple-test correction.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from classguard.epsilons import format_share
from classguard.errors import InputError
from classguard.protection.metrics import Proportion, proportion_of
from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import Rule
from classguard.smoothing.confidence import binomial_upper_bound

Mask = NDArray[np.bool_]

ROUNDING = 1e-4  # of a score
CHOOSING = 0.8  # of the protected images, for a promise about misses; the rest measure the load


@dataclass(frozen=True)
class Scores:
    """One rule's view of N images under A attacks."""

    score: NDArray[np.float64]  # N × A; infinite if predicted protected
    predicted_protected: Mask  # N × A
    positive: Mask  # N: what must not be missed; never an unread image
    strata: tuple[Mask, Mask]  # N each: the protected images and the others, unread ones included
    units: NDArray[np.int64] | None
    span: tuple[float, float]  # the lowest and the highest level
    grouped: bool = False  # whether the units are groups, and not only copies
    unfamiliar: Mask | None = None  # N: the guard reviews these at any level, but catches nothing

    @classmethod
    def of(cls, records: Records, rule: Rule) -> "Scores":
        """Searches by hand are left out: a guard would not make them."""
        records = replace(records, harder=np.full_like(records.harder, np.inf))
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

    @cached_property
    def unit(self) -> NDArray[np.int64]:
        return np.arange(len(self.score)) if self.units is None else self.units

    @cached_property
    def review_score(self) -> NDArray[np.float64]:
        """N: the level from which a guard sends the clean image to review."""
        forced = False if self.unfamiliar is None else self.unfamiliar
        return np.where(forced & ~self.predicted_protected[:, 0], -np.inf, self.score[:, 0])

    def held(self, level: float, among: Mask) -> Proportion:
        return proportion_of(self.review_score <= level, among, self.units)

    def clear_of_ties(self, level: float) -> float:
        """A slightly higher level that decides every image of the run alike.

        A chosen level is some image's own score, which another batch may round to the other side.
        """
        above = self.score[:, 0][self.score[:, 0] > level].min(initial=np.inf)
        return float(min(level + ROUNDING * abs(level), (level + above) / 2, self.span[1]))

    def missed(self, level: float, among: Mask, attack: int = 0) -> Proportion:
        """FN / (TP + FN + TR)."""
        slipped = ~self.predicted_protected[:, attack] & (self.score[:, attack] > level)
        return proportion_of(slipped, among & self.positive, self.units)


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
    drawn = _one_from_each(scores, scores.positive, random)
    needed = images_needed(target, confidence)
    what = "groups with a protected image" if scores.grouped else "protected images"
    what = f"distinct {what}" if scores.units is not None and not scores.grouped else what
    if len(drawn) < needed:
        least = _rounded_up(binomial_upper_bound(0, len(drawn), 1 - confidence))
        raise InputError(
            f"A promise of {format_share(target)} at {format_share(confidence)} confidence needs "
            f"at least {needed:,} {what}, and there are {len(drawn):,}; add more"
            + (f", or allow {least}." if len(drawn) > 1 else ".")
        )
    available, drawn = len(drawn), drawn[: max(needed, round(CHOOSING * len(drawn)))]
    bounds = binomial_upper_bound(np.arange(len(drawn) + 1), len(drawn), 1 - confidence)
    ranked = np.sort(np.where(scores.predicted_protected, -np.inf, scores.score)[drawn, 0])
    level = max(scores.span[0], ranked[-max(1, int((bounds <= target).sum()))])
    if level > scores.span[1]:
        left = int((ranked > scores.span[1]).sum())
        raise InputError(
            f"Even at the run's largest ε, {left:,} of {len(drawn):,} {what} are missed, which can "
            f"promise only {_rounded_up(bounds[left])}; run it again with a larger ε, or allow "
            "that."
        )
    # As large a share of the unread ones is set aside, so that the rest stay a fair sample.
    unread = np.setdiff1d(scores.unit[scores.strata[0]], scores.unit[scores.positive])
    unread = random.permutation(unread)[: round(len(unread) * len(drawn) / available)]
    held_out = ~np.isin(scores.unit, np.append(scores.unit[drawn], unread))
    return ChosenLevel(float(level), len(drawn), held_out)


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
    units, score = np.unique(scores.unit), scores.review_score
    strata, weights, sure = [half], [1.0], confidence
    if prevalence is not None:
        strata = [half & each for each in scores.strata]
        weights, sure = [prevalence, 1 - prevalence], (1 + confidence) / 2
    drawn = [_one_from_each(scores, among, random) for among in strata]
    used = np.concatenate(drawn)
    levels = np.unique([*score[used].clip(*scores.span), *scores.span])
    load = np.zeros(len(levels))
    for rows, weight in zip(drawn, weights, strict=True):
        held = np.searchsorted(np.sort(score[rows]), levels, "right")
        load += weight * binomial_upper_bound(held, len(rows), 1 - sure)
    if load[0] > target:
        needed = 2 * images_needed(target, confidence, int((score[used] <= levels[0]).sum()))
        more = f"at least {needed:,}" if needed > len(units) else "more"
        raise InputError(
            f"These {len(units):,} {'groups' if scores.grouped else 'images'} can promise a "
            f"review load of {_rounded_up(load[0])} at best; allow that, or use {more}."
        )
    return ChosenLevel(float(levels[load <= target][-1]), len(used), ~half)


def _one_from_each(scores: Scores, among: Mask, random: np.random.Generator) -> NDArray[np.int64]:
    """One image from each group that has any, in random order."""
    rows = random.permutation(np.flatnonzero(among))
    return random.permutation(rows[np.unique(scores.unit[rows], return_index=True)[1]])


def _rounded_up(share: float | NDArray[np.float64]) -> str:
    return format_share(math.ceil(1000 * float(share)) / 1000)
