"""A training's two files: the checkpoint while it lasts, and the model once it is done."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import torch
from pydantic import BaseModel
from safetensors import safe_open

from classguard.errors import InputError
from classguard.files import reading
from classguard.models.card import METADATA_KEY, STATE_PREFIX, ModelCard, save_with_card
from classguard.models.checkpoints.loading import read_checkpoint
from classguard.models.weights import Weights
from classguard.runs.train.settings import TrainSettings

SUFFIX, CHECKPOINT_SUFFIX = ".safetensors", ".checkpoint.safetensors"
STATE_KEY = "classguard.training"
LOSSES, MEMORY = f"{STATE_PREFIX}losses", f"{STATE_PREFIX}optimiser/"


class Measurement(NamedTuple):
    """On held-out images, after so many steps."""

    step: int
    clean: float
    robust: float  # NaN where the model's gradients mislead the attack


class TrainState(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    settings: TrainSettings  # with every choice written in
    data_digest: str
    model_digest: str  # of the model before training
    leaks: tuple[int, ...] = ()  # images that are neither trained nor measured on
    history: tuple[Measurement, ...] = ()


@dataclass(frozen=True)
class Checkpoint:
    """All that the next step depends on. There is no random state: each step seeds its own."""

    state: TrainState
    card: ModelCard
    weights: Weights
    memory: Weights  # the optimiser's
    losses: tuple[float, ...] = ()  # one for each step that is done

    def save(self, path: Path) -> None:
        state = {MEMORY + name: value for name, value in self.memory.items()}
        state[LOSSES] = torch.tensor(self.losses, dtype=torch.float64)
        text = {STATE_KEY: self.state.model_dump_json()}
        save_with_card(self.weights | state, self.card, path, text)

    @classmethod
    def load(cls, path: Path) -> Self:
        weights, card = read_checkpoint(path, False)
        with reading(path, "a training's checkpoint"), safe_open(path, "pt") as file:
            assert card is not None, "it has no card"
            assert isinstance(weights, dict)
            state = TrainState.model_validate_json(file.metadata()[STATE_KEY])
            keys = (key for key in file.offset_keys() if key.startswith(MEMORY))
            memory = {key.removeprefix(MEMORY): file.get_tensor(key).clone() for key in keys}
            return cls(state, card, weights, memory, tuple(file.get_tensor(LOSSES).tolist()))


@dataclass(frozen=True)
class Files:
    model: Path

    @classmethod
    def named(cls, out: str | Path) -> Self:
        """From the name of either."""
        path = Path(out).expanduser().absolute()
        if not path.name.lower().endswith(SUFFIX):
            raise InputError(f"A trained model's name ends in {SUFFIX}; '{path.name}' does not.")
        if path.name.endswith(CHECKPOINT_SUFFIX):
            path = path.with_name(path.name.removesuffix(CHECKPOINT_SUFFIX) + SUFFIX)
        return cls(path)

    @property
    def checkpoint(self) -> Path:
        return self.model.with_suffix(CHECKPOINT_SUFFIX)

    def check(self, settings: TrainSettings, overwrite: bool) -> None:
        """Only what a training wrote may be replaced, and never what this one starts from."""
        sources = filter(None, (settings.model, settings.weights, settings.denoiser))
        originals = [path for each in sources if (path := Path(each).expanduser()).exists()]
        for path in filter(Path.exists, (self.checkpoint, self.model)):
            if any(map(path.samefile, originals)):
                raise InputError(f"'{path.name}' holds the original weights; choose another `out`.")
            if not _is_trained(path):
                raise InputError(f"'{path}' was not made by training; choose another `out`.")
            if not overwrite:
                go_on = "continue it with 'classguard resume', " if path == self.checkpoint else ""
                raise InputError(
                    f"'{path}' already exists; {go_on}choose another `out`, or add "
                    "`overwrite=True`."
                )


def _is_trained(path: Path) -> bool:
    try:
        with safe_open(path, "pt") as file:
            return bool(json.loads(file.metadata()[METADATA_KEY])["training"])
    except Exception:
        return False
