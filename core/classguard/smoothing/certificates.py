"""Randomized smoothing: from votes to a certificate (Cohen et al. 2019, arXiv:1902.02918)."""

import math
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from classguard.smoothing.confidence import betting_bound, binomial_bound
from classguard.smoothing.settings import Form

Votes = NDArray[np.float64]
"""Per class: how many noisy copies it won, or for the soft form the sum of its probabilities."""

LEAST_INTERVAL = 32  # the fewest samples between two checks of the stopping rule
GROWTH = 0.125  # later, the samples between two checks, as a share of those so far
FUTILITY = 0.06  # sampling stops once the next radius is this unlikely, which spends none of α


@dataclass(frozen=True)
class Certificate:
    """Radii are in ℓ2, rounded down, and NaN where nothing is proved. Each holds at 1 − α."""

    prediction: int | None  # None: abstain
    radius: float  # within which the smoothed prediction stays as it is
    clearance: float  # within which it is not in the protected set


@dataclass(frozen=True)
class Procedure:
    sigma: float
    samples: int
    alpha: float
    form: Form = "one-class"
    fixed: bool = False
    radii: tuple[float, ...] = ()  # those that the sequential procedure decides
    protected: tuple[int, ...] = ()
    selection: int = 100
    pooled: bool = False  # whether a copy votes only protected or not, as for a multi-label model

    @property
    def selects(self) -> bool:
        """PREDICT's published test needs no class chosen beforehand."""
        return not (self.fixed and self.form == "predict")

    @property
    def cap(self) -> float:
        """The radius of a unanimous vote, which none can pass. NaN if even that abstains."""
        unanimous = np.array([self.samples, 0.0])
        if not self.selects:
            return 0.0 if self._predict(unanimous) is not None else math.nan
        against = None if self.form == "one-class" else 0
        return _rounded_down(self._radius(self.samples, against, self.samples))

    def counted(self, votes: Votes, chosen: int | None) -> Votes:
        """If pooled, every protected vote goes to one class: `chosen`, or the one with most."""
        if not (self.pooled and (protected := list(self.protected))):
            return votes
        keeps = chosen is not None and chosen in protected and self.selects
        counted = votes.copy()
        counted[protected] = 0
        counted[chosen if keeps else protected[votes[protected].argmax()]] = votes[protected].sum()
        return counted

    def certify(self, votes: Votes, draws: int, chosen: int) -> Certificate:
        """`chosen` must have been picked independently of these votes."""
        if not self.selects:
            return Certificate(self._predict(votes), math.nan, math.nan)
        radius, *clearances = (
            _rounded_down(self._radius(votes[chosen], against, draws))
            for against in self._competing_votes(votes, chosen)
        )
        prediction = None if math.isnan(radius) else chosen
        if self.form == "predict":
            return Certificate(prediction, math.nan, math.nan)
        return Certificate(prediction, radius, next(iter(clearances), math.nan))

    def wanted(self, votes: Votes, draws: int, chosen: int) -> int:
        """How many samples to take before the next check; 0 once all is decided."""
        left = self.samples - draws
        if self.fixed or not left:
            return left
        competitors = self._competing_votes(votes, chosen)
        if draws and not any(self._undecided(votes[chosen], each, draws) for each in competitors):
            return 0
        return min(left, LEAST_INTERVAL * max(1, int(GROWTH * draws / LEAST_INTERVAL)))

    def _lower_bound(self, hits: float, draws: int, alpha: float) -> float:
        """On a probability. The binomial bound is tighter, but only for whole votes seen once."""
        binomial = self.fixed and self.form != "soft"
        return float((binomial_bound if binomial else betting_bound)(hits, draws, alpha))

    def _competing_votes(self, votes: Votes, chosen: int) -> list[float | None]:
        """The competing votes for the radius, then for the clearance. None means all the rest.

        The runner-up is taken from these very votes: its count is at least the true runner-up's.
        """
        found = [None if self.form == "one-class" else float(np.delete(votes, chosen).max())]
        if self.protected and chosen not in self.protected and self.form != "predict":
            found.append(float(votes[list(self.protected)].sum()))
        return found

    def _radius(self, hits: float, against: float | None, draws: int) -> float:
        bound = self._lower_bound
        if against is None:
            return self.sigma * float(scipy.special.ndtri(bound(hits, draws, self.alpha)))
        # An upper bound on the runner-up is 1 minus a lower bound on the rest, and Φ⁻¹ is odd.
        sides = (
            bound(min(max(count, 0), draws), draws, self.alpha / 2)
            for count in (hits, draws - against)
        )
        return self.sigma / 2 * sum(float(scipy.special.ndtri(side)) for side in sides)

    def _undecided(self, hits: float, against: float | None, draws: int) -> bool:
        """Whether the next listed radius is still unproved, and within reach of the cap."""
        radius = _rounded_down(self._radius(hits, against, draws))
        radii = () if self.form == "predict" else self.radii
        goal = 0 if math.isnan(radius) else min((r for r in radii if r > radius), default=math.inf)

        def at_worst(count: float) -> float:
            return self.samples * float(binomial_bound(min(count, draws), draws, FUTILITY))

        best = self.samples - at_worst(draws - hits), against and at_worst(against)
        return self._radius(*best, self.samples) > goal

    def _predict(self, votes: Votes) -> int | None:
        second, first = np.sort(votes)[-2:]
        p_value = 2 * scipy.special.bdtr(second, int(first + second), 0.5)
        return int(votes.argmax()) if p_value <= self.alpha else None


def _rounded_down(radius: float) -> float:
    return math.floor(radius * 1e6 - 1e-3) / 1e6 if radius > 1.1e-6 else math.nan
