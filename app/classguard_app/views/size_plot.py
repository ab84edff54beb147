"""Recall and rejection rate against ε, live."""

import math

import numpy as np
from PySide6.QtCore import QPointF, Qt

from classguard.protection.groups import Group
from classguard_app.session import Session
from classguard_app.shown import Shown
from classguard_app.views.following import Following
from classguard_app.views.plot import Plot, Trace


class SizePlot(Plot):
    def __init__(self, session: Session) -> None:
        meaning = "What each ε gains, and what it costs in review. Click to set ε."
        super().__init__("Recall and rejection rate against ε", meaning)
        self._session = session
        self.traces: dict[tuple[Shown, int], tuple[Trace, Trace]] = {}
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.setYRange(0, 100, padding=0.06)
        self.clicked.connect(self._go_to)
        Following(self, session, self._build, self._draw, self._mark)

    def _build(self) -> None:
        shown, runs = self._session.on_screen, self._session.counterparts(same_norm=True)
        self.start_over()
        self.size_axes("ε", "%", shown.rule.sizes, shown.info.settings.norm)
        self.traces = {}
        for place, (run, attack) in enumerate(runs):
            whose = f"{run.letter}: " if len(runs) > 1 else ""
            self.traces[run, attack] = (
                self.trace(f"{whose}{run.info.gain}", place),
                self.trace(
                    f"{whose}Rejection rate", place + (len(runs) == 1), Qt.PenStyle.DashLine
                ),
            )
        self.line = self.cursor_line()

    def _draw(self) -> None:
        for (run, attack), traces in self.traces.items():
            curve = run.figures.attacks[attack].curve
            for trace, values in zip(traces, (curve.recall, curve.rejection_rate), strict=True):
                trace.set(np.log(curve.eps), 100 * values, np.isin(curve.eps, run.rule.sizes))

    def _mark(self) -> None:
        if list(self.traces) != self._session.counterparts(same_norm=True):
            self._build()
            self._draw()
        self.line.setValue(math.log(self._session.on_screen.eps))

    def _go_to(self, point: QPointF) -> None:
        sizes = self._session.on_screen.drawn.curve.eps
        self._session.select(float(sizes[np.abs(np.log(sizes) - point.x()).argmin()]))
        self._session.focus_on(group=Group.HELD)
