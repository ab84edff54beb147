"""Whether bounds will prove anything, and how long they will take. This proves nothing itself."""

import time
from dataclasses import dataclass

import torch
from torch import Tensor

from classguard.bounds.enclosure import Enclosure, Range
from classguard.bounds.graph import Node
from classguard.bounds.radii import Bounder
from classguard.steps import Steps, finish

NEURONS = 12  # per layer
PATIENCE = 1.5  # seconds, after which no further image is tried
PASSES = 2.5  # the work of one image's radius, in enclosures from scratch


@dataclass(frozen=True)
class Outlook:
    promising: bool
    seconds: float  # per image
    depth: int  # in ReLU layers


class _HopelessError(Exception):
    pass


class _Sketch(Enclosure):
    """Bounds a few neurons of each layer, and takes the others to be as wide."""

    skipped = 0.0  # the seconds that those others would take

    def _tighten(self, node: Node) -> Steps[None]:
        (neurons,) = torch.where(self.ranges[node].unstable)
        if not len(neurons):
            return
        some, values = neurons[:: -(-len(neurons) // NEURONS)], self._values[node].low
        rows = self._units(node, some)
        self._lower(node, rows[:1])  # the first pass through a layer is slower, and is not timed
        began = time.perf_counter()
        self._lower(node, rows[:1])
        overhead, began = time.perf_counter() - began, time.perf_counter()
        reach = -self._lower(node, torch.cat([rows, -rows])).reshape(2, -1).mean(0).median()
        each = max(0, time.perf_counter() - began - overhead) / (2 * len(some))
        self.skipped += 1.5 * len(neurons) * each
        self.ranges[node] = self.ranges[node].within(Range(values - reach, values + reach))
        if not reach < 30 * values.abs().max():
            raise _HopelessError
        yield


def outlook(
    bounder: Bounder, images: Tensor, logits: Tensor, targets: Tensor, eps: float
) -> Outlook:
    """Tries the images that lie furthest from their targets, which stand the best chance."""
    leads = logits.amax(1) - logits.masked_fill(~targets, -torch.inf).amax(1)
    depth = sum(node.rectifies is not None for node in bounder.output.lineage)
    began, seconds, promising = time.perf_counter(), 0.0, False
    for row in leads.argsort(descending=True)[:8].tolist():
        if (rest := bounder.at_rest(images[row])) is None:
            continue
        sketch = _Sketch(images[row], eps, bounder.norm, bounder.method, rest.ranges)
        started = time.perf_counter()
        try:
            margin = bounder.margin(sketch, rest, int(logits[row].argmax()), targets[row])
            promising = finish(margin) > 0
        except _HopelessError:  # the layers that were not reached cost more than those that were
            reached = sum(node.rectifies is not None for node in sketch.ranges) + 1
            sketch.skipped *= (depth / reached) ** 2
        seconds = PASSES * (sketch.skipped + time.perf_counter() - started)
        if promising or time.perf_counter() - began > PATIENCE:
            break
    return Outlook(promising, seconds, depth)
