"""Showing a run in the terminal: progress on standard error, and the table on standard output."""

import shlex
import signal
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

import click
from rich import progress
from rich.console import Console, RenderableType

from classguard.reports.table import contradiction
from classguard.reports.terminal import rendered
from classguard.runs.events import Event, Finished, Progress, Started
from classguard.runs.runfile import RunFile

UNSOUND, INTERRUPTED = 1, 130


def watch(events: Generator[Event], path: Path, kept: bool = True) -> None:
    """Run to the end, or until Ctrl-C or SIGTERM. A run that is `kept` can be resumed."""
    errors = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    bar = progress.Progress(
        progress.BarColumn(),
        progress.TextColumn("{task.description}"),
        console=errors,
        transient=True,
        disable=not errors.is_terminal,
    )
    task = bar.add_task("Loading", total=None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    started, tenths = False, 0
    try:
        with closing(events), bar:
            for event in events:
                match event:
                    case Started(info):
                        started = True
                        errors.print("\n".join(info.notes))
                    case Progress(done, total):
                        bar.update(task, completed=done, total=total, description=str(event))
                        if bar.disable and 10 * done // total > tenths:
                            tenths = 10 * done // total
                            errors.print(str(event))
                    case Finished(seconds) if seconds:
                        saved = f"; saved as {path}" if kept else ""
                        errors.print(f"Finished in {seconds:.1f} s{saved}.")
    except KeyboardInterrupt:
        if started:
            show(path)
        again = f" Continue with: classguard resume {shlex.quote(str(path))}"
        errors.print("Stopped." + (again if started and kept else ""))
        raise click.exceptions.Exit(INTERRUPTED) from None
    show(path)


def show(path: Path, rule: str | None = None) -> None:
    with RunFile(path) as file:
        output(rendered(file, rule))
        if file.info.settings.method and (error := contradiction(file.records())):
            click.echo(error, err=True)
            raise click.exceptions.Exit(UNSOUND)


def output(result: RenderableType) -> None:
    console = Console()
    console.width = max(console.width, 120)  # a narrow terminal must not cut figures short
    console.print(result)
