"""A diffusion model as a one-shot denoiser (Carlini et al. 2023, arXiv:2206.10550)."""

from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from classguard.errors import InputError, blaming
from classguard.models.zoos import OFFLINE


def load_diffusion(source: str) -> tuple[nn.Module, Any]:
    """The U-Net and scheduler of an unconditional pixel-space model. Its own code is never run."""
    if find_spec("diffusers") is None:
        raise InputError("A diffusion denoiser needs diffusers; run 'pip install diffusers'.")
    import diffusers

    library: Any = diffusers
    with blaming(f"'{source}' cannot be loaded as a diffusion model", OFFLINE):
        try:
            library.UNet2DModel.load_config(source)
            unet = scheduler = None
        except OSError:  # a pipeline that was saved whole keeps each part in its own folder
            unet, scheduler = "unet", "scheduler"
        return (
            library.UNet2DModel.from_pretrained(source, subfolder=unet, low_cpu_mem_usage=False),
            library.DDPMScheduler.from_pretrained(source, subfolder=scheduler),
        )


class OneShot(nn.Module):
    """Predicts the clean image in one call, at the first time step as noisy as `sigma`.

    Images and `sigma` are in [−1, 1].
    """

    def __init__(self, unet: nn.Module, scheduler: Any, sigma: float) -> None:
        super().__init__()
        self.unet, self._scheduler = unet, scheduler
        kept = scheduler.alphas_cumprod.double()
        self.time = min(int(torch.searchsorted(((1 - kept) / kept).sqrt(), sigma)), len(kept) - 1)
        self._scale = float(kept[self.time].sqrt())

    def forward(self, images: Tensor) -> Tensor:
        scaled = self._scale * images
        output = self.unet(scaled, self.time).sample
        # The generator only keeps the step's unused sample from disturbing the global one.
        step = self._scheduler.step(output, self.time, scaled, torch.Generator(images.device))
        return step.pred_original_sample
