"""Logits from whatever a model returns."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self, get_args

import torch
from torch import Tensor, nn

from classguard.errors import InputError, is_out_of_memory
from classguard.models.batching import fastest_batching
from classguard.models.last_layer import ends_in_linear_layer
from classguard.models.returned import class_scores, default_output, has_sigmoid_of
from classguard.models.watching import OperatorWatch

Activation = Literal["softmax", "sigmoid"]
EXTREME_PROBES = 4


class Logits(nn.Module):
    """A model that returns images × classes logits, given one that returns something like them.

    Outputs that each have a sigmoid of their own are set against one more class, whose logit is 0.
    It comes first for a single output, and last for a multi-label model.
    """

    def __init__(
        self,
        module: nn.Module,
        probe: Tensor,
        fixed_batch: int | None = None,
        output: str | None = None,
        multi_label: bool | None = None,
        batched: bool = False,  # it is known to take any batch
    ) -> None:
        super().__init__()
        self.module, self.fixed_batch = module, fixed_batch
        images = self._smallest_batch(probe)
        with torch.no_grad():
            returned = module(images.clone())
            self.output = output or default_output(returned, len(images))
            scores = class_scores(returned, len(images), self.output)
            self.activation = self._last_activation(images) if _within_unit(scores) else None
        self.outputs = scores.shape[1]
        self.single = self.outputs == 1
        if multi_label is None:
            multi_label = self.activation == "sigmoid" or has_sigmoid_of(scores, returned)
        if multi_label and self.activation == "softmax" and not self.single:
            raise InputError("The model's probabilities add up to 1; drop `multi_label=True`.")
        self.multi_label = multi_label and not self.single
        self.classes = self.outputs + (self.single or self.multi_label)
        self._batching = None if batched else fastest_batching(self._logits, probe, fixed_batch)

    def forward(self, images: Tensor) -> Tensor:
        return self._batching(self._logits, images) if self._batching else self._logits(images)

    def around(self, module: nn.Module) -> Self:
        """A copy that wraps `module`, whose outputs must have the same form."""
        return copy.deepcopy(self, {id(self.module): module})

    def first_scores(self, image: Tensor) -> Tensor:
        """What the model itself returns for a batch of one, with any softmax left in."""
        return self._scores(image.expand(self.fixed_batch or 1, -1, -1, -1).clone())[:1]

    def with_zero_class(self, logits: Tensor) -> Tensor:
        zero = torch.zeros_like(logits[:, :1])
        if self.single:
            return torch.cat([zero, logits], 1)
        return torch.cat([logits, zero], 1) if self.multi_label else logits

    def read_as_in_format_1(self, probe: Tensor) -> None:
        """Scores were logits unless they added up to 1, or were all of a softmax or a sigmoid."""
        if self.activation is not None:
            with torch.no_grad(), _Activations() as activations:
                scores = self._scores(self._smallest_batch(probe))
            if not _add_up_to_1(scores) and activations.behind(scores) is None:
                self.activation = None

    def _smallest_batch(self, probe: Tensor) -> Tensor:
        return probe[torch.arange(self.fixed_batch or 1) % len(probe)]

    def _scores(self, images: Tensor) -> Tensor:
        return class_scores(self.module(images), len(images), self.output)

    def _logits(self, images: Tensor) -> Tensor:
        if self.activation is None:
            return self.with_zero_class(self._scores(images)).float()
        with _Activations() as activations:
            scores = self._scores(images)
        logits = activations.behind(scores)
        if logits is None and (self.activation == "sigmoid" or self.single):
            logits = scores.float().logit(1e-7)
        elif logits is None:
            logits = scores.clamp_min(1e-37).log()
        return self.with_zero_class(logits).float()

    def _last_activation(self, images: Tensor) -> Activation | None:
        """For scores in [0, 1], which may be probabilities or merely small logits."""
        with _Activations() as activations:
            scores = self._scores(images.clone())
        if (found := activations.source(scores)) is not None:
            return found
        # The model may compute its probabilities by hand. Logits leave [0, 1] on extreme images.
        random = torch.Generator().manual_seed(0)
        noise = torch.randn(EXTREME_PROBES, *images.shape[1:], generator=random)
        extreme = [self.first_scores(8 * each[None].to(images.device)) for each in noise]
        rows = torch.cat([scores, *extreme])
        rows = rows[rows.isfinite().all(1)]
        if not _within_unit(rows):
            return None
        if _add_up_to_1(rows):
            return "softmax"
        if ends_in_linear_layer(lambda: self._scores(images.clone())):
            return None
        saturated = scores.shape[1] == 1 and bool(((rows[len(scores) :] - 0.5).abs() > 0.499).all())
        return "sigmoid" if saturated or rows.max() - rows.min() > 0.2 else None


def _within_unit(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def _add_up_to_1(scores: Tensor) -> bool:
    return scores.shape[1] > 1 and bool(((scores.sum(1) - 1).abs() < 1e-3).all())


class _Activations(OperatorWatch):
    """Remembers each softmax and sigmoid of a row of scores, whose input keeps its gradient."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[tuple[Activation, Tensor, Tensor]] = []
        self._out_of_memory = False

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        super().__exit__(kind, error, traceback)  # type: ignore[no-untyped-call]
        if error is not None and self._out_of_memory:  # TorchScript drops the message on the way
            raise torch.OutOfMemoryError(str(error)) from error

    def run(self, func: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        try:
            result = func(*args, **kwargs)
        except Exception as error:
            self._out_of_memory = is_out_of_memory(error)
            raise
        name = func.__name__.partition(".")[0].removeprefix("_")
        if name in get_args(Activation) and sum(side > 1 for side in result.shape) <= 2:
            self._calls.append((name, args[0], result))
        return result

    def source(self, scores: Tensor) -> Activation | None:
        """The function that gave `scores`, which may be only some of its results."""
        for activation, _, result in reversed(self._calls):
            if set(scores.flatten().tolist()) <= set(result.flatten().tolist()):
                return activation
        return None

    def behind(self, scores: Tensor) -> Tensor | None:
        """The logits that gave `scores`: one function's whole result, or a sigmoid's two sides."""
        for activation, logits, result in reversed(self._calls):
            if _same(result, scores):
                return logits.reshape(scores.shape)
            if activation == "sigmoid" and scores.shape[1] == 2:
                for sign, (no, yes) in ((1, scores.T), (-1, scores.flip(1).T)):
                    if _same(result, yes) and _same(1 - result, no):
                        odds = sign * logits.reshape(-1, 1)
                        return torch.cat([torch.zeros_like(odds), odds], 1).log_softmax(1)
        return None


def _same(first: Tensor, second: Tensor) -> bool:
    return first.numel() == second.numel() and torch.allclose(
        first.flatten(), second.flatten(), rtol=0, atol=0, equal_nan=True
    )
