"""A plot's legend, above it, where it hides nothing."""

import html

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLabel, QWidget

SYMBOLS = {"o": "●", "s": "■", "t1": "▲", "d": "◆", "t": "▼", "p": "⬟", "star": "★", "x": ""}
LINES = {Qt.PenStyle.DashLine: "╌╌", Qt.PenStyle.DotLine: "┈┈", Qt.PenStyle.DashDotLine: "–·–"}


class Legend(QLabel):
    def __init__(self, plot: QWidget) -> None:
        super().__init__(plot, textFormat=Qt.TextFormat.RichText, wordWrap=True)
        self.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        font = self.font()
        font.setPointSizeF(0.9 * font.pointSizeF())
        self.setFont(font)

    def add(self, title: str, colour: str, symbol: str, style: Qt.PenStyle | None = None) -> None:
        key = SYMBOLS[symbol] + (LINES.get(style, "") if style else "")
        words = html.escape(title).replace(" ", "&nbsp;")
        entry = f'<span style="color: {colour}">{key}</span>&nbsp;{words}'
        self.setText(f"{self.text()} {entry}&nbsp;&nbsp;")
