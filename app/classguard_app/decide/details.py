"""What stands behind a recommendation: the price list, the other rules, slices and the promise."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFont, QKeyEvent
from PySide6.QtWidgets import QTabBar, QWidget

from classguard.reports.advice import Advice
from classguard.reports.documents.conclusion import CHOICE
from classguard.reports.prices import LABELS
from classguard.reports.slices import Slices
from classguard_app.decide.price_chart import PriceChart
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.widgets.layouts import Part, column, row
from classguard_app.widgets.tables import CHOOSING, Table
from classguard_app.widgets.text import chooser, label, named, with_fields
from classguard_app.widgets.theme import GAP, SMALL, TIGHT
from classguard_app.worker import LatestJob

TITLES = "Price list", "Rules side by side", "Slices", "The promise in full"
PRICES, RULES, SLICES, PROMISE = range(4)
HINT = "Choose a line to see its images in Results."


class WholeTable(Table):
    """It is as tall as its rows. The arrow keys only move, and a click or Enter chooses."""

    chosen = Signal(int)

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.cellClicked.connect(lambda line, _column: self.chosen.emit(line))

    def present(self, headings: list[str], rows: list[list[str]], numbers_from: int) -> None:
        self.fill(headings, rows, numbers_from=numbers_from)
        bars = self.horizontalHeader().sizeHint() + self.horizontalScrollBar().sizeHint()
        self.setFixedHeight(self.verticalHeader().length() + bars.height() + TIGHT)

    def embolden(self, lines: list[int]) -> None:
        font = QFont()  # whose size is left to the table
        for line in range(self.rowCount()):
            font.setBold(line in lines)
            self.cell(line, 0).setFont(font)
            self.cell(line, 1).setFont(font)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in CHOOSING and self.currentRow() >= 0:
            self.chosen.emit(self.currentRow())
        else:
            super().keyPressEvent(event)


class Details(QWidget):
    priced = Signal(int)  # a row of the price list was chosen
    sliced = Signal(str, str)  # a slice was: its column and its value

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._latest = session, LatestJob()
        self._about: tuple[OpenRun, Advice] | None = None
        self.found: Slices | None = None
        self.tabs = named(QTabBar(expanding=False), "Details")
        self.chart, self.prices = PriceChart(), WholeTable(TITLES[PRICES])
        self.rules, self.slices = WholeTable(TITLES[RULES]), WholeTable(TITLES[SLICES])
        self.by = chooser("Column", "A further column of the list of images.")
        self.notes, self.slice_notes = (label(scale=SMALL, muted=True) for _ in range(2))
        self.left_out, self.trial = label(), label(CHOICE, scale=SMALL, muted=True)
        self.promise, self._hint = label(), label(HINT, scale=SMALL, muted=True, wrap=False)
        self._hint.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._parts = [QWidget() for _ in TITLES]
        by = row(self.by, (label("Worst first, with 95% intervals", muted=True, wrap=False), 1))
        contents: tuple[tuple[Part, ...], ...] = (
            ((self.chart, 100), self.prices, self.notes),
            (self.rules, self.trial, self.left_out),
            (by, self.slices, self.slice_notes),
            (self.promise,),
        )
        for title, part, widgets in zip(TITLES, self._parts, contents, strict=True):
            self.tabs.addTab(title)
            column(*widgets, (QWidget(), 1), on=part, spacing=GAP)
        column(
            row(self.tabs, (self._hint, 1)),
            *((part, 1) for part in self._parts),
            on=self,
            spacing=GAP,
        )
        self.tabs.currentChanged.connect(self._turn)
        self.by.activated.connect(self._slice)
        self.chart.chosen.connect(self.priced)
        self.prices.chosen.connect(self.priced)
        self.slices.chosen.connect(self._choose_slice)

    @property
    def column(self) -> str | None:
        """The one whose slices the user has looked at."""
        return self.found.column if self.found else None

    def present(self, run: OpenRun, advice: Advice) -> None:
        self._about, wanted = (run, advice), self.by.currentText()
        if advice.prices:
            self.chart.present(advice)
            self.prices.present(advice.price_headings, advice.price_rows, LABELS)
            self.prices.embolden(advice.recommended_rows)
            self.notes.setText(with_fields("\n".join(advice.price_notes)))
        self.rules.present(advice.headings, advice.rows, 1)
        self.trial.setVisible(bool(advice.trials))
        self.left_out.setText(with_fields("\n".join(advice.left_out)))
        self.promise.setText(with_fields("\n\n".join(advice.meaning[not advice.affordable :])))
        self.by.clear()
        self.by.addItems(run.info.columns)
        self.by.setCurrentText(wanted)
        self.tabs.setTabEnabled(PRICES, bool(advice.prices))
        self.tabs.setTabEnabled(SLICES, bool(run.info.columns))
        self.tabs.setTabToolTip(SLICES, "By site, device or patient. It needs a list with columns.")
        if self.found and self.found.column not in run.info.columns:
            self.found = None
        self._turn()

    def _turn(self) -> None:
        place = self.tabs.currentIndex()
        for at, part in enumerate(self._parts):
            part.setVisible(at == place)
        self._hint.setText(HINT * (place in (PRICES, SLICES)))
        if place == SLICES:
            self._slice()

    def _slice(self) -> None:
        if self._about is None or not (by := self.by.currentText()):
            return
        run, advice = self._about
        self.slices.setEnabled(False)
        explain = partial(self._session.report, explain=self.slice_notes.setText)
        self._latest.replace(
            self._session.reader.call(
                lambda: advice.sliced(run.file.columns(), by).slices, self._take_slices, explain
            )
        )

    def _take_slices(self, found: Slices) -> None:
        self.found = found
        self.slices.present(found.headings, found.rows, 1)
        self.slices.setEnabled(True)
        self.slice_notes.setText(found.meaning)

    def _choose_slice(self, line: int) -> None:
        if self.found is not None:
            self.sliced.emit(self.found.column, self.found.slices[line].value)
