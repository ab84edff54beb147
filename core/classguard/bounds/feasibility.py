"""A quick estimate of whether bounds can certify any image. It is not itself a proof."""

import time
from contextlib import suppress

import torch
from torch import Tensor

from classguard.bounds.graph import Node
from classguard.bounds.propagation import BoundPropagator, Range
from classguard.bounds.radii import Bounder
from classguard.steps import Steps, finish

NEURONS = 12  # per layer
PATIENCE = 1.5  # seconds, after which no further image is tried


class _HopelessError(Exception):
    """The bounds have grown too loose to certify anything."""


class _Sketch(BoundPropagator):
    """Bounds a few neurons of each layer, and assumes that the others' intervals are as wide."""

    def _tighten(self, node: Node) -> Steps[None]:
        (neurons,) = torch.where(self.ranges[node].unstable)
        if not len(neurons):
            return
        some, values = neurons[:: -(-len(neurons) // NEURONS)], self._values[node].low
        rows = self._units(node, some)
        reach = -self._lower(node, torch.cat([rows, -rows])).reshape(2, -1).mean(0).median()
        self.ranges[node] = self.ranges[node].within(Range(values - reach, values + reach))
        if not reach < 30 * values.abs().max():
            raise _HopelessError
        yield


def can_prove(
    bounder: Bounder, images: Tensor, logits: Tensor, targets: Tensor, eps: float
) -> bool:
    """Tries the images in their order, so those that stand the best chance should be first."""
    began = time.perf_counter()
    for image, leader, mask in zip(images, logits.argmax(1).tolist(), targets, strict=True):
        if (rest := bounder.at_rest(image)) is None:
            continue
        sketch = _Sketch(image, eps, bounder.norm, bounder.method, rest.ranges)
        with suppress(_HopelessError):
            if finish(bounder.margin(sketch, rest, leader, mask)) > 0:
                return True
        if time.perf_counter() - began > PATIENCE:
            break
    return False
