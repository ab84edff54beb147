"""The look that every plot shares."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, QPointF, Qt, Signal
from PySide6.QtWidgets import QApplication, QGraphicsItem

from classguard.sizes import format_size
from classguard_app.views.colours import SERIES
from classguard_app.views.text import named

Values = NDArray[np.float64]
SOLID = Qt.PenStyle.SolidLine


@dataclass(frozen=True)
class Trace:
    """A line, with a symbol at some of its points."""

    line: pg.PlotCurveItem
    points: pg.ScatterPlotItem

    def set(self, x: Values, y: Values, marked: NDArray[np.bool_]) -> None:
        known = np.isfinite(x) & np.isfinite(y)
        self.line.setData(x[known], y[known])
        self.points.setData(x[known & marked], y[known & marked])


class Plot(pg.PlotWidget):  # type: ignore[misc]
    clicked = Signal(QPointF)  # in the plot's own units

    def __init__(
        self, name: str, meaning: str, legend_offset: tuple[int, int], box: pg.ViewBox | None = None
    ) -> None:
        super().__init__(background=None, viewBox=box, enableMenu=False)
        named(self, name, meaning)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)
            self.getAxis(side).setStyle(maxTickLevel=1)
        self.getPlotItem().layout.setContentsMargins(4, 10, 14, 4)
        self.showGrid(x=True, y=True, alpha=0.25)
        self.legend = self.addLegend(offset=legend_offset, verticalSpacing=-6)
        self.scene().sigMouseClicked.connect(self._click)
        self._take_colours()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.PaletteChange and "ink" in vars(self):
            self._take_colours()
        return super().event(event)

    def title_axes(self, across: str, up: str) -> None:
        for side, text in (("bottom", across), ("left", up)):
            self.setLabel(side, html.escape(text), color=self.ink.name())

    def tick_sizes(self, sizes: Sequence[float]) -> None:
        """For a plot whose x is the logarithm of a size."""
        ticks = (sizes[0] / 16, sizes[0] / 4, *sizes[:: -(-len(sizes) // 6)])
        self.getAxis("bottom").setTicks(
            [[(math.log(size), format_size(size)) for size in ticks[1:]]]
        )

    def trace(self, title: str | None, place: int | None, style: Qt.PenStyle = SOLID) -> Trace:
        """`place` picks its colour and symbol. The legend shows a solid line by its symbol."""
        colour, symbol = (self.ink, "x") if place is None else SERIES[place % len(SERIES)]
        name = title and html.escape(title)
        line = pg.PlotCurveItem(
            pen=pg.mkPen(colour, width=2, style=style),
            antialias=True,
            name=None if style == SOLID else name,
        )
        points = pg.ScatterPlotItem(
            symbol=symbol, size=9, brush=colour, pen=None, name=name if style == SOLID else None
        )
        line.setCacheMode(QGraphicsItem.CacheMode.DeviceCoordinateCache)
        self.addItem(line)
        self.addItem(points)
        return Trace(line, points)

    def cursor_line(self) -> pg.InfiniteLine:
        line = pg.InfiniteLine(pen=pg.mkPen(self.ink))
        self.addItem(line, ignoreBounds=True)
        return line

    def _take_colours(self) -> None:
        palette = QApplication.palette()
        self.ink, veil = palette.text().color(), palette.base().color()
        self.setBackground(veil)
        veil.setAlpha(200)
        self.legend.setBrush(veil)
        self.legend.setLabelTextColor(self.ink)
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(palette.mid().color())
            self.getAxis(side).setTextPen(self.ink)

    def _click(self, event: Any) -> None:
        box = self.getViewBox()
        inside = box.sceneBoundingRect().contains(event.scenePos())
        taken = event.isAccepted() and not isinstance(event.currentItem, pg.ScatterPlotItem)
        if inside and event.button() == Qt.MouseButton.LeftButton and not taken:
            self.clicked.emit(box.mapSceneToView(event.scenePos()))
