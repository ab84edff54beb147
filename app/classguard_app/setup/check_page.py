"""The check before a run: what was found, and the choices that it leaves to the user."""

from collections.abc import Sequence

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtWidgets import (
    QCompleter,
    QLineEdit,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidgetItem,
    QWidget,
)

from classguard.reports.setup_report import READING_HEADINGS, Overview
from classguard.runs.as_typed import as_text
from classguard.runs.preflight.findings import stop
from classguard_app.setup.crop_preview import CropPreview
from classguard_app.setup.finding_list import FindingList
from classguard_app.setup.label_matcher import LabelMatcher
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.cards import card
from classguard_app.widgets.fitted import FittedTable
from classguard_app.widgets.layouts import column, row, scrolling
from classguard_app.widgets.text import label, tip
from classguard_app.widgets.theme import GAP, SMALL, TITLE

LABEL_HEADINGS = "Label", "Class", "Images", "Right"  # short, to fit beside the pictures
MAPPED = 1  # the column that can be edited
TALLEST = 180  # pixels of a table, before it scrolls
UNTICKED = "Now tick what must not be missed."
BUSY = "Running. Queue adds another run."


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
        self.status, self.estimate = label(scale=TITLE, bold=True), label()
        self.findings, self.matcher = FindingList(), LabelMatcher()
        self.load = Button("Load and check", "Open the model and the data that the form names.")
        self.readings = FittedTable("Readings of the model", elastic=True)
        self.labels = FittedTable("Labels")
        self._editor = ClassEditor(self)
        self.labels.setItemDelegateForColumn(MAPPED, self._editor)
        self.crop = CropPreview()
        self.use_reading = Button("Use the selected one", "Put that reading in the form.")
        self.remember = Button(
            "Remember for this model", "Save the reading in use, and the class names, beside it."
        )
        self.readings.cellActivated.connect(self._choose_reading)
        self.readings.itemSelectionChanged.connect(
            lambda: self.use_reading.setEnabled(bool(self.readings.selectedItems()))
        )
        self.use_reading.setEnabled(False)
        self.use_reading.clicked.connect(lambda: self._choose_reading(self.readings.currentRow()))
        self.labels.itemChanged.connect(self._map)
        self.crop.fit.activated.connect(
            lambda: self.chose.emit({"fit": self.crop.fit.currentData()})
        )
        self._lay_out()

    def say(self, status: str, detail: str = "", problem: str = "", loadable: bool = False) -> None:
        """In place of a check. A `problem` gets its remedies, as a finding does."""
        self.status.setText(status)
        self.estimate.setText(detail)
        self.estimate.setVisible(bool(detail))
        self.findings.present([stop(problem)] if problem else [])
        self.load.setText("Try again" if problem else "Load and check")
        self.load.setVisible(loadable)
        self._details.hide()
        self.matcher.hide()

    def wait(self, status: str, usable: bool = False) -> None:
        """The last check stays in sight until the next one replaces it."""
        self.status.setText(status)
        self.estimate.setText("")
        self.load.hide()
        self.matcher.hide()
        for part in (self.findings, self._details):
            part.setEnabled(usable)

    def present(self, overview: Overview, has_job: bool) -> None:
        """Without a job, the check was of the model and the data alone."""
        self._overview, check = overview, overview.check
        self.status.setText(overview.headline if has_job or not check.passed else UNTICKED)
        self.estimate.setText(overview.estimate if has_job else "")
        self.estimate.setVisible(has_job)
        self.load.hide()
        self.findings.present(overview.findings)
        self._editor.names = check.info.class_names
        self._list_readings(overview)
        self.labels.fill(LABEL_HEADINGS, overview.labels, MAPPED, numbers_from=2)
        self._label_card.setVisible(bool(overview.labels))
        for table in (self.readings, self.labels):
            table.setFixedHeight(min(table.sizeHint().height(), TALLEST))
        self.crop.present(overview)
        self._details.show()
        self._details.setEnabled(True)

    def show_busy(self, busy: bool) -> None:
        """A run that is still loading must not leave "Ready to run" standing."""
        if self._overview is not None and self.status.text() in (self._overview.headline, BUSY):
            self.status.setText(BUSY if busy else self._overview.headline)

    def _list_readings(self, overview: Overview) -> None:
        """After a reading is chosen, the others stay listed so that the choice can be undone."""
        if self._ranked is None or not overview.narrows(self._ranked):
            self._ranked = overview
        rows = self._ranked.readings
        self.readings.fill(READING_HEADINGS, rows, numbers_from=1)
        self._reading_card.setVisible(len(rows) > 1)
        for line, (name, _) in enumerate(rows):
            font, cell = self.font(), self.readings.cell(line, 0)
            font.setBold(name == overview.reading)
            cell.setFont(font)
            cell.setToolTip(tip(name))

    def _lay_out(self) -> None:
        def hint(text: str) -> QWidget:
            return label(text, muted=True, scale=SMALL)

        self._label_card = card(
            self.labels,
            hint("“Right” is of a sample. Double-click a class, or press Enter, to change it."),
            (QWidget(), 1),
            title="Labels",
        )
        self._reading_card = card(
            self.readings,
            row((hint("The one in use is bold."), 1), self.use_reading, self.remember),
            title="Ways to read the model",
        )
        self._details, page = QWidget(), QWidget()
        pictures = row((card((self.crop, 1)), 1), (self._label_card, 1))
        column(pictures, self._reading_card, on=self._details, spacing=GAP)
        verdict = card(self.status, self.estimate, self.findings, row(self.load, (QWidget(), 1)))
        column(verdict, self.matcher, self._details, (QWidget(), 1), on=page, spacing=GAP)
        column(scrolling(page), on=self)

    def _choose_reading(self, line: int) -> None:
        if self._ranked is not None:
            chosen = self._ranked.choices[line]
            self.chose.emit({name: as_text(name, value) for name, value in chosen.items()})

    def _map(self, item: QTableWidgetItem) -> None:
        if self._overview is not None:
            self.mapped.emit(self._overview.labels[item.row()][0], item.text().strip())
