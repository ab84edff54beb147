"""Images that are files: those of a folder, or those that a list names."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from classguard.data.decoding import SUFFIXES, decode
from classguard.data.imageset import ImageSet, Pixels
from classguard.data.labels import UNLABELLED, Labels
from classguard.errors import InputError, UnreadableError, blaming

NOT_IMAGES = ("thumbs.db", "desktop.ini", ".csv", ".txt", ".json", ".xml", ".md")
WRAPPERS = ("images", "imgs", "data", "dataset", "test", "val", "valid", "validation", "train")


class FileImages(ImageSet):
    def __init__(
        self, source: Path, paths: Sequence[str], labels: Labels, white: float | None
    ) -> None:
        self.source, self.name, self.labels = str(source), source.name, labels
        self.root = source if source.is_dir() else source.parent
        self._paths, self._white = paths, white

    def __len__(self) -> int:
        return len(self._paths)

    def pixels(self, index: int, channels: int | None) -> Pixels:
        try:
            return decode(str(self.root / self._paths[index]), channels, self._white)
        except InputError:
            raise
        except Exception as error:  # its message would carry the absolute path into the run
            reason = getattr(error, "strerror", None) or str(error).partition(" '")[0]
            raise ValueError(reason) from error

    def path(self, index: int) -> str:
        return self._paths[index]

    def digest(self) -> str:
        digest = hashlib.sha256(self.all_labels().astype("<i8").tobytes())
        digest.update(ascii((self.labels.classes, list(self._paths))).encode())
        return digest.hexdigest()


def read_folder(root: Path, white: float | None) -> FileImages:
    """Each subfolder is a class, in sorted order as in torchvision. Loose images are unlabelled."""
    with blaming(f"The folder '{root}' cannot be listed", "check its permissions", UnreadableError):
        inner, classes = _class_folders(root)
        paths = list(image_files(root))
    if not paths:
        raise UnreadableError(f"'{root}' holds no images; check the path.")
    positions = {f"{inner}{name}/": place for place, name in enumerate(classes)}
    folders = (path[: path.find("/", len(inner)) + 1] for path in paths)
    values = np.array([positions.get(folder, UNLABELLED) for folder in folders])
    return FileImages(
        root, paths, Labels(values, classes if values.max() >= 0 else None, False), white
    )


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


def could_be_an_image(name: str) -> bool:
    """For a guard, which must not pass over an image in a format that it does not know."""
    return not name.lower().endswith(NOT_IMAGES)


def image_files(
    root: Path, folder: str = "", wanted: Callable[[str], bool] = is_an_image
) -> Iterator[str]:
    """Every image below `root`, as a relative path with forward slashes."""
    here = root / folder
    for entry in _entries(here):
        if not entry.is_dir():
            if wanted(entry.name):
                yield folder + entry.name
        elif not (entry.is_symlink() and here.resolve().is_relative_to(Path(entry).resolve())):
            yield from image_files(root, f"{folder}{entry.name}/", wanted)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = (entry for entry in entries if not entry.name.startswith((".", "__MACOSX")))
        return sorted(kept, key=lambda entry: entry.name)
