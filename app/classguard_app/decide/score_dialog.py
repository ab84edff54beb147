"""Measuring a guard on new labelled images."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QDialog, QWidget

from classguard.guard.scoring import Score, score_guard
from classguard.protection.metrics import Proportion
from classguard_app import dialogs
from classguard_app.decide.guards import GuardChooser, Guards, GuardTask
from classguard_app.runner import Runner
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.cards import CountTile
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.notices import Notice
from classguard_app.widgets.text import label, with_fields
from classguard_app.widgets.theme import PAD, WIDE

INTRODUCTION = (
    "Does the promise hold on images that the guard has never seen? Give a folder with a subfolder "
    "for each class, or a list with labels."
)


class ScoreDialog(QDialog):
    def __init__(self, parent: QWidget, runner: Runner, guards: Guards) -> None:
        super().__init__(parent)
        self.setWindowTitle("Score a guard")
        self.setMinimumWidth(620)
        self.guard, self.task = GuardChooser(guards), GuardTask(runner)
        self.folder = Button("Choose a folder…", "", "folder-open-outline", "primary")
        self.list = Button("Choose a list…", "Or any other data file that a run takes.")
        self.missed, self.load = CountTile("missed", "accent"), CountTile("review", "warning")
        self.verdict, self.drift, self.notes = Notice(), Notice(), label(muted=True)
        self._result, close = QWidget(), Button("Close")
        tiles = row(self.missed, self.load)
        column(self.verdict, tiles, self.drift, self.notes, on=self._result, spacing=PAD)
        buttons = row(self.folder, self.list, (QWidget(), 1), close)
        parts = label(INTRODUCTION), self.guard, self.task, self._result, (QWidget(), 1), buttons
        column(*parts, on=self, spacing=PAD).setContentsMargins(*[WIDE] * 4)
        self.folder.clicked.connect(partial(self._score, dialogs.ask_data_folder))
        self.list.clicked.connect(partial(self._score, dialogs.ask_data_file))
        close.clicked.connect(self.reject)
        self.finished.connect(self.task.abandon)
        self.guard.chosen.connect(self._start_over)
        self._start_over()

    def event(self, event: QEvent) -> bool:
        """Qt does not make a window taller for wrapped text."""
        handled = super().event(event)
        if event.type() == QEvent.Type.LayoutRequest:
            self.setFixedHeight(self.heightForWidth(self.width()))
        return handled

    def _start_over(self) -> None:
        self.task.abandon()
        self._result.hide()
        for button in (self.folder, self.list):
            button.setEnabled(self.guard.source is not None)

    def _score(self, ask: Callable[[QWidget], str | None], *_checked: object) -> None:
        if (source := self.guard.source) and (data := ask(self)):
            self._start_over()
            work = partial(score_guard, data=data)
            self.task.apply(source, f"Scoring on {Path(data).name}", work, self._present)

    def _present(self, score: Score | None) -> None:
        if score is None:
            return
        missed = "not flagged, so open to attack" if score.goal.attacker else "missed"
        _count(self.missed, score.missed, "protected images", missed)
        _count(self.load, score.load, "images", "sent to review")
        self.verdict.say(score.verdict, "stop" if score.refuted else "note")
        self.drift.say(str(score.drift), "warning" if score.drift.alarm else "note")
        self.notes.setText(with_fields("\n".join(score.notes)))
        self._result.show()


def _count(tile: CountTile, share: Proportion, what: str, caption: str) -> None:
    tile.setVisible(bool(share.whole))
    if share.whole:
        low, high = share.interval()
        caption += f": {share.value:.1%} ({100 * low:.1f}–{100 * high:.1f}%)"
        tile.present(f"{share.part:,}", f"of {share.whole:,} {what}", caption)
