"""Labels and tips that never interpret a user's text as HTML."""

import html
from typing import TypeVar

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QLabel, QSizePolicy, QToolButton, QWidget

from classguard.options import respelled
from classguard_app.titles import titled_value, without_commands
from classguard_app.widgets.theme import colour

Widget = TypeVar("Widget", bound=QWidget)


class Label(QLabel):
    """Without word wrap, text that does not fit is elided, and shown in full on hover."""

    role = "text"  # a colour of the theme
    elide = Qt.TextElideMode.ElideRight

    def fit_to(self, text: str) -> None:
        self.setFixedWidth(self.fontMetrics().horizontalAdvance(text) + 1)  # which is rounded
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)

    def paintEvent(self, _event: QPaintEvent) -> None:
        area, text, flags = self.contentsRect(), self.text(), self.alignment().value
        if self.wordWrap():
            flags |= Qt.TextFlag.TextWordWrap.value
        else:
            shorten = self.fontMetrics().elidedText
            text = "\n".join(shorten(line, self.elide, area.width()) for line in text.split("\n"))
            self.setToolTip("" if text == self.text() else tip(*self.text().split("\n")))
        with QPainter(self) as painter:
            painter.setPen(colour(self.role if self.isEnabled() else "faint"))
            painter.drawText(area, flags, text)


def label(
    text: str = "", *, scale: float = 1, bold: bool = False, muted: bool = False, wrap: bool = True
) -> Label:
    """A label that never widens its layout."""
    widget = Label(text, textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    font = widget.font()
    font.setPointSizeF(font.pointSizeF() * scale)
    font.setBold(bold)
    widget.setFont(font)
    widget.role = "muted" if muted else "text"
    return widget


def with_fields(text: str) -> str:
    """A message of the core's, with each setting named as the form names its field."""
    return respelled(without_commands(text), lambda *named: f"“{titled_value(*named)}”")


def tip(*lines: str) -> str:
    """Qt guesses whether a tip is HTML, so it is always given as escaped HTML."""
    return "<p>" + "<br>".join(html.escape(line) for line in lines if line) + "</p>"


def named(widget: Widget, name: str, *meaning: str) -> Widget:
    """`widget`, with the name by which a screen reader announces it, and its tip."""
    widget.setAccessibleName(name)
    if meaning:
        widget.setToolTip(tip(*meaning))
    return widget


def chooser(name: str, *meaning: str) -> QComboBox:
    return named(
        QComboBox(sizeAdjustPolicy=QComboBox.SizeAdjustPolicy.AdjustToContents), name, *meaning
    )


def button(action: QAction) -> QToolButton:
    made = named(QToolButton(), action.text())
    made.setDefaultAction(action)
    return made
