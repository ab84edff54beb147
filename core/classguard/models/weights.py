"""Reading a checkpoint's tensors, without running any code from it."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor, nn

from classguard.errors import InputError, blaming, listing
from classguard.models.card import METADATA_KEY, ModelCard

Weights = dict[str, Tensor]

NESTING_KEYS = ("state_dict", "model_state_dict", "model", "net")
PREFIXES = ("module.", "_orig_mod.")


def read_checkpoint(path: Path) -> tuple[Weights, ModelCard | None]:
    with blaming(f"'{path.name}' cannot be read as a checkpoint", "give a saved state dict"):
        if path.suffix.lower() == ".safetensors":
            with safe_open(path, "pt") as file:
                card = (file.metadata() or {}).get(METADATA_KEY)
                weights = _unwrap(file.get_tensors(), path)
            return weights, ModelCard.model_validate_json(card) if card else None
        return _unwrap(torch.load(path, map_location="cpu", weights_only=True), path), None


def _unwrap(content: object, path: Path) -> Weights:
    found = content if isinstance(content, Mapping) else {}
    for key in NESTING_KEYS:
        if isinstance(found.get(key), Mapping):
            return _unwrap(found[key], path)
    weights = {str(key): value for key, value in found.items() if isinstance(value, Tensor)}
    if not weights:
        raise InputError(f"'{path.name}' holds no weights; give a saved state dict.")
    for prefix in PREFIXES * 2:
        if all(key.startswith(prefix) for key in weights):
            weights = {key.removeprefix(prefix): value for key, value in weights.items()}
    return weights


def load_weights(module: nn.Module, weights: Weights, arch: str) -> nn.Module:
    """`module` with every one of its weights set, or an error that names the key at fault."""
    wanted, given = shapes(module.state_dict()), shapes(weights)
    faults = {
        "lacks": [key for key in wanted if key not in given],
        "has no place for": [key for key in given if key not in wanted],
        "has another shape for": [key for key in given if wanted.get(key) != given[key]],
    }
    for fault, keys in faults.items():
        if keys:
            raise InputError(
                f"The checkpoint does not fit {arch}: it {fault} {listing(keys, 3)}; "
                "check --arch, or build the model in file.py:function."
            )
    module.load_state_dict(weights, strict=False)
    return module


def shapes(weights: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    """The shape of each weight. Batch norm's step counter is optional and plays no part."""
    return {
        key: tuple(value.shape)
        for key, value in weights.items()
        if not key.endswith("num_batches_tracked")
    }


def weights_digest(module: nn.Module) -> str:
    """A SHA-256 of the module's tensors, whichever file they came from."""
    digest = hashlib.sha256()
    for value in module.state_dict().values():
        if isinstance(value, Tensor):
            digest.update(
                value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data
            )
    return digest.hexdigest()
