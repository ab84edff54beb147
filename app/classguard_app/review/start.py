"""Choosing a guard and a folder, or a review to go on with."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QListWidget, QListWidgetItem, QWidget

from classguard.guard.kept_reviews import Standing, delete_review, kept_reviews
from classguard.guard.reasons import guard_text
from classguard_app import dialogs
from classguard_app.decide.guards import GuardChooser, Guards
from classguard_app.session import Session
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.cards import card
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.text import label, named, tip
from classguard_app.widgets.theme import PAD, TITLE, WIDE
from classguard_app.worker import LatestJob

WIDTH = 720
INTRODUCTION = (
    "The guard flags or accepts most images, and sends the doubtful ones here for you to decide. "
    "Your files are only read: none is moved or changed."
)
DELETING = "Delete this review, with its verdicts? The folder’s images stay as they are."


class Start(QWidget):
    resumed = Signal(Path)

    def __init__(self, session: Session, guards: Guards) -> None:
        super().__init__()
        self._session, self._latest = session, LatestJob()
        self._kept: list[Standing] = []
        self.guard = GuardChooser(guards)
        self.folder = Button(
            "Choose a folder…",
            "Of new images. They need no labels.",
            "folder-open-outline",
            "primary",
        )
        self.demo = Button(
            "Use the demo’s images", "Some of those that the run has seen, as files."
        )
        self.list = named(QListWidget(), "Earlier reviews")
        self.list.setSpacing(2)
        self.list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.go_on = Button("Go on", "Open it where you left off.")
        self.delete = Button("Delete…", "It holds copies of the images that were sent to review.")
        buttons = row(self.go_on, self.delete, (QWidget(), 1))
        self._earlier = card((self.list, 1), buttons, title="Earlier reviews")
        self._earlier.hide()
        new = card(self.guard, row(self.folder, self.demo, (QWidget(), 1)), title="Guard")
        title = label("Review a folder of new images", scale=TITLE, bold=True)
        parts = title, label(INTRODUCTION, muted=True), new, self._earlier, (QWidget(), 1)
        column(*parts, on=(middle := QWidget()), spacing=PAD).setContentsMargins(0, WIDE, 0, 0)
        middle.setMaximumWidth(WIDTH)
        row((QWidget(), 0), (middle, 1), (QWidget(), 0), on=self)
        self.guard.chosen.connect(self._enable)
        self.go_on.clicked.connect(self._resume)
        self.list.activated.connect(self._resume)
        self.delete.clicked.connect(self._delete)
        self._enable()

    def showEvent(self, _event: QShowEvent) -> None:
        self._read()

    def _enable(self) -> None:
        source = self.guard.source
        self.folder.setEnabled(source is not None)
        self.demo.setVisible(bool(source and source.stored.info.settings.model.startswith("demo:")))

    def _read(self) -> None:
        self._latest.replace(
            self._session.reader.call(kept_reviews, self._list, self._session.report)
        )

    def _list(self, kept: list[Standing]) -> None:
        self._kept = kept
        self.list.clear()
        for each in kept:
            text = f"{each.folder.name}: {each}\n{guard_text(each.guard)}"
            QListWidgetItem(text, self.list).setToolTip(tip(str(each.folder)))
        self.list.setCurrentRow(0)
        line = self.list.sizeHintForRow(0) + 2 * self.list.spacing()
        self.list.setMaximumHeight(len(kept) * line + PAD)
        self._earlier.setVisible(bool(kept))

    def _resume(self) -> None:
        if (place := self.list.currentRow()) >= 0:
            self.resumed.emit(self._kept[place].path)

    def _delete(self) -> None:
        if (place := self.list.currentRow()) >= 0 and dialogs.confirm(self, "Delete", DELETING):
            path = self._kept[place].path

            def delete() -> Path:
                delete_review(path)
                return path

            self._session.reader.call(delete, lambda _: self._read(), self._session.report)
