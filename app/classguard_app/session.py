"""The open runs, the one on screen, and what is selected in it."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from classguard.errors import ConsentError, InputError, UnreadableError
from classguard.protection.rules.base import Rule
from classguard.runs.store.runfile import Mark, RunFile
from classguard_app import dialogs
from classguard_app.open_run import OpenRun
from classguard_app.redraw_queue import RedrawQueue
from classguard_app.worker import Ended, Worker

MOST_OPEN = 8  # the oldest is closed, unless it is compared or running


class Session(QObject):
    """Lives on the GUI thread. `engine` owns the device; `reader` never waits for the model."""

    opened = Signal()  # another run is on screen
    reshaped = Signal()  # the run on screen, its rule, or the runs beside it are others
    recorded = Signal()  # one of them has other records
    selected = Signal()  # ε or the attack changed
    filtered = Signal()
    merged = Signal()  # a mark turned out to have changes from another window
    listed = Signal()  # the open runs or their progress changed
    model_loaded = Signal()
    said = Signal(str)
    failed = Signal(object)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.engine, self.reader = Worker("engine", self), Worker("reader", self)
        self.turns = RedrawQueue(self)
        self.runs: list[OpenRun] = []
        self.shown: OpenRun | None = None
        self.live: OpenRun | None = None  # the one that is being written
        self._unsaved: deque[tuple[OpenRun, int, Mark, Mark]] = deque()
        self._openings = 0

    @property
    def on_screen(self) -> OpenRun:
        """For the views, which hear nothing until there is a run."""
        assert self.shown is not None
        return self.shown

    @property
    def side_by_side(self) -> list[OpenRun]:
        return [each for each in self.runs if each.compared or each is self.shown]

    def counterparts(self, same_unit: bool = False) -> list[tuple[OpenRun, int]]:
        """The runs side by side that have the attack on screen, each with its place there."""
        shown = self.on_screen
        attack, unit = shown.attacks[shown.attack], shown.rule.scale.unit
        return [
            (each, each.attacks.index(attack))
            for each in self.side_by_side
            if attack in each.attacks and (each.rule.scale.unit == unit or not same_unit)
        ]

    def open(self, path: Path) -> None:
        self._openings = request = self._openings + 1
        if (known := self._find(path)) is not None and known is self.live:
            self.show(known)
            return

        def read() -> OpenRun:
            file = RunFile(path)
            return OpenRun(file, file.records())

        def arrive(shown: OpenRun) -> None:
            if self.live is None or self._find(path) is not self.live:
                self.add(shown, show=request == self._openings)

        self.reader.call(read, arrive, self.report)

    def add(self, shown: OpenRun, show: bool) -> None:
        """It takes the place, and the selection, of an earlier reading of its file."""
        taken = {each.letter for each in self.runs}
        letters = (chr(ord("A") + place % 26) * (1 + place // 26) for place in count())
        shown.letter = next(letter for letter in letters if letter not in taken)
        if (old := self._find(shown.file.path)) is None:
            self.runs.append(shown)
        else:
            self.runs[self.runs.index(old)] = shown
            if old.info == shown.info:
                for name in ("letter", "compared", "attack", "form", "moved", "edited"):
                    setattr(shown, name, getattr(old, name))
                shown.marks |= {index: old.marks[index] for index in old.edited}
                shown.carry_over(old.rule, old.level)
        spare = [
            each for each in self.runs[:-1] if each not in (*self.side_by_side, self.live, shown)
        ]
        for each in spare[: max(0, len(self.runs) - MOST_OPEN)]:
            self.runs.remove(each)
        if show or self.shown in (old, None):
            self.show(shown)
        self.listed.emit()

    def show(self, shown: OpenRun) -> None:
        self.shown, self._openings = shown, self._openings + 1
        for each in self.runs:
            each.loaded = each.loaded if each in (shown, self.live) else None
        self.engine.give_way()
        self.reshaped.emit()
        self.opened.emit()
        self.listed.emit()

    def pick(self, shown: OpenRun) -> None:
        """Show it, and let the form take its settings."""
        shown.form = None
        self.show(shown)

    def close(self, shown: OpenRun) -> None:
        if shown is not self.live and len(self.runs) > 1:
            self.runs.remove(shown)
            self.show(self.runs[-1] if shown is self.shown else self.on_screen)

    def compare(self, shown: OpenRun, compared: bool) -> None:
        """Ticking another run ticks the one on screen too, for as long as it has company."""
        shown.compared = compared
        if shown is not self.shown:
            self.on_screen.compared = len(self.side_by_side) > 1
        self.listed.emit()
        self.reshaped.emit()

    def select(
        self, level: float | None = None, attack: int | None = None, unprotected: bool = False
    ) -> None:
        if self.shown is not None:
            self.shown.level = self.shown.rule.scale.nearest(level or self.shown.level)
            self.shown.attack = self.shown.attack if attack is None else attack
            self.shown.filter = replace(self.shown.filter, unprotected=unprotected)
            self.engine.give_way()
            self.selected.emit()

    def filter(self, **changes: Any) -> None:
        if self.shown is not None:
            self.shown.filter = replace(self.shown.filter, **changes)
            self.filtered.emit()

    def focus_on(self, **changes: Any) -> None:
        """Show the images behind a figure: no earlier click narrows them further."""
        cleared = {"label": None, "span": None, "positive": None, "unprotected": False}
        self.filter(**cleared | changes)

    def choose_rule(self, rule: Rule) -> None:
        self.on_screen.update(self.reader, self.reshaped.emit, rule)

    def choose_chart(self, protection: bool) -> None:
        self.on_screen.chart = protection
        self.reshaped.emit()

    def redraw(self) -> None:
        self.recorded.emit()
        self.listed.emit()

    def mark(self, shown: OpenRun, index: int, mark: Mark, seen: Mark) -> None:
        """The user has changed `seen` to `mark`. Changes are written oldest first."""
        shown.marks[index] = mark.over(shown.marks.get(index, Mark()), seen)
        shown.edited.add(index)
        self._unsaved.append((shown, index, mark, seen))
        self.reader.call(self._save_mark, self._take_mark, self.report)
        self.filtered.emit()

    def _save_mark(self) -> tuple[OpenRun, int, Mark, Mark]:
        shown, index, mark, seen = self._unsaved.popleft()
        return shown, index, mark, shown.file.mark(index, mark, seen)

    def _take_mark(self, saved: tuple[OpenRun, int, Mark, Mark]) -> None:
        shown, index, mark, stored = saved
        if shown.marks[index] == mark != stored:
            shown.marks[index] = stored
            self.merged.emit()
            self.filtered.emit()

    def with_model(self, then: Callable[[], object] = lambda: None) -> None:
        """Load the model and data of the run on screen, if that is not done yet."""

        shown = self.on_screen

        def ended(end: Ended) -> None:
            if isinstance(end.error, ConsentError) and dialogs.ask_consent(None, end.error):
                shown.moved["trust"] = True
                self.engine.call(shown.setup, loaded, self.report)
            elif isinstance(end.error, UnreadableError):
                command = "Run > Use the form’s model and data"
                remedy = f"If it has moved, put it in the form, and choose {command}."
                self.failed.emit(InputError(f"{end.error} {remedy}"))
            else:
                self.report(end)

        def loaded(_setup: object) -> None:
            self.said.emit("")
            self.model_loaded.emit()
            then()

        if shown.loaded is not None:
            then()
            return
        self.said.emit("Loading the model…")
        self.engine.call(shown.setup, loaded, ended)

    def attempt(self, slot: Callable[[], object], *_checked: object) -> None:
        """Do what the user asked for, or say what is in the way."""
        try:
            slot()
        except InputError as error:
            self.failed.emit(error)

    def write(self, path: Path, writer: Callable[[Path], object]) -> None:
        """Off the GUI thread, and with a word before and after."""
        self.reader.call(lambda: writer(path), lambda _: None, self.announce(path))

    def announce(self, path: Path) -> Callable[[Ended], None]:
        """Say that it is being written, and give what to call when that has ended."""

        def ended(end: Ended) -> None:
            self.report(end)
            self.said.emit("" if end.error else f"Wrote {path}")

        self.said.emit(f"Writing {path.name}…")
        return ended

    def report(self, end: Ended) -> None:
        if end.error is not None:
            self.failed.emit(end.error)

    def shut_down(self) -> None:
        self.turns.stop()
        self.engine.shut_down()
        self.reader.shut_down()
        while self._unsaved:
            self._save_mark()

    def _find(self, path: Path) -> OpenRun | None:
        return next(
            (each for each in self.runs if each.file.path.resolve() == path.resolve()), None
        )
