"""Sorting a folder of new images into a list of decisions. The images are only ever read."""

import csv
import math
import time
from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from classguard.data.loading import new_images
from classguard.errors import InputError
from classguard.files import writing
from classguard.guard.guard import Guard
from classguard.protection.records import NO_CLASS
from classguard.reports.spreadsheets import inert
from classguard.runs.events import Progress

COLUMNS = ("path", "decision", "status", "prediction", "class", "distance", "problem")


@dataclass(frozen=True)
class Sorted:
    counts: Counter[str]

    def __str__(self) -> str:
        counts = self.counts
        return (
            f"{counts.total():,} images: {counts['protected']:,} predicted protected, "
            f"{counts['review']:,} to review, {counts['accept']:,} accepted."
        )


def sort_folder(
    guard: Guard, folder: str | Path, out: str | Path, overwrite: bool = False
) -> Generator[Progress | Sorted]:
    """The list appears only once it is whole."""
    path, images = Path(out).expanduser().absolute(), new_images(folder, guard.info.settings.white)
    if path.suffix.lower() != ".csv":
        raise InputError(f"The decisions are a CSV file; name it {path.stem}.csv.")
    if path.exists() and not overwrite:
        raise InputError(f"'{path.name}' exists; choose another name, or add --overwrite.")
    counts, began = Counter[str](), time.perf_counter()
    with writing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(COLUMNS)
        for block in guard.decide(images):
            samples, found = block or ((), None)
            for row, sample in enumerate(samples):
                assert found is not None
                status, output, distance = (
                    found.status[row],
                    int(found.prediction[row]),
                    float(found.distance[row]),
                )
                decision = (
                    "review"
                    if found.review[row]
                    else "protected"
                    if status == "protected"
                    else "accept"
                )
                counts[decision] += 1
                named = ("", "") if output == NO_CLASS else (output, guard.class_names[output])
                cells = (
                    sample.path,
                    decision,
                    status,
                    *named,
                    distance if math.isfinite(distance) else "",
                    sample.problem,
                )
                writer.writerow(map(inert, cells))
            yield Progress(
                counts.total(), len(images), counts.total() / (time.perf_counter() - began)
            )
    yield Sorted(counts)
