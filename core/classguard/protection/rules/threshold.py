"""Hold back an image when the probability of the protected set reaches a threshold."""

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import Records
from classguard.protection.rules.base import Rule
from classguard.protection.rules.scale import Scale


class ThresholdRule(Rule):
    name, title, measure = "threshold", "Probability threshold", "Probability of the target set"
    scale = Scale("P", (-0.3, -0.1, -0.01, -1e-3, -1e-4, -1e-5), (-1.0, 0.0))

    def score(self, records: Records) -> NDArray[np.float64]:
        return -records.probability
