"""A model under training, which the engine's attacks and bounds can use as it stands."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from classguard.errors import needing_memory
from classguard.models.classifier import Classifier
from classguard.models.devices import seeded
from classguard.models.gradients import Loss, LossAndGrad, differentiate
from classguard.models.speedup import ChannelsLast, GraphOptimizer


class Trainee:
    """Modifies `module`, which takes images in [0, 1]. `like` is a frozen copy of it.

    `learner` is the part that is trained and saved: the module's body, or else a denoiser.
    Outside `learning`, everything is in eval mode, so that no attack moves batch norm's statistics.
    """

    @needing_memory()
    def __init__(
        self, module: nn.Module, learner: nn.Module, like: Classifier, probe: Tensor
    ) -> None:
        self.classes, self.competing, self.device = like.classes, like.competing, like.device
        self.learner = learner.to(self.device, torch.float32).eval()
        self.weights = [each for each in learner.parameters() if each.is_floating_point()]
        for weight in self.weights:
            weight.requires_grad_()
        self.model = like.model.around(module.to(self.device).eval())
        optimizer = GraphOptimizer(self.model, probe)
        self._fast = optimizer.if_equivalent(self.model, ChannelsLast, "channels-last")
        if self._fast is self.model:  # its layers may have refused the new layout
            module.to(memory_format=torch.contiguous_format)
        self._head = like.head
        self.mixed = False  # whether passes run in bfloat16

    def __call__(self, images: Tensor) -> Tensor:
        with self._arithmetic():
            return self._head(self._fast(images.clone()))

    def denoised(self, images: Tensor) -> Tensor:
        with self._arithmetic():
            return self.learner(images).float()

    def differentiate(self, images: Tensor, loss: Loss, *arguments: Tensor) -> LossAndGrad:
        return differentiate(self, images, loss, *arguments)

    @contextmanager
    def learning(self, seed: int) -> Iterator[None]:
        """Training mode, with dropout drawn from `seed` and the caller's random state kept."""
        with seeded(self.device, seed):
            self.learner.train()
            try:
                yield
            finally:
                self.learner.eval()

    def handed_back(self) -> nn.Module:
        """The learner, frozen, and in the usual layout, which `view` and safetensors need."""
        return self.learner.to(memory_format=torch.contiguous_format).requires_grad_(False)

    def _arithmetic(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed)
