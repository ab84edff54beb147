"""Every colour, space and size of type in the window, in light and in dark."""

from dataclasses import asdict, dataclass

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QApplication, QWidget

from classguard.colours import BLUE, GREEN, ORANGE, SKY, VERMILION
from classguard_resources import ICON

TIGHT, GAP, PAD, WIDE = 4, 8, 12, 24  # pixels: within a control, between controls, cards, sections
RADIUS = 6
SMALL, HEADING, TITLE, FIGURE = 0.9, 1.1, 1.45, 1.9  # as multiples of the platform's type


@dataclass(frozen=True)
class Scheme:
    window: str
    card: str
    raised: str  # a button, or every second row
    line: str
    text: str
    muted: str
    faint: str  # what is disabled
    tint: str  # behind what is selected
    accent: str  # this and the next three can be read as text on a card
    good: str
    warning: str
    bad: str
    primary: str = BLUE
    on_primary: str = "#ffffff"


SCHEMES = {
    "Light": Scheme(
        *("#f3f4f6", "#ffffff", "#f6f7f9", "#d7dbe0", "#1b1f24", "#59616c", "#9aa1ab", "#dcecf6"),
        *(BLUE, "#007a59", "#946500", "#b85100"),
    ),
    "Dark": Scheme(
        *("#17191d", "#22252a", "#2c3036", "#3b4048", "#e9ebee", "#a5acb6", "#6c737d", "#1c3d54"),
        *(SKY, "#2fc79d", ORANGE, "#f58a3c"),
    ),
}
APPEARANCES = ("System", *SCHEMES)
FILLS = {"accent": BLUE, "good": GREEN, "warning": ORANGE, "bad": VERMILION}  # in both schemes

SHEET = """
QToolTip {{ background: {card}; color: {text}; border: 1px solid {line}; padding: 4px; }}
QMenuBar, #top {{ background: {card}; }}
#top {{ border-bottom: 1px solid {line}; }}
QStatusBar {{ background: {card}; border-top: 1px solid {line}; }}
QStatusBar::item {{ border: none; }}
QMenu {{ background: {card}; border: 1px solid {line}; padding: 4px; }}
QMenu::item {{ padding: 5px 20px 5px 10px; border-radius: 4px; }}
QMenu::item:selected, QMenuBar::item:selected {{ background: {tint}; color: {text}; }}
QMenu::item:disabled {{ color: {faint}; }}
QMenu::separator {{ height: 1px; background: {line}; margin: 4px; }}
QDialogButtonBox {{ dialogbuttonbox-buttons-have-icons: 0; }}
QDialogButtonBox QPushButton {{ min-width: 48px; }}
QInputDialog QLineEdit {{ min-width: 340px; }}
QFileDialog QToolButton {{ padding: 1px; }}
#backButton, #forwardButton, #toParentButton {{ background: {faint}; }} /* their arrows are black */
#start QPushButton {{ min-height: 26px; min-width: 144px; }}
QAbstractScrollArea::corner {{ background: transparent; border: none; }}
QSplitter::handle {{ background: transparent; }}
QScrollArea, QScrollArea > QWidget > .QWidget {{ background: transparent; }}

[look="card"], [look="tile"] {{
    background: {card}; border: 1px solid {line}; border-radius: {radius}px; }}
[look="note"] {{ background: {tint}; border-radius: {radius}px; }}
[look="alert"] {{ background: {card}; border: 1px solid {bad}; border-radius: {radius}px; }}

QPushButton, QToolButton, QComboBox, QLineEdit, QAbstractSpinBox {{
    background: {card}; color: {text}; border: 1px solid {line}; border-radius: {radius}px;
    padding: 4px 6px; }}
QPushButton {{ padding: 4px 12px; min-height: 16px; }}
QAbstractSpinBox {{ padding: 3px 6px 2px; }}
QPushButton, QToolButton {{ background: {raised}; outline: none; }}
QLineEdit > QToolButton, QAbstractSpinBox > QLineEdit, QAbstractItemView QLineEdit {{
    border: none; border-radius: 0; padding: 0; }}
[look="quiet"], QToolButton[autoRaise="true"] {{
    background: transparent; border-color: transparent; }}
QPushButton[look="chip"] {{ background: {card}; border-radius: 11px; padding: 3px 10px; }}
QPushButton[look="quiet"] {{ background: transparent; border-color: transparent; }}
QPushButton:hover, QToolButton:hover, QComboBox:hover, [look="tile"]:hover {{
    border-color: {faint}; }}
QPushButton:pressed, QToolButton:pressed, QPushButton:checked, QToolButton:checked,
QPushButton[look]:checked {{ background: {tint}; border-color: {accent}; }}
QPushButton[look="primary"] {{
    background: {primary}; color: {on_primary}; border-color: {primary}; font-weight: 600; }}
QPushButton[look="primary"]:hover {{ background: #0a82c4; }}
QPushButton:focus, QToolButton:focus, QComboBox:focus, QLineEdit:focus, QAbstractSpinBox:focus,
QAbstractItemView:focus, QPlainTextEdit:focus, QScrollArea:focus {{
    border: 1px solid {accent}; }}
QPushButton[look]:focus, QToolButton:checked:focus {{ border: 1px solid {text}; }}
QPushButton[look="primary"]:focus {{ border: 2px solid {text}; padding: 3px 11px; }}
QPushButton:disabled, QToolButton:disabled, QComboBox:disabled, QLineEdit:disabled,
QAbstractSpinBox:disabled, QPushButton[look="primary"]:disabled {{
    background: transparent; color: {faint}; border-color: {line}; }}
QPushButton[look="quiet"]:disabled, QToolButton[autoRaise="true"]:disabled {{
    border-color: transparent; }}
QToolButton::menu-indicator {{ image: none; }}
QPushButton::menu-indicator {{
    image: url("{marks}/down.svg"); width: 11px; subcontrol-position: right center; right: 4px; }}
QComboBox {{ combobox-popup: 0; }}
QComboBox::drop-down {{ border: none; width: 20px; }}
QAbstractSpinBox::up-button, QAbstractSpinBox::down-button {{ border: none; width: 18px; }}
QComboBox::down-arrow, QAbstractSpinBox::down-arrow {{
    image: url("{marks}/down.svg"); width: 11px; height: 11px; }}
QAbstractSpinBox::up-arrow {{ image: url("{marks}/up.svg"); width: 11px; height: 11px; }}
QCheckBox::indicator, QAbstractItemView::indicator {{
    width: 13px; height: 13px; background: {card}; border: 1px solid {faint}; border-radius: 3px; }}
QCheckBox::indicator:checked, QAbstractItemView::indicator:checked {{
    image: url("{marks}/tick.svg"); background: {primary}; border-color: {primary}; }}
QCheckBox::indicator:disabled, QAbstractItemView::indicator:disabled {{
    background: {line}; border-color: {line}; }}

QAbstractItemView, QPlainTextEdit {{
    background: {card}; border: 1px solid {line}; border-radius: {radius}px;
    selection-background-color: {tint}; selection-color: {text}; }}
[look="card"] QTableView:!focus, [look="card"] QListWidget:!focus {{ border-color: transparent; }}
QTableView[look="shaded"] {{
    selection-background-color: {primary}; selection-color: {on_primary}; }}
QHeaderView {{ background: transparent; border: none; }}
QHeaderView::section {{
    background: transparent; color: {muted}; border: none; border-bottom: 1px solid {line};
    padding: 4px 3px; }}
QTabWidget::pane {{ border: none; }}
QTabBar {{ qproperty-drawBase: 0; outline: none; }}
QTabBar::tab {{
    background: transparent; color: {muted}; border-bottom: 2px solid transparent;
    padding: 5px 9px; }}
QTabBar::tab:selected, QTabBar::tab:hover {{ color: {text}; }}
QTabBar::tab:selected {{ border-bottom-color: {accent}; }}
QTabBar::tab:selected:focus {{ background: {tint}; }}
QTabBar::tab:disabled {{ color: {faint}; }}
#top QTabBar::tab {{ padding: 8px 12px; }}

QScrollBar {{ background: transparent; border: none; }}
QScrollBar:vertical {{ width: 10px; }}
QScrollBar:horizontal {{ height: 10px; }}
QScrollBar::handle {{
    background: {line}; border-radius: 3px; margin: 2px; min-width: 6px; min-height: 6px; }}
QScrollBar::handle:vertical {{ min-height: 28px; }}
QScrollBar::handle:horizontal {{ min-width: 28px; }}
QScrollBar::handle:hover {{ background: {faint}; }}
QScrollBar::handle:disabled {{ background: transparent; }}
QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
QScrollBar::add-page, QScrollBar::sub-page {{ background: none; }}
QSlider:horizontal {{ min-height: 20px; }}
QSlider::groove:horizontal {{ height: 4px; background: {line}; border-radius: 2px; }}
QSlider::sub-page:horizontal {{ background: {accent}; border-radius: 2px; }}
QSlider::handle:horizontal {{
    width: 12px; margin: -6px 0; background: {card}; border: 2px solid {accent};
    border-radius: 8px; }}
QSlider::handle:horizontal:focus {{ background: {accent}; }}
QProgressBar {{ background: {line}; border: none; border-radius: 3px; max-height: 6px; }}
QProgressBar::chunk {{ background: {accent}; border-radius: 3px; }}
"""

