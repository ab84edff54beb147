"""From a model source to the networks that it may hold."""

import copy
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from classguard.errors import InputError, UnreadableError, blaming, suggestion
from classguard.files import existing
from classguard.models import factories
from classguard.models.checkpoints.loading import checkpoint_networks, read_saved, refuse_options
from classguard.models.checkpoints.weight_sets import Keys, Model, networks_of, separated, state_of
from classguard.models.exported import exported_network
from classguard.models.formats import model_format
from classguard.models.hugging_face import folder_network, hub_network
from classguard.models.network import Network
from classguard.models.settings import ModelSettings, is_factory
from classguard.models.weights import Weights, load_weights, matched
from classguard.models.zoos import timm_network, torchvision_network
from classguard.settings_file import file_of
from classguard_resources import DEMO

ZOOS = {"torchvision": torchvision_network, "timm": timm_network, "hf": hub_network}
DEMO_MODELS = ("robust", "standard", "gaussian", "bounds")


@torch.no_grad()  # or TorchScript's copies of the weights would hang on the originals
def copied(module: nn.Module) -> nn.Module:
    with blaming("The module cannot be copied", "pass one that copy.deepcopy accepts"):
        return copy.deepcopy(module)


def load_networks(settings: ModelSettings, module: nn.Module | None = None) -> list[Network]:
    """Every architecture that fits, the most usual first.

    A `module` from Python is copied, so the user's own keeps its mode, device and statistics.
    """
    source, weights = settings.model, None
    scheme, _, name = source.partition(":")
    base, is_checkpoint = partial(_base, settings), False
    if module is not None:
        own = copied(module)
        networks = [Network(type(module).__name__, lambda: own)]
    elif scheme == "python":
        raise InputError("The model was a Python object; pass it as model= in Python.")
    elif is_factory(source):
        path, function = factories.locate(source)
        built, source = factories.build(source, settings.trust), f"{path}:{function}"
        networks = [Network(name := f"{path.name}:{function}", lambda: built)]
        if settings.weights:
            weights = existing(settings.weights, "checkpoint")
            networks = _with_weights(name, built, weights, settings)
    elif settings.weights:
        raise InputError("`weights` goes with file.py:function; give a checkpoint as `model`.")
    elif scheme.lower() in ZOOS and name:
        networks = [ZOOS[scheme.lower()](name)]
    elif scheme == "demo" and name:
        if name not in DEMO_MODELS:
            raise InputError(f"There is no demo model '{name}'; {suggestion(name, DEMO_MODELS)}")
        networks = checkpoint_networks(DEMO / f"{name}.safetensors", settings, base)
    else:
        source = str(path := existing(source, "model"))
        if path.is_dir():
            networks = [folder_network(path)]
        elif (kind := model_format(path)) in ("safetensors", "pickle"):
            networks, is_checkpoint = checkpoint_networks(path, settings, base), True
        else:
            networks = [exported_network(path, kind, settings.trust)]
    if not is_checkpoint:
        refuse_options(settings)
        if settings.weights_key and not weights:
            raise InputError("`weights_key` goes with a checkpoint; drop it.")
    where = {"model": source, "weights": weights and str(weights)}
    return [replace(network, settled={**network.settled, **where}) for network in networks]


def _with_weights(
    name: str, built: nn.Module, path: Path, settings: ModelSettings
) -> list[Network]:
    """The user's own module, with each of a checkpoint's sets of weights that fits it."""
    saved, function = read_saved(path, settings.trust), name.rpartition(":")[2]
    models: dict[Keys, Model] = {}
    for keys, model in saved.models.items():
        try:  # the module may have a teacher, or a layer called `ema`, of its own
            matched(built, state_of(model), function)
            models[keys] = model
        except InputError:
            models |= separated({keys: model})
    unused = [built]

    def read(model: Model) -> list[Network]:
        module = load_weights(unused.pop() if unused else copied(built), state_of(model), function)
        # The code does its own preprocessing, but the card's held-out images still count.
        card = saved.card
        return [Network(name, lambda: module, card=card, settled=card.settled if card else {})]

    return networks_of(models, settings.weights_key, read)


def _base(settings: ModelSettings, source: str, weights: Weights) -> nn.Module:
    """Trained weights in their base model. A file named it, so its code runs only with consent."""
    trained = Path(settings.model).expanduser()
    if source.startswith("python:"):
        raise InputError(
            f"'{trained.name}' was trained from a Python object; build that in file.py:function, "
            "and give this file as `weights`."
        )
    file = Path(file_of(source))
    if file.is_absolute() and not file.exists():  # the two may have moved together
        source = str(trained.with_name(Path(source).name))
        if not trained.with_name(file.name).exists():
            raise UnreadableError(f"'{trained.name}' needs '{file}'; put that back, or beside it.")
    if Path(source).is_file() and model_format(Path(source)) == "safetensors":
        raise InputError(f"'{trained.name}' names weights as its base; it may be damaged.")
    own = ModelSettings.parse({"model": source, "trust": bool(settings.trust)})
    *others, last = load_networks(own)
    for network in others:  # a teacher and its student may differ
        with suppress(InputError):
            return load_weights(network.body(), weights, source)
    return load_weights(last.body(), weights, source)
