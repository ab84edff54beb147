"""What a proof must show about each image, and how much room it leaves for rounding."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from torch import Tensor

from classguard.bounds.graph import Node

ROUNDING = 1e-4  # a margin must exceed this share of the largest logit, to allow for float32


def rounding_error(logits: Tensor) -> Tensor:
    return ROUNDING * logits.abs().amax(1).clamp_min(0.1)


@dataclass(frozen=True)
class Claims:
    """That no point near each of the `images` is predicted in its `targets`.

    A target's margin is the lead over it of the best rival, which is a class that is no target.
    """

    images: Tensor
    values: Mapping[Node, Tensor]  # the ReLUs' inputs and the logits, at the images
    predicted: Tensor
    targets: Tensor  # images × classes, a mask
    rivals: Tensor
    slack: Tensor  # infinite where nothing can be proved
    levels: Tensor  # subtracted from the logits
    threshold: float | None  # the probability from which the targets are predicted

    def take(self, rows: Tensor) -> "Claims":
        own = "images", "predicted", "targets", "rivals", "slack"
        values = {node: each[rows] for node, each in self.values.items()}
        return replace(self, values=values, **{name: getattr(self, name)[rows] for name in own})

    def margins(self, leads: Tensor) -> Tensor:
        """From the leads of the predicted class's logit. Only those of the targets are finite."""
        margins = leads + self.levels - self.levels[self.predicted, None]
        return margins.masked_fill(~self.targets, math.inf)

    def surplus(self, margins: Tensor) -> Tensor:
        """Positive for each claim that these lower bounds on its targets' margins prove."""
        least = margins.amin(-1)
        if self.threshold is not None:
            # The odds of the targets are at most their odds against the best rival alone.
            least = math.log(self.threshold / (1 - self.threshold)) - (-margins).logsumexp(-1)
        return least.nan_to_num(-1e30, -1e30, -1e30) - self.slack

    @property
    def goal(self) -> float:
        """A single claim holds if every target's margin is past this."""
        return -float(self.surplus(self.levels.new_zeros(int(self.targets.sum()))))
