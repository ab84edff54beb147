"""ImageNet's classes and the paper's subsets of them, from the lists that timm ships."""

import pkgutil
from typing import Literal

Preset = Literal["imagenet-100", "imagenet-a"]


def class_aliases(subset: str = "imagenet-1k") -> tuple[tuple[str, ...], ...]:
    """For each class, its WordNet ID and then its synonyms."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo(subset)
    return tuple(
        (wnid, *info.label_name_to_description(wnid).split(", ")) for wnid in info.label_names()
    )


def preset_classes(preset: Preset) -> tuple[list[str], list[str]]:
    """The WordNet IDs of the subset, and of the classes that the paper protects in it."""
    if preset == "imagenet-100":
        wnids = [wnid for wnid, *_ in class_aliases()[::10]]
        return wnids, wnids[:10]
    listed = pkgutil.get_data("timm.data", "_info/imagenet_a_synsets.txt") or b""
    wnids = sorted(listed.decode().split())
    return wnids, wnids[:20]
