"""Light and dark."""

from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication

Role = QPalette.ColorRole

# The window, the inside of a view, every second row, a button, and the text.
SCHEMES = {
    "Light": ("#efefef", "#ffffff", "#f5f5f5", "#efefef", "#000000"),
    "Dark": ("#1f2023", "#35373b", "#3c3e43", "#3a3d41", "#ececec"),
}
APPEARANCES = ("System", *SCHEMES)


def set_appearance(name: str) -> None:
    """With an empty palette, Qt follows the platform."""
    palette = QPalette()
    if name in SCHEMES:
        window, base, alternate, button, text = map(QColor, SCHEMES[name])
        faint = QColor(text)
        faint.setAlpha(120)
        palette = QPalette(button, window)
        colours = {
            **dict.fromkeys((Role.Text, Role.WindowText, Role.ButtonText, Role.ToolTipText), text),
            **dict.fromkeys((Role.Base, Role.ToolTipBase), base),
            Role.AlternateBase: alternate,
            Role.PlaceholderText: faint,
            Role.Mid: QColor("#8c8c8c"),
            Role.Highlight: QColor("#0072b2"),
            Role.Accent: QColor("#0072b2"),
            Role.HighlightedText: QColor("white"),
        }
        for role, colour in colours.items():
            palette.setColor(role, colour)
        for role in (Role.Text, Role.WindowText, Role.ButtonText):
            palette.setColor(QPalette.ColorGroup.Disabled, role, faint)
        palette.setColor(QPalette.ColorGroup.Disabled, Role.Base, window)
    else:
        palette.setResolveMask(0)
    QApplication.setPalette(palette)
