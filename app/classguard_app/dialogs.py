"""Asking for files and folders. Each function gives None if the user cancels."""

from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMessageBox, QWidget

from classguard.errors import ConsentError
from classguard.files import user_folder

MODELS = (
    "Models (*.pt *.pth *.th *.tar *.ckpt *.safetensors *.bin *.onnx *.pt2 *.py config.json);;"
    "All files (*)"
)
DATA = "Data (*.npz *.npy *.parquet *.csv *.tsv *.tar.gz *-ubyte *-ubyte.gz);;All files (*)"
RUNS = "classguard runs (*.cgrun);;All files (*)"

EXPORTS = {
    "metrics": ("Table as CSV…", "metrics.csv"),
    "samples": ("Per-image records as CSV…", "samples.csv"),
    "witnesses": ("Witnesses as arrays…", "witnesses.npz"),
    "images": ("Witnesses as PNG files, in a new folder…", "witnesses"),
    "run": ("A copy of the run file…", "run.cgrun"),
}


def ask_model(parent: QWidget) -> str | None:
    path, _ = QFileDialog.getOpenFileName(parent, "Open model", filter=MODELS)
    return model_source(parent, path)


def model_source(parent: QWidget, path: str) -> str | None:
    if Path(path).name == "config.json":  # it stands for its Hugging Face folder
        return str(Path(path).parent)
    if not path.lower().endswith(".py"):
        return path or None
    question = "This file will be run as code. Which of its functions returns the module?"
    function, accepted = QInputDialog.getText(parent, "Open model", question)
    return f"{path}:{function.strip()}" if accepted else None


def ask_data_file(parent: QWidget) -> str | None:
    return ask_file(parent, "Open data", DATA)


def ask_data_folder(parent: QWidget) -> str | None:
    return QFileDialog.getExistingDirectory(parent, "Open a folder of images") or None


def ask_consent(parent: QWidget | None, error: ConsentError) -> bool:
    buttons = QMessageBox.StandardButton
    text = f"{str(error).rpartition(';')[0]}.\n\nDo you trust its source?"
    box = QMessageBox(
        QMessageBox.Icon.Warning, "Open model", text, buttons.Yes | buttons.No, parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDefaultButton(buttons.No)
    return box.exec() == buttons.Yes


def confirm(parent: QWidget, verb: str, text: str, details: str = "") -> bool:
    """For something that cannot be undone. Enter and Esc both cancel."""
    cancel = QMessageBox.StandardButton.Cancel
    box = QMessageBox(QMessageBox.Icon.Warning, verb, text, cancel, parent)
    box.setTextFormat(Qt.TextFormat.PlainText)
    box.setDetailedText(details)
    agreed = box.addButton(verb, QMessageBox.ButtonRole.DestructiveRole)
    box.setDefaultButton(cancel)
    box.exec()
    return box.clickedButton() is agreed


def ask_name(parent: QWidget, name: str) -> str | None:
    typed, accepted = QInputDialog.getText(parent, "Rename", "The run’s name", text=name)
    return typed if accepted else None


def ask_run(parent: QWidget) -> Path | None:
    path, _ = QFileDialog.getOpenFileName(parent, "Open run", str(user_folder("runs")), RUNS)
    return Path(path) if path else None


def ask_file(parent: QWidget, title: str, kinds: str = "") -> str | None:
    return QFileDialog.getOpenFileName(parent, title, filter=kinds)[0] or None


def ask_new_file(parent: QWidget, title: str, name: str, *suffixes: str) -> Path | None:
    """A name with none of `suffixes` gets the first. If that exists, the user is asked again."""
    chosen, _ = QFileDialog.getSaveFileName(parent, title.rstrip("…"), name)
    if not chosen or chosen.lower().endswith(suffixes or ""):
        return Path(chosen) if chosen else None
    path = Path(chosen + suffixes[0])
    return ask_new_file(parent, title, str(path), *suffixes) if path.exists() else path
