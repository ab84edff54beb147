"""Tables and tabs that take only the height that they need."""

from collections.abc import Sequence

from PySide6.QtCore import QSize
from PySide6.QtWidgets import QScrollArea, QSizePolicy, QTabWidget, QWidget

from classguard_app.widgets.tables import Table
from classguard_app.widgets.text import named


class FittedTable(Table):
    spare_lines = 0  # that it keeps room for
    _needed = QSize()

    def __init__(self, name: str, elastic: bool = False) -> None:
        super().__init__(name, elastic)
        self.horizontalScrollBar().rangeChanged.connect(self.updateGeometry)

    def fill(
        self,
        headings: Sequence[str],
        rows: Sequence[Sequence[str]],
        editable: int | None = None,
        numbers_from: int | None = None,
    ) -> None:
        super().fill(headings, rows, editable, numbers_from)
        lines = (len(rows) + self.spare_lines) * self.verticalHeader().defaultSectionSize()
        edges = 2 * self.frameWidth()
        height = self.horizontalHeader().sizeHint().height() + lines + edges
        if (needed := QSize(sum(self._widths) + edges, height)) != self._needed:
            self._needed = needed
            self.updateGeometry()

    def sizeHint(self) -> QSize:
        scrolls = self.horizontalScrollBar().maximum() > 0
        return self._needed + QSize(0, scrolls * self.horizontalScrollBar().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(0, min(self._needed.height(), super().minimumSizeHint().height()))


class Tabs(QTabWidget):
    def __init__(self, name: str, pages: dict[str, QWidget]) -> None:
        super().__init__(documentMode=True)
        named(named(self, name).tabBar(), name).setExpanding(False)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        for title, page in pages.items():
            self.setTabToolTip(self.addTab(page, title), page.toolTip())

    def offer(self, page: QWidget, offered: bool) -> None:
        if not offered and self.currentWidget() is page:
            self.setCurrentIndex(0)
        self.setTabVisible(self.indexOf(page), offered)

    def needed_height(self) -> int:
        """For the page on top."""
        page = self.currentWidget()
        page = (page.widget() if isinstance(page, QScrollArea) else None) or page
        wrapped = page.heightForWidth(self.width())
        height = wrapped if page.hasHeightForWidth() else page.sizeHint().height()
        return self.tabBar().sizeHint().height() + height
