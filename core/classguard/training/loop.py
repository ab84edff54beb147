"""The training loop."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from classguard.training.objectives import Objective


def train(
    module: nn.Module,
    images: Tensor,
    labels: Tensor,
    objective: Objective,
    epochs: int,
    batch_size: int = 128,
    rate: float = 0.1,
) -> Iterator[float]:
    """Train `module` in place by SGD on a one-cycle schedule, yielding each epoch's mean loss.

    Randomness comes from torch's global generator. The module is left in eval mode.
    """
    optimiser = torch.optim.SGD(module.parameters(), rate, momentum=0.9, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, rate, epochs * math.ceil(len(images) / batch_size), cycle_momentum=False
    )
    for _ in range(epochs):
        module.train()
        total = 0.0
        for batch in torch.randperm(len(images)).split(batch_size):
            loss = objective(module, images[batch], labels[batch])
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            total += loss.item() * len(batch)
        module.eval()
        yield total / len(images)
