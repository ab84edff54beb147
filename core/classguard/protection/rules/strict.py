"""The strict rules, which accept a prediction outside the protected set only on a proof."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import SearchRule, Status
from classguard.sizes import format_size


@dataclass(frozen=True)
class StrictRule(SearchRule):
    """Guards the user's own model, with convex bounds."""

    name = "strict"

    def __str__(self) -> str:
        return "Strict rule, convex bounds"

    def decide(self, records: Records, eps: float | None) -> NDArray[np.int8]:
        status = self._unproved(records, eps)
        if eps is not None:
            self._search_for(eps)
            answered = self.predictions(records) != NO_CLASS
            status[answered & (self.radii(records) >= eps)] = Status.CERTIFIED
        status[self.predicted_protected(records)] = Status.PROTECTED
        return status

    def onsets(self, records: Records) -> NDArray[np.float64]:
        radii = np.where(self.predictions(records) == NO_CLASS, np.nan, self.radii(records))
        onsets = np.nan_to_num(np.nextafter(radii, np.inf))  # with no proof, even ε = 0 holds it
        return np.where(self.predicted_protected(records), np.inf, onsets)[..., None]

    def known_witness(self, records: Records, eps: float) -> NDArray[np.bool_]:
        """None: no search is relied on, so there is none to check."""
        return np.zeros(records.prediction.shape, bool)

    def _unproved(self, records: Records, eps: float | None) -> NDArray[np.int8]:
        """Each image's Status if it is neither certified nor protected."""
        status = _doubted(records, eps)
        if eps is not None:
            status[records.nearest <= eps] = Status.REJECTED
        status[records.prediction == NO_CLASS] = Status.INCONCLUSIVE
        return status


@dataclass(frozen=True)
class SmoothedRule(StrictRule):
    """Guards the smoothed classifier, to which the search's witnesses do not apply."""

    place: int = 0  # of σ among the run's
    stretch: float = 1.0  # the ℓ2 radius that a size of 1 needs: √d in ℓ∞

    def __str__(self) -> str:
        return f"Strict rule, smoothed at σ = {format_size(self.sigma)}"

    def predictions(self, records: Records) -> NDArray[np.int64]:
        return records.voted[:, :, self.place]

    def radii(self, records: Records) -> NDArray[np.float64]:
        radii = records.clearance if self.protected else records.class_radius
        return radii[:, :, self.place] / self.stretch

    def _unproved(self, records: Records, eps: float | None) -> NDArray[np.int8]:
        status = _doubted(records, eps)
        status[self.predictions(records) == NO_CLASS] = Status.ABSTAINED
        status[records.draws[:, :, self.place] == 0] = Status.INCONCLUSIVE
        return status


def _doubted(records: Records, eps: float | None) -> NDArray[np.int8]:
    status = Status.NO_WITNESS_FOUND if eps is None else Status.NOT_CERTIFIED
    return np.full_like(records.prediction, status, np.int8)
