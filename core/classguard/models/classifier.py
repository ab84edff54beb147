"""A classifier on its device: exact logits from the model, and gradients from a surrogate."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor, nn

from classguard.errors import InputError, blaming, is_out_of_memory, needing_memory
from classguard.frames import describe_size
from classguard.models.devices import bytes_per_image, fitting_batch, full_precision, in_batches
from classguard.models.exported import Exported
from classguard.models.gradients import Loss, LossAndGrad, differentiate
from classguard.models.head import Head
from classguard.models.linear_layers import with_fast_linear
from classguard.models.outputs import Logits
from classguard.models.quantized import is_quantized
from classguard.models.settings import Guidance, Precision
from classguard.models.speedup import ChannelsLast
from classguard.models.straight_through import straight_through
from classguard.models.surrogates import Surrogates

MOST_CLASSES = 25_000
FORWARD_BYTES = 64  # that a forward pass is taken to need, for each byte of the image


class Classifier:
    """Takes over `module`: it is moved to the probe's device, frozen and put in eval mode.

    `probe` holds a few real images. `like` is the same model under other preprocessing, which
    saves trying it. Use a classifier from one thread at a time.
    """

    gradients: Guidance | None = "own"  # what guides its search; None if it is only to predict

    def __init__(
        self,
        module: nn.Module,
        probe: Tensor,
        batch_size: int | None = None,
        precision: Precision | None = "float32",
        output: str | None = None,
        multi_label: bool | None = None,
        *,
        like: Logits | None = None,
        batched: bool = False,
    ) -> None:
        self.device = probe.device
        self.head = Head()
        self._probe, self._layout = probe, torch.contiguous_format
        self._front: nn.Module = nn.Identity()
        module = _frozen(module, self.device)
        fixed = next((each.batch for each in module.modules() if isinstance(each, Exported)), None)
        if is_quantized(module):  # dynamic int8 takes its scales from the whole batch
            fixed = fixed or 1
        shape = describe_size(probe.shape[1:])
        with blaming(f"The model fails on {shape} images", "check their size, or give `size`"):
            about = fixed, output, multi_label, batched
            self.model = like.around(module) if like else Logits(module, probe, *about)
        self.classes = self.model.classes
        if self.classes > MOST_CLASSES:
            raise InputError(
                f"The model has {self.classes:,} outputs, past the limit of {MOST_CLASSES:,}; "
                "check that it is a classifier."
            )
        self._batch_size, self._surrogates = batch_size, Surrogates(self.model, probe, precision)

    @property
    def output_kind(self) -> str:
        """What the model itself returns, in words."""
        model = self.model
        kind = "probabilities" if model.activation else "logits"
        if model.multi_label:
            return f"{kind} for {model.outputs:,} independent findings"
        return f"{kind} for one class of two" if model.single else f"{self.classes:,} {kind}"

    @property
    def competing(self) -> Tensor:
        """The mask of the outputs that can be predicted."""
        competing = self.head.competing
        return self.mask(range(self.classes)) if competing is None else competing

    def mask(self, outputs: Iterable[int]) -> Tensor:
        mask = torch.zeros(self.classes, dtype=torch.bool, device=self.device)
        mask[list(outputs)] = True
        return mask

    def with_head(self, head: Head) -> Self:
        other = copy.copy(self)
        other.head = head
        return other

    def guided_by(self, gradients: Guidance | None) -> Self:
        """A copy whose search, and whose `differentiate`, follow the check's choice."""
        other = copy.copy(self)
        if gradients != self.gradients:
            for name in ("_surrogate", "margin_error", "batch_size"):
                vars(other).pop(name, None)
            other.gradients = gradients
        return other

    @torch.inference_mode(False)
    def behind(self, denoiser: nn.Module) -> Self:
        """A classifier that passes each image through `denoiser` before the model."""
        other = self.with_head(self.head)
        other._front = front = _frozen(denoiser, self.device)
        with blaming("The denoiser fails on these images", "check their size and channels"):
            if (shape := front(self._probe.clone()).shape) != self._probe.shape:
                raise ValueError(f"it returns {describe_size(shape[1:])}")
            own = bytes_per_image(
                lambda images: front(images.clone().requires_grad_() * 1), self._probe
            )
        other.batch_size = self._batch_size or min(self.batch_size, fitting_batch(own, self.device))
        return other

    @property
    def gradient_fault(self) -> str | None:
        """Why the model cannot be differentiated. Its own gradients then count as zero."""
        return self._surrogates.optimizer.fault

    @cached_property
    def _surrogate(self) -> Callable[[Tensor], Tensor]:
        if self.gradients == "straight-through":
            return partial(straight_through, self.model)
        return self._surrogates.fastest if self.gradients == "own" else self._surrogates.float32

    @property
    def low_precision(self) -> bool:
        """Whether the logits of `differentiate` come from a bfloat16 surrogate."""
        return self.gradients == "own" and self._surrogate is not self._surrogates.float32

    @cached_property
    def margin_error(self) -> float:
        """How near the decision boundary, in logits, the surrogate may predict another class."""
        return self._surrogates.margin_error if self.low_precision else 0

    def exact(self) -> Self:
        """A copy whose surrogate is in float32."""
        other = copy.copy(self)
        if self.gradients == "own":
            other._surrogate, other.margin_error = self._surrogates.float32, 0
        return other

    def for_votes(self) -> Self:
        """A copy that takes channels-last images if it can: faster, but rounded differently."""
        other, surrogate = copy.copy(self), self.gradients and self._surrogates.float32
        if isinstance(surrogate, Logits) and isinstance(surrogate.module, ChannelsLast):
            other._layout = torch.channels_last
        return other

    def for_samples(self) -> Self:
        """A copy for the check, with the faster kernels of a CPU, which round differently."""
        other = self.guided_by(None)
        if self.device.type == "cpu":
            other._layout, other.model = torch.channels_last, with_fast_linear(self.model)
        return other

    @cached_property
    def batch_size(self) -> int:
        """How many images to pass at once. It halves whenever the device runs out of memory."""
        if self._batch_size:
            return self._batch_size
        if self.gradients in (None, "outputs") or self.gradient_fault:
            return fitting_batch(FORWARD_BYTES * self._probe[0].nbytes, self.device)
        return fitting_batch(self._surrogates.footprint, self.device)

    def logits(self, images: Tensor) -> Tensor:
        """The exact logits: those of the user's own model, in float32."""
        if not len(images):
            return images.new_empty(0, self.classes)
        return self._in_batches(lambda batch: [self._exact_logits(batch)], images)[0]

    def differentiate(self, images: Tensor, loss: Loss, *arguments: Tensor) -> LossAndGrad:
        """A loss and its gradient on the surrogate, whose logits must never decide a result."""

        def loss_and_grad(images: Tensor, *rows: Tensor) -> LossAndGrad:
            with full_precision(self.device):
                return differentiate(lambda x: self.head(self._surrogate(x)), images, loss, *rows)

        return LossAndGrad(*self._in_batches(loss_and_grad, images, *arguments))

    def denoised(self, images: Tensor) -> Tensor:
        """What the model is given: always a copy, since it or the denoiser may work in place."""
        return self._front(images.clone())

    def logits_in_one_batch(self, images: Tensor) -> Tensor:
        """As `logits`, with no preparation, and in a single batch if that fits."""
        (logits,), _ = in_batches(lambda batch: [self._exact_logits(batch)], len(images), images)
        return logits

    def _exact_logits(self, images: Tensor) -> Tensor:
        given = self.denoised(images).contiguous(memory_format=self._layout)
        try:
            with torch.no_grad(), full_precision(self.device):
                return self.head(self.model(given)).clone()  # a model may reuse its output
        except Exception as error:  # code that calls `view` refuses channels-last
            if self._layout == torch.contiguous_format or is_out_of_memory(error):
                raise
        self._layout = torch.contiguous_format
        return self._exact_logits(images)

    def _in_batches(
        self, function: Callable[..., Sequence[Tensor]], *tensors: Tensor
    ) -> list[Tensor]:
        results, self.batch_size = in_batches(function, self.batch_size, *tensors)
        return results


@needing_memory()
def _frozen(module: nn.Module, device: torch.device) -> nn.Module:
    module = module.to(device, torch.float32).eval()
    for parameter in module.parameters():
        parameter.requires_grad_(False)
    return module
