"""Recall and the share sent to review, against the level, live."""

import numpy as np
from PySide6.QtCore import QPointF, Qt

from classguard.protection.groups import Group
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.widgets.plot import Plot, Trace
from classguard_app.widgets.view_updater import ViewUpdater


class EpsPlot(Plot):
    def __init__(self, session: Session) -> None:
        meaning = "What each level gains, and what it costs in review. Click to set it."
        super().__init__("Recall and the share sent to review, against the level", meaning)
        self._session = session
        self.traces: dict[tuple[OpenRun, int], tuple[Trace, Trace]] = {}
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setYRange(0, 100, padding=0.08)
        self.clicked.connect(self._go_to)
        self._updater = ViewUpdater(self, session, self._build, self._draw, self._mark)

    def _build(self) -> None:
        current, runs = self._session.on_screen, self._session.counterparts(same_unit=True)
        self.start_over()
        self.traces, self._scale = {}, current.rule.scale
        self.level_axes(self._scale.symbol, "%", self._scale)
        for place, (run, attack) in enumerate(runs):
            whose = f"{run.letter}: " if len(runs) > 1 else ""
            self.traces[run, attack] = (
                self.trace(f"{whose}{run.info.gain}", place),
                self.trace(
                    f"{whose}Sent to review", place + (len(runs) == 1), Qt.PenStyle.DashLine
                ),
            )
        self.line = self.cursor_line()

    def _draw(self) -> None:
        for (run, attack), traces in self.traces.items():
            curve = run.figures.attacks[attack].curve
            listed = np.isin(curve.levels, run.rule.scale.listed)
            for trace, values in zip(traces, (curve.recall, curve.rejection_rate), strict=True):
                trace.set(self._scale.position(curve.levels), 100 * values, listed)

    def _mark(self) -> None:
        if list(self.traces) != self._session.counterparts(same_unit=True):
            self._updater.queue()
            return
        self.line.setValue(self._scale.position(self._session.on_screen.level))

    def _go_to(self, point: QPointF) -> None:
        levels = self._session.on_screen.drawn.curve.levels
        self._session.select(float(levels[abs(self._scale.position(levels) - point.x()).argmin()]))
        self._session.focus_on(group=Group.HELD)
