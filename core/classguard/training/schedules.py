"""The preset schedules, and the learning rate at each point of one."""

import math
from dataclasses import dataclass
from typing import Any

from classguard.training.settings import Augmentation, ScheduleName


@dataclass(frozen=True)
class Schedule:
    """Times are shares of the whole, so that another number of epochs stretches them."""

    epochs: int
    batch_size: int
    lr: float  # the peak learning rate for SGD
    augment: Augmentation
    warm_up: float = 0.0
    drops: tuple[float, ...] = ()  # lr falls tenfold at each; with none, by cosine decay
    clip: float = math.inf  # the gradient's norm is clipped to this
    micro_batch: int | None = None
    adam_lr: float = 2e-3

    def factor(self, step: int, steps: int) -> float:
        """The share of the peak learning rate that `step` uses, counted from 0."""
        if step + 1 < self.warm_up * steps:
            return (step + 1) / (self.warm_up * steps)
        if self.drops:
            return 0.1 ** sum(step >= drop * steps - 1e-6 for drop in self.drops)
        past = max(0, step / steps - self.warm_up) / (1 - self.warm_up)
        return (1 + math.cos(math.pi * past)) / 2


SCHEDULES: dict[ScheduleName, Schedule] = {
    "fine-tune": Schedule(3, 64, 0.02, "shift", warm_up=0.05, clip=2, adam_lr=5e-4),
    "short": Schedule(15, 128, 0.1, "shift", warm_up=0.1, clip=2),
    "cifar10": Schedule(200, 32, 0.1, "shift-flip", drops=(100 / 200, 150 / 200)),
    # Micro-batches of 32 give batch norm what it sees on 8 GPUs, however many there are.
    "imagenet": Schedule(
        90, 256, 0.1, "crop-flip", 5 / 90, (30 / 90, 60 / 90, 80 / 90), micro_batch=32
    ),
}


def preset_values(name: ScheduleName, optimiser: str) -> dict[str, Any]:
    """The settings that a schedule stands for."""
    schedule = SCHEDULES[name]
    return {
        "schedule": name,
        "optimiser": optimiser,
        "epochs": schedule.epochs,
        "batch_size": schedule.batch_size,
        "micro_batch": schedule.micro_batch,
        "rate": schedule.lr if optimiser == "sgd" else schedule.adam_lr,
        "augment": schedule.augment,
    }