_colours = {role: QColor(name) for role, name in asdict(SCHEMES["Light"]).items()}


def colour(role: str) -> QColor:
    """A field of `Scheme`. The object changes with the scheme, so copy it before altering it."""
    return _colours[role]


def set_look(widget: QWidget, look: str) -> None:
    """For a button: primary, quiet or chip. For a frame: card, note or alert. Blank is plain.

    A table is shaded if its cells have colours, among which the usual selection would be lost.
    """
    if (widget.property("look") or "") != look:
        widget.setProperty("look", look)
        widget.style().polish(widget)
        widget.update()


def set_appearance(name: str) -> None:
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
    scheme = SCHEMES.get(name, SCHEMES["Dark" if dark else "Light"])
    marks = (ICON.parent / "marks").as_posix()
    sheet = SHEET.format(**asdict(scheme), radius=RADIUS, marks=marks)
    if sheet == application.styleSheet():
        return
    if application.styleSheet():
        application.setStyleSheet("")  # replacing a sheet takes four times as long as two steps
    else:
        application.setStyle("Fusion")  # the one style that is the same on every platform
    for role, value in asdict(scheme).items():
        _colours[role].setRgba(QColor(value).rgba())
    application.setPalette(_palette())
    application.setStyleSheet(sheet)


def _palette() -> QPalette:
    role, palette = QPalette.ColorRole, QPalette(colour("raised"), colour("window"))
    texts = role.Text, role.WindowText, role.ButtonText, role.ToolTipText
    for name, roles in {
        "text": texts,
        "card": (role.Base, role.ToolTipBase),
        "raised": (role.AlternateBase,),
        "faint": (role.PlaceholderText, role.Mid),
        "primary": (role.Highlight, role.Accent),
        "on_primary": (role.HighlightedText,),
        "accent": (role.Link,),
    }.items():
        for each in roles:
            palette.setColor(each, colour(name))
    for each in texts:
        palette.setColor(QPalette.ColorGroup.Disabled, each, colour("faint"))
    return palette
