"""The checksums of a run's model files, as `sha256sum` prints them."""

from pathlib import Path

from classguard.files import file_digest
from classguard.runs.settings import SetupSettings
from classguard.settings_file import file_of

IN_A_FOLDER = "*.safetensors", "pytorch_model*.bin"


def file_checksums(settings: SetupSettings) -> tuple[tuple[str, str], ...]:
    """A name and a SHA-256 for each. A model from a zoo or from Python has none."""
    files: list[Path] = []
    for source in filter(None, (settings.model, settings.weights, settings.denoiser)):
        if (path := Path(file_of(source))).is_absolute():
            files += path, *sorted(file for pattern in IN_A_FOLDER for file in path.glob(pattern))
    return tuple((file.name, file_digest(file)) for file in files if file.is_file())
