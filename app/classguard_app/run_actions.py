"""Small jobs on the run that is on screen."""

from collections.abc import Callable, Generator
from pathlib import Path

from classguard.epsilons import format_distance
from classguard.reports.export import export
from classguard.runs.inspection.recovery import recover
from classguard.runs.inspection.single_image import path_probabilities, search_again_harder
from classguard.runs.store.pictures import Array, Pictures, View
from classguard.steps import Steps
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.worker import Ended, Job


def export_run(session: Session, part: str, path: Path) -> None:
    """`part` is one of `classguard export`'s, or "run" for a copy of the whole file.

    The user has agreed to replace any file at `path`.
    """
    run = session.on_screen
    if part == "run":
        session.write(path, run.file.copy_to)
    else:
        worker = session.engine if part in ("witnesses", "images") else session.reader
        steps = export(run.file, run.setup, rule=run.rule.name, overwrite=True, **{part: path})
        ended = session.announce(path)
        worker.submit(steps, lambda remark: session.failed.emit(UserWarning(remark)), ended)


def search_again(session: Session, index: int, on_found: Callable[[Pictures], None]) -> Job:
    """Repeat the search for an image whose pictures the run did not store."""
    run, key = session.on_screen, (index, session.on_screen.attack)

    def steps() -> Generator[Pictures | None]:
        for found in recover(run.file, run.setup(), [index]):
            yield found.get(key)

    return session.engine.submit(steps(), on_found, session.report)


def trace_path(session: Session, start: View, end: View, on_found: Callable[[Array], None]) -> Job:
    run = session.on_screen

    return session.engine.call(
        lambda: path_probabilities(
            run.info.protected, run.info.settings.threshold, start, end, run.setup()
        ),
        on_found,
        session.report,
    )


def search_harder(
    session: Session,
    run: OpenRun,
    row: int,
    attack: int,
    pictures: Pictures,
    then: Callable[[], None],
) -> None:
    """`then` is called after the search has ended and the figures include its result."""
    record = run.records.take(slice(row, row + 1))
    outcome: list[tuple[list[int], float]] = []

    def search() -> Steps[tuple[list[int], float] | None]:
        return search_again_harder(run.file, run.setup(), record, attack, pictures)

    def redrawn() -> None:
        session.redraw()
        then()

    def ended(end: Ended) -> None:
        session.report(end)
        if outcome:
            size = format_distance(outcome[0][1], run.info.settings.norm)
            session.message.emit(f"Found a nearer witness, {size} away. It is kept in the run.")
            index = int(record.index[0])
            run.update(session.reader, redrawn, lambda old: old.with_nearer(index, *outcome[0]))
        else:
            session.message.emit(
                "" if end.error else "No nearer witness found. One may still exist."
            )
            then()

    session.message.emit("Searching harder…")
    session.engine.call(search, outcome.append, ended)
