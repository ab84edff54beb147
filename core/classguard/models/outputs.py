"""Logits from whatever a model returns."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from classguard.errors import InputError, listing
from classguard.models.batching import fastest_batching

SQUASHERS = ("softmax", "_softmax", "sigmoid")


class Logits(nn.Module):
    """A model that returns images × classes logits, given one that returns something like them."""

    def __init__(self, module: nn.Module, probe: Tensor, fixed_batch: int | None = None) -> None:
        super().__init__()
        self.module, self.fixed_batch = module, fixed_batch
        images = probe[torch.arange(fixed_batch or 1) % len(probe)]
        with torch.no_grad():
            scores = _scores(module(images.clone()), len(images))
            self.single = scores.shape[1] == 1  # one output, for two classes
            self.squashed = bool(((scores >= 0) & (scores <= 1)).all())
            if self.squashed and (self.single or not ((scores.sum(1) - 1).abs() < 1e-3).all()):
                with _Squashes() as squashes:  # they may yet be small logits
                    scores = _scores(module(images), len(images))
                self.squashed = squashes.undo(scores) is not None
        self.classes = max(2, scores.shape[1])
        self._batching = fastest_batching(self._logits, probe, fixed_batch)

    def forward(self, images: Tensor) -> Tensor:
        return self._batching(self._logits, images)

    def around(self, module: nn.Module) -> Self:
        """The same reading of a `module` that returns the same."""
        return copy.deepcopy(self, {id(self.module): module})

    def first_scores(self, image: Tensor) -> Tensor:
        """What the model itself returns for a batch of one, with any softmax left in."""
        count = self.fixed_batch or 1
        return _scores(self.module(image.expand(count, -1, -1, -1).clone()), count)[:1]

    def _logits(self, images: Tensor) -> Tensor:
        if not self.squashed:
            logits = _scores(self.module(images), len(images))
        else:
            with _Squashes() as squashes:
                scores = _scores(self.module(images), len(images))
            undone = squashes.undo(scores)
            logits = scores.clamp_min(1e-37).log() if undone is None else undone
        if self.single:
            logits = torch.cat([torch.zeros_like(logits), logits], 1)
        return logits.float()


class _Squashes(TorchDispatchMode):
    """Remembers the last softmax or sigmoid, whose input keeps the gradient that it loses.

    It listens at the dispatcher, where it also hears the inside of TorchScript.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.last: tuple[Tensor, Tensor] | None = None

    def __torch_dispatch__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.__name__.partition(".")[0] in SQUASHERS:
            self.last = args[0], result
        return result

    def undo(self, scores: Tensor) -> Tensor | None:
        """The logits behind `scores`, if they are the output of the last squashing function."""
        if self.last is None or self.last[1].numel() != scores.numel():
            return None
        before, after = (tensor.reshape(scores.shape) for tensor in self.last)
        same = torch.allclose(after, scores, rtol=0, atol=0, equal_nan=True)
        return before if same else None


def _scores(output: object, count: int) -> Tensor:
    """The one tensor of `output` that has a row of class scores for each of `count` images."""
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping | tuple | list):
        parts = dict(output if isinstance(output, Mapping) else enumerate(output))
        fitting = [part for part in parts.values() if _is_scores(part, count)]
        if "logits" not in parts and len(fitting) != 1:
            raise InputError(
                f"The model returns several things ({listing(parts)}) and it is not clear which "
                "are the logits; return them alone, or under the key 'logits'."
            )
        output = parts["logits"] if "logits" in parts else fitting[0]
    if not _is_scores(output, count):
        found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output)
        raise InputError(
            f"The model returns {found} for {count} images; it must return one row of class "
            "scores for each."
        )
    assert isinstance(output, Tensor)
    return output.reshape(count, -1)


def _is_scores(part: object, count: int) -> bool:
    if not isinstance(part, Tensor) or not part.is_floating_point():
        return False
    if count == 1:  # a model that calls squeeze() drops the batch of one
        return part.squeeze().ndim <= 1
    return part.shape[:1] == (count,) and part[0].squeeze().ndim <= 1
