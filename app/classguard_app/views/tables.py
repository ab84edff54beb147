"""Small tables of text."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QHeaderView, QTableWidget, QTableWidgetItem

from classguard_app.views.text import named

RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def plain_table(headings: Sequence[str]) -> QTableWidget:
    table = named(QTableWidget(0, len(headings)), headings[0])
    table.setHorizontalHeaderLabels(list(headings))
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setAlternatingRowColors(True)
    table.setTabKeyNavigation(False)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + 8)
    header = table.horizontalHeader()
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
    header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    header.setSectionResizeMode(len(headings) - 1, QHeaderView.ResizeMode.Fixed)
    return table


def fill(
    table: QTableWidget,
    rows: Sequence[Sequence[str]],
    editable: int | None = None,
    numbers_from: int | None = None,
) -> None:
    table.blockSignals(True)
    table.setRowCount(len(rows))
    for line, row in enumerate(rows):
        for column, text in enumerate(row):
            item = QTableWidgetItem(text)
            if column != editable:
                item.setFlags(item.flags() & ~Qt.ItemFlag.ItemIsEditable)
            if numbers_from is not None and column >= numbers_from:
                item.setTextAlignment(RIGHT)
            table.setItem(line, column, item)
    table.blockSignals(False)
