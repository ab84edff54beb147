"""Labels and tips in which a user's text stays text."""

import html
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QPalette
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

Widget = TypeVar("Widget", bound=QWidget)


def label(text: str = "", *, scale: float = 1, bold: bool = False, muted: bool = False) -> QLabel:
    """A wrapping label that never widens its layout."""
    widget = QLabel(text, textFormat=Qt.TextFormat.PlainText, wordWrap=True)
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    font = widget.font()
    font.setPointSizeF(font.pointSizeF() * scale)
    font.setBold(bold)
    widget.setFont(font)
    if muted:
        palette = widget.palette()
        colour = palette.windowText().color()
        colour.setAlpha(175)
        palette.setColor(QPalette.ColorRole.WindowText, colour)
        widget.setPalette(palette)
    return widget


def tip(*lines: str) -> str:
    """Qt guesses whether a tip is HTML, so it is always given as escaped HTML."""
    return "<p>" + "<br>".join(html.escape(line) for line in lines if line) + "</p>"


def named(widget: Widget, name: str) -> Widget:
    """`widget`, with the name by which a screen reader announces it."""
    widget.setAccessibleName(name)
    return widget
