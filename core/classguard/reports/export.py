"""Exporting a run."""

from collections.abc import Callable, Generator
from pathlib import Path
from typing import TYPE_CHECKING

from classguard.errors import InputError
from classguard.files import can_fill
from classguard.reports.destinations import check_replaceable, refuse_to_replace
from classguard.reports.spreadsheets import (
    FORMAT_1_SAMPLE_COLUMNS,
    METRIC_COLUMNS,
    SAMPLE_COLUMNS,
    headed,
    metric_rows,
    write_rows,
    write_samples,
)
from classguard.reports.table import contradiction
from classguard.reports.witnesses import WitnessExport, holds_witnesses
from classguard.runs.store.runfile import RunFile

if TYPE_CHECKING:
    from classguard.runs.setup.loaded import Setup

Destination = str | Path | None

RECOGNISERS = {
    "metrics": headed(METRIC_COLUMNS),
    "samples": headed(SAMPLE_COLUMNS, FORMAT_1_SAMPLE_COLUMNS),
    "witnesses": holds_witnesses,
}


def export(
    file: RunFile,
    load: Callable[[], "Setup"],
    rule: str | None = None,
    overwrite: bool = False,
    **given: Destination,
) -> Generator[str | None]:
    """Write each of `metrics`, `samples`, `witnesses` and `images` that is given a destination.

    `load` gives the run's model, if needed. Yields None often, and then any warnings.
    """
    paths = {part: Path(path).expanduser().resolve() for part, path in given.items() if path}
    if not paths:
        raise InputError("Nothing to export; give `metrics`, `samples`, `witnesses` or `images`.")
    if len(set(paths.values())) < len(paths):
        raise InputError("Two exports would go to one file; give each its own name.")
    for part, path in paths.items():
        refuse_to_replace(path, file.info.settings)
        if part != "images":
            check_replaceable(path, RECOGNISERS[part], overwrite)
        elif not can_fill(path):
            raise InputError(f"'{path}' is not an empty folder; choose a new one.")
    records = file.records()
    if "metrics" in paths:
        write_rows(metric_rows(file.info, records, rule), paths["metrics"])
    if "samples" in paths:
        write_samples(file, records, paths["samples"])
    pictures = WitnessExport(file, records, load)
    if "witnesses" in paths:
        yield from pictures.arrays(paths["witnesses"])
    if "images" in paths:
        yield from pictures.images(paths["images"])
    if len(records) < file.info.total:
        yield f"This run is partial: the export has {len(records):,} of {file.info.total:,} images."
    yield from dict.fromkeys(pictures.remarks)
    yield contradiction(records)
