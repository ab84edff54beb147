"""Running a model whose batch size is fixed on batches of any size."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

Forward = Callable[[Tensor], Tensor]
Batching = Callable[[Forward, Tensor], Tensor]


def fastest_batching(forward: Forward, probe: Tensor, fixed: int | None) -> Batching:
    """The fastest way to call `forward` that takes any batch.

    `fixed` is the batch size that the model declares. Many take other sizes all the same, and
    some take only one image without saying so.
    """
    size = fixed or 1
    trial = probe[torch.arange(size + 2) % len(probe)]
    with torch.no_grad():
        with suppress(Exception):  # the last resort reports what is wrong
            forward(trial.clone())
            return _whole
        expected = _looped(size, forward, trial)
        with suppress(Exception):
            if torch.allclose(_vectorised(size, forward, trial), expected, atol=1e-4):
                return partial(_vectorised, size)
    return partial(_looped, size)


def _whole(forward: Forward, images: Tensor) -> Tensor:
    return forward(images)


def _vectorised(size: int, forward: Forward, images: Tensor) -> Tensor:
    return torch.vmap(forward)(_padded(size, images)).flatten(0, 1)[: len(images)]


def _looped(size: int, forward: Forward, images: Tensor) -> Tensor:
    return torch.cat([forward(batch) for batch in _padded(size, images)])[: len(images)]


def _padded(size: int, images: Tensor) -> Tensor:
    spare = -len(images) % size
    return torch.cat([images, images[:1].expand(spare, -1, -1, -1)]).unflatten(0, (-1, size))
