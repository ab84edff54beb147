"""Asking for files and folders. Each function gives None if the user cancels."""

from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QInputDialog, QWidget

from classguard.files import user_folder

MODELS = "Models (*.pt *.pth *.th *.tar *.ckpt *.safetensors *.py);;All files (*)"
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
    if not path.lower().endswith(".py"):
        return path or None
    question = "This file will be run as code. Which of its functions returns the model?"
    function, accepted = QInputDialog.getText(parent, "Open model", question)
    return f"{path}:{function.strip()}" if accepted else None


def ask_data_file(parent: QWidget) -> str | None:
    return QFileDialog.getOpenFileName(parent, "Open data", filter="Arrays (*.npz)")[0] or None


def ask_data_folder(parent: QWidget) -> str | None:
    return QFileDialog.getExistingDirectory(parent, "Open a folder of class folders") or None


def ask_run(parent: QWidget) -> Path | None:
    path, _ = QFileDialog.getOpenFileName(parent, "Open run", str(user_folder("runs")), RUNS)
    return Path(path) if path else None


def ask_destination(parent: QWidget, part: str) -> Path | None:
    title, name = EXPORTS[part]
    path, _ = QFileDialog.getSaveFileName(parent, title.rstrip("…"), name)
    return Path(path) if path else None
