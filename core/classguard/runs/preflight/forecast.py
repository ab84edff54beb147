"""What a run will take, and which ε suit the model, from one gradient of a few images."""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from rich.filesize import decimal
from torch import Tensor

from classguard.attacks.effort import attack_gradients
from classguard.attacks.norms import NORMS
from classguard.attacks.settings import Attack
from classguard.epsilons import NormName
from classguard.errors import counted
from classguard.models.classifier import Classifier
from classguard.models.margins import hard_margin
from classguard.models.settings import Guidance
from classguard.protection.rules.views import VIEW_COUNT
from classguard.runs.settings import RunSettings
from classguard.runs.store.pictures import Array, View, encode_view, thumbnail

FORWARD = 0.4  # a forward pass, in gradients
GRADIENTS = {"none": 0.0, "nearest": 8.0, "published": 31.0, "thorough": 160.0}  # per search
MASKED = {"straight-through": 80.0, "approximate": 80.0, "outputs": 2500 * FORWARD}  # per search
GPU_BATCHES = 2  # timed, of which the faster counts
QUICK = 0.2  # seconds: a batch so short that one pause of the machine would distort its time
UNITS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
COST_GRADIENTS = 15
ROW_BYTES = 80


@dataclass(frozen=True)
class Forecast:
    seconds: float  # the gradients of the attacks and searches, times the time of one
    size: int  # of the run file, in bytes
    epsilons: tuple[float, ...]  # a range of ε over which the rejections go from few to most
    proves: bool  # the run also makes certificates, whose time is not estimated

    def __str__(self) -> str:
        proofs = ", plus the time for certificates" if self.proves else ""
        return f"about {rough_time(self.seconds)} and {decimal(self.size)}{proofs}"


def rough_time(seconds: float) -> str:
    """Such as "22 seconds" or "3 hours": in the largest unit of which there are two."""
    unit = next((name for name, size in UNITS.items() if seconds >= 2 * size), "second")
    return counted(max(1, round(float(f"{min(seconds, 1e11) / UNITS[unit]:.2g}"))), unit)


@dataclass(frozen=True)
class Measured:
    seconds: float  # that one image's gradient takes
    classes: int
    epsilons: tuple[float, ...]
    without_gradient: float  # the share of the images
    guidance: Guidance | None = "own"
    to_targets: tuple[float, ...] = ()  # each image's distance, by a linear estimate
    to_runner_up: tuple[float, ...] = ()

    def withstanding(self, attack: Attack, norm: NormName) -> float:
        """The share of the images that `attack` is expected to leave; all, if nothing is known."""
        distances = self.to_targets if attack.goal == "random" else self.to_runner_up
        known = distances and attack.norm == norm
        return float(np.greater(distances, attack.eps).mean()) if known else 1.0


def measure(
    classifier: Classifier,
    norm: NormName,
    images: Tensor,
    targets: Tensor,
    total: int = sys.maxsize,
) -> Measured:
    """For a run of `total` images."""

    def forward(rows: Tensor) -> Tensor:
        return classifier.logits(images[rows])

    def linearize(rows: Tensor) -> Tensor:
        seen, margin, gradient = classifier.differentiate(images[rows], hard_margin, targets[rows])
        first, second = seen.topk(2).values.T
        return torch.stack([-margin, first - second, NORMS[norm].dual(gradient)], 1)

    classes, guidance = classifier.classes, classifier.gradients
    batch = None if classifier.device.type == "cpu" else min(classifier.batch_size, total)
    if guidance in (None, "outputs"):
        seconds, _ = _timed_warm(forward, len(images), batch)
        return Measured(seconds / FORWARD, classes, (), 0, guidance)
    seconds, found = _timed_warm(linearize, len(images), batch)
    usable = np.isfinite(found[:, 2]) & (found[:, 2] > 0)
    unusable = 1 - float(usable.mean())
    if guidance != "own":  # the size of such a gradient says nothing of distances
        return Measured(seconds, classes, (), unusable, guidance)
    distances, leads = (found[usable, :2] / found[usable, 2:]).T
    epsilons = _doubling_up_to(distances[distances > 0], norm == "linf")
    return Measured(seconds, classes, epsilons, unusable, guidance, tuple(distances), tuple(leads))


def _timed_warm(
    work: Callable[[Tensor], Tensor], count: int, gpu_batch: int | None
) -> tuple[float, NDArray[np.float32]]:
    """The seconds that `work` takes on each of `count` rows, and its result for them.

    The first batch of each size is slow, since kernels are chosen and memory is reserved. A CPU
    takes the rows in two halves, so that the second is warm at no extra cost. A GPU is timed on
    the run's own batch, because it takes almost as long on a few images as on many.
    A quick batch is timed once more.
    """

    def timed(rows: Tensor) -> tuple[float, NDArray[np.float32]]:
        began = time.perf_counter()
        found = work(rows % count).cpu().numpy()  # which waits for a GPU
        return (time.perf_counter() - began) / len(rows), found

    if gpu_batch is None:
        batches = torch.arange(count + count % 2).chunk(2)
    else:
        batches = (torch.arange(max(count, gpu_batch)),) * GPU_BATCHES
    times, parts = zip(*map(timed, batches), strict=True)
    seconds = min(times)
    if seconds * len(batches[-1]) < QUICK:
        seconds = min(seconds, timed(batches[-1])[0])
    return seconds, np.concatenate(parts)[:count]


def forecast(
    measured: Measured, settings: RunSettings, total: int, image: Array, protected_share: float
) -> Forecast:
    """`protected_share` of the images are predicted protected, and need no search or views."""
    touched = protected_share if settings.attack_goal == "hide" else 1
    attacked, shifted = touched * len(settings.attack_rows), len(settings.shift or ())
    outside = (1 - protected_share) * (1 + shifted) + attacked
    attacking = touched * sum(
        attack_gradients(each, measured.classes, measured.withstanding(each, settings.norm))
        for each in settings.attack_rows
    )
    passes = 1 + shifted + attacked + outside * (VIEW_COUNT - 1) * bool(settings.views)
    gradients = FORWARD * passes + outside * _searching(measured, settings) + attacking

    logits = np.zeros(measured.classes, np.float32)
    clean = len(encode_view(View(image, logits)) or b"")
    changed = 0.7 * image.nbytes + logits.nbytes
    shown = clean + (attacked + shifted) * (clean + changed)
    pictures = total * (shown + outside * changed * settings.searching)
    rows = ROW_BYTES * len(settings.attacks) * max(1, settings.searches)
    size = min(pictures, settings.storage * 1e6) + total * (len(thumbnail(image)) + rows)
    seconds, proves = total * gradients * measured.seconds, settings.sigma or settings.method
    return Forecast(seconds, int(size), measured.epsilons, bool(proves))


def _searching(measured: Measured, settings: RunSettings) -> float:
    """The gradients for one image."""
    each = GRADIENTS[settings.search]
    if settings.search in ("nearest", "thorough"):
        each = max(each, MASKED.get(measured.guidance or "", 0))
    return each * settings.searches + COST_GRADIENTS * settings.costed


def _doubling_up_to(distances: NDArray[np.float32], under_one: bool) -> tuple[float, ...]:
    """Five values of ε that double, and end just past the median distance."""
    if not len(distances):
        return ()
    top = math.ceil(math.log2(255 * float(np.median(distances))))
    top = max(-3, min(top, 7) if under_one else top)
    return tuple(2.0**power / 255 for power in range(top - 4, top + 1))
