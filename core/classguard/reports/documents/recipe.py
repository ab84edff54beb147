"""The section that says what was run, and how to run it again."""

from collections.abc import Iterator, Sequence

from classguard.errors import listing
from classguard.reports.documents.model import Block, Grid, Text
from classguard.reports.documents.report_context import ReportContext
from classguard.reports.table import subject

CHECKSUMS = (
    "A file's checksum is the SHA-256 that sha256sum prints for it, taken when the run began."
)
NO_CHECKSUMS = "No file's checksum was recorded."
FINGERPRINTS = (
    "A fingerprint is not a file's checksum, so sha256sum gives another number. The weights' "
    "fingerprint is a SHA-256 of the loaded tensors, and stays the same when they are saved again; "
    "a guard knows its model by it. The data's tells whether it is still the same set of images."
)


def recipe(runs: Sequence[ReportContext]) -> Iterator[Block]:
    for run in runs:
        info = run.info
        facts = [
            ("Subject", subject(info)),
            ("Protected", listing(map(info.class_name, info.protected or ()), 100) or "none"),
            *(("File's checksum", f"{digest} {name}") for name, digest in info.model_files),
            ("Weights' fingerprint", info.model_digest),
            ("Denoiser's fingerprint", info.denoiser_digest),
            ("Data's fingerprint", info.data_digest),
            ("Started", f"{info.created:%Y-%m-%d %H:%M} UTC, on {info.device}"),
            ("Versions", ", ".join(f"{name} {number}" for name, number in info.versions.items())),
        ]
        rows = [[name, value] for name, value in facts if value]
        yield Grid(run.titled("The set-up"), [], rows, 2)
        yield Text(info.settings.command_line(), "code")
    files = CHECKSUMS if any(run.info.model_files for run in runs) else NO_CHECKSUMS
    yield Text(f"{files} {FINGERPRINTS}", "aside")
