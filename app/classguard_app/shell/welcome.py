"""The start screen."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QAction, QIcon
from PySide6.QtWidgets import (
    QLabel,
    QListWidget,
    QListWidgetItem,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.text import label, named, push_button, tip
from classguard_resources import ICON

INTRODUCTION = (
    "Some classes must not be missed, such as a pedestrian or a tumour. classguard looks for the "
    "smallest change that would make your model put an image in such a class. If a change no "
    "larger than ε does it, the image is a near miss, and is held back for a person to review."
)
NEXT = "Try the demo, or open a model and data, tick the classes to protect, and press Run."
DROP = "You can also drop a model, data, settings or a run on this window."
WIDTH = 600


class Welcome(QScrollArea):
    chosen = Signal(Path)

    def __init__(self, actions: Sequence[QAction]) -> None:
        super().__init__(widgetResizable=True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        logo = QLabel()
        logo.setPixmap(QIcon(str(ICON)).pixmap(64, 64))
        texts = (
            logo,
            label("classguard", scale=2, bold=True),
            label(INTRODUCTION, scale=1.15),
            label(NEXT, scale=1.15),
        )
        hint, self._title = label(DROP, muted=True), label("Recent runs", bold=True)
        for text in (*texts, hint):
            text.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        self.buttons = [push_button(action) for action in actions]
        for each in self.buttons:
            each.setMinimumHeight(34)
        self.buttons[0].setDefault(True)
        self.recent = named(QListWidget(), "Recent runs")
        self.recent.setSpacing(2)
        self.recent.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.recent.setFixedHeight(5 * (self.fontMetrics().height() + 6))
        self.recent.itemClicked.connect(self._choose)
        self.recent.itemActivated.connect(self._choose)
        self._paths: list[Path] = []
        card = QWidget()
        card.setFixedWidth(WIDTH)
        column(
            *texts, row(*self.buttons), hint, column(self._title, self.recent), on=card, spacing=12
        )
        page = QWidget()
        QVBoxLayout(page).addWidget(card, alignment=Qt.AlignmentFlag.AlignCenter)
        self.setWidget(page)

    def list_recent(self, runs: Sequence[tuple[Path, str]]) -> None:
        self._paths = [path for path, _ in runs]
        self.recent.clear()
        for path, text in runs:
            QListWidgetItem(text, self.recent).setToolTip(tip(text, str(path)))
        for widget in (self._title, self.recent):
            widget.setVisible(bool(runs))

    def _choose(self, item: QListWidgetItem) -> None:
        self.chosen.emit(self._paths[self.recent.row(item)])
