"""What a safetensors checkpoint says about itself, so that it opens with no further settings."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt
from safetensors import SafetensorError
from safetensors.torch import save_file

from classguard.errors import InputError, summary
from classguard.files import writing
from classguard.frames import Fit, Frame
from classguard.models.settings import ArchOptions, ChannelOrder, Shortcut, Side
from classguard.models.weights import Weights

METADATA_KEY = "classguard"
STATE_PREFIX = "classguard/"  # of the tensors that belong to a training, and not to the model
DENOISER = "dncnn"
FORMAT_VERSION = 2


class ModelCard(BaseModel, frozen=True):
    """docs/training.md describes every field."""

    format: int = FORMAT_VERSION
    arch: str
    arch_options: ArchOptions = {}
    shortcut: Shortcut | None = None
    base: str | None = None  # the source that builds the model, where no `arch` does
    classes: tuple[str, ...]
    aliases: tuple[tuple[str, ...], ...] = ()
    channels: PositiveInt
    size: tuple[Side, Side]
    fit: Fit | None = None
    resize: tuple[Side, Side] | None = None
    interpolation: str = "bilinear"
    floor_crop: bool = False
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    channel_order: ChannelOrder = "rgb"
    output: str | None = None
    held_out: dict[str, NonNegativeInt] = {}  # by the digest of each dataset that it trained on
    # The fingerprints of the images that it learnt from, in base64.
    learnt: str = Field("", repr=False, pattern="^([A-Za-z0-9+/]{8})*$")
    training: dict[str, Any] = {}

    @property
    def frame(self) -> Frame:
        return Frame(**{field.name: getattr(self, field.name) for field in fields(Frame)})

    @property
    def settled(self) -> dict[str, str]:
        return {} if self.output is None else {"output": self.output}


def read_card(text: str, name: str) -> ModelCard:
    class Version(BaseModel):
        format: int = 1

    if (version := Version.model_validate_json(text).format) > FORMAT_VERSION:
        raise InputError(
            f"'{name}' was made by a newer classguard (format {version}); upgrade to open it."
        )
    return ModelCard.model_validate_json(text)


def save_with_card(
    weights: Weights, card: ModelCard, path: Path, more: Mapping[str, str] | None = None
) -> None:
    with writing(path) as scratch:
        mode = scratch.stat().st_mode  # safetensors would leave it readable by its owner alone
        try:
            save_file(weights, scratch, {METADATA_KEY: card.model_dump_json(), **(more or {})})
        except SafetensorError as error:
            raise OSError(summary(error)) from error
        scratch.chmod(mode)
