"""The networks that a saved state dict, or a pickled module, may be."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import safe_open
from torch import nn

from classguard.errors import InputError, UnreadableError
from classguard.files import reading
from classguard.models import architectures
from classguard.models.card import DENOISER, METADATA_KEY, STATE_PREFIX, ModelCard, read_card
from classguard.models.consent import require_consent
from classguard.models.fingerprints import aligned, near_misses, recognise
from classguard.models.formats import model_format
from classguard.models.network import Network
from classguard.models.pickles import Inert, read_inert
from classguard.models.settings import ModelSettings
from classguard.models.weights import NESTING_KEYS, Weights, essential, find_weights, load_weights

Base = Callable[[str], nn.Module]
"""From a model source to a module, for weights that name one in place of an architecture."""


def read_checkpoint(path: Path, trust: bool | None) -> tuple[Weights | nn.Module, ModelCard | None]:
    """Code runs only with consent, and only if the file cannot be read without."""
    kind = model_format(path)
    if kind == "safetensors":
        with reading(path, "safetensors"), safe_open(path, "pt") as file:
            card = (file.metadata() or {}).get(METADATA_KEY)
            keys = (key for key in file.offset_keys() if not key.startswith(STATE_PREFIX))
            weights = {key: file.get_tensor(key) for key in keys}
            return weights, read_card(card, path.name) if card else None
    if kind != "pickle":
        raise UnreadableError(f"'{path.name}' is an exported model; give it as --model.")
    with reading(path, "a checkpoint"):
        with suppress(pickle.UnpicklingError):
            content = read_inert(path)
            if weights := find_weights(content):
                return weights, None
            if not isinstance(_model_in(content), Inert):
                raise UnreadableError(f"'{path.name}' holds no weights; give a saved state dict.")
        require_consent(path, trust, "a pickle of Python objects")
    with reading(path, "a pickled model", "its classes must be importable"), path.open("rb") as raw:
        content = torch.load(raw, map_location="cpu", weights_only=False)
    model = _model_in(content)
    return (model if isinstance(model, nn.Module) else find_weights(content)), None


def checkpoint_networks(path: Path, settings: ModelSettings, base: Base) -> list[Network]:
    content, card = read_checkpoint(path, settings.trust)
    if isinstance(content, nn.Module):
        module = content.module if isinstance(content, nn.DataParallel) else content
        return [Network(path.name, lambda: module, guessed=("normalisation",))]
    if card is not None:
        return [described(path.name, content, card, base)]
    named = [architectures.full_name(settings.arch)] if settings.arch else []
    archs = dict.fromkeys([*named, *recognise(content)]) or [_nearest(path, content)]
    return [network for arch in archs for network in architectures.networks(arch, content)]


def _model_in(content: object) -> object:
    nested = (content[key] for key in NESTING_KEYS if isinstance(content, dict) and key in content)
    return next(nested, content)


def described(name: str, weights: Weights, card: ModelCard, base: Base) -> Network:
    if card.arch == DENOISER:
        raise InputError(f"'{name}' is a denoiser; give it as --denoiser, beside its model.")
    if card.base:
        kind, body = Path(card.base).name, load_weights(base(card.base), weights, card.base)
    elif architectures.is_known(card.arch):
        kind = architectures.title(card.arch)
        body = architectures.filled(card.arch, weights, card.size, card.shortcut or "centred")
    else:
        raise InputError(f"'{name}' holds an unknown '{card.arch}'; upgrade classguard.")
    title, normalisation = f"{kind} ({Path(name).stem})", (card.mean, card.std)
    return Network(
        title,
        lambda: body,
        normalisation,
        card.frame,
        card.classes or None,
        card.aliases,
        card=card,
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
        "model in file.py:function, and give this file as --weights."
    )
