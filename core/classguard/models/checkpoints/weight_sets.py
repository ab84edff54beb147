"""The models in a checkpoint: often one, but also its moving average, a teacher or a student."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import torch
from torch import Tensor, nn

from classguard.errors import InputError, listing, suggestion
from classguard.models.network import Network
from classguard.models.weights import Weights, layer_keys, spellings, under_prefix, unwrapped

Model = Weights | nn.Module
Keys = tuple[str, ...]

NESTING_KEYS = ("state_dict", "model_state_dict", "model_state", "model", "net", "weights")
COPY = re.compile(r"(^|_)(ema|swa|averaged?|shadow|teacher|student)($|_|model)", re.IGNORECASE)


def find_models(content: object, depth: int = 4) -> dict[Keys, Model]:
    """The state dicts and modules in whatever was saved, those under the usual keys first.

    A list of them is a cascade, whose first model is the one that sees every image.
    """
    if isinstance(content, nn.Module):
        return {(): content}
    if not depth or not isinstance(content, Mapping | list | tuple):
        return {}
    if not isinstance(content, Mapping):
        return next(filter(None, (find_models(part, depth - 1) for part in content)), {})

    def under(keys: list[object]) -> dict[Keys, Model]:
        inner = ((key, find_models(content[key], depth - 1)) for key in keys)
        return {(str(key), *rest): model for key, each in inner for rest, model in each.items()}

    found = under([key for key in NESTING_KEYS if key in content])
    own = {str(key): value for key, value in content.items() if isinstance(value, Tensor)}
    if any(key.endswith(("weight", "zero_point")) for key in own):  # quantised weights are packed
        found[()] = own
    found |= under([key for key in content if key not in NESTING_KEYS])
    # A loss has weights too, but no layers.
    return {keys: model for keys, model in found.items() if _has_layers(model)} or found


def separated(models: Mapping[Keys, Model]) -> dict[Keys, Model]:
    """With each state dict that holds a model and its copies, as Lightning saves them, split up."""
    return {(*keys, *at): part for keys, model in models.items() for at, part in _parts(model)}


def networks_of(
    models: Mapping[Keys, Model], wanted: str | None, read: Callable[[Model], list[Network]]
) -> list[Network]:
    """What `read` makes of each model, or of the `wanted` one.

    A later model that it refuses is no classifier of the same kind, and is left out.
    """
    named = _by_name(models)
    first, *others = named
    named |= {name: _with_statistics(named[name], named[first]) for name in others}
    if wanted is not None:
        if wanted not in named:
            raise InputError(
                f"The checkpoint has no weights '{wanted}'; {suggestion(wanted, named)}"
            )
        return read(named[wanted])
    try:
        found = {first: read(named[first])}
    except InputError as error:
        if not others:
            raise
        raise type(error)(
            f"{error} That is '{first}'; `weights_key` can name {listing(others)} instead."
        ) from error
    distinct = [first]
    for name in others:
        if not any(_same(named[name], named[earlier]) for earlier in distinct):
            distinct.append(name)
            with suppress(InputError):
                found[name] = read(named[name])
    if len(distinct) == 1:
        return found[first]
    return [
        replace(network, settled={**network.settled, "weights_key": name})
        for name, networks in found.items()
        for network in networks
    ]


def state_of(model: Model) -> Weights:
    return model.state_dict() if isinstance(model, nn.Module) else model


def _has_layers(model: Model) -> bool:
    return bool(layer_keys(state_of(model)))


def _parts(model: Model) -> Iterator[tuple[Keys, Model]]:
    """The model first, and then each copy of it. A pickled module is never split."""
    for rest in () if isinstance(model, nn.Module) else spellings(model):
        copies = {key: under_prefix(rest, f"{key}.") for key in _prefixes(rest) if COPY.search(key)}
        rest = {key: value for key, value in rest.items() if key.partition(".")[0] not in copies}
        if len(copies) + _has_layers(rest) > 1:
            if _has_layers(rest):
                yield tuple(names) if len(names := _prefixes(rest)) == 1 else (), rest
            for name, copy in copies.items():
                yield from (((name, *keys), part) for keys, part in _parts(copy))
            return
    yield (), model


def _prefixes(weights: Weights) -> list[str]:
    return list(dict.fromkeys(key.partition(".")[0] for key in layer_keys(weights) if "." in key))


def _by_name(models: Mapping[Keys, Model]) -> dict[str, Model]:
    """Each under its keys, less the leading ones that all share."""
    shared = 0
    while all(len(keys) > shared + 1 for keys in models) and len({k[shared] for k in models}) == 1:
        shared += 1
    return {".".join(keys[shared:]) or "state_dict": model for keys, model in models.items()}


def _same(one: Model, other: Model) -> bool:
    ours, theirs = unwrapped(state_of(one)), unwrapped(state_of(other))
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def _with_statistics(copy: Model, model: Model) -> Model:
    """An average of the parameters alone runs with the model's own batch-norm statistics."""
    if isinstance(copy, nn.Module):
        return copy
    state = state_of(model)
    own, whole = unwrapped(copy), unwrapped(state)
    parameters = {key for key in whole if not key.endswith(("running_mean", "running_var"))}
    if own.keys() != parameters:
        return copy
    averaged = {id(whole[key]): value for key, value in own.items()}
    return {key: averaged.get(id(value), value) for key, value in state.items()}
