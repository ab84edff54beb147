"""Starring, annotating, relabelling and exporting the images that are selected."""

from pathlib import Path

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLineEdit, QToolButton, QWidget

from classguard.errors import InputError
from classguard.reports.selection import export_selection
from classguard.runs.store.runfile import UNMARKED, Mark
from classguard.steps import Steps
from classguard_app import dialogs
from classguard_app.open_run import OpenRun
from classguard_app.results.label_menu import LabelMenu
from classguard_app.results.run_grid import RunGrid
from classguard_app.run_files import mark_image
from classguard_app.session import Session
from classguard_app.widgets.buttons import action
from classguard_app.widgets.layouts import row
from classguard_app.widgets.text import button, label, named, tip
from classguard_app.widgets.theme import TIGHT

MOST_MARKED = 1000  # at once


class MarkBar(QWidget):
    def __init__(self, session: Session, grid: RunGrid, star: QAction, page: QWidget) -> None:
        super().__init__()
        self._session, self._grid, self._star = session, grid, star
        self._run: OpenRun | None = None
        self._images: list[int] = []
        self._seen = UNMARKED  # what the controls showed before the user's latest change
        self.count = label(wrap=False, bold=True)
        self.note = named(
            QLineEdit(placeholderText="Note"),
            "Note",
            "Your words on the selected images. They are stored in the run.",
        )
        self.note.setMinimumWidth(70)
        self.export = action(
            page,
            "Export the selected images…",
            "Their pictures and their records, in a new folder.",
            picture="tray-arrow-up",
        )
        self.labels = LabelMenu(session, grid, page)
        self.labels.menuAction().setToolTip(tip("Correct or exclude the selected images' labels."))
        relabel = button(self.labels.menuAction())
        relabel.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        controls = button(star), (self.note, 1), relabel, button(self.export)
        row(self.count, *controls, on=self, spacing=TIGHT)
        star.triggered.connect(self.save)
        self.note.editingFinished.connect(self.save)
        self.export.triggered.connect(self._export)
        session.merged.connect(self._follow)
        for signal in (grid.picked, grid.chosen):
            signal.connect(self._follow)
        self._follow()

    def save(self) -> None:
        """A note on several images is added to the note that each has."""
        mark = Mark(self._star.isChecked(), self.note.text().strip())
        seen, self._seen = self._seen, mark
        if (run := self._run) is None or mark == seen:
            return
        if len(self._images) > MOST_MARKED:
            message = f"Up to {MOST_MARKED:,} images can be marked at once; select fewer."
            self._session.failed.emit(InputError(message))
            self._show(seen)
            return
        with QSignalBlocker(self._session):  # or the grid would be filtered for each image
            for index in self._images:
                mark_image(self._session, run, index, mark, seen)
        self._session.filtered.emit()

    def _follow(self) -> None:
        self.save()
        self._run = run = self._session.current
        self._images = run.records.index[self._grid.targets()].tolist() if run else []
        marks = [run.marks.get(each, UNMARKED) for each in self._images[:MOST_MARKED] if run]
        notes = {each.note for each in marks}
        starred = bool(marks) and all(each.flagged for each in marks)
        self._show(Mark(starred, notes.pop() if len(notes) == 1 else ""))
        self.count.setText(f"{len(self._images):,} selected")
        self.count.fit_to(f"{self.count.text()} ")
        self.count.setVisible(len(self._images) > 1)
        for each in (self._star, self.note, self.export):
            each.setEnabled(bool(self._images))

    def _show(self, mark: Mark) -> None:
        self._seen = mark
        self._star.setChecked(mark.flagged)
        self.note.setText(mark.note)

    def _export(self) -> None:
        self.save()
        session, run, rows = self._session, self._session.on_screen, self._grid.targets()
        records, attack = run.records, run.attack

        def write(folder: Path) -> Steps[None]:
            session.unsaved.save()  # the reader takes this job ahead of the marks that wait
            return export_selection(run.file, records.take(rows), attack, folder)

        if folder := dialogs.ask_new_file(self, "Export to a new folder", "images"):
            session.write(folder, write)
