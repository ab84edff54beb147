"""One zoomable picture, with a title and a caption."""

import numpy as np
import pyqtgraph as pg
from numpy.typing import NDArray
from PIL import Image
from PySide6.QtCore import QEvent, QPointF, QSize, Qt, Signal
from PySide6.QtGui import (
    QAction,
    QGuiApplication,
    QImage,
    QKeyEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
)
from PySide6.QtWidgets import QLayout, QWidget

from classguard.files import writing
from classguard.runs.store.pictures import Array, to_levels
from classguard_app import dialogs
from classguard_app.widgets.layouts import column
from classguard_app.widgets.text import label, named
from classguard_app.widgets.theme import SMALL, colour

TALLEST = 1.1  # times its width
Key = Qt.Key
ZOOMS: dict[int, float] = {Key.Key_Plus: 0.8, Key.Key_Equal: 0.8, Key.Key_Minus: 1.25}
PANS: dict[int, tuple[float, float]] = {  # in shares of the view
    Key.Key_Left: (-0.1, 0),
    Key.Key_Right: (0.1, 0),
    Key.Key_Up: (0, -0.1),
    Key.Key_Down: (0, 0.1),
}


def to_qimage(image: Array) -> QImage:
    _, height, width = image.shape
    levels = to_levels(image).repeat(3 // len(image), 0).transpose(1, 2, 0).tobytes()
    return QImage(levels, width, height, 3 * width, QImage.Format.Format_RGB888).copy()


class ImagePane(QWidget):
    pointed = Signal(object)  # the row and column under the cursor, or None

    def __init__(self, caption_lines: int = 3) -> None:
        super().__init__()
        self.title, self.caption = label(bold=True, wrap=False), label(wrap=False, scale=SMALL)
        self.pixels: Array | None = None
        self._levels: NDArray[np.uint8] | None = None
        self.image = pg.ImageItem(axisOrder="row-major")
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self.image)
        self.canvas = named(
            pg.GraphicsView(background=None),
            "Picture",
            "Scroll or + and − to zoom; drag or the arrows to pan. Right-click to copy or save.",
        )
        self.canvas.setStyleSheet("QGraphicsView { background: transparent }")
        self.canvas.setCentralItem(self.box)
        self.canvas.setMinimumSize(40, 40)
        self.canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.canvas.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)
        self.canvas.scene().sigMouseMoved.connect(self._point)
        self._layout = column(self.title, (self.canvas, 1), self.caption, on=self, spacing=1)
        self._layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        # Fixed heights keep the pictures of neighbouring panes the same size.
        for text, lines in ((self.title, 1), (self.caption, caption_lines)):
            text.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
            text.setFixedHeight(lines * (text.fontMetrics().lineSpacing() + 1))
        self.copy, self.save = QAction("Copy the image", self), QAction("Save the image…", self)
        self.copy.triggered.connect(self._copy)
        self.save.triggered.connect(self._save)
        for action, keys in ((self.copy, "Ctrl+C"), (self.save, "Ctrl+Shift+S")):
            action.setShortcut(keys)
            action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)
            self.addAction(action)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)

    def present(self, title: str, image: Array | None, caption: str) -> None:
        self.title.setText(title)
        self.caption.setText(caption)
        self.setAccessibleName(title or "Picture")
        self.draw(image)

    def draw(self, image: Array | None) -> None:
        self.draw_levels(None if image is None else to_levels(image).transpose(1, 2, 0))
        self.pixels = image

    def draw_levels(self, levels: NDArray[np.uint8] | None) -> None:
        """Height × width × channels."""
        self._levels = (
            None if levels is None else levels[..., 0] if levels.shape[2] == 1 else levels
        )
        for action in self.actions():
            action.setEnabled(levels is not None)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus if levels is None else Qt.FocusPolicy.TabFocus)
        if levels is None:
            self.image.clear()
        else:
            self.image.setImage(self._levels, levels=(0, 255))

    @property
    def text_height(self) -> int:
        return self.title.height() + self.caption.height() + 2 * self._layout.spacing()

    def resizeEvent(self, _event: QResizeEvent) -> None:
        """In a tall pane, the title and the caption stay beside the picture."""
        spare = max(0, self.height() - self.text_height - round(TALLEST * self.width())) // 2
        self._layout.setContentsMargins(0, spare, 0, spare)

    def paintEvent(self, _event: QPaintEvent) -> None:
        if self.hasFocus():
            with QPainter(self) as painter:
                painter.setPen(colour("accent"))
                painter.setBrush(colour("tint"))
                painter.drawRect(self._layout.contentsRect().adjusted(0, 0, -1, -1))

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if zoom := ZOOMS.get(event.key()):
            self.box.scaleBy((zoom, zoom))
        elif pan := PANS.get(event.key()):
            view = self.box.viewRect()
            self.box.translateBy((pan[0] * view.width(), pan[1] * view.height()))
        else:
            super().keyPressEvent(event)
            return
        self.box.sigRangeChangedManually.emit([True, True])

    def minimumSizeHint(self) -> QSize:
        return self.canvas.minimumSize() + QSize(0, self.text_height)

    def sizeHint(self) -> QSize:
        return self.minimumSizeHint()

    def leaveEvent(self, _event: QEvent) -> None:
        self.pointed.emit(None)

    def _point(self, position: QPointF) -> None:
        point = self.box.mapSceneToView(position)
        height, width = (0, 0) if self.pixels is None else self.pixels.shape[1:]
        inside = 0 <= point.y() < height and 0 <= point.x() < width
        self.pointed.emit((int(point.y()), int(point.x())) if inside else None)

    def _copy(self) -> None:
        if self._levels is not None:
            picture = np.divide(np.atleast_3d(self._levels).transpose(2, 0, 1), 255, dtype="f4")
            QGuiApplication.clipboard().setImage(to_qimage(picture))

    def _save(self) -> None:
        if (levels := self._levels) is not None and (
            path := dialogs.ask_new_file(self, "Save the image", "image.png")
        ):
            with writing(path) as scratch:
                Image.fromarray(levels).save(scratch, "PNG")
