"""The check before a run, as rows for any table, and as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from classguard.data.fitting import fitted, kept_region
from classguard.data.labels import UNLABELLED
from classguard.frames import Frame, ImageSize
from classguard.models.readings import describe
from classguard.reports.table import DASH
from classguard.runs.preflight.checking import Check, check_run
from classguard.runs.preflight.findings import Finding, note
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.scoring import Scored
from classguard.runs.store.pictures import Array

READING_HEADINGS = ("The model read as", "Sample right")
LABEL_HEADINGS = ("Label", "Model's class", "Images", "Sample right")
MOST_READINGS, MOST_LABELS = 8, 30  # in the terminal
LONG, TRIAL_IMAGES = 600, 200  # past so many seconds, a run on fewer images is offered


@dataclass(frozen=True)
class Overview:
    """A check with all that it takes to show it, and nothing that lives on the device."""

    check: Check
    reading: str  # the one in use
    readings: list[tuple[str, ...]]
    choices: list[dict[str, Any]]  # the settings for each reading
    labels: list[tuple[str, ...]]
    original: Array  # one image, reduced if it is large
    original_size: ImageSize
    fitted: Array
    kept: tuple[float, float, float, float]

    @property
    def estimate(self) -> str:
        return f"A run takes {self.check.forecast}."

    @property
    def findings(self) -> list[Finding]:
        """For the window: without the one that `estimate` repeats, and with a way to be quick."""
        forecast = self.check.forecast
        found = [each for each in self.check.findings if str(forecast) not in each.text]
        if forecast.seconds > LONG and self.check.info.total > TRIAL_IMAGES:
            found.append(note(f"For a quicker first look, give `limit={TRIAL_IMAGES}`."))
        return found

    @property
    def headline(self) -> str:
        if not self.check.passed:
            if self.check.info.settings.force:
                return "Forced to run, despite a fault."
            return "Fix these settings before running."
        warned = any(finding.level == "warning" for finding in self.check.findings)
        return "Ready to run, with warnings." if warned else "Ready to run."

    def narrows(self, earlier: "Overview") -> bool:
        """Whether it has the same model, images and labels, and only some of the readings."""
        ours, theirs = (
            (info.settings.model, info.settings.weights, info.data_digest, info.settings.label_map)
            for info in (self.check.info, earlier.check.info)
        )
        listed = {name for name, _ in earlier.readings}
        return ours == theirs and self.reading in listed and len(self.readings) < len(listed)


def overview(
    settings: RunSettings, setup: Setup, known: Sequence[Finding], folder: Path
) -> Overview:
    check = check_run(settings, setup, folder, known)
    pixels, frame = setup.original, setup.reader.frame
    size = pixels.shape[0], pixels.shape[1]
    step = max(size) // 1024 + 1
    choices = [each.network.choices for each in setup.ranking]
    blank = {name: None for each in choices for name in each}  # so that one undoes another
    return Overview(
        check,
        describe(setup.network),
        reading_rows(setup.ranking),
        [blank | each for each in choices],
        label_rows(check),
        fitted(pixels[::step, ::step], Frame()),
        size,
        fitted(pixels, frame),
        kept_region(size, frame),
    )


def reading_rows(ranking: Sequence[Scored]) -> list[tuple[str, ...]]:
    return [
        (describe(each.network), f"{each.accuracy:.0%} of {len(each.right)}") for each in ranking
    ]


def label_rows(check: Check) -> list[tuple[str, ...]]:
    return [
        (
            row.name,
            "" if row.output == UNLABELLED else check.info.class_name(row.output),
            DASH if row.count is None else f"{row.count:,}",
            f"{row.right} of {row.sampled}" if row.sampled else DASH,
        )
        for row in check.labels
    ]


def rendered_check(check: Check, ranking: Sequence[Scored]) -> Group:
    parts: list[RenderableType] = [Text(repr(check))]
    for headings, rows, most in (
        (READING_HEADINGS, reading_rows(ranking), MOST_READINGS),
        (LABEL_HEADINGS, label_rows(check), MOST_LABELS),
    ):
        if len(rows) > 1:
            grid = Table(*headings, box=box.SIMPLE_HEAD, pad_edge=False)
            grid.caption = f"and {len(rows) - most:,} more" if len(rows) > most else None
            for row in rows[:most]:
                grid.add_row(*map(Text, row))
            parts.append(grid)
    return Group(*parts)
