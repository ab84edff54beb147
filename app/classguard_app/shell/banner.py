"""Errors, shown in the window without interrupting it."""

import traceback

from PySide6.QtCore import Signal
from PySide6.QtGui import QGuiApplication, QHideEvent, QShowEvent

from classguard.errors import InputError, summary
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.notices import Notice
from classguard_app.widgets.text import with_fields


class Banner(Notice):
    shown = Signal(bool)

    def __init__(self) -> None:
        self._copy, dismiss = Button("Copy details"), Button("Dismiss")
        super().__init__(self._copy, dismiss)
        self._details = ""
        self._copy.clicked.connect(lambda: QGuiApplication.clipboard().setText(self._details))
        dismiss.clicked.connect(self.hide)

    def showEvent(self, _event: QShowEvent) -> None:
        self.shown.emit(True)

    def hideEvent(self, _event: QHideEvent) -> None:
        self.shown.emit(not self.isHidden())  # it stays while the window is only minimised

    def show_error(self, error: BaseException) -> None:
        expected = isinstance(error, InputError | UserWarning)
        self._details = "".join(traceback.format_exception(error))
        self._copy.setVisible(not expected)
        self.say(
            with_fields(str(error))
            if expected
            else f"Something failed: {type(error).__name__}, {summary(error)}.",
            "warning" if isinstance(error, UserWarning) else "stop",
        )
