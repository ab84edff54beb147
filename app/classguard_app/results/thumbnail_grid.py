"""A grid of thumbnails that reads only the ones in view. It knows nothing of runs."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    Qt,
    Signal,
)
from PySide6.QtGui import QKeyEvent, QKeySequence, QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from classguard_app.results.tile import Tile, TilePainter
from classguard_app.widgets.picture_cache import PictureCache
from classguard_app.widgets.text import tip
from classguard_app.widgets.theme import PAD, colour
from classguard_app.worker import Worker

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
SPOKEN, TIP = Qt.ItemDataRole.AccessibleTextRole, Qt.ItemDataRole.ToolTipRole
CHOOSABLE = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable
SHIFT, CONTROL = Qt.KeyboardModifier.ShiftModifier, Qt.KeyboardModifier.ControlModifier
Key = Qt.Key

SIDES = 48, 128  # the least and the most of a picture
LINES = 2, 4  # of tiles, in a short grid and in a tall one
TALL = 420
REMEMBERED = 3000  # tiles


class Thumbnails(QAbstractTableModel):
    """Lays `rows`, the numbers of the items, over as many columns as fit."""

    def __init__(self, describe: Callable[[int], Tile]) -> None:
        super().__init__()
        self.describe = lru_cache(REMEMBERED)(describe)
        self.rows: NDArray[np.int64] = np.empty(0, np.int64)
        self.picked: NDArray[np.bool_] = np.empty(0, bool)  # beside `rows`
        self.columns = 1

    def rowCount(self, parent: Index = ROOT) -> int:
        return -(-len(self.rows) // self.columns)

    def columnCount(self, parent: Index = ROOT) -> int:
        return self.columns

    def place(self, index: Index) -> int | None:
        place = index.row() * self.columns + index.column()
        return place if 0 <= place < len(self.rows) else None

    def at(self, place: int) -> QModelIndex:
        return self.index(*divmod(int(place), self.columns))

    def shown(self, index: Index) -> tuple[Tile, bool] | None:
        """The tile, and whether it is selected."""
        if (place := self.place(index)) is None:
            return None
        return self.describe(int(self.rows[place])), bool(self.picked[place])

    def flags(self, index: Index) -> Qt.ItemFlag:
        return Qt.ItemFlag.NoItemFlags if self.place(index) is None else CHOOSABLE

    def data(self, index: Index, role: int = SPOKEN) -> str | None:
        if role not in (SPOKEN, TIP) or (shown := self.shown(index)) is None:
            return None
        tile, picked = shown
        return tip(*tile.about) if role == TIP else ", ".join([*tile.lines, *["selected"] * picked])


class ThumbnailGrid(QTableView):
    """A table, because a list view in icon mode lays out every item on each change.

    It keeps the selection itself, since a table's ranges are rectangles and end with a reset.
    """

    chosen = Signal(int)  # the item under the cursor changed
    picked = Signal()  # the selected items changed
    opened = Signal()  # Enter was pressed on an item

    def __init__(self, reader: Worker, describe: Callable[[int], Tile]) -> None:
        """`describe` is asked once for each item that comes into view, until `refresh`."""
        super().__init__(showGrid=False)
        self.setAccessibleName("Images")
        self.current: int | None = None
        self.empty = "There is no such image."
        self.widest = "inconclusive"  # the caption that a tile must have room for
        self._anchor: int | None = None  # the item from which Shift selects
        self._keys: Qt.KeyboardModifier | None = Qt.KeyboardModifier.NoModifier
        self.thumbnails, pictures = Thumbnails(describe), PictureCache(reader, self)
        self.tile = TilePainter(self.thumbnails.shown, pictures, self)
        pictures.arrived.connect(self.viewport().update)
        self.setModel(self.thumbnails)
        self.setItemDelegate(self.tile)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setTabKeyNavigation(False)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.selectionModel().currentChanged.connect(self._choose)

    def show_rows(self, rows: NDArray[np.int64], from_the_top: bool = False) -> None:
        """Keeps the selection and the scroll position, unless `from_the_top`."""
        model, scrolled = self.thumbnails, 0 if from_the_top else self.verticalScrollBar().value()
        before, size = self.selected(), self.viewport().size()
        lines = LINES[size.height() >= TALL]
        self.tile.side = int(np.clip(size.height() // lines - self.tile.margin(), *SIDES))
        width = max(self.tile.side + PAD, self.fontMetrics().horizontalAdvance(self.widest) + 2)
        model.beginResetModel()
        model.rows, model.columns = rows, max(1, size.width() // width)
        model.picked = np.isin(rows, before[: 0 if from_the_top else None])
        self.verticalHeader().setDefaultSectionSize(self.tile.side + self.tile.margin())
        model.endResetModel()
        self.setAutoScroll(False)
        if not from_the_top and (place := self._place(self.current)) is not None:
            keys, self._keys = self._keys, None if model.picked.any() else self._keys
            self.setCurrentIndex(model.at(place))
            self._keys = keys
        elif (from_the_top or self.current is None) and len(rows):
            self.setCurrentIndex(model.at(0))
        self.setAutoScroll(True)
        self.verticalScrollBar().setValue(scrolled)
        if len(before) != model.picked.sum():
            self.picked.emit()

    def least_height(self) -> int:
        """For one line of the smallest tiles."""
        return SIDES[0] + self.tile.margin() + 2 * self.frameWidth()

    def selected(self) -> NDArray[np.int64]:
        return self.thumbnails.rows[self.thumbnails.picked]

    def go_to(self, item: int) -> None:
        """Select this item alone, if it is listed."""
        if (place := self._place(item)) is not None:
            self.setCurrentIndex(self.thumbnails.at(place))
            self._pick(place)

    def refresh(self) -> None:
        """Ask for every tile's description again."""
        self.thumbnails.describe.cache_clear()
        self.viewport().update()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        place = self.thumbnails.place(self.indexAt(event.position().toPoint()))
        if place is not None:
            self._keys = None
            super().mousePressEvent(event)
            self._keys = event.modifiers()
            self._pick(place)
            self._keys = Qt.KeyboardModifier.NoModifier

    def mouseMoveEvent(self, _event: QMouseEvent) -> None:
        pass

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Shift extends the selection. Ctrl moves without it, and Ctrl+Space then adds an item."""
        model, keys, key = self.thumbnails, event.modifiers(), event.key()
        place, count = model.place(self.currentIndex()), len(model.rows)
        steps: dict[int, int] = {Key.Key_Left: -1, Key.Key_Right: 1}
        steps |= {Key.Key_Home: -count, Key.Key_End: count}
        self._keys = None if CONTROL in keys and key != Key.Key_Space else keys
        if event.matches(QKeySequence.StandardKey.SelectAll):
            model.picked[:] = True
            self.viewport().update()
            self.picked.emit()
        elif place is not None and key == Key.Key_Space:
            self._pick(place)
        elif place is not None and key in (Key.Key_Return, Key.Key_Enter):
            self.opened.emit()
        elif place is not None and key in steps:  # in reading order, from line to line
            self.setCurrentIndex(model.at(min(max(place + steps[key], 0), count - 1)))
        else:
            super().keyPressEvent(event)
        self._keys = Qt.KeyboardModifier.NoModifier

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.show_rows(self.thumbnails.rows)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not len(self.thumbnails.rows):
            with QPainter(self.viewport()) as painter:
                painter.setPen(colour("muted"))
                painter.drawText(self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, self.empty)

    def _place(self, item: int | None) -> int | None:
        places = np.flatnonzero(self.thumbnails.rows == (-1 if item is None else item))
        return int(places[0]) if len(places) else None

    def _choose(self, index: QModelIndex) -> None:
        if (place := self.thumbnails.place(index)) is None:
            return
        before, self.current = self.current, int(self.thumbnails.rows[place])
        self._pick(place)
        if self.current != before:
            self.chosen.emit(self.current)

    def _pick(self, place: int) -> None:
        """As the keys that are held down ask. With `_keys` of None, the selection stays."""
        if (keys := self._keys) is None:
            return
        picked, anchor = self.thumbnails.picked, self._place(self._anchor)
        if CONTROL not in keys:
            picked[:] = False
        if SHIFT in keys and anchor is not None:
            picked[min(place, anchor) : max(place, anchor) + 1] = True
        else:
            picked[place], self._anchor = not picked[place], int(self.thumbnails.rows[place])
        self.viewport().update()
        self.picked.emit()
