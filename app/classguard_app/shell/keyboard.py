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
    QTableView,
    QWidget,
)

from classguard_app.widgets.theme import WIDE

ENTER = Qt.Key.Key_Return, Qt.Key.Key_Enter
STEPS = Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown


class KeyboardWindow(QMainWindow):
    """Enter presses the button that has the focus, and the page scrolls to keep that in sight."""

    def __init__(self) -> None:
        super().__init__()
        application = QApplication.instance()
        assert isinstance(application, QApplication)
        application.focusChanged.connect(self._watch)

    def focusNextPrevChild(self, forward: bool) -> bool:  # noqa: N802
        """A scroll area follows the focus by itself, but only once the focus is within it."""
        moved = super().focusNextPrevChild(forward)
        self._reveal_focus()
        return moved

    def keyReleaseEvent(self, event: QKeyEvent) -> None:
        """A table that is as tall as its rows cannot scroll to the current one itself."""
        if event.key() in STEPS and isinstance(self.focusWidget(), QTableView):
            self._reveal_focus()

    def eventFilter(self, button: QObject, event: QEvent) -> bool:
        if not (isinstance(event, QKeyEvent) and event.type() == QEvent.Type.KeyPress):
            return False
        if event.key() in ENTER and not event.isAutoRepeat():
            cast(QAbstractButton, button).click()
        return event.key() in ENTER

    def _reveal_focus(self) -> None:
        focused = self.focusWidget()
        outer: QWidget | None = focused
        while focused and outer and (outer := outer.parentWidget()):
            if isinstance(outer, QScrollArea):
                outer.ensureWidgetVisible(focused, 0, WIDE)

    def _watch(self, old: QWidget | None, new: QWidget | None) -> None:
        """A dialog has its own use for Enter."""
        if isinstance(old, QAbstractButton):
            old.removeEventFilter(self)
        if isinstance(new, QAbstractButton) and not isinstance(new.window(), QDialog):
            new.installEventFilter(self)
