"""The largest ε at which convex bounds keep an image out of its target classes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from classguard.bounds.propagation import BoundPropagator
from classguard.bounds.roots import largest_epsilon
from classguard.bounds.settings import Method
from classguard.bounds.tracing import refusal, trace
from classguard.epsilons import NormName, diameter
from classguard.models.classifier import Classifier
from classguard.models.devices import full_precision
from classguard.models.head import Head
from classguard.steps import Steps, finish, inside

ROUNDING = 1e-4  # a margin must exceed this share of the largest logit, to allow for float32


class Bounder:
    """`probe` holds real images. The traced graph must give the model's own logits on each."""

    def __init__(
        self, classifier: Classifier, probe: Tensor, norm: NormName, method: Method
    ) -> None:
        self._head, self._plain = classifier.head, classifier.with_head(Head())
        self.norm, self.method = norm, method
        self.output = trace(classifier.model, probe[0])
        for image in (*probe[:3], 1 - probe[0]):
            if self.at_image(image) is None:
                raise refusal("this model, whose trace gives other logits than it does itself")

    def radius(
        self, image: Tensor, predicted: int, targets: Tensor, epsilons: Sequence[float]
    ) -> Steps[float]:
        """Within this distance no point is predicted in `targets`. NaN if none is proved."""
        if (clean := self.at_image(image)) is None:
            return math.nan
        outer = None

        def margin_at(eps: float) -> Steps[float]:
            nonlocal outer
            propagator = BoundPropagator(image, eps, self.norm, self.method, clean.ranges, outer)
            margin = yield from self.margin(propagator, clean, predicted, targets)
            outer = outer if margin > 0 else propagator  # after a failure, ε only shrinks
            return margin

        return (yield from largest_epsilon(margin_at, diameter(self.norm, image.numel()), epsilons))

    def at_image(self, image: Tensor) -> BoundPropagator | None:
        """The activations at ε = 0, or None if the traced logits differ from the model's."""
        clean = BoundPropagator(image, 0, self.norm, self.method)
        with full_precision(image.device):
            finish(clean.propagate(self.output))
        traced, own = clean.ranges[self.output].low, self._plain.logits_in_one_batch(image[None])[0]
        error = traced - own
        return clean if error.max() - error.min() < _rounding_error(traced) else None

    def margin(
        self, propagator: BoundPropagator, clean: BoundPropagator, predicted: int, targets: Tensor
    ) -> Steps[float]:
        """Positive if no point of the propagator's ball is predicted in `targets`."""
        head = self._head
        (others,) = torch.where(targets if head.competing is None else targets & head.competing)

        def bounded() -> Steps[Tensor]:
            yield from propagator.propagate(self.output)
            return (yield from propagator.margins(self.output, predicted, others))

        margins = yield from inside(lambda: full_precision(targets.device), bounded())
        if head.levels is not None:
            margins = margins + head.levels[others] - head.levels[predicted]
        margin = margins.min()
        if head.threshold is not None:
            # The odds of the targets are at most their odds against the predicted class alone.
            margin = math.log(head.threshold / (1 - head.threshold)) - (-margins).logsumexp(0)
        return float(margin.nan_to_num(-1e30)) - _rounding_error(clean.ranges[self.output].low)


def _rounding_error(logits: Tensor) -> float:
    return ROUNDING * max(0.1, float(logits.abs().max()))
