"""Recall against rejection rate, live."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QGraphicsEllipseItem

from classguard.protection.groups import Group
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.widgets.plot import Plot, Trace
from classguard_app.widgets.view_updater import ViewUpdater


class CurvePlot(Plot):
    """A line for each attack, or for each run if some are compared."""

    def __init__(self, session: Session) -> None:
        meaning = (
            "Symbols mark the listed levels, and the ring the slider's. Click a line to go there. "
            "The dashed rival holds back by probability alone, under the attack on screen."
        )
        super().__init__("Recall against rejection rate", meaning)
        self._session = session
        self.traces: dict[tuple[OpenRun, int], Trace] = {}
        self.setLimits(xMin=-4, xMax=104, yMin=-7, yMax=107, minXRange=1, minYRange=4)
        self.clicked.connect(self._go_to)
        ViewUpdater(self, session, self._build, self._draw, self._mark)

    def _wanted(self) -> list[tuple[OpenRun, int]]:
        run = self._session.on_screen
        if len(self._session.side_by_side) > 1:
            return self._session.counterparts()
        return [(run, attack) for attack in range(len(run.attacks))]

    def _build(self) -> None:
        self.start_over()
        self.title_axes("Rejection rate, %", f"{self._session.on_screen.info.gain}, %")
        comparing = len(self._session.side_by_side) > 1
        self.traces = {
            (run, attack): self.trace(run.title if comparing else run.attacks[attack], place)
            for place, (run, attack) in enumerate(self._wanted())
        }
        self.rival = self.trace("Probability threshold", None, Qt.PenStyle.DashLine)
        self.removeItem(self.rival.line)
        self.addItem(self.rival.line, ignoreBounds=True)
        self._rival: object = None
        self.ring = QGraphicsEllipseItem(-8, -8, 16, 16)
        self.ring.setPen(pg.mkPen(self.ink, width=2))
        self.ring.setFlag(QGraphicsEllipseItem.GraphicsItemFlag.ItemIgnoresTransformations)
        self.addItem(self.ring, ignoreBounds=True)
        self.setAntialiasing(True)
        self.enableAutoRange()

    def _draw(self) -> None:
        for (run, attack), trace in self.traces.items():
            curve = run.figures.attacks[attack].curve
            listed = np.isin(curve.levels, run.rule.scale.listed)
            trace.set(100 * curve.rejection_rate, 100 * curve.recall, listed)

    def _mark(self) -> None:
        if list(self.traces) != self._wanted():
            self._build()
            self._draw()
        run = self._session.on_screen
        curve, rival = run.drawn.curve, run.drawn.rival
        if rival is not self._rival:
            self._rival = rival
            self.rival.set(100 * rival.rejection_rate, 100 * rival.recall)
        x, y = (
            100 * np.interp(run.level, curve.levels, each)
            for each in (curve.rejection_rate, curve.recall)
        )
        self.ring.setVisible(bool(np.isfinite(x + y)))
        self.ring.setPos(*np.nan_to_num([x, y]))

    def _go_to(self, point: QPointF) -> None:
        current, (across, up) = self._session.on_screen, self.getViewBox().viewPixelSize()
        spots = []
        for run, attack in self.traces:
            curve = run.figures.attacks[attack].curve
            gaps = np.hypot(
                (100 * curve.rejection_rate - point.x()) / across,
                (100 * curve.recall - point.y()) / up,
            )
            if run is current and np.isfinite(gaps).any():
                spots.append((np.nanmin(gaps), float(curve.levels[np.nanargmin(gaps)]), attack))
        if spots:
            self._session.select(*min(spots)[1:])
            self._session.focus_on(group=Group.HELD)
