"""The images' scores, split into positives and negatives by their labels."""

import math
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, Signal

from classguard.colours import BLUE, ORANGE
from classguard.protection.groups import Group
from classguard.reports.browsing import side_names
from classguard_app.session import Session
from classguard_app.widgets.plot import Plot
from classguard_app.widgets.view_updater import MARK, ViewUpdater

COLOURS = BLUE, ORANGE
SIGNS = (-1, 1)  # the negatives hang below the axis
TICKS = (0, 5, 20, 50, 100)  # percent; heights are square roots, so that small bars show


class RangeBox(pg.ViewBox):  # type: ignore[misc]
    dragged = Signal(float, float)

    def mouseDragEvent(self, event: Any, axis: int | None = None) -> None:
        event.accept()
        self.dragged.emit(
            *(self.mapToView(end).x() for end in (event.buttonDownPos(), event.pos()))
        )


class HistogramPlot(Plot):
    def __init__(self, session: Session) -> None:
        meaning = (
            "The level from which each image is sent to review, as a share of its own kind. "
            "Flagged images are left out, and the last bar has all beyond the slider's end. "
            "Click a bar, or drag over a range, to see its images."
        )
        box = RangeBox(enableMouse=False, enableMenu=False)
        super().__init__("Histogram of scores", meaning, box)
        self._session, self._attack = session, 0
        self.hideButtons()
        ticks = [(sign * math.sqrt(each / 100), str(each)) for each in TICKS for sign in SIGNS]
        self.getAxis("left").setTicks([ticks[1:]])
        self.clicked.connect(lambda point: self._choose(point.x(), point.x(), point.y() > 0))
        box.dragged.connect(self._choose)
        self._updater = ViewUpdater(self, session, self._build, self._draw, self._mark)
        session.filtered.connect(lambda: self._updater.redo(MARK))

    def _build(self) -> None:
        current = self._session.on_screen
        self.start_over()
        self._attack, self._scale = current.attack, current.rule.scale
        edges = self._scale.position(current.drawn.histogram.edges)
        self.level_axes(current.rule.measure, "% of its kind", self._scale)
        self.setXRange(edges[0], edges[-1])
        self.bars = [
            pg.BarGraphItem(
                x0=edges[:-1],
                x1=edges[1:],
                height=0,
                brush=colour,
                pen=self.backgroundBrush().color(),
            )
            for colour in COLOURS
        ]
        names = side_names(current.info.labelled, current.info.protected)
        for side, symbol in ((1, "t1"), (0, "t")):
            self.addItem(self.bars[side])
            self.explain(names[side], COLOURS[side], symbol)
        self._others = {
            (run, attack): [
                self.trace(title, place, Qt.PenStyle.DashLine) for title in (run.title, None)
            ]
            for place, (run, attack) in enumerate(self._session.counterparts(same_unit=True), 2)
            if run is not current
        }
        self.band = pg.LinearRegionItem(
            movable=False, brush=(140, 140, 140, 70), pen=pg.mkPen(None)
        )
        self.addItem(self.band, ignoreBounds=True)
        self.line = self.cursor_line()

    def _draw(self) -> None:
        shares = self._session.on_screen.drawn.histogram.shares
        for bars, values, sign in zip(self.bars, shares, SIGNS, strict=True):
            bars.setOpts(height=sign * np.sqrt(values))
        for (run, attack), traces in self._others.items():
            other = run.figures.attacks[attack].histogram
            across = self._scale.position(other.edges).repeat(2)[1:-1]
            for trace, values, sign in zip(traces, other.shares, SIGNS, strict=True):
                trace.set(across, sign * np.sqrt(values).repeat(2))

    def _mark(self) -> None:
        run = self._session.on_screen
        if run.attack != self._attack:
            self._updater.queue()
            return
        self.line.setValue(self._scale.position(run.level))
        self.band.setVisible(run.filter.span is not None)
        if run.filter.span is not None:
            span = np.clip(run.filter.span, *run.drawn.histogram.edges[[0, -1]])
            self.band.setRegion(self._scale.position(span))

    def _choose(self, start: float, end: float, positive: bool | None = None) -> None:
        ends = self._scale.level_at(sorted((start, end)))
        span = self._session.on_screen.drawn.histogram.span(*ends)
        self._session.focus_on(group=Group.ALL, span=span, positive=positive)
