"""The options of torchvision's and timm's builders, as far as the weights determine them."""

import math
from collections.abc import Iterator
from contextlib import suppress

from classguard.errors import InputError
from classguard.frames import ImageSize
from classguard.models import zoos
from classguard.models.checkpoints.fingerprints import HEADS, aligned
from classguard.models.settings import ArchOptions
from classguard.models.weights import Weights, essential, unwrapped


def usual_options(arch: str) -> list[ArchOptions]:
    """Candidates for the options that leave no trace in the weights, the published ones first."""
    inception = arch.removeprefix("torchvision:") in zoos.TORCHVISION_OPTIONS
    return [{"transform_input": each} for each in (True, False)] if inception else [{}]


def auxiliary_heads(arch: str, weights: Weights) -> ArchOptions:
    if arch.removeprefix("torchvision:") not in zoos.TORCHVISION_OPTIONS:
        return {}
    bare = unwrapped(weights)
    named = any(key.startswith(("Mixed_", "inception")) for key in bare)
    return {"aux_logits": any(key.lower().startswith("aux") for key in bare)} if named else {}


def pooling(arch: str, own: Weights, given: Weights) -> ArchOptions:
    """timm's token and pooling options that turn the published weights, `own`, into `given`."""
    if not arch.startswith("timm:"):
        return {}
    before, after = ({key.partition(".")[0] for key in each} for each in (own, given))
    added, removed = after - before, before - after
    options: ArchOptions = {}
    if "fc_norm" in added:
        options["global_pool"] = "avg"
    elif "fc_norm" in removed:
        options["global_pool"] = "token"
    if "cls_token" in removed:
        options |= {"class_token": False, "global_pool": "avg", "fc_norm": "fc_norm" in after}
    if "attn_pool" in added:
        options["global_pool"] = "map"
    if "reg_token" in added:
        options["reg_tokens"] = given["reg_token"].shape[1]
    if (width := _features(own)) and _features(given) == 2 * width:
        options["global_pool"] = "catavgmax"
    return options


def _features(weights: Weights) -> int:
    """The number of input features of the head's first layer."""
    layers = (key for key in sorted(weights) if key.partition(".")[0] in HEADS)
    return next((weights[key].shape[1] for key in layers if weights[key].ndim == 2), 0)


def built_size(
    arch: str, weights: Weights, options: ArchOptions, asked: ImageSize | None
) -> ImageSize | None:
    """The image size that the weights were built for, if they do not fit the published one."""

    def misfits(more: ArchOptions) -> list[tuple[int, int]]:
        own = essential(zoos.blueprint(arch, options | more).state_dict())
        given = aligned(weights, own)
        return [
            pair
            for key in own
            if key in given and key.partition(".")[0] not in HEADS
            for pair in zip(own[key].shape, given[key].shape, strict=False)
            if pair[0] != pair[1] and pair != (3, 1)  # a grey stem
        ]

    if not (lengths := misfits({})):
        return None
    side = zoos.published_size(arch)[0]
    sides = (side * ratio for pair in (lengths[-1], lengths[0]) for ratio in _ratios(*pair))
    sizes = [(round(each), round(each)) for each in sides if abs(each - round(each)) < 1e-6]
    for size in dict.fromkeys([asked, *sizes] if asked else sizes):
        with suppress(Exception):  # builders refuse a size in many ways
            if not misfits(zoos.size_option(arch, size)):
                return size
    if zoos.has_fixed_size(arch):
        raise InputError(
            f"The checkpoint does not fit {arch} at any square size; give `size='HEIGHTxWIDTH'`, "
            "or check `arch`."
        )
    return None


def _ratios(own: int, given: int) -> Iterator[float]:
    """How the image's side may have grown, for a tensor's axis to grow from `own` to `given`."""
    side = math.isqrt(own)
    other = math.sqrt(max(0, given - (own - side**2)))  # a square of patches, and a few tokens
    for before, after in ((side, other), (own, given)):
        yield after / before
        yield (after + 1) / (before + 1)  # n positions have 2n − 1 offsets
