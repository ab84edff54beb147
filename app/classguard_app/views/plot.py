"""The look that every plot shares."""

import pyqtgraph as pg
from PySide6.QtWidgets import QApplication


class Plot(pg.PlotWidget):  # type: ignore[misc]
    def __init__(self, name: str, legend_offset: tuple[int, int]) -> None:
        palette = QApplication.palette()
        super().__init__(background=palette.base().color(), enableMenu=False)
        self.setAccessibleName(name)
        self.ink = palette.text().color()
        for side in ("left", "bottom"):
            self.getAxis(side).setPen(palette.mid().color())
            self.getAxis(side).setTextPen(self.ink)
            self.getAxis(side).enableAutoSIPrefix(False)
        self.getPlotItem().layout.setContentsMargins(4, 10, 12, 4)
        self.showGrid(x=True, y=True, alpha=0.25)
        self.addLegend(offset=legend_offset, labelTextColor=self.ink, verticalSpacing=-6)
