"""One open run: its figures, what is selected in it, and its model if that is loaded."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from typing import Any

from PySide6.QtCore import QTimer

from classguard.protection.groups import Group
from classguard.protection.records import Records
from classguard.protection.rules.base import Rule
from classguard.reports.browsing import Filter
from classguard.reports.figures import AttackFigures, Figures, figures
from classguard.reports.table import Row, row_at
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.reopening import set_up_again
from classguard.runs.store.runfile import RunFile
from classguard.steps import Steps, finish
from classguard_app.worker import Ended, Worker

Change = Callable[[Records], Records]


def redraw_pause(took: float, age: float) -> float:
    """Seconds until a live run is redrawn. Its figures `took` so long, and it is `age` seconds old.

    Drawing slows the run, and the older a run is, the less new records change its figures.
    """
    return min(max(0.3, 12 * took, age / 10), 3)


class OpenRun:
    """Made on a worker thread, and then used on the GUI thread only, except for `setup`."""

    def __init__(self, file: RunFile, records: Records, setup: Setup | None = None) -> None:
        self.file, self.info, self.marks = file, file.info, file.marks()
        self.edited: set[int] = set()  # the images whose marks were changed in this window
        self.figures = finish(figures(self.info, records, self.info.rule))
        self.attack, self.level = 0, self.info.initial_level(self.rule)
        self.filter = Filter(Group.ALL if self.rule.sigma else Group.HELD)
        self.chart = next(iter(self.drawn.charts), False)  # whether it is about the protected set
        self.letter, self.name, self.compared = "", file.name(), False
        self.form: dict[str, Any] | None = None  # the form's state that matches this run
        self.overrides: dict[str, Any] = {}  # for reloading: moved files, and consent
        self.loaded = setup  # nothing that a stored run names is loaded until the user asks
        self._rows: dict[tuple[int, float], Row] = {}
        import_module("scipy.special")  # or the first interval would load it on the GUI thread
        self._arrived: list[Records] = []
        self._changes: list[Change] = []
        self._wanted_rule = self.rule
        self._waiting: list[Callable[[], None]] = []
        self._working, self._due, self._opened = False, 0.0, time.monotonic()

    @property
    def records(self) -> Records:
        return self.figures.records

    @property
    def rule(self) -> Rule:
        return self.figures.rule

    @property
    def drawn(self) -> AttackFigures:
        """The figures of the selected attack."""
        return self.figures.attacks[self.attack]

    @property
    def complete(self) -> bool:
        return len(self.records) == self.info.total

    @property
    def title(self) -> str:
        return f"{self.letter}: {self.name or self.info.model_title}"

    @cached_property
    def attacks(self) -> list[str]:
        return [str(attack) for attack in self.info.settings.attacks]

    @property
    def sigma_index(self) -> int | None:
        """Which σ's votes replace the witness, which says nothing of a smoothed classifier."""
        settings = self.info.settings
        if self.rule.sigma:
            return settings.sigmas.index(self.rule.sigma)
        return 0 if settings.sigma and not settings.smooths_radii else None

    @property
    def row(self) -> Row:
        """The metrics at the selected level and attack."""
        if (key := (self.attack, self.level)) not in self._rows:
            row = row_at(self.info.settings, self.drawn.pair, self.rule, self.level, self.attack)
            self._rows = {key: row}
        return self._rows[key]

    @property
    def eps(self) -> float:
        """The level if it is an ε, and otherwise the run's initial ε."""
        return (
            self.level if self.rule.scale.norm else self.info.initial_level(self.info.search_rule)
        )

    def carry_over(self, rule: Rule, level: float) -> None:
        """Keep an earlier rule's level if it is in the same unit."""
        if rule.scale.unit != self.rule.scale.unit:
            level, self.filter = self.info.initial_level(self.rule), replace(self.filter, span=None)
        self.level = self.rule.scale.nearest(level)

    def setup(self) -> Setup:
        """Load the model and the data if necessary. Call it on the engine's thread only."""
        self.loaded = setup = self.loaded or set_up_again(self.info, **self.overrides)
        return setup

    def update(
        self,
        reader: Worker,
        then: Callable[[], None],
        change: Records | Change | Rule | None = None,
    ) -> None:
        """Recompute the figures on `reader`, and call `then`. New records are batched."""
        if isinstance(change, Records):
            self._arrived.append(change)
        elif isinstance(change, Rule):
            self._wanted_rule = change
        elif change is not None:
            self._changes.append(change)
        first = not self._waiting
        self._waiting += [] if then in self._waiting else [then]
        if not isinstance(change, Records):
            self._due = 0
        if first or not self._due:
            self._start(reader)

    def _start(self, reader: Worker) -> None:
        if self._working or not self._waiting:
            return
        if (wait := self._due - time.monotonic()) > 0:
            QTimer.singleShot(int(1000 * wait) + 5, reader, lambda: self._start(reader))
            return
        parts, changes, rule = [self.records, *self._arrived], self._changes, self._wanted_rule
        waiting, began = self._waiting, time.monotonic()
        self._arrived, self._changes, self._waiting, self._working = [], [], [], True
        self._due = float("inf")

        def recompute() -> Steps[Figures]:
            records = Records.join(parts)
            for change in changes:
                records = change(records)
            return figures(self.info, records, rule)

        def take(found: Figures) -> None:
            before, self.figures, self._rows = self.rule, found, {}
            self.carry_over(before, self.level)

        def ended(end: Ended) -> None:
            self._working, now = False, time.monotonic()
            self._due = self._due and now + redraw_pause(now - began, now - self._opened)
            for then in waiting:
                then()
            self._start(reader)
            if end.error is not None:
                raise end.error

        reader.call(recompute, take, ended)
