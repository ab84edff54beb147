"""A model's resolved settings, kept in a file beside it."""

from pathlib import Path
from typing import Any, TypeVar

from classguard.errors import InputError
from classguard.models.factories import locate
from classguard.models.settings import DESCRIPTION, ModelSettings, is_factory
from classguard.settings_file import read_settings, write_settings

Settings = TypeVar("Settings", bound=ModelSettings)


def sidecar(settings: ModelSettings) -> Path | None:
    """None for a model that has no file of its own."""
    if is_factory(settings.model) and not settings.weights:
        path, function = locate(settings.model)
        return path.with_name(f"{path.name}.{function}.classguard.toml")
    path = Path(settings.weights or settings.model).expanduser().absolute()
    return path.with_name(f"{path.name}.classguard.toml") if path.exists() else None


def recalled(settings: Settings) -> tuple[Settings, Path | None]:
    """The settings with their gaps filled from beside the model, and the file that did so."""
    if (path := sidecar(settings)) is None or not path.exists():
        return settings, None
    saved = read_settings(path, DESCRIPTION)
    gaps = {name: value for name, value in saved.items() if getattr(settings, name) is None}
    try:
        return settings.but(**gaps), path
    except InputError as error:
        raise InputError(f"In '{path.name}': {error}") from None


def remember(settings: ModelSettings, **more: Any) -> Path:
    if (path := sidecar(settings)) is None:
        raise InputError("This model has no file to save its settings beside; use `settings`.")
    write_settings(path, {name: getattr(settings, name) for name in DESCRIPTION} | more)
    return path
