"""The networks that a saved state dict, or a pickled module, may be."""

import os
import pickle
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn

from classguard.errors import InputError, UnreadableError, listing
from classguard.files import reading
from classguard.models.card import DENOISER, METADATA_KEY, STATE_PREFIX, ModelCard, read_card
from classguard.models.checkpoints import architectures, yolo
from classguard.models.checkpoints.custom_heads import USUAL_ACTIVATIONS
from classguard.models.checkpoints.fingerprints import aligned, near_misses, recognise
from classguard.models.checkpoints.pickles import Inert, read_inert
from classguard.models.checkpoints.weight_sets import (
    COPY,
    NESTING_KEYS,
    Keys,
    Model,
    find_models,
    networks_of,
    separated,
)
from classguard.models.consent import require_consent
from classguard.models.formats import model_format
from classguard.models.network import Network
from classguard.models.settings import ModelSettings
from classguard.models.weights import Weights, essential, require_plain

Base = Callable[[str, Weights], nn.Module]
"""A module from a model source, with weights that name that source in place of an architecture."""


@dataclass(frozen=True)
class Saved:
    models: dict[Keys, Model]
    card: ModelCard | None = None
    train_args: Mapping[str, Any] = field(default_factory=dict)  # ultralytics'


def read_saved(path: Path, trust: bool | None) -> Saved:
    """Code runs only with consent, and only if the file cannot be read without."""
    kind = model_format(path)
    if kind == "safetensors":
        with reading(path, "safetensors"), safe_open(path, "pt") as file:
            card = (file.metadata() or {}).get(METADATA_KEY)
            keys = (key for key in file.offset_keys() if not key.startswith(STATE_PREFIX))
            # Copies, since Windows cannot replace or delete a file that is still mapped.
            weights = {key: file.get_tensor(key).clone() for key in keys}
            return Saved({(): weights}, read_card(card, path.name) if card else None)
    if kind != "pickle":
        raise UnreadableError(f"'{path.name}' is an exported model; give it as `model`.")
    empty = UnreadableError(f"'{path.name}' holds no weights; give a saved state dict.")
    with reading(path, "a checkpoint"), warnings.catch_warnings(action="ignore"):
        with suppress(pickle.UnpicklingError):
            content = read_inert(path)
            if models := find_models(content):
                return Saved(models)
            if not _holds_module(content):
                raise empty
        require_consent(path, trust, "a pickle of Python objects")
    if not (models := find_models(content := _unpickled(path))):
        raise empty
    arguments = content.get("train_args") if isinstance(content, dict) else None
    return Saved(models, train_args=arguments if isinstance(arguments, dict) else {})


def read_checkpoint(path: Path, trust: bool | None) -> tuple[Model, ModelCard | None]:
    """The file's one model, for where there are no labels to choose among several by."""
    saved = read_saved(path, trust)
    (keys, model), *others = saved.models.items()
    if others and keys and keys[-1] not in NESTING_KEYS and keys[0] not in NESTING_KEYS:
        names = listing(".".join(each) for each in saved.models)
        raise InputError(f"The checkpoint holds several models ({names}); save just one.")
    return model, saved.card


def _holds_module(content: object) -> bool:
    parts = content if isinstance(content, dict) else {"model": content}
    return any(
        isinstance(part, Inert) and (key in NESTING_KEYS or COPY.search(str(key)))
        for key, part in parts.items()
    )


def _unpickled(path: Path) -> object:
    for name, value in yolo.ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    with (
        reading(path, "a pickled model", "its classes must be importable"),
        path.open("rb") as raw,
        redirect_stdout(sys.stderr),  # results go to standard output
    ):
        try:
            return torch.load(raw, map_location="cpu", weights_only=False)
        except ModuleNotFoundError as error:
            raise UnreadableError(
                f"'{path.name}' is a pickled model, and its classes must be importable from "
                f"'{str(error.name).partition('.')[0]}'; install that package beside classguard, "
                "or export the model to ONNX."
            ) from error


def checkpoint_networks(path: Path, settings: ModelSettings, base: Base) -> list[Network]:
    saved = read_saved(path, settings.trust)

    def read(model: Model) -> list[Network]:
        if isinstance(model, nn.Module):
            refuse_options(settings)
            module = model.module if isinstance(model, nn.DataParallel) else model
            network = Network(path.name, lambda: module, guessed=("normalisation",))
            is_yolo = "imgsz" in saved.train_args and hasattr(module, "names")
            return [yolo.as_trained(network, saved.train_args) if is_yolo else network]
        if saved.card is None:
            return _recognised(path, model, settings)
        if not (settings.arch_options or {}).items() <= saved.card.arch_options.items():
            raise InputError(f"'{path.name}' states its own options; drop `arch_options`.")
        return [described(path.name, model, saved.card, base)]

    models = saved.models if saved.card else separated(saved.models)
    return networks_of(models, settings.weights_key, read)


def refuse_options(settings: ModelSettings) -> None:
    if settings.arch_options:
        raise InputError(
            "`arch_options` goes with a state dict of torchvision's or timm's; drop it."
        )


def _recognised(path: Path, weights: Weights, settings: ModelSettings) -> list[Network]:
    named = [architectures.full_name(settings.arch)] if settings.arch else []
    archs = recognise(weights)
    if not archs:
        require_plain(weights)
        archs = recognise(weights, ["trunk"])
    found: dict[str, list[Network]] = {}
    failures = []
    for arch in dict.fromkeys([*named, *archs]) or [_nearest(path, weights)]:
        if len(found.get(arch.replace("timm:", "torchvision:"), ())) >= len(USUAL_ACTIVATIONS):
            continue  # timm's copy of it would only double the activations to try
        try:
            found[arch] = architectures.networks(
                arch, weights, settings.arch_options, settings.size
            )
        except InputError as error:
            if arch in named:
                raise
            failures.append(error)
    if not found:
        raise failures[0]
    return [network for networks in found.values() for network in networks]


def described(name: str, weights: Weights, card: ModelCard, base: Base) -> Network:
    if card.arch == DENOISER:
        raise InputError(f"'{name}' is a denoiser; give it as `denoiser`, beside its model.")
    if card.base:
        kind, body = Path(card.base).name, base(card.base, weights)
    elif architectures.is_known(card.arch):
        kind = architectures.title(card.arch)
        body = architectures.filled(
            card.arch, weights, card.size, card.shortcut or "centred", card.arch_options
        )
    else:
        raise InputError(f"'{name}' holds an unknown '{card.arch}'; upgrade classguard.")
    return Network(
        f"{kind} ({Path(name).stem})",
        lambda: body,
        (card.mean, card.std),
        card.frame,
        card.classes or None,
        card.aliases,
        card=card,
        settled=card.settled,
        channel_order=card.channel_order,
    )


def _nearest(path: Path, weights: Weights) -> str:
    """An architecture that nearly fits. Loading it will name the weight at fault."""
    for arch in near_misses(weights):
        with suppress(NotImplementedError, RuntimeError), torch.device("meta"):
            wanted = essential(architectures.skeleton(arch).state_dict())
            if len(aligned(weights, wanted).keys() ^ wanted.keys()) <= 0.15 * len(wanted):
                return arch
    raise InputError(
        f"'{path.name}' is no classifier of classguard's, torchvision's or timm's; build the "
        "model in file.py:function, and give this file as `weights`."
    )
