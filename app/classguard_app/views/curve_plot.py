"""Recall against rejection rate, live."""

import numpy as np
import pyqtgraph as pg

from classguard.protection.curves import Curve, curves
from classguard_app.session import Session
from classguard_app.views.colours import SERIES
from classguard_app.views.plot import Plot


class CurvePlot(Plot):
    """A line per attack, with a symbol at each listed ε and a ring at the slider's."""

    def __init__(self, session: Session) -> None:
        super().__init__("Recall against rejection rate", legend_offset=(-8, -8))
        self._session = session
        self._curves: list[Curve] = []
        self._series: list[tuple[pg.PlotCurveItem, pg.ScatterPlotItem]] = []
        self.setLabel("bottom", "Rejection rate, %")
        self.setLimits(xMin=-3, xMax=103, yMin=-3, yMax=103)
        self._ring = pg.ScatterPlotItem(size=17, pen=pg.mkPen(self.ink, width=2), brush=None)
        session.ruled.connect(self._draw)
        session.opened.connect(self._build)
        session.recorded.connect(self._draw)
        session.selected.connect(self._mark)

    def _build(self) -> None:
        shown = self._session.on_screen
        self.clear()
        self._series = []
        self.setLabel("left", "Recall, %" if shown.info.protected else "Errors caught, %")
        for row, attack in enumerate(shown.info.settings.attacks):
            colour, symbol = SERIES[row % len(SERIES)]
            line = pg.PlotCurveItem(pen=pg.mkPen(colour, width=2), antialias=True, connect="finite")
            points = pg.ScatterPlotItem(
                name=str(attack), symbol=symbol, size=9, brush=colour, pen=None
            )
            self.addItem(line)
            self.addItem(points)
            self._series.append((line, points))
        self.addItem(self._ring)
        self.enableAutoRange()
        self._draw()

    def _draw(self) -> None:
        shown = self._session.on_screen
        self._curves = curves(shown.records, shown.rule)
        for curve, (line, points) in zip(self._curves, self._series, strict=True):
            known = np.isfinite(curve.recall)
            line.setData(100 * curve.rejection_rate[known], 100 * curve.recall[known])
            _plot(points, curve, shown.info.settings.sizes)
        self._mark()

    def _mark(self) -> None:
        shown = self._session.on_screen
        _plot(self._ring, self._curves[shown.attack], (shown.eps,))


def _plot(points: pg.ScatterPlotItem, curve: Curve, sizes: tuple[float, ...]) -> None:
    at = np.isin(curve.eps, sizes) & np.isfinite(curve.recall)
    points.setData(100 * curve.rejection_rate[at], 100 * curve.recall[at])
