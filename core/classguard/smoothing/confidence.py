"""Confidence bounds on a probability. Each is wrong with probability at most `alpha`."""

import math
from typing import Any

import numpy as np
import scipy

PRECISION = 1e-13


def binomial_bound(hits: Any, draws: float, alpha: float) -> Any:
    """The Clopper–Pearson lower bound, for a count or an array. `draws` must be fixed ahead."""
    return np.where(hits > 0, scipy.special.betaincinv(hits, draws - hits + 1, alpha), 0)[()]


def binomial_upper_bound(hits: Any, draws: float, alpha: float) -> Any:
    return 1 - binomial_bound(draws - hits, draws, alpha)


def betting_bound(hits: float, draws: int, alpha: float) -> float:
    """The Krichevsky–Trofimov lower bound, which holds at all numbers of draws at once.

    A gambler bets against "the mean is p", with the stake spread over a Beta(½, ½) prior. If p is
    right, the wealth ever reaches 1/α with probability at most α (Ville's inequality). `hits`
    may be a sum of values in [0, 1]: the formula then understates the wealth, so it still holds.
    """
    misses = draws - hits
    prior = math.lgamma(hits + 0.5) + math.lgamma(misses + 0.5) - math.lgamma(draws + 1)

    def excess(p: float) -> float:
        return prior - hits * math.log(p) - misses * math.log1p(-p) + math.log(alpha / math.pi)

    # The wealth is also large above the observed mean, which is no evidence for a lower bound.
    highest = min(hits / draws, 1 - PRECISION)
    if highest <= PRECISION or excess(PRECISION) <= 0:
        return 0.0
    root = float(scipy.optimize.brentq(excess, PRECISION, highest, xtol=PRECISION))
    return max(0.0, root - 2 * PRECISION)
