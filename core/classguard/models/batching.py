"""Running a model whose batch size is fixed on batches of any size."""

from collections.abc import Callable
from contextlib import suppress

import torch
from torch import Tensor

Forward = Callable[[Tensor], Tensor]


def any_batch(forward: Forward, probe: Tensor, fixed: int | None) -> Forward:
    """The fastest way to call `forward` that takes any batch.

    `fixed` is the batch size that the model declares. Many take other sizes all the same, and
    some take only one image without saying so.
    """
    size = fixed or 1

    def padded(images: Tensor) -> Tensor:
        spare = -len(images) % size
        return torch.cat([images, images[:1].expand(spare, -1, -1, -1)]).unflatten(0, (-1, size))

    def vectorised(images: Tensor) -> Tensor:
        return torch.vmap(forward)(padded(images)).flatten(0, 1)[: len(images)]

    def looped(images: Tensor) -> Tensor:
        return torch.cat([forward(batch) for batch in padded(images)])[: len(images)]

    trial = probe[torch.arange(size + 2) % len(probe)]
    with torch.no_grad():
        with suppress(Exception):  # the last resort reports what is wrong
            forward(trial.clone())
            return forward
        expected = looped(trial)
        with suppress(Exception):
            if torch.allclose(vectorised(trial), expected, atol=1e-4):
                return vectorised
    return looped
