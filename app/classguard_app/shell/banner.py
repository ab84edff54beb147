"""Errors, shown in the window without interrupting it."""

import traceback

from PySide6.QtGui import QColor, QGuiApplication, QPainter, QPaintEvent
from PySide6.QtWidgets import QFrame, QHBoxLayout, QPushButton

from classguard.colours import VERMILION
from classguard.errors import InputError, summary
from classguard_app.widgets.text import label, with_fields


class Banner(QFrame):
    def __init__(self) -> None:
        super().__init__()
        self.message, self._details = label(), ""
        self._copy, dismiss = QPushButton("Copy details"), QPushButton("Dismiss")
        self._copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(self._details))
        dismiss.clicked.connect(self.hide)
        layout = QHBoxLayout(self)
        layout.addWidget(self.message, 1)
        layout.addWidget(self._copy)
        layout.addWidget(dismiss)
        self.hide()

    def paintEvent(self, _event: QPaintEvent) -> None:
        """A style sheet would keep its children from following the palette."""
        tint = QColor(VERMILION)
        tint.setAlpha(35)
        with QPainter(self) as painter:
            painter.setPen(QColor(VERMILION))
            painter.setBrush(tint)
            painter.drawRect(self.rect().adjusted(0, 0, -1, -1))

    def show_error(self, error: BaseException) -> None:
        expected = isinstance(error, InputError | UserWarning)
        self.message.setText(
            with_fields(str(error))
            if expected
            else f"Something failed: {type(error).__name__}, {summary(error)}."
        )
        self._details = "".join(traceback.format_exception(error))
        self._copy.setVisible(not expected)
        self.show()
