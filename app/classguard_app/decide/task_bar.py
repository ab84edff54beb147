"""A long job of a page's own: its progress, its Stop, and how it ended."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QProgressBar, QWidget

from classguard.errors import InputError
from classguard.runs.events import Progress
from classguard_app.runner import Runner
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.notices import Notice
from classguard_app.widgets.text import label, named
from classguard_app.widgets.theme import PAD

Work = Callable[[], Generator[Any, None, Any]]
Then = Callable[[Any], object]


@dataclass(eq=False)
class Task:
    title: str
    work: Work
    then: Then
    watch: Then
    begun: bool = False
    last: object = None


class TaskBar(QWidget):
    """A task takes its turn with runs and trainings, so the window's own Stop ends it.

    Its own button shows only where that cannot: while the task waits, and in a dialog.
    """

    changed = Signal()  # `active` did

    def __init__(self, runner: Runner, *remedies: QWidget) -> None:
        """`remedies` are buttons for the notice."""
        super().__init__()
        self._runner, self._holds_runner = runner, False
        self._task: Task | None = None
        self.text, self.notice = label(wrap=False), Notice(*remedies)
        self.bar = named(QProgressBar(textVisible=False), "Progress")
        self.stop = Button("Cancel", "Give this up, and keep what is done.")
        self._working = QWidget()
        row((self.text, 1), (self.bar, 1), self.stop, on=self._working, spacing=PAD)
        column(self._working, self.notice, on=self)
        self.stop.clicked.connect(self._stop)
        runner.changed.connect(self._take_turn)
        self.say("")

    @property
    def active(self) -> bool:
        return self._task is not None

    def start(self, title: str, work: Work, then: Then, watch: Then = lambda _: None) -> None:
        """`work` runs on the engine's thread, and `watch` gets all that it yields.

        `then` gets the last thing that it yields or returns besides its progress, or its input
        error. That is None if it was stopped before there was any.
        """
        self.abandon()
        self._task = Task(title, work, then, watch)
        self.text.setText("Waiting for the job that is running…")
        self.stop.show()
        self.bar.setRange(0, 0)
        self.say("")
        self._take_turn()
        self.changed.emit()

    def abandon(self) -> None:
        """Stop the task. None of its callbacks runs again."""
        if self._task is not None:
            self._task = None
            if self._holds_runner:
                self._runner.stop()
            self.say("")
            self.changed.emit()

    def say(self, text: str, kind: str = "note") -> None:
        self.notice.say(text, kind)
        self._working.setVisible(self.active)
        self.setVisible(self.active or bool(text))

    def _stop(self) -> None:
        if self._holds_runner:
            self._runner.stop()
        elif self._task is not None and not self._task.begun:
            self._end(self._task)

    def _take_turn(self) -> None:
        if self._runner.busy:
            return
        self._holds_runner = False
        if (task := self._task) is None:
            return
        self.text.setText("Stopping…" if task.begun else f"{task.title}…")
        if not task.begun:
            task.begun = self._holds_runner = True
            self.stop.setVisible(isinstance(self.window(), QDialog))
            self._runner.start_job(
                _steps(task.work), lambda event: self._take(task, event), lambda: self._end(task)
            )

    def _take(self, task: Task, event: object) -> None:
        if task is not self._task:
            return
        if not isinstance(event, Progress):
            task.last = event
        elif self._holds_runner and (event.done, event.total) != self._shown():
            self.bar.setRange(0, event.total)
            self.bar.setValue(event.done)
            self.text.setText(f"{task.title}: {event}")
            self._runner.progressed.emit(event)
        task.watch(event)

    def _shown(self) -> tuple[int, int]:
        return self.bar.value(), self.bar.maximum()

    def _end(self, task: Task) -> None:
        if task is self._task:
            self._task, self._holds_runner = None, False
            self.say("")
            task.then(task.last)
            self.changed.emit()


def _steps(work: Work) -> Generator[Any]:
    try:
        yield (yield from work())
    except InputError as error:
        yield error.with_traceback(None)  # whose frames hold the model
