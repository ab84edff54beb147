"""Showing a run in the terminal: progress on standard error, and the table on standard output."""

import shlex
import signal
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TypeVar

import click
from rich import progress

from classguard.cli.printing import errors, output, remark, say
from classguard.distributed import ALONE, ProcessGroup
from classguard.protection.goals import Limits
from classguard.reports.limits import check_limits
from classguard.reports.slices import slices
from classguard.reports.table import contradiction
from classguard.reports.terminal import rendered, rendered_slices
from classguard.runs.events import Event, Finished, Progress, Started
from classguard.runs.store.runfile import RunFile

FAILED, INTERRUPTED = 1, 130

Item = TypeVar("Item")


def shown_progress(
    events: Generator[Item], world: ProcessGroup = ALONE, lines: bool = True
) -> Generator[Item]:
    """The same events, with a bar on a terminal, and elsewhere `lines`, one for each tenth.

    In a distributed run, only rank 0 shows anything.
    """
    bar = progress.Progress(
        progress.BarColumn(),
        progress.TextColumn("{task.description}"),
        console=errors,
        transient=True,
        disable=not (errors.is_terminal and world.leads),
    )
    task, tenths = bar.add_task("Loading", total=None), 0
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(events), bar:
        for event in filter(lambda _: world.leads, events):
            if isinstance(event, Progress):
                bar.update(task, completed=event.done, total=event.total, description=str(event))
                if lines and bar.disable and 10 * event.done // event.total > tenths:
                    tenths = 10 * event.done // event.total
                    remark(event)
            yield event


def watch(
    events: Generator[Event],
    path: Path,
    world: ProcessGroup,
    kept: bool = True,
    limits: Limits | None = None,
) -> None:
    """Run to the end, or until Ctrl-C or SIGTERM. A run that is `kept` can be resumed."""
    started = False
    try:
        with closing(shown_progress(events, world)) as shown:
            for event in shown:
                match event:
                    case Started(info):
                        started = True
                        remark("\n".join(info.notes))
                    case Finished(seconds) if seconds:
                        saved = f"; saved as {path}" if kept else ""
                        remark(f"Finished in {seconds:.1f} s{saved}.")
    except KeyboardInterrupt:
        if started:
            show(path)
        raise stopped(path if started and kept else None) from None
    if world.leads:  # under torchrun, only rank 0 has the run file
        show(path, limits=limits)


def stopped(resumable: Path | None) -> click.exceptions.Exit:
    again = f" Continue with: classguard resume {shlex.quote(str(resumable))}"
    remark("Stopped." + (again if resumable else ""))
    return click.exceptions.Exit(INTERRUPTED)


def show(
    path: Path, rule: str | None = None, by: str | None = None, limits: Limits | None = None
) -> None:
    """The tables, the slices `by` a column, and whether the `limits` are met."""
    with RunFile(path) as file:
        info, records = file.info, file.records()
        output(rendered(file, rule, records))
        if error := contradiction(records):  # any run may hold a proof by hand
            remark(error)
            raise click.exceptions.Exit(FAILED)
        if by:
            chosen = info.rules_named(rule)[0]
            level = info.initial_level(chosen)
            output(rendered_slices(slices(file.columns(), by, records, chosen, level)))
    if limits and limits.model_fields_set:
        met, message = check_limits(info, records, limits)
        say(message)
        if not met:
            raise click.exceptions.Exit(FAILED)
