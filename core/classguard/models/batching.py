"""Running a model whose batch size is fixed on batches of any size."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map

from classguard.models.devices import full_precision

Forward = Callable[[Tensor], Tensor]
Batching = Callable[[Forward, Tensor], Tensor]


def fastest_batching(forward: Forward, probe: Tensor, fixed: int | None) -> Batching:
    """The fastest way to call `forward` that takes any batch.

    `fixed` is the batch size that the model declares. Many take other sizes all the same, and
    some take only one image without saying so.
    """
    size = fixed or 1
    trial = probe[torch.arange(size + 2) % len(probe)]
    with torch.no_grad(), full_precision(probe.device):
        if not fixed:
            with suppress(Exception):  # the last resort reports what is wrong
                forward(trial.clone())
                return _whole
        expected = looped(size, forward, trial)
        for batching in (_whole, partial(vectorised, size)):
            with suppress(Exception):
                error = (batching(forward, trial.clone()) - expected).abs().max()
                if error <= 1e-4 * expected.abs().max().clamp_min(1):
                    return batching
    return partial(looped, size)


def vectorised(size: int, forward: Callable[[Tensor], Any], images: Tensor) -> Any:
    """What `forward` returns for groups of `size` images, joined, in one pass."""
    # No user can act on this warning, and an exported graph prints it past Python's filters.
    torch._C._functorch._set_vmap_fallback_warning_enabled(False)  # type: ignore[attr-defined]
    results = torch.vmap(forward)(_padded(size, images))
    return tree_map(lambda part: _joined(size, part)[: len(images)], results)


def looped(size: int, forward: Callable[[Tensor], Any], images: Tensor) -> Any:
    """The same, a group at a time."""
    results = [forward(group.clone()) for group in _padded(size, images)]
    return tree_map(lambda *parts: _joined(size, torch.stack(parts))[: len(images)], *results)


def _whole(forward: Forward, images: Tensor) -> Tensor:
    return forward(images)


def _padded(size: int, images: Tensor) -> Tensor:
    if spare := -len(images) % size:
        images = torch.cat([images, images[:1].expand(spare, -1, -1, -1)])
    return images.unflatten(0, (-1, size))


def _joined(size: int, groups: Tensor) -> Tensor:
    """A model that calls squeeze() has already dropped its batch of one."""
    return groups.flatten(0, 1) if groups.shape[1:2] == (size,) else groups
