"""The check before a run: what was found, and the choices that it leaves to the user."""

from collections.abc import Sequence

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSize, Qt, Signal
from PySide6.QtWidgets import (
    QAbstractItemView,
    QCompleter,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from classguard.reports.setup_report import LABEL_HEADINGS, READING_HEADINGS, Overview
from classguard.runs.settings import as_text
from classguard_app.setup.crop_preview import CropPreview
from classguard_app.setup.form_fields import where_to_set
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.tables import Table
from classguard_app.widgets.text import label, named, tip, with_fields

ICONS = {
    "note": QStyle.StandardPixmap.SP_DialogApplyButton,
    "warning": QStyle.StandardPixmap.SP_MessageBoxWarning,
    "stop": QStyle.StandardPixmap.SP_MessageBoxCritical,
}
MAPPED = 1  # the column that can be edited


class ClassEditor(QStyledItemDelegate):
    names: Sequence[str] = ()

    def createEditor(
        self,
        parent: QWidget,
        option: QStyleOptionViewItem,
        index: QModelIndex | QPersistentModelIndex,
    ) -> QWidget:
        editor = QLineEdit(parent, placeholderText="blank: unlabelled")
        completer = QCompleter(list(self.names), editor)
        completer.setCaseSensitivity(Qt.CaseSensitivity.CaseInsensitive)
        completer.setFilterMode(Qt.MatchFlag.MatchContains)
        editor.setCompleter(completer)
        return editor


class CheckPage(QWidget):
    chose = Signal(dict)  # settings, as they would be typed
    mapped = Signal(str, str)  # a label, and its class

    def __init__(self) -> None:
        super().__init__()
        self._overview: Overview | None = None
        self._ranked: Overview | None = None  # the one whose readings are listed
        self.status = label(scale=1.45, bold=True)
        self.findings = named(QListWidget(), "Findings")
        self.findings.setWordWrap(True)
        self.findings.setSpacing(4)
        self.findings.setIconSize(QSize(16, 16))
        self.findings.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.findings.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.where = label(muted=True)
        self.readings, self.labels = Table("Readings of the model", elastic=True), Table("Labels")
        self.labels.setToolTip(tip("Double-click a class to map the label to another."))
        self._editor = ClassEditor(self)
        self.labels.setItemDelegateForColumn(MAPPED, self._editor)
        self.crop = CropPreview()
        self.use_epsilons = QPushButton("Use the suggested ε")
        self.remember = QPushButton("Remember for this model")
        self.remember.setToolTip(
            tip("Save this reading of the model, and its class names, beside it.")
        )
        self.use_epsilons.setToolTip(tip("Put the sizes that suit this model in the form."))
        self.readings.cellActivated.connect(self._choose_reading)
        self.labels.itemChanged.connect(self._map)
        self.use_epsilons.clicked.connect(self._choose_epsilons)
        self.crop.fit.activated.connect(
            lambda: self.chose.emit({"fit": self.crop.fit.currentData()})
        )
        self._lay_out()

    def present(self, overview: Overview) -> None:
        self._overview, check = overview, overview.check
        self.status.setText(overview.headline)
        self.findings.clear()
        for finding in sorted(check.findings, key=lambda each: -list(ICONS).index(each.level)):
            icon = self.style().standardIcon(ICONS[finding.level])
            self.findings.addItem(QListWidgetItem(icon, with_fields(finding.text)))
        self._editor.names = check.info.class_names
        self.where.setText(where_to_set(repr(check)))
        self.where.setVisible(bool(self.where.text()))
        self._list_readings(overview)
        self.labels.fill(LABEL_HEADINGS, overview.labels, MAPPED, numbers_from=2)
        self.labels.setVisible(bool(overview.labels))
        self.use_epsilons.setEnabled(bool(check.forecast.epsilons))
        self.crop.present(overview)

    def _list_readings(self, overview: Overview) -> None:
        """After a reading is chosen, the others stay listed so that the choice can be undone."""
        if self._ranked is None or not overview.narrows(self._ranked):
            self._ranked = overview
        rows = self._ranked.readings
        self.readings.fill(READING_HEADINGS, rows, numbers_from=1)
        self.readings.setVisible(len(rows) > 1)
        for line, (name, _) in enumerate(rows):
            font, cell = self.font(), self.readings.cell(line, 0)
            font.setBold(name == overview.reading)
            cell.setFont(font)
            cell.setToolTip(tip(name, "Double-click, or press Enter, to use this reading."))

    def _lay_out(self) -> None:
        buttons = row(self.use_epsilons, self.remember)
        left = column((self.findings, 3), self.where, buttons, (self.readings, 2), spacing=6)
        right = column((self.crop, 2), (self.labels, 3), spacing=6)
        layout = QVBoxLayout(self)
        layout.addWidget(self.status)
        layout.addLayout(row((left, 3), (right, 2)), 1)

    def _choose_reading(self, line: int) -> None:
        if self._ranked is not None:
            chosen = self._ranked.choices[line]
            self.chose.emit({name: as_text(name, value) for name, value in chosen.items()})

    def _choose_epsilons(self) -> None:
        if self._overview is not None:
            self.chose.emit({"eps": as_text("eps", self._overview.check.forecast.epsilons)})

    def _map(self, item: QTableWidgetItem) -> None:
        if self._overview is not None:
            self.mapped.emit(self._overview.labels[item.row()][0], item.text().strip())
