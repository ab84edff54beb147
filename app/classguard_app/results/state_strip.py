"""Under the slider: the shares that are certified, without a witness and held back at each ε."""

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPolygonF
from PySide6.QtWidgets import QWidget

from classguard.colours import GREEN, GREY, VERMILION
from classguard_app.widgets.text import tip

MARGIN = 8  # half a slider's handle
COLOURS = (GREEN, GREY, VERMILION)


class StateStrip(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.shares = np.zeros((3, 1))
        self.setFixedHeight(2 * self.fontMetrics().height())
        self.setAccessibleName("States along ε")
        self.setToolTip(
            tip(
                "Images outside the protected set at each ε. From the bottom:",
                "certified, no witness found, held back.",
            )
        )

    def present(self, shares: NDArray[np.float64]) -> None:
        if shares is not self.shares:
            self.shares = shares
            self.update()

    def paintEvent(self, _event: QPaintEvent) -> None:
        area = QRectF(self.rect()).adjusted(MARGIN, 0, -MARGIN, 0)
        across = np.linspace(area.left(), area.right(), self.shares.shape[1])
        tops = self.shares.cumsum(0) / max(self.shares.sum(0).max(), 1e-9)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for top, colour in reversed(list(zip(tops, COLOURS, strict=True))):
                edge = map(QPointF, across, area.height() * (1 - top))
                painter.setBrush(QColor(colour))
                painter.drawPolygon(QPolygonF([area.bottomLeft(), *edge, area.bottomRight()]))
            painter.setPen(QColor("white"))
            inner, align = area.adjusted(6, 0, -6, 0), Qt.AlignmentFlag
            for state, text, where in (
                (0, "certified", align.AlignLeft | align.AlignBottom),
                (2, "held back", align.AlignRight | align.AlignTop),
            ):
                if self.shares[state].any():
                    painter.drawText(inner, where, text)
            if (open_ := self.shares[1]).max() > 0.3 * self.shares.sum(0).max():
                at = int(open_.argmax())
                middle = QPointF(across[at], area.height() * (1 - (tops[0, at] + tops[1, at]) / 2))
                inner.moveCenter(middle)
                painter.drawText(inner, align.AlignCenter, "no witness found")
