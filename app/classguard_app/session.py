"""The open runs, the one on screen, and what is selected in it."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal

from classguard.protection.goals import Goal
from classguard.protection.rules.base import Rule
from classguard.runs.store.runfile import RunFile
from classguard_app.background import Background
from classguard_app.marks import UnsavedMarks
from classguard_app.open_run import OpenRun

MOST_OPEN = 8  # the oldest is closed, unless it is compared or running


class Session(Background):
    opened = Signal()  # another run is on screen
    reconfigured = Signal()  # the run on screen, its rule, or the compared runs changed
    recorded = Signal()  # a run has new records
    selected = Signal()  # the level or the attack changed
    filtered = Signal()  # the grid's filter or a mark changed
    merged = Signal()  # a mark turned out to have changes from another window
    listed = Signal()  # the open runs or their progress changed
    filed = Signal(object)  # this run was renamed or deleted
    emptied = Signal()  # the last run was closed, so `current` is None again
    aimed = Signal()  # the goal changed
    model_loaded = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.runs: list[OpenRun] = []
        self.current: OpenRun | None = None
        self.live: OpenRun | None = None  # the one that is being written
        self.unsaved, self.goal = UnsavedMarks(), Goal.parse({"miss": "5%"})
        self._openings = 0

    @property
    def on_screen(self) -> OpenRun:
        """`current`, for the views, which are never updated before there is a run."""
        assert self.current is not None
        return self.current

    @property
    def side_by_side(self) -> list[OpenRun]:
        return [each for each in self.runs if each.compared or each is self.current]

    def counterparts(self, same_unit: bool = False) -> list[tuple[OpenRun, int]]:
        """The compared runs that have the selected attack, each with its index of that attack."""
        run = self.on_screen
        attack, unit = run.attacks[run.attack], run.rule.scale.unit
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

        def arrive(run: OpenRun) -> None:
            if self.live is None or self._find(path) is not self.live:
                self.add(run, show=request == self._openings)

        self.reader.call(read, arrive, self.report)

    def add(self, run: OpenRun, show: bool) -> None:
        """If its file is already open, `run` replaces that entry and keeps its selection."""
        taken = {each.letter for each in self.runs}
        letters = (chr(ord("A") + place % 26) * (1 + place // 26) for place in count())
        run.letter = next(letter for letter in letters if letter not in taken)
        if (old := self._find(run.file.path)) is None:
            self.runs.append(run)
        else:
            self.runs[self.runs.index(old)] = run
            if old.info == run.info:
                for name in ("letter", "compared", "attack", "form", "overrides", "edited"):
                    setattr(run, name, getattr(old, name))
                run.marks |= {index: old.marks[index] for index in old.edited}
                run.carry_over(old.rule, old.level)
        spare = [
            each for each in self.runs[:-1] if each not in (*self.side_by_side, self.live, run)
        ]
        for each in spare[: max(0, len(self.runs) - MOST_OPEN)]:
            self.runs.remove(each)
        if show or self.current in (old, None):
            self.show(run)
        self.listed.emit()

    def show(self, run: OpenRun) -> None:
        self.current, self._openings = run, self._openings + 1
        for each in self.runs:
            each.loaded = each.loaded if each in (run, self.live) else None
        self.engine.pause_long_jobs()
        self.reconfigured.emit()
        self.opened.emit()
        self.listed.emit()

    def pick(self, run: OpenRun) -> None:
        """Show the run, and fill the form with its settings."""
        run.form = None
        self.show(run)

    def close(self, run: OpenRun) -> None:
        if run is self.live:
            return
        self.runs.remove(run)
        if self.runs:
            self.show(self.runs[-1] if run is self.current else self.on_screen)
        else:
            self.current = None
            self.emptied.emit()
            self.listed.emit()

    def aim(self, goal: Goal) -> None:
        """The goal by which runs are compared. One that fixes a level leaves the last in place."""
        if not goal.fixed and goal != self.goal:
            self.goal = goal
            self.aimed.emit()

    def compare(self, run: OpenRun, compared: bool) -> None:
        """Ticking another run ticks the one on screen too, while any other is ticked."""
        run.compared = compared
        if run is not self.current:
            self.on_screen.compared = len(self.side_by_side) > 1
        self.listed.emit()
        self.reconfigured.emit()

    def select(
        self, level: float | None = None, attack: int | None = None, unprotected: bool = False
    ) -> None:
        if self.current is not None:
            self.current.level = self.current.rule.scale.nearest(level or self.current.level)
            self.current.attack = self.current.attack if attack is None else attack
            self.current.filter = replace(self.current.filter, unprotected=unprotected)
            self.engine.pause_long_jobs()
            self.selected.emit()

    def filter(self, **changes: Any) -> None:
        if self.current is not None:
            self.current.filter = replace(self.current.filter, **changes)
            self.filtered.emit()

    def focus_on(self, **changes: Any) -> None:
        """Show the images behind a figure, and clear the filters that earlier clicks set."""
        if self.current is not None:
            self.current.filter = self.current.filter.widened()
            self.filter(**changes)

    def choose_rule(self, rule: Rule, then: Callable[[], object] = lambda: None) -> None:
        """`then` is called once the figures are the new rule's."""

        def done() -> None:
            if self.current is not None:
                self.reconfigured.emit()
                then()

        self.on_screen.update(self.reader, done, rule)

    def choose_chart(self, protection: bool) -> None:
        self.on_screen.chart = protection
        self.reconfigured.emit()

    def redraw(self) -> None:
        self.recorded.emit()
        self.listed.emit()

    def _find(self, path: Path) -> OpenRun | None:
        return next(
            (each for each in self.runs if each.file.path.resolve() == path.resolve()), None
        )
