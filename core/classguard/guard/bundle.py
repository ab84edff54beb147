"""Gathering a guard and its model in one folder, which can then be moved."""

import shutil
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from classguard.errors import InputError, blaming
from classguard.guard.file import IN_FOLDER, SOURCES, write_guard
from classguard.models.card import ModelCard, save_with_card
from classguard.models.formats import model_format
from classguard.models.network import Network
from classguard.models.remembered import sidecar
from classguard.models.settings import is_factory
from classguard.models.zoos import TORCHVISION_OPTIONS
from classguard.reports.documents.privacy import public_warnings
from classguard.settings_file import file_of

if TYPE_CHECKING:
    from classguard.guard.guard import Guard

MODEL_FILES = (
    *("*config.json", "*.index.json", "model_index.json", "processor*.json", "LICENSE*"),
    *("*.safetensors", "*model*.bin", "*model*.pth"),
)
PARTS = "", "unet", "scheduler"  # a diffusion pipeline has a folder for each


def bundle(guard: "Guard", out: Path) -> None:
    """The folder appears only once the guard has been loaded from it."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise InputError(f"'{out.name}' exists and is not an empty folder; choose another name.")
    with blaming(f"'{out}' cannot be written", "choose another place"):
        out.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
            (folder := Path(scratch, out.name)).mkdir()
            sources = {name: _gathered(guard, name, folder) for name in SOURCES}
            settings = guard.info.settings.but(**sources)
            notes = public_warnings(guard.info)
            info = guard.info.model_copy(update={"settings": settings, "notes": notes})
            write_guard(guard.stored.model_copy(update={"info": info}), folder / IN_FOLDER)
            # These are copies of the files that the guard in hand has already run.
            type(guard).load(folder, trust=True, device=guard.setup.settings.device)
            if out.exists():
                out.rmdir()
            folder.rename(out)


def _gathered(guard: "Guard", name: str, folder: Path) -> str | None:
    """Copy one source into a subfolder, and give its new name, relative to the guard."""
    settings, network = guard.setup.settings, guard.setup.network
    source, place = getattr(settings, name), folder / name
    if source is None or source.startswith("demo:"):
        return source
    scheme, _, title = source.partition(":")
    if scheme == "python":
        raise InputError(
            f"The {name} is a Python object, which has no file; build it in file.py:function and "
            f"load the guard with that as `{name}`."
        )
    if scheme.lower() in ("torchvision", "timm"):
        _save_zoo_model(guard, scheme.lower(), title, place / "model.safetensors")
        return f"{name}/model.safetensors"
    path = _downloaded(title) if scheme.lower() == "hf" else Path(file_of(source))
    if path.is_dir():
        _copy_folder(path, place)
        return name
    _copy(source, place)
    if name == "model" and network.card and network.card.base:
        _copy_base(network, path, place)
    if name == ("weights" if settings.weights else "model"):
        remembered = sidecar(settings)
        if remembered is not None and remembered.exists():
            shutil.copy(remembered, place)
    return f"{name}/{Path(source).name}"


def _copy(source: str, place: Path) -> None:
    """A file, with those that it needs: an ONNX model's weights, or the code that code imports."""
    path = Path(file_of(source))
    if is_factory(source):
        needed = _imported_from(path.parent)
    elif model_format(path) == "onnx":
        import onnx

        from classguard.models.onnx.files import weight_files

        needed = weight_files(onnx.load(path, "protobuf", load_external_data=False))
    else:
        needed = []
    for file in (Path(path.name), *map(Path, needed)):
        (place / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path.parent / file, place / file)


def _copy_folder(folder: Path, place: Path) -> None:
    """Only the model's own files, since images, lists of patients or runs may lie beside them."""
    for part, pattern in product(PARTS, MODEL_FILES):
        for file in (folder / part).glob(pattern):
            (place / part).mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, place / part / file.name)


def _copy_base(network: Network, trained: Path, place: Path) -> None:
    """Trained weights look for the file of their base model beside themselves."""
    base = (network.card and network.card.base) or ""
    if not Path(base).is_absolute():
        return
    found = base if Path(file_of(base)).exists() else str(trained.with_name(Path(base).name))
    if Path(found).is_dir():
        _copy_folder(Path(found), place / Path(found).name)
    else:
        _copy(found, place)


def _imported_from(folder: Path) -> list[str]:
    """The loaded modules that were found through `folder`, and not in an environment below it."""
    files = []
    for name, module in list(sys.modules.items()):
        stem = name.replace(".", "/")
        file = getattr(module, "__dict__", {}).get("__file__")
        files += [
            each for each in (f"{stem}.py", f"{stem}/__init__.py") if file == str(folder / each)
        ]
    return files


def _downloaded(name: str) -> Path:
    """The folder of the Hugging Face cache from which the model was just loaded."""
    from huggingface_hub import try_to_load_from_cache

    if Path(name).expanduser().is_dir():
        return Path(name).expanduser()
    for config in ("config.json", "unet/config.json"):
        if isinstance(found := try_to_load_from_cache(name, config), str):
            return Path(found).parents[config.count("/")]
    raise InputError(f"'{name}' is not in the Hugging Face cache; download it to a folder first.")


def _save_zoo_model(guard: "Guard", library: str, title: str, path: Path) -> None:
    """As a checkpoint that describes itself, so that loading it needs no network."""
    network, info = guard.setup.network, guard.info
    body, arch = network.body(), title.lower().partition(".")[0]
    if library == "timm":
        arch = dict(vars(body)["pretrained_cfg"])["architecture"]
    size = {"channels": info.shape[0], "size": info.shape[1:]}
    frame: dict[str, Any] = vars(guard.setup.reader.frame) | size
    card = ModelCard(
        arch=f"{library}:{arch}",
        arch_options=TORCHVISION_OPTIONS.get(arch, {}) if library == "torchvision" else {},
        classes=network.class_names or (),
        aliases=network.aliases,
        mean=network.normalisation[0],
        std=network.normalisation[1],
        channel_order=network.channel_order,
        **frame,
    )
    weights = {key: each.cpu().contiguous().clone() for key, each in body.state_dict().items()}
    save_with_card(weights, card, path)
