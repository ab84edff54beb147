"""The paper's table, live."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from classguard.reports.table import Row, columns, protection_label, table
from classguard_app.session import Session
from classguard_app.views.tables import RIGHT
from classguard_app.views.text import tip


class MetricTable(QTableWidget):
    """Choosing a row sets the attack and ε of every other view."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setAccessibleName("Metrics")
        self.setShowGrid(False)
        self.setWordWrap(False)
        self._session = session
        self._rows: list[Row] = []
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setTabKeyNavigation(False)
        self.verticalHeader().hide()
        self.verticalHeader().setMinimumSectionSize(1)
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 6)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setMinimumSectionSize(
            self.fontMetrics().horizontalAdvance("Caught %")
        )
        self.itemSelectionChanged.connect(self._choose)
        session.opened.connect(self._build)
        session.ruled.connect(self._build)
        session.recorded.connect(self._fill)
        session.selected.connect(self._highlight)

    def _build(self) -> None:
        shown = self._session.on_screen
        self._rows, metrics = (
            table(shown.info, shown.records, shown.rule),
            columns(shown.info, shown.rule),
        )
        headers = [("Attack", "What the images went through first."), ("ε", "The protection size.")]
        headers += [(column.title, column.meaning) for column in metrics]
        self.blockSignals(True)
        self.setRowCount(len(self._rows))
        self.setColumnCount(len(headers))
        for column, (title, meaning) in enumerate(headers):
            header = QTableWidgetItem(title)
            header.setToolTip(tip(meaning))
            header.setTextAlignment(RIGHT if column else Qt.AlignmentFlag.AlignVCenter)
            self.setHorizontalHeaderItem(column, header)
        for line, row in enumerate(self._rows):
            texts = [str(row.attack), protection_label(row), *[""] * len(metrics)]
            for column, text in enumerate(texts):
                item = QTableWidgetItem(text)
                if column:
                    item.setTextAlignment(RIGHT)
                if row.eps is None:
                    item.setBackground(self.palette().window())
                self.setItem(line, column, item)
        self.blockSignals(False)
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Interactive)
        self.resizeColumnToContents(0)
        self._fill()
        self._highlight()

    def _fill(self) -> None:
        shown = self._session.on_screen
        self._rows = table(shown.info, shown.records, shown.rule)
        for place, column in enumerate(columns(shown.info, shown.rule), 2):
            for line, row in enumerate(self._rows):
                if (item := self.item(line, place)) is not None:
                    item.setText(column.text(row))
                    item.setToolTip(tip(column.interval(row) or column.meaning))

    def _choose(self) -> None:
        if (shown := self._session.shown) is not None and (items := self.selectedItems()):
            row = self._rows[items[0].row()]
            self._session.select(row.eps, shown.info.settings.attacks.index(row.attack))

    def _highlight(self) -> None:
        shown = self._session.on_screen
        attack = shown.info.settings.attacks[shown.attack]
        keys = [(row.attack, row.eps) for row in self._rows]
        if self.hasFocus() and self.selectedItems() and keys[self.currentRow()] == (attack, None):
            return  # the arrow keys must be able to pass over a "without" row
        self.blockSignals(True)
        if (attack, shown.eps) in keys:
            self.selectRow(keys.index((attack, shown.eps)))
        else:
            self.clearSelection()
        self.blockSignals(False)
