"""What a safetensors checkpoint says about itself, so that it opens with no further settings."""

from pathlib import Path

from pydantic import BaseModel, PositiveInt
from safetensors.torch import save_file
from torch import nn

METADATA_KEY = "classguard"


class ModelCard(BaseModel, frozen=True):
    arch: str
    classes: tuple[str, ...]
    channels: PositiveInt
    size: tuple[PositiveInt, PositiveInt]
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)


def save_with_card(module: nn.Module, card: ModelCard, path: Path) -> None:
    weights = {key: value.contiguous() for key, value in module.state_dict().items()}
    save_file(weights, path, {METADATA_KEY: card.model_dump_json()})
