"""Hold back an image that has a witness within ε, or that could not be searched."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from classguard.protection.records import NO_CLASS, Records
from classguard.protection.rules.base import Rule, Status


class SearchRule(Rule):
    name, title, needs = "search", "Search rule", "search"
    measure = "Distance to the nearest witness"

    def score(self, records: Records) -> NDArray[np.float64]:
        return np.where(records.failed.any(2), np.nan, records.nearest)

    def statuses(self, records: Records, level: float) -> tuple[ArrayLike, ArrayLike]:
        return (
            np.where(self.radii(records) >= level, Status.CERTIFIED, Status.NO_WITNESS_FOUND),
            np.where(records.nearest <= level, Status.REJECTED, Status.INCONCLUSIVE),
        )

    def known_witness(self, records: Records, level: float) -> NDArray[np.bool_]:
        """Attacked images whose clean original, which the search never sees, is a witness."""
        if self.protected is None:
            clean = records.prediction[:, :1]
            hidden = (records.prediction != clean) & (clean != NO_CLASS)
        else:
            inside = self.predicted_protected(records)
            hidden = inside[:, :1] & ~inside
        known: NDArray[np.bool_] = hidden & (records.moved <= level)
        return known
