"""Trials before training: how many images fit in one pass, which precision pays, and how fast."""

import time
from contextlib import suppress

from classguard.models.devices import free_memory
from classguard.models.settings import Precision
from classguard.steps import Steps
from classguard.training.feed import Batch
from classguard.training.loop import Trainer

WORTH_IT = 1.2  # times faster
LONG_ENOUGH = 0.5  # seconds, for a timing


def fitting_micro_batch(trainer: Trainer, sample: Batch, neighbours: int) -> int:
    """`neighbours` are the processes that share a CPU's memory."""
    device = trainer.trainee.device
    room = free_memory(device) // (3 if device.type == "cuda" else 4 * neighbours)
    return max(2, room // trainer.objective.footprint(sample[:2]))


def timed_precision(
    trainer: Trainer, sample: Batch, wanted: Precision | None
) -> Steps[tuple[Precision, float]]:
    """The `wanted` precision, or else the one that pays, and its seconds per image."""
    trainer.trainee.mixed = wanted == "bfloat16"
    seconds = yield from _seconds_per_image(trainer, sample)
    if wanted is None:
        trainer.trainee.mixed = True
        with suppress(RuntimeError):  # a device or a layer that has no bfloat16
            mixed = yield from _seconds_per_image(trainer, sample)
            if seconds > WORTH_IT * mixed:
                return "bfloat16", mixed
    return wanted or "float32", seconds


def _seconds_per_image(trainer: Trainer, sample: Batch) -> Steps[float]:
    """The best of a few gradients. It moves batch norm's statistics, but no weight."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 6 and sum(times) < LONG_ENOUGH):
        began = time.perf_counter()
        float((yield from trainer.gradient(sample, 1)))
        times.append(time.perf_counter() - began)
    return min(times) / len(sample)
