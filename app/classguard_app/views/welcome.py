"""What the window shows before there is a run."""

from collections.abc import Sequence

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QIcon
from PySide6.QtWidgets import QHBoxLayout, QLabel, QPushButton, QVBoxLayout, QWidget

from classguard_app.views.text import label
from classguard_resources import ICON

INTRODUCTION = (
    "Some classes must not be missed. classguard looks for the smallest change that would make "
    "your model put an image in such a class. If a change no larger than ε does it, the image is "
    "held back for a person to review.\n\n"
    "Choose a model and data, tick the classes to protect, and press Run."
)


class Welcome(QWidget):
    def __init__(self, actions: Sequence[QAction]) -> None:
        super().__init__()
        logo = QLabel()
        logo.setPixmap(QIcon(str(ICON)).pixmap(72, 72))
        card = QWidget()
        card.setFixedWidth(520)
        layout = QVBoxLayout(card)
        layout.setSpacing(14)
        for text in (
            logo,
            label("classguard", scale=2, bold=True),
            label(INTRODUCTION, scale=1.15),
        ):
            text.setAlignment(Qt.AlignmentFlag.AlignHCenter)
            layout.addWidget(text)
        buttons = QHBoxLayout()
        self.buttons = [QPushButton(action.text()) for action in actions]
        for button, action in zip(self.buttons, actions, strict=True):
            button.clicked.connect(action.trigger)
            button.setMinimumHeight(34)
            buttons.addWidget(button)
        layout.addLayout(buttons)
        QVBoxLayout(self).addWidget(card, alignment=Qt.AlignmentFlag.AlignCenter)
