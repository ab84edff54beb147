"""Exporting a run."""

from collections.abc import Callable, Generator
from pathlib import Path

from classguard.errors import InputError
from classguard.reports.spreadsheets import metric_rows, write_rows, write_samples
from classguard.reports.table import contradiction
from classguard.reports.witnesses import WitnessExport
from classguard.runs.info import RunInfo
from classguard.runs.runfile import RunFile
from classguard.runs.schema import is_run_file
from classguard.runs.setup import Setup
from classguard.settings_file import PATHS, file_of

Destination = str | Path | None


def export(
    file: RunFile,
    load: Callable[[], Setup],
    metrics: Destination = None,
    samples: Destination = None,
    witnesses: Destination = None,
    images: Destination = None,
    rule: str | None = None,
) -> Generator[str | None]:
    """Write each part that is given a destination. `load` gives the run's model, if needed.

    Pauses often, and ends with remarks on anything that the files lack.
    """
    given = {"metrics": metrics, "samples": samples, "witnesses": witnesses, "images": images}
    paths = {part: Path(path).expanduser().resolve() for part, path in given.items() if path}
    if not paths:
        raise InputError("Nothing to export; give --metrics, --samples, --witnesses or --images.")
    if len(set(paths.values())) < len(paths):
        raise InputError("Two exports would go to one file; give each its own name.")
    for path in paths.values():
        refuse_to_replace(path, file.info)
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


def refuse_to_replace(destination: str | Path, info: RunInfo) -> None:
    """Refuse a destination that is a run, or a file that this run was made from."""
    path = Path(destination).expanduser().resolve()
    named = (getattr(info.settings, name) for name in PATHS)
    sources = {Path(file_of(each)).resolve() for each in named if isinstance(each, str)}
    if is_run_file(path) or path in sources:
        raise InputError(f"'{path.name}' is a run or one of its sources; choose another name.")
