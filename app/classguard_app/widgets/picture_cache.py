"""Small pictures, read off the GUI thread when they first come into view."""

from collections import OrderedDict
from collections.abc import Callable, Generator, Hashable

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QImage

from classguard_app.worker import Worker

CACHED = 3000


class PictureCache(QObject):
    arrived = Signal()

    def __init__(self, reader: Worker, parent: QObject) -> None:
        super().__init__(parent)
        self._reader = reader
        self._pictures: OrderedDict[Hashable, QImage | None] = OrderedDict()
        self._asked: list[tuple[Hashable, Callable[[], bytes | None]]] = []

    def get(self, key: Hashable, read: Callable[[], bytes | None]) -> QImage | None:
        if key not in self._pictures:
            self._pictures[key] = None
            if not self._asked:
                QTimer.singleShot(0, self, self._read)
            self._asked.append((key, read))
            if len(self._pictures) > CACHED:
                self._pictures.popitem(last=False)
        return self._pictures[key]

    def _read(self) -> None:
        """One job for all that a repaint asked for."""
        asked, self._asked = self._asked, []

        def steps() -> Generator[dict[Hashable, QImage] | None]:
            found = {}
            for key, read in asked:
                if content := read():
                    found[key] = QImage.fromData(content)
                yield None
            yield found

        self._reader.submit(steps(), self._take, lambda _end: None)

    def _take(self, found: dict[Hashable, QImage]) -> None:
        self._pictures.update(
            {key: picture for key, picture in found.items() if key in self._pictures}
        )
        self.arrived.emit()
