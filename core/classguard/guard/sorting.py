"""Sorting a folder of new images into a list of decisions. The images are only ever read."""

import math
import time
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from classguard.data.batches import Sample
from classguard.data.sources.new_images import new_images
from classguard.errors import InputError
from classguard.guard.guard import Decisions, Guard
from classguard.protection.records import NO_CLASS
from classguard.reports.spreadsheets import spreadsheet
from classguard.runs.events import Progress

COLUMNS = ("path", "decision", "status", "prediction", "class", "distance", "problem")


@dataclass(frozen=True)
class Sorted:
    counts: Counter[str]
    unfamiliar: int  # these are among the reviews

    def __str__(self) -> str:
        counts, odd = self.counts, f" ({self.unfamiliar:,} unfamiliar)" * bool(self.unfamiliar)
        return (
            f"{counts.total():,} images: {counts['protected']:,} predicted protected, "
            f"{counts['review']:,} to review{odd}, {counts['accept']:,} accepted."
        )


def sort_folder(
    guard: Guard, folder: str | Path, out: str | Path, overwrite: bool = False
) -> Generator[Progress | Sorted]:
    """The list appears only once it is whole."""
    path = Path(out).expanduser().absolute()
    images = new_images(folder, guard.info.settings, guard.info.shape)
    if path.suffix.lower() != ".csv":
        raise InputError(f"The decisions are a CSV file; name it {path.stem}.csv.")
    if path.exists() and not overwrite:
        raise InputError(f"'{path.name}' exists; choose another name, or add `overwrite=True`.")
    counts, unfamiliar, began = Counter[str](), 0, time.perf_counter()
    with spreadsheet(path, COLUMNS) as write:
        for block in guard.decide(images):
            for row in _rows(*block, guard.class_names) if block else ():
                counts[str(row[1])] += 1
                unfamiliar += row[2] == "unfamiliar"
                write(row)
            done = counts.total()
            yield Progress(done, len(images), done / (time.perf_counter() - began))
    yield Sorted(counts, unfamiliar)


def _rows(
    samples: Sequence[Sample], found: Decisions, class_names: Sequence[str]
) -> Iterator[tuple[object, ...]]:
    for row, sample in enumerate(samples):
        status, output = found.status[row], int(found.prediction[row])
        unreviewed = "protected" if status == "protected" else "accept"
        decision = "review" if found.review[row] else unreviewed
        named = ("", "") if output == NO_CLASS else (output, class_names[output])
        distance = float(found.distance[row]) if math.isfinite(found.distance[row]) else ""
        yield sample.path, decision, status, *named, distance, sample.problem
