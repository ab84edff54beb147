"""Pretrained torchvision and timm models, each with its own preprocessing and class names.

Both libraries take seconds to import, so each is imported only when one of its models is named.
"""

import math

from classguard.errors import InputError, blaming, suggestion
from classguard.frames import Frame
from classguard.models.network import Network

OFFLINE = "check the name and the network connection"


def torchvision_network(name: str) -> Network:
    """`resnet50`, or with its weights named, `resnet50.IMAGENET1K_V1`."""
    from torchvision import models

    arch, _, tag = name.lower().partition(".")
    if arch not in (known := models.list_models(models)):
        raise InputError(f"torchvision has no classifier '{arch}'; {suggestion(arch, known)}")
    with blaming(f"torchvision's '{name}' could not be fetched", OFFLINE):
        weights = models.get_model_weights(arch)[tag.upper() or "DEFAULT"]
        body = models.get_model(arch, weights=weights)
    recipe = weights.transforms()
    side, resize = recipe.crop_size[0], recipe.resize_size[0]
    return Network(
        name,
        body,
        (tuple(recipe.mean), tuple(recipe.std)),
        Frame(3, (side, side), "crop", (resize, resize), recipe.interpolation.value),
        tuple(weights.meta["categories"]),
        imagenet_aliases("imagenet-1k"),
    )


def timm_network(name: str) -> Network:
    import timm
    from timm.data.config import resolve_model_data_config
    from timm.data.imagenet_info import infer_imagenet_subset

    if name.partition(".")[0] not in (known := timm.list_models()):
        raise InputError(f"timm has no model '{name}'; {suggestion(name, known)}")
    with blaming(f"timm's '{name}' could not be fetched", OFFLINE):
        body = timm.create_model(name, pretrained=True)
    recipe = resolve_model_data_config(body)
    channels, height, width = recipe["input_size"]
    resize = math.floor(height / recipe["crop_pct"]), math.floor(width / recipe["crop_pct"])
    subset = infer_imagenet_subset(body)
    aliases = imagenet_aliases(subset) if subset else ()
    return Network(
        name,
        body,
        (tuple(recipe["mean"]), tuple(recipe["std"])),
        Frame(
            channels,
            (height, width),
            "squash" if recipe["crop_mode"] == "squash" else "crop",
            resize,
            recipe["interpolation"],
        ),
        tuple(names[1] for names in aliases) or None,
        aliases,
    )


def imagenet_aliases(subset: str) -> tuple[tuple[str, ...], ...]:
    """For each class, its WordNet ID and then its synonyms."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo(subset)
    return tuple(
        (wnid, *info.label_name_to_description(wnid).split(", ")) for wnid in info.label_names()
    )
