"""The layers that fine-tuning puts in place of an architecture's own head, read from weights."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import takewhile

from torch import nn

from classguard.errors import InputError, suggestion
from classguard.models.checkpoints.fingerprints import HEADS
from classguard.models.weights import Weights, essential, under_prefix

ACTIVATION = "head_activation"  # its key among the architecture's options
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
    "none": nn.Identity,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "hardswish": nn.Hardswish,
    "mish": nn.Mish,
    "sigmoid": nn.Sigmoid,
}
USUAL_ACTIVATIONS = tuple(ACTIVATIONS)[:5]


class HeadActivation(nn.Sequential):
    """Marks an activation that the weights leave open."""


def fit_head(module: nn.Module, weights: Weights, activation: str) -> Weights:
    """Give `module` the head that `weights` hold, and return them as it then names them.

    Where the head is no plain chain of layers, both stay as they are.
    """
    if activation not in ACTIVATIONS:
        raise InputError(
            f"There is no {ACTIVATION} '{activation}'; {suggestion(activation, ACTIVATIONS)}"
        )
    own = essential(module.state_dict())
    for root in HEADS:
        keys = [key for key in own | weights if key.startswith(f"{root}.")]
        both = [key for key in keys if key in own and key in weights]
        if both == keys and all(own[key].shape[1:] == weights[key].shape[1:] for key in keys):
            continue  # at most the number of classes has changed
        changed = [
            key.split(".")[:-1]
            for key in keys
            if key not in both or own[key].shape != weights[key].shape
        ]
        weights = _replace(module, changed, weights, ACTIVATIONS[activation])
    return weights


def _replace(
    module: nn.Module,
    changed: list[list[str]],
    weights: Weights,
    activation: Callable[[], nn.Module],
) -> Weights:
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*changed, strict=False))
    path = [names[0] for names in shared]
    place = ".".join(path)
    old = dict(module.named_modules()).get(place)
    if not isinstance(old, nn.Linear | nn.Sequential):
        return weights
    layers: dict[str, Weights] = {}
    for key, value in under_prefix(weights, f"{place}.").items():
        name, _, part = key.rpartition(".")
        layers.setdefault(name, {})[part] = value
    if list(layers) == [""]:
        if isinstance(single := _layer(layers[""]), nn.Linear):
            module.set_submodule(place, single)
        return weights
    numbered, head = _numbered(layers), OrderedDict[str, nn.Module]()
    if isinstance(old, nn.Sequential):  # its layers stay, up to the first that has changed
        for name, child in old.named_children():
            if [*path, name] in changed:
                break
            head[name] = child
        if not head.keys() & layers.keys():
            head.clear()
    new = {at: _layer(parts) for at, parts in numbered.items() if str(at) not in head}
    chain = {at: layer for at, layer in new.items() if layer is not None}
    if not chain or len(chain) < len(new):
        return weights
    head["flatten"] = nn.Flatten()
    pending, previous = False, 0
    for at, layer in chain.items():
        # One activation follows each hidden Linear, in the first gap that the numbers leave.
        if pending and at > previous + 1:
            head[f"activation{at}"], pending = HeadActivation(activation()), False
        head[str(at)], previous = layer, at
        pending |= isinstance(layer, nn.Linear)
    module.set_submodule(place, nn.Sequential(head))
    outside = {key: value for key, value in weights.items() if not key.startswith(f"{place}.")}
    return outside | {
        f"{place}.{at}.{part}": value
        for at, parts in numbered.items()
        for part, value in parts.items()
    }


def _numbered(layers: dict[str, Weights]) -> dict[int, Weights]:
    """By their places in a Sequential. Named layers are numbered as if norms came straight after
    their Linear, because a file that is saved from them will not keep their order."""
    if all(name.isdigit() for name in layers):
        return {int(name): layers[name] for name in sorted(layers, key=int)}
    numbered, at = {}, 0
    for parts in layers.values():
        at += 2 if isinstance(_layer(parts), nn.Linear) else 1
        numbered[at] = parts
    return numbered


def _layer(parts: Weights) -> nn.Module | None:
    if "running_mean" in parts:
        return nn.BatchNorm1d(parts["running_mean"].numel(), affine="weight" in parts)
    shape = parts["weight"].shape if "weight" in parts else ()
    if len(shape) == 2:
        return nn.Linear(shape[1], shape[0], "bias" in parts)
    return nn.LayerNorm(shape[0]) if len(shape) == 1 and "bias" in parts else None
