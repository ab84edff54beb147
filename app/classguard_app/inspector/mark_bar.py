"""Flagging an image, and its note."""

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLineEdit, QWidget

from classguard.runs.store.runfile import Mark
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.widgets.layouts import row
from classguard_app.widgets.text import button, named


class MarkBar(QWidget):
    def __init__(self, session: Session, flag: QAction) -> None:
        super().__init__()
        self._session, self._flag = session, flag
        self._image: tuple[OpenRun, int] | None = None
        self._seen = Mark()  # what the controls showed before the user's latest change
        self.note = named(
            QLineEdit(placeholderText="Note"),
            "Note",
            "Your words on this image. They are stored in the run.",
        )
        self.note.setMinimumWidth(70)
        row(button(flag), (self.note, 1), on=self, spacing=4)
        flag.triggered.connect(self.save)
        self.note.editingFinished.connect(self.save)
        session.merged.connect(lambda: self.present(self._image))
        self.present(None)

    def present(self, image: tuple[OpenRun, int] | None) -> None:
        self.save()
        self._image = image
        mark = Mark() if image is None else image[0].marks.get(image[1], Mark())
        self._seen = mark
        self._flag.setChecked(mark.flagged)
        self.note.setText(mark.note)
        for each in (self._flag, self.note):
            each.setEnabled(image is not None)

    def save(self) -> None:
        mark = Mark(self._flag.isChecked(), self.note.text().strip())
        seen, self._seen = self._seen, mark
        if self._image is not None and mark != seen:
            self._session.mark(*self._image, mark, seen)
