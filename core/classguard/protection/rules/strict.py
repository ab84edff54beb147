"""Accept a prediction outside the protected set only if convex bounds certify it."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classguard.protection.records import Records
from classguard.protection.rules.base import Evidence, Rule, Status


class StrictRule(Rule):
    name, title, measure = "strict", "Strict rule", "Certified radius"
    needs: ClassVar[Evidence] = "bounds"

    def __str__(self) -> str:
        return f"{self.title}, convex bounds"

    def score(self, records: Records) -> NDArray[np.float64]:
        """The least ε that is not certified."""
        return np.nextafter(self.radii(records), np.inf)

    def statuses(self, records: Records, level: float) -> tuple[ArrayLike, ArrayLike]:
        refuted = records.nearest <= level
        return Status.CERTIFIED, np.where(refuted, Status.REJECTED, Status.NOT_CERTIFIED)
