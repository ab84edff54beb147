"""Denoisers to put in front of a classifier (Salman et al. 2020, arXiv:2003.01908)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from torch import Tensor, nn

from classguard.errors import InputError
from classguard.files import existing
from classguard.models import factories
from classguard.models.card import ModelCard
from classguard.models.checkpoints.loading import read_checkpoint
from classguard.models.loading import copied
from classguard.models.settings import is_factory
from classguard.models.weights import weights_digest
from classguard.smoothing.diffusion import OneShot, load_diffusion
from classguard.smoothing.dncnn import dncnn_from
from classguard.smoothing.settings import DenoiserSettings
from classguard_resources import DEMO

DEMO_FILES = {"demo:denoiser": DEMO / "denoiser.safetensors"}


@dataclass(frozen=True)
class Denoiser:
    name: str
    source: str  # opens it again, from any working directory
    module: nn.Module
    at: Callable[[float], nn.Module]  # from σ to a module between images in [0, 1]
    card: ModelCard | None = None

    @cached_property
    def digest(self) -> str:
        return weights_digest(self.module)


class Signed(nn.Module):
    """Runs a module that works in [−1, 1], where the noise is twice as large."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor:
        return (self.module(2 * images - 1) + 1) / 2


def load_denoiser(
    settings: DenoiserSettings, trust: bool | None, module: nn.Module | None = None
) -> Denoiser | None:
    if (source := settings.denoiser) is None:
        return None
    card = None
    if module is not None:
        name, module = type(module).__name__, copied(module)
    elif source.startswith("python:"):
        raise InputError("This run's denoiser was a Python object; pass it as denoiser=.")
    elif is_factory(source):
        path, function = factories.locate(source)
        module = factories.build(source, trust)
        name, source = f"{path.name}:{function}", f"{path}:{function}"
    elif source.lower().startswith("hf:"):
        return _diffusion(source[3:], source)
    elif (path := existing(DEMO_FILES.get(source, source), "denoiser")).is_dir():
        return _diffusion(str(path), str(path))
    else:
        content, card = read_checkpoint(path, trust)
        module = content if isinstance(content, nn.Module) else dncnn_from(content, path.name)
        name, source = path.name, source if source in DEMO_FILES else str(path)
    front = Signed(module) if settings.denoiser_range == "signed" else module
    return Denoiser(name, source, module, lambda _sigma: front, card)


def _diffusion(place: str, source: str) -> Denoiser:
    unet, scheduler = load_diffusion(place)
    return Denoiser(
        Path(place).name, source, unet, lambda sigma: Signed(OneShot(unet, scheduler, 2 * sigma))
    )
