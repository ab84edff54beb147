"""From a model source to the networks that it may mean."""

import copy
from dataclasses import replace

from torch import nn

from classguard.errors import InputError, blaming, suggestion
from classguard.files import existing
from classguard.models import factories
from classguard.models.checkpoints import checkpoint_networks
from classguard.models.network import Network
from classguard.models.settings import ModelSettings
from classguard.models.zoos import timm_network, torchvision_network
from classguard_resources import DEMO

ZOOS = {"torchvision": torchvision_network, "timm": timm_network}
DEMO_MODELS = ("robust", "standard")


def load_networks(settings: ModelSettings, module: nn.Module | None = None) -> list[Network]:
    """Every reading that the settings allow, the most usual first.

    A `module` from Python is copied, so the user's own keeps its mode, device and statistics.
    """
    source = settings.model
    scheme, _, name = source.partition(":")
    if module is not None:
        with blaming("The model cannot be copied", "pass one that copy.deepcopy accepts"):
            networks = [Network(type(module).__name__, copy.deepcopy(module))]
    elif scheme == "python":
        raise InputError("This run's model was a Python object; pass it to classguard.resume().")
    elif scheme.lower() in ZOOS and name:
        networks = [ZOOS[scheme.lower()](name)]
    elif scheme == "demo" and name:
        if name not in DEMO_MODELS:
            raise InputError(f"There is no demo model '{name}'; {suggestion(name, DEMO_MODELS)}")
        networks = checkpoint_networks(DEMO / f"{name}.safetensors", settings)
    elif factories.is_factory(source):
        path, function = factories.locate(source)
        networks = [Network(f"{path.name}:{function}", factories.build(source))]
        source = f"{path}:{function}"
    else:
        path = existing(source, "model")
        networks, source = checkpoint_networks(path, settings), str(path)
    return [_overridden(network, settings, source) for network in networks]


def _overridden(network: Network, settings: ModelSettings, source: str) -> Network:
    """What the user says outranks what the source says."""
    frame = replace(network.frame, fit=settings.fit or network.frame.fit)
    if settings.size not in (None, frame.size) or frame.fit != network.frame.fit:
        frame = replace(frame, size=settings.size or frame.size, resize=None)
    if settings.mean and settings.std:
        network = replace(network, normalisation=(settings.mean, settings.std))
    return replace(network, frame=frame, settled={**network.settled, "model": source})
