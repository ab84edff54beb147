"""The run on screen, what is selected in it, and the jobs that work on it."""

import secrets
from collections.abc import Callable, Generator
from contextlib import closing
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, QTimer, Signal

from classguard.files import user_folder
from classguard.protection.records import Records
from classguard.protection.rules import SearchRule
from classguard.reports.export import export
from classguard.runs.events import Event, Progress, Recorded, Started
from classguard.runs.pictures import Pictures
from classguard.runs.pipeline import resume_run, run
from classguard.runs.recovery import recover
from classguard.runs.reopening import set_up_again
from classguard.runs.runfile import RunFile
from classguard.runs.settings import RunSettings
from classguard.runs.setup import Setup
from classguard_app.worker import Ended, Job, Worker

REDRAW_MS = 200


class Shown:
    """One run, as the views see it."""

    def __init__(self, file: RunFile, records: Records) -> None:
        self.file, self.info, self.records = file, file.info, records
        self.attack, self.rule = 0, self.info.rule
        self.eps = self.info.settings.sizes[len(self.info.settings.sizes) // 2]
        self.setup: Callable[[], Setup] = cache(partial(set_up_again, self.info))  # engine only

    @property
    def complete(self) -> bool:
        return len(self.records) == self.info.total


class Session(QObject):
    """Lives on the GUI thread. `engine` owns the device; `reader` never waits for the model."""

    opened = Signal()  # another run is on screen
    recorded = Signal()  # it has more records
    selected = Signal()  # ε or the attack changed
    ruled = Signal()  # another rule decides; `selected` follows
    busy_changed = Signal()
    progressed = Signal(Progress)
    said = Signal(str)
    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.engine, self.reader = Worker("engine", self), Worker("reader", self)
        self.shown: Shown | None = None
        self._running: Job | None = None
        self._arrived: list[Records] = []
        self._redraw = QTimer(self, interval=REDRAW_MS, singleShot=True)
        self._redraw.timeout.connect(self._take_arrivals)

    @property
    def on_screen(self) -> Shown:
        """For the views, which hear nothing until there is a run."""
        assert self.shown is not None
        return self.shown

    @property
    def busy(self) -> bool:
        return self._running is not None

    def start(self, settings: RunSettings) -> None:
        name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(2)}.cgrun"
        path = user_folder("runs") / name
        self._follow(run(settings, path), path)

    def resume(self) -> None:
        if self.shown is not None:
            self._follow(resume_run(self.shown.file.path), self.shown.file.path)

    def stop(self) -> None:
        if self._running is not None:
            self._running.stop()
            self.said.emit("Stopping…")

    def open(self, path: Path) -> None:
        def read() -> Shown:
            file = RunFile(path)
            return Shown(file, file.records())

        self.reader.call(read, lambda shown: None if self.busy else self._show(shown), self.report)

    def select(self, eps: float | None = None, attack: int | None = None) -> None:
        if self.shown is not None:
            self.shown.eps = self.shown.eps if eps is None else eps
            self.shown.attack = self.shown.attack if attack is None else attack
            self.selected.emit()

    def choose_rule(self, rule: SearchRule) -> None:
        self.on_screen.rule = rule
        if rule.snaps:
            self.on_screen.eps = min(rule.sizes, key=lambda size: abs(size - self.on_screen.eps))
        self.ruled.emit()
        self.selected.emit()

    def export(self, part: str, path: Path) -> None:
        """`part` is one of `classguard export`'s, or "run" for a copy of the whole file."""
        if self.shown is None:
            return

        def ended(end: Ended) -> None:
            self.report(end)
            self.said.emit("" if end.error else f"Wrote {path}")

        self.said.emit(f"Writing {path.name}…")
        if part == "run":
            self.reader.call(partial(self.shown.file.copy_to, path), self.said.emit, ended)
        else:
            worker = self.engine if part in ("witnesses", "images") else self.reader
            steps = export(
                self.shown.file, self.shown.setup, rule=self.shown.rule.name, **{part: path}
            )
            worker.submit(steps, lambda remark: self.failed.emit(UserWarning(remark)), ended)

    def search_again(self, index: int, on_found: Callable[[Pictures], None]) -> Job:
        """For an image whose pictures the run did not keep."""
        shown, key = self.on_screen, (index, self.on_screen.attack)

        def steps() -> Generator[Pictures | None]:
            for found in recover(shown.file, shown.setup(), [index]):
                yield found.get(key)

        return self.engine.submit(steps(), on_found, self.report)

    def report(self, end: Ended) -> None:
        if end.error is not None:
            self.failed.emit(end.error)

    def shut_down(self) -> None:
        self.engine.shut_down()
        self.reader.shut_down()
        self._redraw.stop()

    def _follow(self, events: Generator[Event], path: Path) -> None:
        def steps() -> Generator[Any]:
            with closing(events):
                for event in events:
                    yield (
                        Shown(RunFile(path), event.records) if isinstance(event, Started) else event
                    )

        self._running = self.engine.submit(steps(), self._hear, self._end)
        self.busy_changed.emit()
        self.said.emit("Loading…")

    def _hear(self, event: object) -> None:
        match event:
            case Shown():
                self._show(event)
            case Recorded(records):
                self._arrived.append(records)
                if not self._redraw.isActive():
                    self._redraw.start()
            case Progress():
                self.progressed.emit(event)

    def _end(self, end: Ended) -> None:
        self._take_arrivals()
        self._running = None
        self.busy_changed.emit()
        self.said.emit("Stopped." if end.stopped or end.error else "Finished.")
        self.report(end)

    def _show(self, shown: Shown) -> None:
        if self.shown is not None and self.shown.info == shown.info:
            shown.eps, shown.attack, shown.rule = self.shown.eps, self.shown.attack, self.shown.rule
        self.shown = shown
        self.opened.emit()

    def _take_arrivals(self) -> None:
        if self.shown is not None and self._arrived:
            self.shown.records = Records.join([self.shown.records, *self._arrived])
            self._arrived.clear()
            self.recorded.emit()
