"""Image classifiers from the Hugging Face hub or a local folder. Their own code is never run."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from classguard.errors import InputError, UnreadableError, blaming, listing
from classguard.files import reading
from classguard.imagenet import class_aliases
from classguard.models.network import Network
from classguard.models.processors import ProcessedNetwork, as_processed
from classguard.models.weights import UNQUANTISE
from classguard.models.zoos import OFFLINE, timm_network

ADAPTER_CONFIG = "adapter_config.json"
MULTI_LABEL = {"multi_label_classification": True, "single_label_classification": False}


def hub_network(name: str) -> Network:
    if Path(name).expanduser().is_dir():
        return folder_network(Path(name).expanduser())
    from huggingface_hub import hf_hub_download

    with _quietly():
        adapter = None
        with suppress(Exception):  # few have one; other failures recur below
            adapter = hf_hub_download(name, ADAPTER_CONFIG)
        if adapter:
            raise _adapter_error(name)
        with blaming(f"Hugging Face's '{name}' could not be fetched", OFFLINE):
            config = Path(hf_hub_download(name, "config.json"))
        is_timm = _is_timm(config, name)
        return timm_network(f"hf-hub:{name}") if is_timm else _from_transformers(name)


def folder_network(folder: Path) -> Network:
    config = folder / "config.json"
    # Without peft, transformers would pass over an adapter that lies beside its base model.
    if (folder / ADAPTER_CONFIG).exists() and not (config.exists() and find_spec("peft")):
        raise _adapter_error(folder.name)
    if not config.exists():
        raise UnreadableError(f"'{folder.name}' has no config.json; give the model's file instead.")
    if _is_timm(config, folder.name):
        return timm_network(f"local-dir:{folder}")
    with _quietly():
        return _from_transformers(str(folder))


def _adapter_error(name: str) -> InputError:
    return InputError(
        f"'{name}' is a LoRA or other PEFT adapter, not a whole model; merge it with "
        "PeftModel.from_pretrained(base, adapter).merge_and_unload(), and save_pretrained() that "
        "and its image processor to a new folder."
    )


@contextmanager
def _quietly() -> Iterator[None]:
    """Without the libraries' warnings and progress bars. What matters in them is checked here."""
    from transformers.utils import logging as output

    with ExitStack() as undo, warnings.catch_warnings(action="ignore"):
        for logger in map(logging.getLogger, ("transformers", "huggingface_hub")):
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        if output.is_progress_bar_enabled():
            undo.callback(output.enable_progress_bar)
            output.disable_progress_bar()
        yield


def _is_timm(config: Path, name: str) -> bool:
    with reading(config, "JSON"):
        fields = json.loads(config.read_bytes())
        if fields.get("quantization_config"):
            raise InputError(f"'{name}' is {UNQUANTISE}")
        return "architecture" in fields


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
    labels = [body.config.id2label[output] for output in range(body.config.num_labels)]
    aliases = tuple(tuple(label.split(", ")) for label in labels)
    if len(labels) == 1000 and aliases[0][0] == "tench":
        aliases, labels = class_aliases(), [names[0] for names in aliases]
    unnamed = len(labels) == 1 or labels[0] == "LABEL_0"
    network = ProcessedNetwork(
        Path(source).name,
        lambda: body,
        class_names=None if unnamed else tuple(labels),
        aliases=aliases,
        multi_label=MULTI_LABEL.get(getattr(body.config, "problem_type", None) or ""),
        processor=processor,
    )
    return as_processed(network, body.config)
