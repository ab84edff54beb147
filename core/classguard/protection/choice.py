"""Choosing among rules, on images that do not then set the level.

The cheapest of several calibrated rules is the one that was lucky. So the rules are tried on the
held-out images alone, and the winner's level and promise are those that it would have by itself.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from classguard.protection.calibration import Mask, Scores
from classguard.protection.rules import RuleName
from classguard.smoothing.confidence import binomial_upper_bound

HANDICAPS: dict[RuleName, float] = {"threshold": 1, "views": 1.05, "search": 1.2, "strict": 1.2}
"""By rising passes. A rule that takes more of them must win by this factor, or it is a tie."""

FEWEST = 20  # protected images in a trial
SLACK = 1e-3  # added to each cost, so that a few images do not decide among costs near 0
ROOM = 2  # a highest level this many times the trial's hardest image is taken to be enough
DOUBT = 0.2  # or else, the risk of the bound on the share of images beyond that level
MISS_RANGE = 3  # a trial averages over miss rates up to this many times the goal
LOADS = np.array([0.5, 0.75, 1, 1.25])  # or over these multiples of the goal's load

Weights = NDArray[np.float64]


def enough_to_choose(scores: Scores, held_out: Mask, miss: float | None) -> bool:
    """With fewer protected images, even the hardest of them is far from the goal's miss rate."""
    return bool((scores.positive & held_out).sum() >= max(FEWEST, 0.5 / miss if miss else 0))


def within_reach(scores: Scores, held_out: Mask, share: float) -> bool:
    """Whether the highest level is likely to miss less than `share` of other protected images.

    A winner that does not is refused, and no other rule may then take its place.
    """
    among = scores.positive & held_out
    hardest, highest = scores.miss_score[among], scores.span[1]
    if hardest.max() <= highest / ROOM:
        return True
    units = len(np.unique(scores.unit[among]))
    beyond = np.ceil((hardest > highest).mean(0).max() * units - 1e-9)
    return bool(binomial_upper_bound(beyond, units, DOUBT) <= share)


def trial_load(scores: Scores, held_out: Mask, weights: Weights, miss: float) -> float:
    """The typical load on clean images, at levels that miss about `miss` of the held-out ones.

    One such level would rest on a single image.
    """
    ranked = np.sort(scores.miss_score[scores.positive & held_out], 0).max(1)
    # Images that the model flags need no level, and would make every rule look free.
    count = min(int(MISS_RANGE * miss * len(ranked)), int((ranked > -np.inf).sum()))
    levels = ranked[-max(2, count) :].clip(scores.span[0])
    ordered, shares = _cumulative(scores.review_score[held_out, 0], weights[held_out])
    loads = shares[np.searchsorted(ordered, levels.clip(max=scores.span[1]), "right")]
    return float(np.exp(np.log(loads + SLACK).mean()) - SLACK)


def trial_misses(scores: Scores, held_out: Mask, weights: Weights, review: float) -> float:
    """The mean miss rate under the worst condition, at loads of about `review`.

    Infinite if the rule's load is above that at every level.
    """
    levels = np.full(len(LOADS), np.inf)  # the lowest at which each load is passed
    for column in scores.review_score[held_out].T:
        ordered, shares = _cumulative(column, weights[held_out])
        passed = np.searchsorted(shares[1:], LOADS * review, "right")
        levels = np.minimum(levels, np.append(ordered, np.inf)[passed])
    if levels[LOADS == 1] <= scores.span[0]:
        return np.inf
    levels = np.nextafter(levels, -np.inf).clip(*scores.span)
    missed = scores.miss_score[scores.positive & held_out, :, None] > levels
    return float(missed.mean(0).max(0).mean())


def cheapest(costs: Mapping[RuleName, float]) -> RuleName:
    """Of rules that tie, the one that takes fewer passes."""
    names = (name for name in HANDICAPS if name in costs)
    return min(names, key=lambda name: HANDICAPS[name] * (costs[name] + SLACK))


def _cumulative(score: Weights, weights: Weights) -> tuple[Weights, Weights]:
    """The rising scores, and the share of the weight on the first 0, 1, 2, … of them."""
    order = np.argsort(score)
    return score[order], np.append(0, weights[order].cumsum() / weights.sum())
