"""The strict rule for a smoothed classifier, to which the search's witnesses do not apply."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classguard.epsilons import format_eps
from classguard.protection.records import Records
from classguard.protection.rules.base import Status
from classguard.protection.rules.strict import StrictRule


@dataclass(frozen=True)
class SmoothedRule(StrictRule):
    place: int = 0  # the index of σ in the run's list
    stretch: float = 1.0  # the ℓ2 radius that ε = 1 needs: √d in ℓ∞

    needs = "votes"

    def __str__(self) -> str:
        return f"{self.title}, smoothed at σ = {format_eps(self.sigma)}"

    def predictions(self, records: Records) -> NDArray[np.int64]:
        return records.voted[:, :, self.place]

    def radii(self, records: Records) -> NDArray[np.float64]:
        radii = records.clearance if self.protected else records.class_radius
        return radii[:, :, self.place] / self.stretch

    def statuses(self, records: Records, level: float) -> tuple[ArrayLike, ArrayLike]:
        return Status.CERTIFIED, Status.NOT_CERTIFIED

    def unanswered(self, records: Records) -> ArrayLike:
        return np.where(records.draws[:, :, self.place], Status.ABSTAINED, Status.INCONCLUSIVE)
