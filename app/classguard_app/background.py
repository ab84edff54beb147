"""The two worker threads, and how the outcomes of their jobs reach the user."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from classguard.errors import InputError
from classguard_app.redraw_queue import RedrawQueue
from classguard_app.worker import Ended, Worker


class Background(QObject):
    """Lives on the GUI thread. `engine` owns the device; `reader` never waits for the model."""

    message = Signal(str)  # for the status bar and the log
    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.engine, self.reader = Worker("engine", self), Worker("reader", self)
        self.redraws = RedrawQueue(self)

    def attempt(self, slot: Callable[[], object], *_checked: object) -> None:
        """Call `slot`, and show an input error in the banner."""
        try:
            slot()
        except InputError as error:
            self.failed.emit(error)

    def write(self, path: Path, writer: Callable[[Path], object]) -> None:
        """Write a file off the GUI thread, with a message before and after."""
        self.reader.call(lambda: writer(path), lambda _: None, self.announce(path))

    def announce(self, path: Path) -> Callable[[Ended], None]:
        """Say that `path` is being written, and return the callback for the job's end."""

        def ended(end: Ended) -> None:
            self.report(end)
            self.message.emit("" if end.error else f"Wrote {path}")

        self.message.emit(f"Writing {path.name}…")
        return ended

    def report(self, end: Ended, explain: Callable[[str], None] | None = None) -> None:
        """Show a job's error in the banner. If there is an `explain`, input errors go there."""
        if explain is not None and isinstance(end.error, InputError):
            explain(str(end.error))
        elif end.error is not None:
            self.failed.emit(end.error)

    def shut_down(self) -> None:
        self.redraws.stop()
        self.engine.shut_down()
        self.reader.shut_down()
