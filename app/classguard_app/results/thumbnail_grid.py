"""A grid of thumbnails that reads only the ones in view."""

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
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QResizeEvent
from PySide6.QtWidgets import (
    QAbstractItemView,
    QHeaderView,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableView,
)

from classguard.colours import ORANGE
from classguard.reports.captions import bracket_text, mistake_text, tile_text
from classguard.runs.store.runfile import Mark
from classguard_app.session import Session
from classguard_app.widgets.picture_cache import PictureCache
from classguard_app.widgets.text import tip

Index = QModelIndex | QPersistentModelIndex
ROOT = QModelIndex()
SPOKEN, TIP = Qt.ItemDataRole.AccessibleTextRole, Qt.ItemDataRole.ToolTipRole
CHOOSABLE = Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable

SIDES = (64, 96)  # of a picture, in a small grid and in a large one
LARGE = 640  # the width from which a grid is large


class Thumbnails(QAbstractTableModel):
    """Lays `rows`, which are positions in the records, over as many columns as fit."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.rows: NDArray[np.int64] = np.empty(0, np.int64)
        self.columns = 1

    def rowCount(self, parent: Index = ROOT) -> int:
        return -(-len(self.rows) // self.columns)

    def columnCount(self, parent: Index = ROOT) -> int:
        return self.columns

    def record(self, index: Index) -> int | None:
        place = index.row() * self.columns + index.column()
        return int(self.rows[place]) if 0 <= place < len(self.rows) else None

    def flags(self, index: Index) -> Qt.ItemFlag:
        return Qt.ItemFlag.NoItemFlags if self.record(index) is None else CHOOSABLE

    def data(self, index: Index, role: int = SPOKEN) -> str | None:
        if role not in (SPOKEN, TIP) or (row := self.record(index)) is None:
            return None
        run = self._session.on_screen
        about = run.records, row, run.attack
        mistake = mistake_text(run.info.class_name, *about)
        if role == SPOKEN:
            return mistake
        note = run.marks.get(int(run.records.index[row]), Mark()).note
        return tip(mistake, bracket_text(run.info.settings, *about), note)


class Tile(QStyledItemDelegate):
    def __init__(self, session: Session, model: Thumbnails, grid: QTableView) -> None:
        super().__init__(grid)
        self._session, self._model, self.side = session, model, SIDES[0]
        self.pictures = PictureCache(session.reader, self)
        self.captions: dict[int, str] = {}

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        if (row := self._model.record(index)) is None:
            return
        run, cell, palette, side = self._session.on_screen, option.rect, option.palette, self.side
        image = int(run.records.index[row])
        selected = QStyle.StateFlag.State_Selected in option.state
        if selected:
            painter.fillRect(cell, palette.highlight())
        frame = QRect(cell.x() + (cell.width() - side) // 2, cell.y() + 4, side, side)
        picture = self.pictures.get((run.info.created, image), partial(run.file.thumbnail, image))
        if picture is None:
            painter.fillRect(frame, palette.window())
        else:
            fitted = QRect(frame)
            fitted.setSize(picture.size().scaled(frame.size(), Qt.AspectRatioMode.KeepAspectRatio))
            fitted.moveCenter(frame.center())
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, picture.width() > side)
            painter.drawImage(fitted, picture)
        if (mark := run.marks.get(image)) and any(mark):
            badge = QRect(frame.x(), frame.y(), 18, 18)
            painter.fillRect(badge, QColor(ORANGE))
            painter.setPen(QColor("black"))
            painter.drawText(badge, Qt.AlignmentFlag.AlignCenter, "⚑" if mark.flagged else "✎")
        if row not in self.captions:
            lines = (
                run.info.class_name(run.drawn.classes[row]),
                tile_text(run.records, run.rule, row, run.attack),
            )
            shorten = option.fontMetrics.elidedText
            self.captions[row] = "\n".join(
                shorten(line, Qt.TextElideMode.ElideRight, cell.width() - 4) for line in lines
            )
        painter.setPen((palette.highlightedText() if selected else palette.text()).color())
        painter.drawText(
            cell.adjusted(0, side + 5, 0, 0), Qt.AlignmentFlag.AlignHCenter, self.captions[row]
        )


class ThumbnailGrid(QTableView):
    """A table, because a list view in icon mode lays out every item on each change."""

    chosen = Signal(int)  # a position in the records

    def __init__(self, session: Session) -> None:
        super().__init__(showGrid=False)
        self.setAccessibleName("Images")
        self.current: int | None = None
        self._session = session
        self.thumbnails = Thumbnails(session)
        self.tile = Tile(session, self.thumbnails, self)
        self.tile.pictures.arrived.connect(self.viewport().update)
        self.setModel(self.thumbnails)
        self.setItemDelegate(self.tile)
        self.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setTabKeyNavigation(False)
        self.horizontalHeader().hide()
        self.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
        self.verticalHeader().hide()
        self.selectionModel().currentChanged.connect(self._choose)

    def show_rows(self, rows: NDArray[np.int64], from_the_top: bool = False) -> None:
        """Keeps the selected image and the scroll position, unless `from_the_top`."""
        model, scrolled = self.thumbnails, 0 if from_the_top else self.verticalScrollBar().value()
        run, width = self._session.current, self.viewport().width()
        self.tile.side = SIDES[width >= LARGE]
        widest = "0.000–0.00/255" if run and run.info.settings.method else "inconclusive"
        columns = max(
            1, width // max(self.tile.side + 10, self.fontMetrics().horizontalAdvance(widest) + 6)
        )
        model.beginResetModel()
        model.rows, model.columns = rows, columns
        self.verticalHeader().setDefaultSectionSize(
            self.tile.side + 2 * self.fontMetrics().height() + 9
        )
        model.endResetModel()
        self.setAutoScroll(False)
        if (
            not from_the_top
            and self.current is not None
            and len(places := np.flatnonzero(rows == self.current))
        ):
            self.setCurrentIndex(model.index(*divmod(int(places[0]), columns)))
        elif (from_the_top or self.current is None) and len(rows):
            self.setCurrentIndex(model.index(0, 0))
        self.setAutoScroll(True)
        self.verticalScrollBar().setValue(scrolled)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.tile.captions.clear()
        self.show_rows(self.thumbnails.rows)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if not len(self.thumbnails.rows):
            with QPainter(self.viewport()) as painter:
                painter.setPen(self.palette().placeholderText().color())
                painter.drawText(
                    self.viewport().rect(), Qt.AlignmentFlag.AlignCenter, "No image fits."
                )

    def _choose(self, index: QModelIndex) -> None:
        if (row := self.thumbnails.record(index)) not in (None, self.current):
            self.current = row
            self.chosen.emit(row)
