"""Redraws, run one at a time so that the window handles input between them."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


class RedrawQueue(QObject):
    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.waiting: list[Callable[[], None]] = []
        self._timer = QTimer(self, singleShot=True, interval=4)  # time for the repaint
        self._timer.timeout.connect(self._run_next)

    def add(self, work: Callable[[], None]) -> None:
        if work not in self.waiting:
            self.waiting.append(work)
        if not self._timer.isActive():
            self._timer.start()

    def stop(self) -> None:
        self._timer.stop()
        self.waiting.clear()

    def _run_next(self) -> None:
        try:
            self.waiting.pop(0)()
        finally:
            if self.waiting:
                self._timer.start()
