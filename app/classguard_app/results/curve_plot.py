"""Recall against the share sent to review, live."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QGraphicsEllipseItem

from classguard.protection.groups import Group
from classguard.protection.rules.base import Rule
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.widgets.plot import Plot, Trace
from classguard_app.widgets.view_updater import ViewUpdater

MOST_LINES = 3  # of conditions; of more, the clean one and the one on screen are drawn
RING = 8  # its radius, in pixels
LEAST_SPAN = 4  # percent of recall


class CurvePlot(Plot):
    """A line for each condition, or for each run if some are compared, and for the other rules."""

    def __init__(self, session: Session) -> None:
        meaning = (
            "Symbols mark the listed levels, and the ring the slider's. Click a line to go there. "
            "The broken lines are the other rules, under the condition on screen."
        )
        super().__init__("Recall against the share sent to review", meaning)
        self._session = session
        self.traces: dict[tuple[OpenRun, int], Trace] = {}
        self.setLimits(xMin=-4, xMax=104, minXRange=1)
        self.setMouseEnabled(y=False)
        self._lowest = 0.0  # recall
        self.getViewBox().sigResized.connect(self._frame)
        self.clicked.connect(self._go_to)
        self._updater = ViewUpdater(self, session, self._build, self._draw, self._mark)

    def _wanted(self) -> list[tuple[OpenRun, int]]:
        run = self._session.on_screen
        if len(self._session.side_by_side) > 1:
            return self._session.counterparts()
        many = len(run.attacks) > MOST_LINES
        return [(run, at) for at in range(len(run.attacks)) if not many or at in (0, run.attack)]

    def _build(self) -> None:
        current, comparing = self._session.on_screen, len(self._session.side_by_side) > 1
        self.start_over()
        self.title_axes("Sent to review, %", f"{current.info.gain}, %")
        self.traces = {}
        for place, (run, attack) in enumerate(self._wanted()):
            title = run.attacks[attack] if len(run.attacks) > 1 else str(run.rule)
            self.traces[run, attack] = self.trace(run.title if comparing else title, place)
        self.rivals: dict[Rule | None, Trace] = {}
        if current.rule.name != "threshold":
            self.rivals[None] = self.trace("Probability threshold", None, Qt.PenStyle.DashLine)
        for place, rule in enumerate(() if comparing else current.drawn.others, len(self.traces)):
            self.rivals[rule] = self.trace(str(rule), place, Qt.PenStyle.DotLine)
        for trace in self.rivals.values():
            self.removeItem(trace.line)
            self.addItem(trace.line, ignoreBounds=True)
        self._drawn: object = None
        self.ring = QGraphicsEllipseItem(-RING, -RING, 2 * RING, 2 * RING)
        self.ring.setPen(pg.mkPen(self.ink, width=2))
        self.ring.setFlag(QGraphicsEllipseItem.GraphicsItemFlag.ItemIgnoresTransformations)
        self.addItem(self.ring, ignoreBounds=True)
        self.setAntialiasing(True)
        self.enableAutoRange(x=True)

    def _draw(self) -> None:
        lowest = 100 - LEAST_SPAN
        for (run, attack), trace in self.traces.items():
            curve = run.figures.attacks[attack].curve
            listed = np.isin(curve.levels, run.rule.scale.listed)
            trace.set(100 * curve.rejection_rate, 100 * curve.recall, listed)
            lowest = np.fmin.reduce(100 * curve.recall, initial=lowest)
        self._lowest = float(lowest)
        self._frame()

    def _frame(self) -> None:
        """Recall ends at 100%, with room above it for the ring but not for a tick."""
        height = max(self.getViewBox().height(), 8 * RING)
        self.setYRange(self._lowest, 100, padding=(RING + 2) / (height - 2 * RING))

    def _mark(self) -> None:
        if list(self.traces) != self._wanted():
            self._updater.queue()
            return
        run = self._session.on_screen
        if (drawn := run.drawn) is not self._drawn:
            self._drawn = drawn
            for rule, trace in self.rivals.items():
                rival = drawn.rival if rule is None else drawn.others[rule]
                trace.set(100 * rival.rejection_rate, 100 * rival.recall)
        x, y = (
            100 * np.interp(run.level, drawn.curve.levels, each)
            for each in (drawn.curve.rejection_rate, drawn.curve.recall)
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
