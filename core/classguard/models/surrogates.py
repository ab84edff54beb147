"""What a classifier needs for its gradients. Each part is made on first use, and shared."""

from functools import cached_property

import torch
from torch import Tensor

from classguard.models.batching import Forward
from classguard.models.devices import bytes_per_image, full_precision
from classguard.models.gradient_check import SMALL
from classguard.models.linear_layers import with_fast_linear
from classguard.models.mixing import has_bfloat16, measure_margin_error
from classguard.models.outputs import Logits
from classguard.models.settings import Precision
from classguard.models.speedup import GraphOptimizer

LARGE_MODEL = 300_000  # bytes of activations per image, from which bfloat16 is faster


class Surrogates:
    def __init__(self, model: Logits, probe: Tensor, precision: Precision | None) -> None:
        self._model, self._precision = model, precision
        self._probe = probe if probe[0].numel() <= SMALL else probe[:1]

    @cached_property
    def optimizer(self) -> GraphOptimizer:
        return GraphOptimizer(with_fast_linear(self._model), self._probe)

    @cached_property
    def float32(self) -> Forward:
        """The gradient of a model that has none counts as zero."""
        if self.optimizer.fault:
            return lambda images: self._model(images.detach()).detach() + 0 * images.sum()
        with torch.inference_mode(False):
            return with_fast_linear(self.optimizer.faster(self._model))

    @cached_property
    def footprint(self) -> int:
        """The bytes that one image's gradient takes, which the forward pass alone shows."""
        surrogate = self.float32  # built first, so that its trial passes are not counted
        with torch.inference_mode(False), torch.enable_grad():
            return bytes_per_image(lambda x: surrogate(x.clone().requires_grad_() * 1), self._probe)

    @cached_property
    def fastest(self) -> Forward:
        """In bfloat16 where the device has it and the model is large enough to gain by it."""
        if not isinstance(self.float32, Logits) or self._precision == "float32":
            return self.float32
        if self._precision is None and not (
            has_bfloat16(self._probe.device) and self.footprint > LARGE_MODEL
        ):
            return self.float32
        with torch.inference_mode(False):
            return self.optimizer.low_precision(self.float32)

    @cached_property
    def margin_error(self) -> float:
        with full_precision(self._probe.device):
            return measure_margin_error(self.float32, self.fastest, self._probe)
