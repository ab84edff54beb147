"""A CSV list of image paths, with their labels and groups."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from classguard.data.decoding import SUFFIXES
from classguard.data.image_files import FileImages, image_files
from classguard.data.labels import labels_from_names, plain
from classguard.data.settings import DataSettings
from classguard.data.tables import read_rows
from classguard.errors import InputError, UnreadableError, listing, suggestion

# Headings without their spaces. The first of each kind wins; among the others, none does.
HEADINGS = {
    "path": "path filepath imagepath imgpath file filename image imagename imageid img id",
    "label": "label labels class classname category target dx diagnosis y",
    "group": "group groupid patient patientid subject subjectid video videoid lesionid",
}
PREAMBLE = 30  # rows that may stand above the headings


def read_list(path: Path, settings: DataSettings) -> FileImages:
    rows = read_rows(path)
    top = list(islice(rows, PREAMBLE))
    start, columns, note = _layout(path, top, settings.columns)
    entries: dict[str, list[str]] = {}
    for row in chain(top[start:], rows):
        file, *rest = (row[at] if at is not None and at < len(row) else "" for at in columns)
        if file and plain(entries.setdefault(file, rest)[0]) != plain(rest[0]):
            raise InputError(f"'{path.name}' gives {file} two different labels; keep one.")
    if not entries:
        raise UnreadableError(f"'{path.name}' lists no images; check how it was saved.")
    labels, groups = zip(*entries.values(), strict=True)
    images = FileImages(path, _located(path, entries), labels_from_names(labels), settings.white)
    images.groups = np.array([plain(group) for group in groups]) if any(groups) else None
    images.notes = (note,)
    return images


def _layout(
    path: Path, rows: Sequence[list[str]], chosen: str | None
) -> tuple[int, list[int | None], str]:
    """The first row of data, and the columns of the path, the label and the group."""
    named = [_heading(name) for name in [*(chosen or "").split(","), "", ""][:3]]
    for line, row in enumerate(rows):
        if not chosen and len(row) <= 3 and row[0].lower().endswith(SUFFIXES):
            return (
                line,
                [0, 1, 2],
                "The list has no headings, so its columns are path, label, group.",
            )
        headings = [_heading(cell) for cell in row]
        is_path = [each in (named[:1] if chosen else HEADINGS["path"].split()) for each in headings]
        # A title or a line of export details is narrower than the table under it.
        if any(is_path) and all(len(row) >= len(below) for below in rows[line + 1 : line + 2]):
            wanted = dict(zip(HEADINGS, named, strict=True)) if chosen else None
            columns = [_column(path, row, kind, wanted) for kind in HEADINGS]
            found = zip(HEADINGS, columns, strict=True)
            words = (
                f"{kind} '{row[at]}'" if at is not None else f"no {kind}" for kind, at in found
            )
            return line + 1, columns, f"The list's columns are read as {listing(words)}."
    raise InputError(
        f"'{path.name}' has no column named {named[0] or 'path'}; head it so, or give --columns."
    )


def _column(path: Path, row: list[str], kind: str, wanted: dict[str, str] | None) -> int | None:
    headings = [_heading(cell) for cell in row]
    if wanted is not None:
        if wanted[kind] and wanted[kind] not in headings:
            raise InputError(
                f"'{path.name}' has no column '{wanted[kind]}'; {suggestion(wanted[kind], row)}"
            )
        return headings.index(wanted[kind]) if wanted[kind] else None
    usual = HEADINGS[kind].split()
    if kind == "path":  # a wrong pick finds no files, so it cannot pass unnoticed
        return next(headings.index(name) for name in usual if name in headings)
    fitting = [at for at, name in enumerate(headings) if name == kind]
    fitting = fitting or [at for at, name in enumerate(headings) if name in usual]
    if len(fitting) > 1:
        raise InputError(
            f"The {kind} in '{path.name}' could be any of {listing(row[at] for at in fitting)}; "
            "choose with --columns PATH,LABEL,GROUP."
        )
    return next(iter(fitting), None)


def _heading(cell: str) -> str:
    return plain(cell).replace(" ", "")


def _located(source: Path, listed: Iterable[str]) -> list[str]:
    """Where each file is. One that is not where the list says is looked for below the list, by
    the end of its path, with or without its suffix."""
    root, paths = source.parent, [path.replace("\\", "/") for path in listed]
    missing = {path for path in paths if not (root / path).is_file()}
    if not missing:
        return paths

    def key(path: str) -> str:
        return unicodedata.normalize("NFC", path).casefold()

    by_name = defaultdict(list)
    for file in image_files(root):
        name = key(file.rpartition("/")[2])
        by_name[name].append(file)
        by_name[name.rpartition(".")[0]].append(file)

    def search(path: str) -> str:
        folder, _, name = key(path).rpartition("/")
        tail = f"/{folder}" if folder else ""
        found = [f for f in by_name.get(name, ()) if key(f"/{f}").rpartition("/")[0].endswith(tail)]
        if len(found) > 1:
            raise InputError(f"'{path}' could be {listing(found, 3)}; list it with its folder.")
        return found[0] if found else path

    located = [search(path) if path in missing else path for path in paths]
    if all(path in missing for path in located):
        raise InputError(
            f"None of the images in '{source.name}', such as '{paths[0]}', exists; paths are "
            "relative to the list's folder."
        )
    return located
