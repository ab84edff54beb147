"""Certified accuracy, live: its table beside its curves."""

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QHeaderView, QVBoxLayout, QWidget

from classguard.reports.certified import (
    about_protection,
    certified_table,
    chart_sizes,
    chart_title,
    guarantees,
    series,
)
from classguard.sizes import NORM_SYMBOLS
from classguard_app.session import Session
from classguard_app.views.colours import SERIES
from classguard_app.views.plot import Plot
from classguard_app.views.tables import fill, plain_table
from classguard_app.views.text import label, named

STYLES = {
    "smoothed": Qt.PenStyle.SolidLine,
    "envelope": Qt.PenStyle.DotLine,
    "bound": Qt.PenStyle.DashDotLine,
    "search": Qt.PenStyle.DashLine,
}


class CertifiedPage(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._lines: dict[str, tuple[pg.PlotCurveItem, pg.ScatterPlotItem]] = {}
        self.chart = named(QComboBox(), "What is certified")
        self.table, self.notes = plain_table(["Certified accuracy"]), label(muted=True)
        self.plot = Plot("Certified accuracy against the radius", legend_offset=(-8, 8))
        self.plot.setLimits(xMin=0, yMin=-3, yMax=103)
        self.plot.setLabel("left", "Certified, %")
        self._cursor = pg.InfiniteLine(pen=pg.mkPen(self.plot.ink))
        left, both = QVBoxLayout(), QHBoxLayout(self)
        for widget in (self.chart, self.table, self.notes):
            left.addWidget(widget, widget is self.table)
        both.setContentsMargins(0, 0, 0, 0)
        both.addLayout(left, 11)
        both.addWidget(self.plot, 9)
        self.chart.activated.connect(self._start_over)
        session.opened.connect(self._build)
        session.recorded.connect(self._draw)
        session.selected.connect(self._draw)

    def _build(self) -> None:
        info = self._session.on_screen.info
        self.chart.clear()
        for protection in about_protection(info):
            self.chart.addItem(f"{chart_title(info, protection)}, %", protection)
        unit = ", in 1/255" if info.settings.norm == "linf" else ""
        self.plot.setLabel("bottom", f"{NORM_SYMBOLS[info.settings.norm]} radius{unit}")
        self._start_over()

    def _start_over(self) -> None:
        self.plot.clear()
        self._lines.clear()
        self.plot.addItem(self._cursor, ignoreBounds=True)
        self.plot.setYRange(0, 100)
        self.plot.enableAutoRange(x=True)
        self._draw()

    def _draw(self) -> None:
        if not self.chart.count():
            return
        shown = self._session.on_screen
        about, settings = (
            (shown.info, shown.records, shown.attack, self.chart.currentData()),
            shown.info.settings,
        )
        headings, rows = certified_table(*about)
        self.table.setColumnCount(len(headings))
        self.table.setHorizontalHeaderLabels(headings)
        self.table.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        fill(self.table, rows, numbers_from=1)
        self.notes.setText(" ".join(guarantees(shown.info, shown.records)))
        sizes, scale = chart_sizes(shown.info), 255 if settings.norm == "linf" else 1
        found = series(*about, sizes)
        if [each.title for each in found] != list(self._lines) and self._lines:
            self._start_over()
            return
        for place, each in enumerate(found):
            if each.title not in self._lines:
                self._add_line(each.title, place, each.kind)
            line, points = self._lines[each.title]
            known = np.isfinite(each.values)
            listed = known & np.isin(sizes, settings.sizes) & (each.kind != "envelope")
            line.setData(scale * sizes[known], 100 * each.values[known])
            points.setData(scale * sizes[listed], 100 * each.values[listed])
        self._cursor.setValue(scale * shown.eps)

    def _add_line(self, title: str, place: int, kind: str) -> None:
        colour, symbol = SERIES[place % len(SERIES)]
        pen = pg.mkPen(self.plot.ink if kind == "envelope" else colour, width=2, style=STYLES[kind])
        line = pg.PlotCurveItem(pen=pen, antialias=True, name=None if kind == "smoothed" else title)
        points = pg.ScatterPlotItem(
            symbol=symbol,
            size=9,
            brush=colour,
            pen=None,
            name=title if kind == "smoothed" else None,
        )
        self.plot.addItem(line)
        self.plot.addItem(points)
        self._lines[title] = line, points
