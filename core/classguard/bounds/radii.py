"""The largest ε at which convex bounds keep each image out of its target classes."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from classguard.bounds.alpha import AlphaPropagator
from classguard.bounds.claims import Claims, rounding_error
from classguard.bounds.graph import Node
from classguard.bounds.lockstep import in_lockstep
from classguard.bounds.propagation import BoundPropagator, Interval, chunk_bytes
from classguard.bounds.roots import Margin, largest_epsilon
from classguard.bounds.sampled import SampledPropagator
from classguard.bounds.settings import Method, ProofMethod
from classguard.bounds.subproblems import MarginBounder
from classguard.bounds.tracing import refusal, trace
from classguard.epsilons import NormName, diameter
from classguard.models.classifier import Classifier
from classguard.models.devices import full_precision, halved
from classguard.models.head import Head
from classguard.steps import Steps, finish, inside

T = TypeVar("T")


class Bounder:
    """`probe` holds real images. The traced graph must give the model's own logits on each."""

    def __init__(
        self, classifier: Classifier, probe: Tensor, norm: NormName, method: ProofMethod
    ) -> None:
        self.classifier, self._plain = classifier, classifier.with_head(Head())
        self.norm, self.method = norm, method
        self.base: Method = method if method in ("interval", "dual") else "crown"
        self.output = trace(classifier.model, probe[0])
        self._rectified = {node.rectifies for node in self.output.lineage if node.rectifies}
        for image in (*probe[:3], 1 - probe[0]):
            if not self._at_images(image[None])[1].isfinite():
                raise refusal("this model, whose trace gives other logits than it does itself")
        every_layer = 4 * sum(node.size for node in self.output.lineage)
        fitting = max(1, chunk_bytes(classifier.device) // every_layer)
        self.batch_size = 1 if method == "alpha-crown" else fitting

    def radii(
        self, images: Tensor, predicted: Tensor, targets: Tensor, epsilons: Sequence[float]
    ) -> Steps[list[float]]:
        """Within these distances no point is predicted in `targets`. NaN where none is proved."""
        radii: list[float] = []
        while left := len(images) - len(radii):
            at = slice(len(radii), len(radii) + self.batch_size)
            try:
                claims = self.claims(images[at], predicted[at], targets[at])
                radii += yield from self.in_float32(self._radii(claims, epsilons))
            except Exception as error:
                self.batch_size = halved(min(self.batch_size, left), error, images.device)
        return radii

    def claims(self, images: Tensor, predicted: Tensor, targets: Tensor) -> Claims:
        """`targets` is a mask, of images × classes."""
        head, competing = self.classifier.head, self.classifier.competing
        values, slack = self._at_images(images)
        levels = images.new_zeros(self.output.size) if head.levels is None else head.levels
        sides = targets & competing, ~targets & competing
        return Claims(images, values, predicted, *sides, slack, levels, head.threshold)

    def ball(
        self, claims: Claims, eps: float | Tensor, outer: Mapping[Node, Interval] | None = None
    ) -> BoundPropagator:
        return BoundPropagator(claims.images, eps, self.norm, self.base, claims.values, outer)

    def tighter(self, claim: Claims, ball: BoundPropagator) -> BoundPropagator:
        """α-CROWN's propagator for a single claim, which starts from the bounds of `ball`."""
        eps = ball.eps[:, 0]
        return AlphaPropagator(claim.images, eps, self.norm, "crown", claim.values, ball.ranges)

    def margins(self, claims: Claims, ball: BoundPropagator) -> Steps[Tensor]:
        """Propagate the balls' bounds, and give a lower bound on each target's margin."""
        yield from ball.propagate(self.output)
        leads = yield from ball.margins(self.output, claims.predicted, claims.targets)
        return claims.margins(leads)

    def rough_surplus(self, claims: Claims, eps: float | Tensor) -> Steps[Tensor]:
        """An estimate of the claims' surplus within `eps`. It proves nothing."""
        ball = SampledPropagator(claims.images, eps, self.norm, self.base, claims.values)
        return claims.surplus((yield from self.margins(claims, ball)))

    def in_float32(self, steps: Steps[T]) -> Steps[T]:
        """Every bound must be computed inside this."""
        return inside(partial(full_precision, self.classifier.device), steps)

    def _at_images(self, images: Tensor) -> tuple[dict[Node, Tensor], Tensor]:
        """The activations at ε = 0, and each image's allowance for rounding. That is infinite if
        the traced logits differ from the model's."""
        clean = BoundPropagator(images, 0, self.norm, "interval")
        finish(self.in_float32(clean.propagate(self.output)))
        values = {node: clean.ranges[node].low for node in (*self._rectified, self.output)}
        error = values[self.output] - self._plain.logits_in_one_batch(images)
        slack = rounding_error(values[self.output])
        return values, slack.where(error.amax(1) - error.amin(1) < slack, math.inf)

    def _radii(self, claims: Claims, epsilons: Sequence[float]) -> Steps[list[float]]:
        device = claims.images.device
        # The bounds of each image's last failure. After one, its ε only shrinks.
        failed = {
            node: claims.images.new_full((2, len(claims.images), node.size), math.nan)
            for node in self._rectified
        }

        def exact(rows: list[int], sizes: list[float]) -> Steps[list[float]]:
            some = claims.take(at := torch.tensor(rows, device=device))
            if not any(sizes):
                logits = some.values[self.output]
                leads = logits.gather(1, some.predicted[:, None]) - logits
                return some.surplus(some.margins(leads)).tolist()
            outer = {node: Interval(*ends[:, at]) for node, ends in failed.items()}
            ball = self.ball(some, some.images.new_tensor(sizes), outer)
            margins = yield from self.margins(some, ball)
            if self.method == "alpha-crown":
                yield from (ball := self.tighter(some, ball)).propagate(self.output)
                roots = yield from MarginBounder(ball, self.output, some).roots(margins, math.inf)
                margins = roots.bound
            proved = (surplus := some.surplus(margins))[:, None] > 0
            for node, ends in failed.items():
                ends[:, at] = ends[:, at].where(proved, torch.stack(ball.ranges[node]))
            return surplus.tolist()

        def rough(rows: list[int], sizes: list[float]) -> Steps[list[float]]:
            some = claims.take(torch.tensor(rows, device=device))
            return (yield from self.rough_surplus(some, some.images.new_tensor(sizes))).tolist()

        def search(margin_at: Margin, estimate: Margin) -> Steps[float]:
            limit = diameter(self.norm, claims.images[0].numel())
            return largest_epsilon(margin_at, limit, epsilons, estimate)

        return in_lockstep(search, len(claims.images), exact, rough)
