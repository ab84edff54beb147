"""A notice within a page, and what a page shows while it is empty."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QFrame, QWidget

from classguard_app.widgets.icons import IconLabel
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.text import label
from classguard_app.widgets.theme import GAP, PAD, TIGHT, TITLE, WIDE, set_look

# Each kind's icon, the icon's colour and the frame's look.
KINDS = {
    "note": ("information-outline", "accent", "note"),
    "good": ("check-circle-outline", "good", "card"),
    "warning": ("alert-outline", "warning", "card"),
    "stop": ("alert-octagon-outline", "bad", "alert"),
}
MEASURE = 520  # pixels in a line of centred text


class Notice(QFrame):
    """An icon, a message and its buttons. It is hidden while it has nothing to say."""

    def __init__(self, *buttons: QWidget, kind: str = "note") -> None:
        super().__init__()
        self.message, self._icon, self._kind = label(), IconLabel(), kind
        row(self._icon, (self.message, 1), *buttons, on=self).setContentsMargins(
            PAD, TIGHT + 2, GAP, TIGHT + 2
        )
        self.say("")

    def say(self, text: str, kind: str | None = None) -> None:
        picture, role, look = KINDS[kind or self._kind]
        self._icon.present(picture, role)
        set_look(self, look)
        self.message.setText(text)
        self.setVisible(bool(text))

    def move_to(self, host: QBoxLayout) -> None:
        """To the end of that column, unless it is in it."""
        if host.indexOf(self) < 0:
            host.addWidget(self)
            self.setVisible(bool(self.message.text()))


class EmptyState(QWidget):
    def __init__(self, picture: str, title: str, text: str, *buttons: QWidget) -> None:
        super().__init__()
        self.title, self.text = label(title, scale=TITLE, bold=True), label(text, muted=True)
        for each in (self.title, self.text):
            each.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        middle = QWidget()
        middle.setFixedWidth(MEASURE)
        centred = [
            row((QWidget(), 1), *parts, (QWidget(), 1))
            for parts in ([IconLabel(picture, "faint", 2 * WIDE)], buttons)
        ]
        parts = centred[0], self.title, self.text, centred[1]
        column((QWidget(), 2), *parts, (QWidget(), 3), on=middle, spacing=PAD)
        row((QWidget(), 1), middle, (QWidget(), 1), on=self)
