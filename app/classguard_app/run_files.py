"""Changes to a run's file: its name, its stars and notes, and deleting it."""

from functools import partial

from classguard.errors import InputError
from classguard.runs.store.runfile import Mark
from classguard.runs.store.safekeeping import delete_run
from classguard.runs.store.schema import is_run_file
from classguard.steps import Steps
from classguard_app.marks import Change
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.worker import Ended


def rename_run(session: Session, run: OpenRun, name: str) -> None:
    def take(stored: str) -> None:
        run.name = stored
        session.filed.emit(run)
        session.listed.emit()

    session.reader.call(lambda: run.file.keep_name(name), take, session.report)


def discard_run(session: Session, run: OpenRun) -> None:
    """Close the run and delete its file. If that fails, it is opened again."""

    def steps() -> Steps[None]:
        session.unsaved.discard(run)
        run.file.close()  # Windows cannot delete an open file
        delete_run(run.file.path)
        yield

    def ended(end: Ended) -> None:
        session.report(end)
        session.filed.emit(run)
        if end.error is None:
            session.message.emit(f"Deleted {run.file.path}")
        elif is_run_file(run.file.path):
            session.open(run.file.path)

    if run is not session.live:
        session.close(run)
        session.reader.submit(steps(), lambda _: None, ended, urgent=False)  # after its readers


def mark_image(session: Session, run: OpenRun, index: int, mark: Mark, seen: Mark) -> None:
    """The user has changed `seen` to `mark`. Changes are written oldest first."""
    run.marks[index] = mark.over(run.marks.get(index, Mark()), seen)
    run.edited.add(index)
    session.unsaved.changes.append(Change(run, index, mark, seen))
    session.reader.call(session.unsaved.save, partial(_take_marks, session), session.report)
    session.filtered.emit()


def _take_marks(
    session: Session, outcome: tuple[list[tuple[Change, Mark]], InputError | None]
) -> None:
    saved, error = outcome
    for (run, index, mark, _), stored in saved:
        if run in session.runs and run.marks[index] == mark != stored:
            run.marks[index] = stored
            session.merged.emit()
            session.filtered.emit()
    if error is not None:
        session.failed.emit(error)
