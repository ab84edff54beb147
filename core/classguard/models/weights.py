"""Finding a checkpoint's weights, and putting every one of them into a module."""

import hashlib
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor, nn

from classguard.errors import InputError, listing

Weights = dict[str, Tensor]

NESTING_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")


def find_weights(content: object, depth: int = 4) -> Weights:
    """The state dict in whatever was saved, under its usual keys or as the only one there is.

    A list of them is a cascade, whose first model is the one that sees every image.
    """
    if not depth or not isinstance(content, Mapping | list | tuple):
        return {}
    parts = content if isinstance(content, Mapping) else dict(enumerate(content))
    for key in NESTING_KEYS:
        if weights := find_weights(parts.get(key), depth - 1):
            return weights
    if isinstance(content, Mapping):
        weights = {str(key): value for key, value in parts.items() if isinstance(value, Tensor)}
        if any(key.endswith("weight") for key in weights):
            return weights
    nested = {key: found for key, part in parts.items() if (found := find_weights(part, depth - 1))}
    if len(nested) > 1 and isinstance(content, Mapping):
        raise InputError(f"The checkpoint holds several models ({listing(nested)}); save just one.")
    return next(iter(nested.values()), {})


def spellings(weights: Weights) -> Iterator[Weights]:
    """The weights as saved, and then from inside each wrapper, such as `module.` or `model.`.

    Beside a wrapped model may lie a loss's class weights or a metric's state, but no other layer.
    """
    weights = essential({key.replace("_orig_mod.", ""): value for key, value in weights.items()})
    yield weights
    layers = [key for key, value in weights.items() if value.ndim > 1 and value.numel() > 3]
    prefix = layers[0].partition(".")[0] + "." if layers else "."
    if all(key.startswith(prefix) for key in layers):
        inner = {
            key.removeprefix(prefix): v for key, v in weights.items() if key.startswith(prefix)
        }
        outer = (key.lower() for key in weights if not key.startswith(prefix))
        if inner and all(not key.endswith(".bias") for key in outer):
            yield from spellings(inner)


def essential(weights: Mapping[str, Tensor]) -> Weights:
    """Batch norm's step counter is optional, and plays no part."""
    return {key: value for key, value in weights.items() if not key.endswith("num_batches_tracked")}


def load_weights(module: nn.Module, weights: Weights, arch: str) -> nn.Module:
    """`module` with every one of its weights set, or an error that names the key at fault."""
    wanted = essential(module.state_dict())
    given = max(spellings(weights), key=lambda spelling: len(spelling.keys() & wanted.keys()))
    faults = {
        "lacks": [key for key in wanted if key not in given],
        "has an extra": [key for key in given if key not in wanted],
        "has another shape for": [
            key for key in given if key in wanted and wanted[key].shape != given[key].shape
        ],
    }
    for fault, keys in faults.items():
        if keys:
            raise InputError(
                f"The checkpoint does not fit {arch}: it {fault} {listing(keys, 3)}; check --arch, "
                "or build the model in file.py:function and give the checkpoint as --weights."
            )
    module.load_state_dict(given, strict=False)
    return module


def weights_digest(module: nn.Module) -> str:
    """A SHA-256 of the module's tensors, whichever file they came from."""
    digest = hashlib.sha256()
    for value in module.state_dict().values():
        if isinstance(value, Tensor):
            digest.update(value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
