"""A grid of thumbnails that reads only the ones in view."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import (
    QAbstractTableModel,
    QModelIndex,
    QPersistentModelIndex,
    QRect,
    Qt,
    Signal,
)
from PySide6.QtGui import QImage, QPainter, QResizeEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from classguard.reports.captions import bracket_text, mistake_text, tile_text
from classguard.runs.runfile import RunFile
from classguard_app.session import Session
from classguard_app.views.text import tip

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()

SIDE = 64  # of a picture
CACHED = 3000


class Thumbnails(QAbstractTableModel):
    """Lays `rows`, which are positions in the records, over as many columns as fit."""

    def __init__(self, session: Session, loaded: Callable[[], None]) -> None:
        super().__init__()
        self._session, self._loaded = session, loaded
        self.rows: NDArray[np.int64] = np.empty(0, np.int64)
        self.columns = 1
        self._cache: OrderedDict[tuple[RunFile, int], QImage | None] = OrderedDict()

    def rowCount(self, parent: Index = ROOT) -> int:
        return -(-len(self.rows) // self.columns)

    def columnCount(self, parent: Index = ROOT) -> int:
        return self.columns

    def record(self, index: Index) -> int | None:
        place = index.row() * self.columns + index.column()
        return int(self.rows[place]) if index.isValid() and place < len(self.rows) else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        return Qt.ItemFlag.NoItemFlags if self.record(index) is None else super().flags(index)

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        row, shown = self.record(index), self._session.shown
        if row is None or shown is None:
            return None
        about = shown.info, shown.records, row, shown.attack
        match role:
            case Qt.ItemDataRole.DisplayRole:
                text = tile_text(shown.info, shown.records, shown.rule, row, shown.attack)
                return f"{shown.info.class_name(shown.records.label[row])}\n{text}"
            case Qt.ItemDataRole.ToolTipRole:
                return tip(mistake_text(*about), bracket_text(*about))
            case Qt.ItemDataRole.DecorationRole:
                return self._picture((shown.file, int(shown.records.index[row])))
        return None

    def _picture(self, key: tuple[RunFile, int]) -> QImage | None:
        if key not in self._cache:
            self._cache[key] = None
            read = partial(key[0].thumbnail, key[1])
            self._session.reader.call(read, partial(self._arrive, key), self._session.report)
            if len(self._cache) > CACHED:
                self._cache.popitem(last=False)
        return self._cache[key]

    def _arrive(self, key: tuple[RunFile, int], picture: bytes) -> None:
        self._cache[key] = QImage.fromData(picture)
        self._loaded()


class Tile(QStyledItemDelegate):
    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if (text := index.data()) is None:
            return
        cell, palette, metrics = option.rect, option.palette, option.fontMetrics
        selected = QStyle.StateFlag.State_Selected in option.state
        if selected:
            painter.fillRect(cell, palette.highlight())
        frame = QRect(cell.center().x() - SIDE // 2 + 1, cell.top() + 5, SIDE, SIDE)
        if (picture := index.data(Qt.ItemDataRole.DecorationRole)) is None:
            painter.fillRect(frame, palette.window())
        else:
            fitted = QRect(frame)
            fitted.setSize(picture.size().scaled(frame.size(), Qt.AspectRatioMode.KeepAspectRatio))
            fitted.moveCenter(frame.center())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, picture.width() > SIDE)
            painter.drawImage(fitted, picture)
        painter.setPen((palette.highlightedText() if selected else palette.text()).color())
        lines = (
            metrics.elidedText(line, Qt.TextElideMode.ElideRight, cell.width() - 4)
            for line in text.splitlines()
        )
        caption = cell.adjusted(0, SIDE + 7, 0, 0)
        painter.drawText(caption, Qt.AlignmentFlag.AlignHCenter, "\n".join(lines))


class ThumbnailGrid(QTableView):
    """A table, because a list view in icon mode lays out every item on each change."""

    chosen = Signal(int)  # a position in the records

    def __init__(self, session: Session) -> None:
        super().__init__(showGrid=False)
        self.setAccessibleName("Images")
        self.current: int | None = None
        self._session = session
        self.thumbnails = Thumbnails(session, self.viewport().update)
        self.setModel(self.thumbnails)
        self.setItemDelegate(Tile(self))
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setTabKeyNavigation(False)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(SIDE + 2 * self.fontMetrics().height() + 12)
        self.selectionModel().currentChanged.connect(self._choose)

    def show_rows(self, rows: NDArray[np.int64]) -> None:
        """The chosen image and the scroll position stay as they are."""
        model, scrolled = self.thumbnails, self.verticalScrollBar().value()
        columns = max(1, self.viewport().width() // self._tile_width)
        model.beginResetModel()
        model.rows, model.columns = rows, columns
        model.endResetModel()
        if len(places := np.flatnonzero(rows == self.current)):
            self.setAutoScroll(False)
            self.setCurrentIndex(model.index(*divmod(int(places[0]), columns)))
            self.setAutoScroll(True)
        elif self.current is None and len(rows):
            self.setCurrentIndex(model.index(0, 0))
        self.verticalScrollBar().setValue(scrolled)

    @property
    def _tile_width(self) -> int:
        shown = self._session.shown
        widest = "0.000–0.00/255" if shown and shown.info.settings.method else "inconclusive"
        return max(SIDE + 14, self.fontMetrics().horizontalAdvance(widest) + 6)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.show_rows(self.thumbnails.rows)

    def _choose(self, index: QModelIndex) -> None:
        if (row := self.thumbnails.record(index)) not in (None, self.current):
            self.current = row
            self.chosen.emit(row)
