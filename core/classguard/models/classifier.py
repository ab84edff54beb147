"""A classifier on its device: exact logits from the model, and gradients from a surrogate."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Self

import torch
from torch import Tensor, nn

from classguard.errors import InputError, blaming, needing_memory
from classguard.frames import describe_size
from classguard.models.devices import bytes_per_image, fitting_batch, full_precision, in_batches
from classguard.models.exported import Exported
from classguard.models.gradients import Loss, LossAndGrad, differentiate
from classguard.models.head import Head
from classguard.models.mixing import has_bfloat16, measure_margin_error
from classguard.models.outputs import Logits
from classguard.models.settings import Precision
from classguard.models.speedup import ChannelsLast, GraphOptimizer

MOST_CLASSES = 25_000
NO_GRADIENT_BATCH = 2**19  # pixel values in a batch, for a model without gradients
LARGE_MODEL = 300_000  # bytes of activations per image, from which bfloat16 is faster


class Classifier:
    """Takes over `module`: it is moved to the probe's device, frozen and put in eval mode.

    `probe` holds a few real images. Use a classifier from one thread at a time.
    """

    def __init__(
        self,
        module: nn.Module,
        probe: Tensor,
        batch_size: int | None = None,
        precision: Precision | None = "float32",
        output: str | None = None,
        multi_label: bool | None = None,
    ) -> None:
        self.device = probe.device
        self.head = Head()
        self._probe, self._layout = probe, torch.contiguous_format
        self._front: nn.Module = nn.Identity()
        module = _frozen(module, self.device)
        fixed = (layer.batch for layer in module.modules() if isinstance(layer, Exported))
        shape = describe_size(probe.shape[1:])
        with blaming(f"The model fails on {shape} images", "check their size, or give `size`"):
            self.model = Logits(module, probe, next(fixed, None), output, multi_label)
        self.classes = self.model.classes
        if self.classes > MOST_CLASSES:
            raise InputError(
                f"The model has {self.classes:,} outputs, past the limit of {MOST_CLASSES:,}; "
                "check that it is a classifier."
            )
        self._batch_size, self._precision = batch_size, precision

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
        self.prepare()
        other = copy.copy(self)
        other.head = head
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

    @cached_property
    def _optimizer(self) -> GraphOptimizer:
        return GraphOptimizer(self.model, self._probe)

    @property
    def gradient_fault(self) -> str | None:
        """Why the model cannot be differentiated. Its gradients then count as zero."""
        return self._optimizer.fault

    @cached_property
    def _float32_surrogate(self) -> Callable[[Tensor], Tensor]:
        if self.gradient_fault:
            return lambda images: self.model(images.detach()).detach() + 0 * images.sum()
        with torch.inference_mode(False):
            return self._optimizer.faster(self.model)

    @cached_property
    def _surrogate(self) -> Callable[[Tensor], Tensor]:
        """In bfloat16 where the device has it and the model is large enough to gain by it."""
        surrogate = self._float32_surrogate
        if not isinstance(surrogate, Logits) or self._precision == "float32":
            return surrogate
        if self._precision is None and not (
            has_bfloat16(self.device) and self._footprint > LARGE_MODEL
        ):
            return surrogate
        with torch.inference_mode(False):
            return self._optimizer.low_precision(surrogate)

    @property
    def low_precision(self) -> bool:
        """Whether the logits of `differentiate` come from a bfloat16 surrogate."""
        return self._surrogate is not self._float32_surrogate

    @cached_property
    def margin_error(self) -> float:
        """How near the decision boundary, in logits, the surrogate may predict another class."""
        if not self.low_precision:
            return 0
        with full_precision(self.device):
            return measure_margin_error(self._float32_surrogate, self._surrogate, self._probe)

    def exact(self) -> Self:
        """A copy whose surrogate is in float32."""
        other = self.with_head(self.head)
        other._surrogate, other.margin_error = self._float32_surrogate, 0
        return other

    def for_votes(self) -> Self:
        """A copy that takes channels-last images if it can: faster, but rounded differently."""
        other, surrogate = self.with_head(self.head), self._float32_surrogate
        if isinstance(surrogate, Logits) and isinstance(surrogate.module, ChannelsLast):
            other._layout = torch.channels_last
        return other

    @cached_property
    def _footprint(self) -> int:
        surrogate = self._float32_surrogate  # built first, so that its trial passes are not counted
        gradient = partial(differentiate, surrogate, loss=lambda logits: logits[:, 0])
        return bytes_per_image(gradient, self._probe)

    @cached_property
    def batch_size(self) -> int:
        """How many images to pass at once. It halves whenever the device runs out of memory."""
        if self.gradient_fault:  # there are no kept activations to go by
            return self._batch_size or max(1, min(256, NO_GRADIENT_BATCH // self._probe[0].numel()))
        return self._batch_size or fitting_batch(self._footprint, self.device)

    def prepare(self) -> None:
        """Do the one-off work now, so that copies share it."""
        _ = self.batch_size, self.margin_error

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
        with torch.no_grad(), full_precision(self.device):
            logits: Tensor = self.model(
                self.denoised(images).contiguous(memory_format=self._layout)
            )
        return self.head(logits)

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
