"""One zoomable picture, with a title and a caption."""

import pyqtgraph as pg
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QVBoxLayout, QWidget

from classguard.runs.pictures import Array
from classguard_app.views.text import label


class ImagePane(QWidget):
    def __init__(self, caption_lines: int = 3) -> None:
        super().__init__()
        self.title, self.caption = label(bold=True), label()
        self.image = pg.ImageItem(axisOrder="row-major")
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.box.addItem(self.image)
        canvas = pg.GraphicsView(background=self.palette().window().color())
        canvas.setCentralItem(self.box)
        canvas.setMinimumSize(48, 48)
        canvas.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(2)
        layout.addWidget(self.title)
        layout.addWidget(canvas, 1)
        layout.addWidget(self.caption)
        # Fixed heights keep the pictures of neighbouring panes the same size.
        for text, lines in ((self.title, 1), (self.caption, caption_lines)):
            text.setAlignment(Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignTop)
            text.setFixedHeight(lines * text.fontMetrics().lineSpacing() + 2)

    def present(self, title: str, image: Array | None, caption: str) -> None:
        self.title.setText(title)
        self.caption.setText(caption)
        if image is None:
            self.image.clear()
        else:
            pixels = image[0] if len(image) == 1 else image.transpose(1, 2, 0)
            self.image.setImage(pixels, levels=(0, 1))
