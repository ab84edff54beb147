"""A part of a form that can be folded away."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QToolButton, QWidget

from classguard_app.widgets.layouts import column
from classguard_app.widgets.text import named


class Fold(QWidget):
    def __init__(self, title: str, meaning: str, *parts: QWidget) -> None:
        super().__init__()
        self.button, self._inside = named(QToolButton(autoRaise=True), title, meaning), QWidget()
        font = self.button.font()
        font.setBold(True)
        self.button.setFont(font)
        self.button.setText(title)
        self.button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.button.clicked.connect(lambda: self.unfold(self._inside.isHidden()))
        column(*parts, on=self._inside)
        column(self.button, self._inside, on=self)
        self.unfold(False)

    def unfold(self, visible: bool = True) -> None:
        self._inside.setVisible(visible)
        self.button.setArrowType(Qt.ArrowType.DownArrow if visible else Qt.ArrowType.RightArrow)
