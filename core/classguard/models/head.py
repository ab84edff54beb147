"""What is done to a model's logits before any method sees them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from classguard.models.margins import hard_margin, soft_margin


@dataclass(frozen=True)
class Head:
    """The masks have one entry per output."""

    competing: Tensor | None = None  # the outputs that can be predicted
    protected: Tensor | None = None  # the classes that `threshold` is about
    threshold: float | None = None
    levels: Tensor | None = None  # the logit at which each of a multi-label model's outputs fires

    def __call__(self, logits: Tensor) -> Tensor:
        if self.levels is not None:
            logits = logits - self.levels
        if self.competing is not None:
            logits = logits.masked_fill(~self.competing, -torch.inf)
        if self.protected is None or self.threshold is None:
            return logits
        # An offset that makes a protected class the likeliest exactly when the set's probability
        # passes the threshold. With two classes it is a constant.
        odds, margin = soft_margin(logits, self.protected), hard_margin(logits, self.protected)
        offset = odds - margin - math.log(self.threshold / (1 - self.threshold))
        return logits + offset[:, None] * self.protected
