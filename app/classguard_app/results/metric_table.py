"""The paper's table, live: as a list, or as a heat map of one metric."""

from PySide6.QtCore import QEvent, QItemSelectionModel
from PySide6.QtGui import QColor, QHelpEvent
from PySide6.QtWidgets import QAbstractItemView, QCheckBox, QToolTip, QWidget

from classguard.colours import GREY, SKY
from classguard.protection.groups import Group
from classguard.protection.metrics import SHARES
from classguard.reports.comparison import Entry, Sheet, all_columns, as_list, as_matrix
from classguard.reports.table import Column, columns
from classguard_app.session import Session
from classguard_app.widgets.fitted import FittedTable
from classguard_app.widgets.layouts import row
from classguard_app.widgets.text import chooser, named, tip
from classguard_app.widgets.theme import set_look
from classguard_app.widgets.view_updater import ViewUpdater


class MetricTable(FittedTable):
    """Choosing a figure sets the attack and level of every other view, and shows its images."""

    def __init__(self, session: Session) -> None:
        super().__init__("Metrics")
        self._session, self.sheet = session, Sheet([], [])
        self._entries: list[Entry] = []
        self._shades: dict[tuple[int, int], int] = {}
        self.mode = chooser(
            "Kind of table",
            "Every metric in a list, or one as a heat map of condition against level.",
        )
        self.intervals = named(
            QCheckBox("Intervals"), "Intervals", "Show each share's 95% confidence interval."
        )
        self.controls = QWidget()
        row(self.mode, self.intervals, (QWidget(), 1), on=self.controls)
        self.picked.connect(self._choose)
        updater = ViewUpdater(self, session, self._build, self._gather, self._write)
        self.mode.activated.connect(lambda: updater.redo())
        self.intervals.toggled.connect(lambda: updater.redo())

    def viewportEvent(self, event: QEvent) -> bool:
        if not isinstance(event, QHelpEvent) or not (at := self.indexAt(event.pos())).isValid():
            return super().viewportEvent(event)
        spot, meaning = self.sheet.lines[at.row()][at.column()], self.sheet.headings[at.column()][1]
        counts = spot.column.interval(spot.entry.row) if spot.entry and spot.column else ""
        QToolTip.showText(event.globalPos(), tip(meaning, counts), self)
        return True

    def _build(self) -> None:
        self._gather()
        chosen = self.mode.currentText()
        self.mode.clear()
        self.mode.addItem("List")
        for column in all_columns(self._entries):
            if column.key in SHARES:
                self.mode.addItem(f"Heat map: {column.title.removesuffix(' %')}", column)
        self.mode.setCurrentIndex(max(0, self.mode.findText(chosen)))
        behaviours = QAbstractItemView.SelectionBehavior
        self.setSelectionBehavior(
            behaviours.SelectItems if self.mode.currentIndex() else behaviours.SelectRows
        )
        set_look(self, "shaded" if self.mode.currentIndex() else "")
        self.set_lines(1 + self.intervals.isChecked())
        self.fill([], [])
        self.setCurrentCell(-1, -1)
        self._shades = {}

    def _gather(self) -> None:
        self._entries = [
            Entry(run.letter, attack, each, metrics)
            for run in self._session.side_by_side
            for metrics in [columns(run.info, run.rule)]
            for attack, drawn in enumerate(run.figures.attacks)
            for each in drawn.rows
        ]

    def _write(self) -> None:
        run, fresh = self._session.on_screen, not self.columnCount()
        heated: Column | None = self.mode.currentData()
        slid = Entry(run.letter, run.attack, run.row, columns(run.info, run.rule))
        unlisted = [] if run.level in run.rule.scale.listed else [slid]
        self.sheet = sheet = (
            as_matrix(self._entries, heated) if heated else as_list(self._entries + unlisted)
        )
        intervals = self.intervals.isChecked()
        texts = [[spot.text(intervals) for spot in line] for line in sheet.lines]
        self.spare_lines = not (heated or unlisted or run.rule.scale.snaps)  # for the slider's row
        self.fill([title for title, _ in sheet.headings], texts, numbers_from=1)
        self._shade(heated is not None)
        if fresh:
            self._explain_columns()
        self._highlight()

    def _explain_columns(self) -> None:
        for column, (_, meaning) in enumerate(self.sheet.headings):
            if (item := self.horizontalHeaderItem(column)) is not None:
                item.setToolTip(tip(meaning))

    def _shade(self, heat: bool) -> None:
        """Shade a heat map by value, or in a list the rows without protection."""
        spots = {
            (line, column): spot
            for line, spots in enumerate(self.sheet.lines)
            for column, spot in enumerate(spots)
        }
        if heat:
            values = {at: spot.value for at, spot in spots.items() if spot.value is not None}
            low, high = min(values.values(), default=0), max(values.values(), default=0)
            shades = {
                at: 15 + round(165 * (value - low) / (high - low or 1))
                for at, value in values.items()
            }
        else:
            shades = {
                at: 35 for at, spot in spots.items() if spot.entry and spot.entry.row.level is None
            }
        for at in spots:
            if shades.get(at) != self._shades.get(at):
                colour = QColor(SKY if heat else GREY)
                colour.setAlpha(shades.get(at, 0))
                self.cell(*at).setBackground(colour)
        self._shades = shades

    def _highlight(self) -> None:
        run = self._session.on_screen
        wanted = run.letter, run.attack, None if run.filter.unprotected else run.level
        for line, spots in enumerate(self.sheet.lines):
            places = [
                column
                for column, spot in enumerate(spots)
                if (each := spot.entry) and (each.run, each.attack, each.row.level) == wanted
            ]
            if places:
                current = self.currentRow(), self.currentColumn()
                default = places[-1 if self.mode.currentIndex() else 0]
                column = current[1] if current[1] in places else default
                if (line, column) != current or not self.selectedIndexes():
                    flags = QItemSelectionModel.SelectionFlag
                    extent = flags.NoUpdate if self.mode.currentIndex() else flags.Rows
                    self.setCurrentCell(line, column, flags.ClearAndSelect | extent)
                    self.scrollToItem(self.cell(line, column))
                return
        self.clearSelection()

    def _choose(self, line: int, column: int) -> None:
        session, spot = self._session, self.sheet.lines[line][column]
        runs = {each.letter: each for each in session.side_by_side}
        if (entry := spot.entry) is None or (run := runs.get(entry.run)) is None:
            return
        if run is not session.current:
            session.pick(run)
        without = entry.row.level is None
        group = spot.column.group if spot.column else Group.MISSED if without else Group.HELD
        session.select(entry.row.level, entry.attack, unprotected=without)
        session.focus_on(group=group, unprotected=without)
