"""Tables of text, which copy into a spreadsheet."""

import csv
import io
from collections.abc import Sequence

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import (
    QAction,
    QFont,
    QFontMetrics,
    QGuiApplication,
    QKeyEvent,
    QKeySequence,
    QResizeEvent,
)
from PySide6.QtWidgets import QAbstractItemView, QTableWidget, QTableWidgetItem

from classguard.reports.spreadsheets import inert
from classguard_app.widgets.theme import SMALL

LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter
PADDING, LEAST_PADDING = 10, 7
SCALES = 1, SMALL, SMALL**2  # of the type, which shrinks before a table scrolls sideways
CHOOSING = Qt.Key.Key_Return, Qt.Key.Key_Enter, Qt.Key.Key_Space


class Table(QTableWidget):
    picked = Signal(int, int)  # by a click, the arrow keys, Enter or Space

    def __init__(self, name: str, elastic: bool = False) -> None:
        """An `elastic` first column takes the room that is left, and may be cut short."""
        super().__init__()
        self._elastic = elastic
        self._fonts = [QFont(self.font()) for _ in SCALES]
        for font, scale in zip(self._fonts, SCALES, strict=True):
            font.setPointSizeF(scale * font.pointSizeF())
        self._longest: list[str] = []  # the widest text that each column has had
        self._widths: list[int] = []  # that they need in the usual type
        self.setAccessibleName(name)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setTabKeyNavigation(False)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.set_lines(1)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setSectionsClickable(False)
        self.horizontalHeader().setMinimumSectionSize(1)
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.copy = QAction("Copy the table", self)
        self.copy.setShortcut(QKeySequence.StandardKey.Copy)
        self.copy.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
        self.copy.triggered.connect(self._copy)
        self.addAction(self.copy)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.cellClicked.connect(self.picked)
        self._form: object = None
        self._texts: list[Sequence[str]] = []  # the headings first

    def set_lines(self, lines: float) -> None:
        height = QFontMetrics(self._fonts[0]).height()
        self.verticalHeader().setDefaultSectionSize(round(lines * height) + 6)

    def cell(self, line: int, column: int) -> QTableWidgetItem:
        item = self.item(line, column)
        assert item is not None
        return item

    def fill(
        self,
        headings: Sequence[str],
        rows: Sequence[Sequence[str]],
        editable: int | None = None,
        numbers_from: int | None = None,
    ) -> None:
        """Only the cells whose text changes are updated."""
        self.blockSignals(True)
        sides = [
            LEFT if numbers_from is None or at < numbers_from else RIGHT
            for at in range(len(headings))
        ]
        if (form := (list(headings), editable, numbers_from)) != self._form:
            self._form, self._texts = form, []
            self._longest, self._widths = [""] * len(headings), []
            self.setRowCount(0)
            self.setColumnCount(len(headings))
            for column, title in enumerate(headings):
                item = QTableWidgetItem(title)
                item.setTextAlignment(sides[column])
                self.setHorizontalHeaderItem(column, item)
        before, self._texts = self._texts[1:], [headings, *rows]
        self.setRowCount(len(rows))
        for line, row in enumerate(rows):
            for column, text in enumerate(row):
                if line >= len(before):
                    item = QTableWidgetItem(text)
                    item.setTextAlignment(sides[column])
                    if column != editable:
                        item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
                    self.setItem(line, column, item)
                elif text != before[line][column] or column == editable:
                    self.cell(line, column).setText(text)
        self.blockSignals(False)
        self._measure()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._spread()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        before = self.currentIndex()
        chosen = event.key() in CHOOSING and before.isValid()
        if chosen and Qt.ItemFlag.ItemIsEditable in before.flags():
            if self.state() != QAbstractItemView.State.EditingState:  # or this Enter ends the edit
                self.edit(before)
            return
        super().keyPressEvent(event)
        if chosen or self.currentIndex() != before:
            self.picked.emit(self.currentRow(), self.currentColumn())

    def _measure(self) -> None:
        """Columns only grow, so that they stay still while their figures change."""
        advance = QFontMetrics(self._fonts[0]).horizontalAdvance
        longest = [
            max(before, texts[0], max("\n".join(texts).split("\n"), key=len), key=advance)
            for before, texts in zip(self._longest, zip(*self._texts, strict=True), strict=True)
        ]
        if longest != self._longest or not self._widths:
            self._longest, self._widths = longest, [advance(text) + PADDING for text in longest]
            self._spread()

    def _spread(self) -> None:
        room, widths, font = self.viewport().width(), self._widths, self._fonts[0]
        for smaller in () if self._elastic else self._fonts:
            if sum(widths) > room:
                font, advance = smaller, QFontMetrics(smaller).horizontalAdvance
                widths = [advance(text) + LEAST_PADDING for text in self._longest]
        if font.pointSizeF() != self.font().pointSizeF():
            for part in (self, header := self.horizontalHeader(), header.viewport()):
                part.setFont(font)
        spare = room - sum(widths)
        for column, width in enumerate(widths):
            extra = spare * (column == 0) if self._elastic else max(0, spare) // len(widths)
            self.setColumnWidth(column, max(PADDING, width + extra))

    def _copy(self) -> None:
        text = io.StringIO()
        csv.writer(text, "excel-tab", lineterminator="\n").writerows(
            map(inert, row) for row in self._texts
        )
        QGuiApplication.clipboard().setText(text.getvalue())
