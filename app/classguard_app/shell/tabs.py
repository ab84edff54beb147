"""The window's tabs, and the panels around them."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtWidgets import QDockWidget, QMainWindow, QMenu, QTabWidget, QWidget

LEFT, BOTTOM = Qt.DockWidgetArea.LeftDockWidgetArea, Qt.DockWidgetArea.BottomDockWidgetArea


class Pages(QTabWidget):
    """A page is locked until it has something to show."""

    def __init__(self, pages: dict[str, QWidget], unlocked: tuple[QWidget, ...]) -> None:
        super().__init__(documentMode=True)
        self.setAccessibleName("Pages")
        for title, page in pages.items():
            self.setTabEnabled(self.addTab(page, title), page in unlocked)

    def unlock(self, page: QWidget) -> None:
        self.setTabEnabled(self.indexOf(page), True)

    def switch_to(self, page: QWidget) -> None:
        self.unlock(page)
        self.setCurrentWidget(page)


def add_docks(window: QMainWindow, menu: QMenu, form: QWidget, runs: QWidget, log: QWidget) -> None:
    """`menu` gets a command that shows or hides each."""

    def dock(title: str, widget: QWidget, area: Qt.DockWidgetArea, keys: str) -> QDockWidget:
        made = QDockWidget(title, window)
        made.setObjectName(title)
        made.setWidget(widget)
        made.toggleViewAction().setShortcut(QKeySequence(keys))
        menu.addAction(made.toggleViewAction())
        window.addDockWidget(area, made)
        return made

    menu.addSeparator()
    upper, lower = dock("Set-up", form, LEFT, "Ctrl+1"), dock("Runs", runs, LEFT, "Ctrl+2")
    dock("Log", log, BOTTOM, "Ctrl+3").hide()
    window.resizeDocks([upper, lower], [1000, 100], Qt.Orientation.Vertical)
    window.resizeDocks([upper], [290], Qt.Orientation.Horizontal)
