"""Image classifiers from the Hugging Face hub or a local folder. Their own code is never run."""

import json
from pathlib import Path
from typing import Any

from PIL import Image

from classguard.errors import InputError, UnreadableError, blaming, listing
from classguard.files import reading
from classguard.frames import Frame
from classguard.imagenet import class_aliases
from classguard.models.network import UNNORMALISED, Network
from classguard.models.zoos import OFFLINE, timm_network


def hub_network(name: str) -> Network:
    if Path(name).expanduser().is_dir():
        return folder_network(Path(name).expanduser())
    from huggingface_hub import hf_hub_download

    with blaming(f"Hugging Face's '{name}' could not be fetched", OFFLINE):
        config = Path(hf_hub_download(name, "config.json"))
    return timm_network(f"hf-hub:{name}") if _is_timm(config) else _from_transformers(name)


def folder_network(folder: Path) -> Network:
    if not (config := folder / "config.json").exists():
        raise UnreadableError(f"'{folder.name}' has no config.json; give the model's file instead.")
    return (
        timm_network(f"local-dir:{folder}") if _is_timm(config) else _from_transformers(str(folder))
    )


def _is_timm(config: Path) -> bool:
    with reading(config, "JSON"):
        return "architecture" in json.loads(config.read_bytes())


def _from_transformers(source: str) -> Network:
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    with blaming(f"'{source}' cannot be loaded as an image classifier", OFFLINE):
        body, report = AutoModelForImageClassification.from_pretrained(
            source, trust_remote_code=False, output_loading_info=True
        )
        processor = AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
    if missing := sorted(report["missing_keys"]):
        raise InputError(
            f"'{source}' has no weights for {listing(missing, 3)}; choose a model that was "
            "trained to classify."
        )
    recipe = processor.to_dict()
    # The processor multiplies 0–255 by its factor; ours are in [0, 1] already.
    scale = 255 * (recipe["rescale_factor"] if recipe.get("do_rescale") else 1)
    mean, std = (
        (recipe["image_mean"], recipe["image_std"]) if recipe.get("do_normalize") else UNNORMALISED
    )
    labels = [body.config.id2label[output] for output in range(body.config.num_labels)]
    aliases = tuple(tuple(label.split(", ")) for label in labels)
    if len(labels) == 1000 and aliases[0][0] == "tench":
        aliases, labels = class_aliases(), [names[0] for names in aliases]
    unnamed = len(labels) == 1 or labels[0] == "LABEL_0"
    network = Network(
        Path(source).name,
        lambda: body,
        (tuple(value / scale for value in mean), tuple(value / scale for value in std)),
        _frame(recipe, getattr(body.config, "num_channels", 3)),
        None if unnamed else tuple(labels),
        aliases,
    )
    _compare_with(processor, network, source)
    return network


def _frame(recipe: dict[str, Any], channels: int) -> Frame:
    def sides(size: dict[str, int]) -> tuple[int, int]:
        height, width = (size.get(side) or size["shortest_edge"] for side in ("height", "width"))
        return height, width

    resample = recipe.get("resample")  # 0 is nearest
    method = "bilinear" if resample is None else Image.Resampling(resample).name.lower()
    resize = sides(recipe["size"])
    size = sides(recipe["crop_size"]) if recipe.get("do_center_crop") else resize
    keeps_shape = bool(recipe["size"].get("shortest_edge"))
    if share := recipe.get("crop_pct"):  # ConvNeXt's rule, which ResNets share
        keeps_shape = size[0] < 384
        resize = (int(size[0] / share), int(size[1] / share)) if keeps_shape else size
    return Frame(channels, size, "crop" if keeps_shape else "squash", resize, method)


def _compare_with(processor: Any, network: Network, source: str) -> None:
    """Refuse a processor that does more than we read from it, by trying it on a flat image."""
    flat = Image.new("RGB", (300, 200), (51, 51, 51))
    theirs = processor(flat, return_tensors="pt")["pixel_values"][0]
    mean, std = (theirs.new_tensor(values).view(-1, 1, 1) for values in network.normalisation)
    if theirs.shape[1:] != network.frame.size or (theirs * std + mean - 0.2).abs().max() > 0.01:
        raise InputError(
            f"'{source}' preprocesses in a way of its own; wrap it in file.py:function."
        )
