"""A quick estimate of whether bounds can certify any image. It is not itself a proof."""

import time
from contextlib import suppress

import torch
from torch import Tensor

from classguard.bounds.graph import Node
from classguard.bounds.propagation import BoundPropagator, Interval
from classguard.bounds.radii import Bounder
from classguard.steps import Steps, finish

NEURONS = 12  # per layer
TIME_LIMIT = 1.5  # seconds, after which no further image is tried


class _TooLooseError(Exception):
    """The bounds have grown too loose to certify anything."""


class _SampledPropagator(BoundPropagator):
    """Bounds a few neurons of each layer, and assumes that the others' intervals are as wide."""

    def _tighten(self, node: Node) -> Steps[None]:
        (neurons,) = torch.where(self.ranges[node].unstable)
        if not len(neurons):
            return
        some, values = neurons[:: -(-len(neurons) // NEURONS)], self._values[node].low
        rows = self._unit_rows(node, some)
        bounds = self._backsubstitute(node, torch.cat([rows, -rows]))
        radius = -bounds.reshape(2, -1).mean(0).median()
        self.ranges[node] = self.ranges[node].within(Interval(values - radius, values + radius))
        if not radius < 30 * values.abs().max():
            raise _TooLooseError
        yield


def can_prove(
    bounder: Bounder, images: Tensor, logits: Tensor, targets: Tensor, eps: float
) -> bool:
    """Tries the images in their order, so those that stand the best chance should be first."""
    began = time.perf_counter()
    for image, predicted, mask in zip(images, logits.argmax(1).tolist(), targets, strict=True):
        if (clean := bounder.at_image(image)) is None:
            continue
        propagator = _SampledPropagator(image, eps, bounder.norm, bounder.method, clean.ranges)
        with suppress(_TooLooseError):
            if finish(bounder.margin(propagator, clean, predicted, mask)) > 0:
                return True
        if time.perf_counter() - began > TIME_LIMIT:
            break
    return False
