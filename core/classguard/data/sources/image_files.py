"""Images that are files: those of a folder, or those that a list names."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from classguard.data.formats import dicom
from classguard.data.formats.decoding import SUFFIXES
from classguard.data.formats.encoded import EncodedImages
from classguard.data.labels import UNLABELLED, Labels
from classguard.data.scaling import Scale
from classguard.errors import UnreadableError, blaming, counted, listing

NOT_IMAGES = ("thumbs.db", "desktop.ini", ".csv", ".txt", ".json", ".xml", ".md")
COMPANION_FILES = (  # of a dataset's images, and so no cause for a warning
    *NOT_IMAGES,
    *(".tsv", ".jsonl", ".yaml", ".yml", ".toml", ".xlsx", ".py", ".ipynb", ".html", ".cgrun"),
    *(".pt", ".pth", ".onnx", ".safetensors", "dicomdir", "license", "licence", "readme"),
)
WRAPPERS = ("images", "imgs", "data", "dataset", "test", "val", "valid", "validation", "train")


class FileImages(EncodedImages):
    def __init__(self, source: Path, paths: Sequence[str], labels: Labels, scale: Scale) -> None:
        self.source, self.name, self.labels = str(source), source.name, labels
        self.root = source if source.is_dir() else source.parent
        self._paths, self.scale = paths, scale

    def __len__(self) -> int:
        return len(self._paths)

    def open(self, index: int) -> IO[bytes]:
        return (self.root / self._paths[index]).open("rb")

    def settle(self) -> None:
        super().settle()
        others = tuple(set(SUFFIXES) - set(dicom.SUFFIXES))
        paths = enumerate(self._paths)
        self.describe_dicom([index for index, path in paths if not path.lower().endswith(others)])

    def path(self, index: int) -> str:
        return self._paths[index]

    def digest(self) -> str:
        digest = hashlib.sha256(self.all_labels().astype("<i8").tobytes())
        digest.update(ascii((self.labels.classes, list(self._paths))).encode())
        return digest.hexdigest()


def list_folder(root: Path) -> tuple[list[str], list[str]]:
    """The images below `root`, and the other files."""
    images: list[str] = []
    others: list[str] = []
    with blaming(f"The folder '{root}' cannot be listed", "check its permissions", UnreadableError):
        for path in files_below(root):
            (images if is_an_image(path) or _is_dicom(root / path) else others).append(path)
    return images, others


def read_folder(root: Path, paths: list[str], others: list[str], scale: Scale) -> FileImages:
    """Each subfolder is a class, in sorted order as in torchvision. Loose images are unlabelled."""
    if not paths:
        held = f", only {_kinds(others)}" if others else ""
        raise UnreadableError(f"'{root}' holds no images{held}; check the path.")
    inner, classes = _class_folders(root)
    positions = {f"{inner}{name}/": place for place, name in enumerate(classes)}
    folders = (path[: path.find("/", len(inner)) + 1] for path in paths)
    values = np.array([positions.get(folder, UNLABELLED) for folder in folders])
    labels = Labels(values, classes if values.max() >= 0 else None, False)
    images = FileImages(root, paths, labels, scale)
    images.notes = passed_over(others)
    return images


def passed_over(files: Sequence[str]) -> tuple[str, ...]:
    """A note on these files, if there are any. It is a warning where they may be images."""
    note = f"{counted(len(files), 'file was', 'files were')} passed over: {_kinds(files)}."
    if not all(file.lower().endswith(COMPANION_FILES) for file in files):
        note = f"Warning: {note}"
    return (note,) if files else ()


def _kinds(files: Sequence[str]) -> str:
    def kind(file: PurePosixPath) -> str:
        suffixes = file.suffixes[-2 if file.suffix in (".gz", ".bz2", ".xz") else -1 :]
        suffix = "".join(suffixes)  # "Dr. Jane Doe" has none, and warnings are passed on
        return suffix if suffix and " " not in suffix else "without a suffix"

    counts = Counter(kind(PurePosixPath(file.lower())) for file in files)
    return listing(f"{count:,} {name}" for name, count in counts.most_common())


def _is_dicom(path: Path) -> bool:
    """Scanners name their files by a number or a UID, with no suffix."""
    if not path.name.lower().endswith(COMPANION_FILES) and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            return dicom.is_dicom(file)
    return False


def _class_folders(root: Path, inner: str = "") -> tuple[str, tuple[str, ...]]:
    """The path to the class folders, through any folder that only wraps them, and their names."""
    names = tuple(entry.name for entry in _entries(root / inner) if entry.is_dir())
    if len(names) == 1 and names[0].lower() in (*WRAPPERS, root.name.lower()):
        deeper, classes = _class_folders(root, f"{inner}{names[0]}/")
        if len(classes) > 1:
            return deeper, classes
    return inner, names


def is_an_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def files_below(root: Path, folder: str = "") -> Iterator[str]:
    """Every file below `root` that is not hidden, as a relative path with forward slashes."""
    here = root / folder
    for entry in _entries(here):
        if not entry.is_dir():
            yield folder + entry.name
        elif not (entry.is_symlink() and here.resolve().is_relative_to(Path(entry).resolve())):
            yield from files_below(root, f"{folder}{entry.name}/")


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = (entry for entry in entries if not entry.name.startswith((".", "__MACOSX")))
        return sorted(kept, key=lambda entry: entry.name)
