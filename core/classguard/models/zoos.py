"""torchvision's and timm's models, each with its own preprocessing and class names.

Both libraries take seconds to import, so each is imported only when one of its models is named.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from classguard.errors import InputError, blaming, suggestion
from classguard.frames import Frame, ImageSize
from classguard.imagenet import class_aliases
from classguard.models.network import Network
from classguard.models.settings import ArchOptions

OFFLINE = "check the name and the network connection"

# As torchvision builds them for its own weights, which are what people fine-tune.
TORCHVISION_OPTIONS: dict[str, dict[str, Any]] = {
    "googlenet": {"aux_logits": False, "transform_input": True, "init_weights": False},
    "inception_v3": {"transform_input": True, "init_weights": False},
}
# They would fetch or read weights, or contradict the checkpoint's.
RESERVED = ("pretrained", "weights", "checkpoint_path", "cache_dir", "num_classes")


def torchvision_network(name: str) -> Network:
    """`resnet50`, or with its weights named, `resnet50.IMAGENET1K_V1`."""
    from torchvision import models

    arch, _, tag = name.lower().partition(".")
    if arch not in (known := models.list_models(models)):
        raise InputError(f"torchvision has no classifier '{arch}'; {suggestion(arch, known)}")
    with blaming(f"torchvision's '{name}' could not be fetched", OFFLINE):
        weights = models.get_model_weights(arch)[tag.upper() or "DEFAULT"]
        body = models.get_model(arch, weights=weights)
    return _from_torchvision(name, lambda: body, weights)


def timm_network(name: str) -> Network:
    """One of timm's names, or `hf-hub:owner/name` or `local-dir:folder`."""
    import timm

    if ":" not in name and name.partition(".")[0] not in (known := timm.list_models()):
        raise InputError(f"timm has no model '{name}'; {suggestion(name, known)}")
    with blaming(f"timm's '{name}' could not be fetched", OFFLINE):
        body = timm.create_model(name, pretrained=True)
    config: Any = body.pretrained_cfg
    return _from_timm(name.rpartition("/")[2], lambda: body, config)


def skeleton(arch: str, classes: int, options: ArchOptions) -> nn.Module:
    library, _, name = arch.partition(":")
    if reserved := [option for option in options if option.startswith(RESERVED)]:
        raise InputError(f"`arch_options` cannot set '{reserved[0]}'; drop it.")
    keywords: dict[str, Any] = {"num_classes": classes, **options}
    if library == "timm":
        import timm

        return timm.create_model(name, **keywords)
    from torchvision import models

    return models.get_model(name, **TORCHVISION_OPTIONS.get(name, {}) | keywords)


def blueprint(arch: str, options: ArchOptions) -> nn.Module:
    """The architecture for its names and shapes: where possible, with no memory behind them."""
    with suppress(NotImplementedError, RuntimeError), torch.device("meta"):
        return skeleton(arch, 1000, options)
    return skeleton(arch, 1000, options)  # it computes with its own weights


def has_fixed_size(arch: str) -> bool:
    """Whether a model of this architecture is built for one image size."""
    library, _, name = arch.partition(":")
    if library != "timm":
        return name.startswith(("vit_", "maxvit_"))
    from timm.models import get_pretrained_cfg

    config = get_pretrained_cfg(name, allow_unregistered=True)
    return config is not None and config.fixed_input_size


def published_size(arch: str) -> ImageSize:
    return as_published(arch, nn.Identity).frame.size or (224, 224)


def size_option(arch: str, size: ImageSize) -> ArchOptions:
    """What asks the builder for this image size."""
    if arch.startswith("torchvision:maxvit"):
        return {"input_size": size}
    name = "img_size" if arch.startswith("timm:") else "image_size"
    return {name: size[0] if size[0] == size[1] else size}


def as_published(arch: str, body: Callable[[], nn.Module]) -> Network:
    """`body`, with the preprocessing of the architecture's published weights."""
    library, _, name = arch.partition(":")
    if library == "timm":
        from timm.models import get_pretrained_cfg

        config = get_pretrained_cfg(name, allow_unregistered=True)
        if config is None:
            raise InputError(f"The checkpoint is a {arch}, which this timm lacks; upgrade timm.")
        return _from_timm(name, body, config.to_dict() | {"num_classes": 1000})
    from torchvision import models

    return _from_torchvision(name, body, next(iter(models.get_model_weights(name))))


def _from_torchvision(name: str, body: Callable[[], nn.Module], weights: Any) -> Network:
    recipe = weights.transforms()
    side, resize = recipe.crop_size[0], recipe.resize_size[0]
    return Network(
        name,
        body,
        (tuple(recipe.mean), tuple(recipe.std)),
        Frame(3, (side, side), "crop", (resize, resize), recipe.interpolation.value),
        tuple(weights.meta["categories"]),
        class_aliases(),
    )


def _from_timm(name: str, body: Callable[[], nn.Module], config: dict[str, Any]) -> Network:
    from timm.data.config import resolve_data_config
    from timm.data.imagenet_info import infer_imagenet_subset

    recipe = resolve_data_config(pretrained_cfg=config)
    channels, height, width = recipe["input_size"]
    frame = Frame(
        channels,
        (height, width),
        "squash" if recipe["crop_mode"] == "squash" else "crop",
        (math.floor(height / recipe["crop_pct"]), math.floor(width / recipe["crop_pct"])),
        recipe["interpolation"],
    )
    network = Network(name, body, (tuple(recipe["mean"]), tuple(recipe["std"])), frame)
    if names := config.get("label_names"):
        return replace(network, class_names=tuple(names))
    if subset := infer_imagenet_subset(config):
        aliases = class_aliases(subset)
        return replace(network, class_names=tuple(each[1] for each in aliases), aliases=aliases)
    return network
