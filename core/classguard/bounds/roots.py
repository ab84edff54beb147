"""Finding the ε at which a margin's lower bound reaches zero, in few bound propagations."""

import math
from collections.abc import Callable, Sequence

import scipy

from classguard.steps import Steps

TOLERANCE = 0.02
FIRST_EPS, LEAST_EPS = 1e-4, 1e-7
MOST_TRIES = 20
USUAL_POWER = 3.5
GUESSES = 2  # rough margins, before the first try near the root
GRID = 200  # sizes in each doubling of ε

Margin = Callable[[float], Steps[float]]
Try = tuple[float, float]
"""An ε, and the share of the clean margin that is lost there."""


def largest_epsilon(
    margin_at: Margin, limit: float, listed: Sequence[float], rough: Margin | None = None
) -> Steps[float]:
    """The largest ε tried at which the margin was positive, within about 2% of its root.

    A `listed` ε just above the result decides a cell of the table, and is tried exactly. `rough`
    estimates the margin cheaply, and so finds where to try first. After a failure, only smaller
    ε are tried, so its bounds can be reused.
    """
    clean = yield from margin_at(0)
    if not clean > 0:
        return math.nan
    low, high, eps = 0.0, math.inf, FIRST_EPS
    tries: list[Try] = []
    while len(tries) < MOST_TRIES and eps >= LEAST_EPS:
        margin = yield from margin_at(eps)
        low, high = (eps, high) if margin > 0 else (low, eps)
        tries.append((eps, max(1 - margin / clean, 1e-9)))
        root = _estimate(tries)
        settled = 0 < margin < 0.1 * clean and root < (1 + TOLERANCE) * low
        if settled or high < (1 + TOLERANCE) * low or low >= limit:
            break
        eps = min(_rounded(min(max((1 - TOLERANCE / 2) * root, 0.03 * eps), 300 * eps)), limit)
        if len(tries) == 1 and listed and eps > listed[0]:  # too large an ε is the slowest to try
            eps = math.sqrt(eps * listed[0])
        if len(tries) == 1 and rough and margin > 0:
            for _ in range(GUESSES):
                guide = eps, max(1 - (yield from rough(eps)) / clean, 1e-9)
                guess = min(max(_estimate([*tries, guide]), 0.3 * eps, 2 * low), 2 * eps)
                eps = min(_rounded(guess), limit)
            eps = min(next((each for each in listed if eps < each < 1.05 * eps), eps), limit)
        slow = len(tries) > 5 and len(tries) % 2  # if slow to converge, bisect on odd tries
        if low > 0 and high < math.inf and (slow or not low < eps < high):
            eps = math.sqrt(low * high)
    for eps in listed:
        if low < eps < min(high, 1.25 * low):
            low, high = (eps, high) if (yield from margin_at(eps)) > 0 else (low, eps)
    return low or math.nan


def _rounded(eps: float) -> float:
    """To a grid, so that the rounding in another batch or device seldom changes what is tried."""
    return math.exp2(round(GRID * math.log2(eps)) / GRID)


def _estimate(tries: Sequence[Try]) -> float:
    """The root, modelling the lost margin as a·ε + b·εᵖ, with a from the smallest ε tried."""
    smallest, its_loss = min(tries)
    slope, (eps, loss) = its_loss / smallest, tries[-1]
    excess, power = loss - slope * eps, USUAL_POWER
    if excess <= 1e-3 * loss:
        return eps / loss
    if len(tries) > 2 and (before := tries[-2][1] - slope * tries[-2][0]) > 0:
        power = min(max(math.log(excess / before) / math.log(eps / tries[-2][0]), 1), 12)
    beyond = 2 * excess ** (-1 / power)
    return eps * scipy.optimize.brentq(lambda x: slope * eps * x + excess * x**power - 1, 0, beyond)
