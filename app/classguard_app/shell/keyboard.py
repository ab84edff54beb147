"""What Qt leaves undone for a user who has only a keyboard."""

from typing import cast

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QDialog,
    QMainWindow,
    QScrollArea,
    QWidget,
)

from classguard_app.widgets.theme import WIDE

ENTER = Qt.Key.Key_Return, Qt.Key.Key_Enter


class KeyboardWindow(QMainWindow):
    """Enter presses the button that has the focus, and Tab scrolls to where it lands."""

    def __init__(self) -> None:
        super().__init__()
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._watch)

    def focusNextPrevChild(self, forward: bool) -> bool:  # noqa: N802
        """A scroll area follows the focus by itself, but only once the focus is within it."""
        moved = super().focusNextPrevChild(forward)
        outer = focused = self.focusWidget()
        while focused and outer and (outer := outer.parentWidget()):
            if isinstance(outer, QScrollArea):
                outer.ensureWidgetVisible(focused, 0, WIDE)
        return moved

    def eventFilter(self, button: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return False
        if event.key() in ENTER and not event.isAutoRepeat():
            cast(QAbstractButton, button).click()
        return event.key() in ENTER

    def _watch(self, old: QWidget | None, new: QWidget | None) -> None:
        """A dialog has its own use for Enter."""
        if isinstance(old, QAbstractButton):
            old.removeEventFilter(self)
        if isinstance(new, QAbstractButton) and not isinstance(new.window(), QDialog):
            new.installEventFilter(self)
