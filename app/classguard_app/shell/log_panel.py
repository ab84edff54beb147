"""The log of messages and errors."""

import traceback
from datetime import datetime

from PySide6.QtWidgets import QPlainTextEdit

from classguard.errors import InputError
from classguard_app.widgets.text import with_fields

MOST_LINES = 5000


class LogPanel(QPlainTextEdit):
    def __init__(self) -> None:
        super().__init__(readOnly=True, maximumBlockCount=MOST_LINES, tabChangesFocus=True)
        self.setAccessibleName("Log")

    def add(self, text: str) -> None:
        if text:
            self.appendPlainText(f"{datetime.now():%H:%M:%S}  {with_fields(text)}")

    def add_error(self, error: BaseException) -> None:
        expected = isinstance(error, InputError | UserWarning)
        self.add(str(error) if expected else "".join(traceback.format_exception(error)).rstrip())
