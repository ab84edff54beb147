"""A folder of images with one subfolder per class."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from classguard.data.decoding import SUFFIXES, decode
from classguard.data.imageset import ImageSet, Pixels
from classguard.errors import InputError, blaming


class FolderImages(ImageSet):
    """Classes and files are in sorted order, as in torchvision's ImageFolder."""

    ordered = False

    def __init__(self, root: Path) -> None:
        self.source, self.name = str(root), root.name
        with blaming(f"The folder '{root}' cannot be listed", "check its permissions"):
            self.classes = tuple(entry.name for entry in _entries(str(root)) if entry.is_dir())
            self._files = [
                (path, label)
                for label, name in enumerate(self.classes)
                for path in _image_files(self.source, name)
            ]
        if not self._files:
            raise InputError(
                f"'{root}' has no images in class folders; put each class in a subfolder."
            )

    def __len__(self) -> int:
        return len(self._files)

    def pixels(self, index: int, channels: int | None) -> Pixels:
        return decode(f"{self.source}/{self.path(index)}", channels)

    def label(self, index: int) -> int:
        return self._files[index][1]

    def path(self, index: int) -> str:
        return self._files[index][0]

    def digest(self) -> str:
        return hashlib.sha256(ascii(self._files).encode()).hexdigest()


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = (entry for entry in entries if not entry.name.startswith((".", "__MACOSX")))
        return sorted(kept, key=lambda entry: entry.name)


def _image_files(root: str, folder: str) -> Iterator[str]:
    for entry in _entries(f"{root}/{folder}"):
        if not entry.is_dir():
            if entry.name.lower().endswith(SUFFIXES):
                yield f"{folder}/{entry.name}"
        elif not Path(root, folder).resolve().is_relative_to(Path(entry).resolve()):  # no loops
            yield from _image_files(root, f"{folder}/{entry.name}")
