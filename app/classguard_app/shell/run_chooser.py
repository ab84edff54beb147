"""The name of the run on screen, which opens the list of runs."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QPushButton, QWidget

from classguard.reports.table import subject
from classguard_app import dialogs
from classguard_app.open_run import OpenRun
from classguard_app.run_files import discard_run, rename_run
from classguard_app.runner import QueuedRun, Runner
from classguard_app.session import Session
from classguard_app.shell.run_list import RunList
from classguard_app.widgets.buttons import Button, action
from classguard_app.widgets.cards import card
from classguard_app.widgets.icons import icon
from classguard_app.widgets.layouts import row
from classguard_app.widgets.text import label, named
from classguard_app.widgets.theme import TIGHT

WIDEST, LIST_SIZE = 220, (480, 270)
HINT = "Tick a second run (Space) to see which is better for your goal."


class RunChooser(QPushButton):
    def __init__(self, session: Session, runner: Runner) -> None:
        super().__init__(icon("chevron-down"), "")
        named(self, "Runs", "Choose, compare, name or delete runs.", "Ctrl+L")
        self._session, self._runner = session, runner
        self.list = RunList(session, runner)
        self.rename = action(self.list, "Rename…", "Name the run.", "F2", "pencil-outline")
        self.remove = action(
            self.list, "Close", "Take it off this list. A run’s file stays.", "Del", "close"
        )
        self.delete = action(
            self.list, "Delete…", "Delete the run’s file.", "Shift+Del", "trash-can-outline"
        )
        buttons = Button.of(self.rename), Button.of(self.remove), (QWidget(), 1)
        footer = row(*buttons, Button.of(self.delete))
        self.popup = card((self.list, 1), label(HINT, muted=True), footer)
        self.popup.setParent(self, Qt.WindowType.Popup)
        self.popup.resize(*LIST_SIZE)
        self.clicked.connect(self.open)
        self.rename.triggered.connect(self._rename)
        self.remove.triggered.connect(self._remove)
        self.delete.triggered.connect(self._delete)
        for signal in (session.listed, runner.changed, self.list.itemSelectionChanged):
            signal.connect(self._update)
        self._update()

    def open(self) -> None:
        corner = QPoint(self.width() - self.popup.width(), self.height() + TIGHT)
        self.popup.move(self.mapToGlobal(corner))
        self.popup.show()
        self.list.reveal()
        self.list.setFocus()

    def _update(self) -> None:
        session, queued, entry = self._session, len(self._runner.queue), self.list.entry
        title = session.current.title if session.current else "No run yet"
        title = self.fontMetrics().elidedText(title, Qt.TextElideMode.ElideMiddle, WIDEST)
        self.setText(title.replace("&", "&&") + (f" · {queued} queued" if queued else ""))
        self.setEnabled(bool(session.current or queued))
        self.rename.setEnabled(isinstance(entry, OpenRun))
        self.remove.setEnabled(isinstance(entry, QueuedRun) or self._idle(entry))
        self.delete.setEnabled(self._idle(entry))

    def _idle(self, entry: object) -> bool:
        """A job that is not itself a run, such as an audit, may be writing to any of them."""
        live = self._session.live
        unsure = self._runner.busy and live is None
        return isinstance(entry, OpenRun) and entry is not live and not unsure

    def _rename(self) -> None:
        if isinstance(run := self.list.entry, OpenRun):
            self.popup.hide()
            if (name := dialogs.ask_name(self, run.name or run.info.model_title)) is not None:
                rename_run(self._session, run, name)

    def _remove(self) -> None:
        if isinstance(entry := self.list.entry, QueuedRun):
            self._runner.remove(entry)
        elif entry is not None:
            self._session.close(entry)

    def _delete(self) -> None:
        if isinstance(run := self.list.entry, OpenRun):
            self.popup.hide()
            text = (
                f"Delete {run.title}?\n\n{subject(run.info)}\n{run.file.path}\n\n"
                "Its results, stars and notes cannot be brought back. Your model, your data and "
                "any saved guard stay as they are."
            )
            if dialogs.confirm(self, "Delete", text) and self._idle(run):
                discard_run(self._session, run)
