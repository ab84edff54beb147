"""Every view of a run, laid out together."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtGui import QAction, QKeySequence, QResizeEvent, QShortcut
from PySide6.QtWidgets import QToolButton, QWidget

from classguard_app.inspector.panel import Inspector
from classguard_app.results.audit_panel import AuditPanel
from classguard_app.results.columns import Columns
from classguard_app.results.figure_column import FigureColumn
from classguard_app.results.group_bar import GroupBar
from classguard_app.results.headline import Headline
from classguard_app.results.mark_bar import MarkBar
from classguard_app.results.run_grid import RunGrid
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.shell.commands import Commands
from classguard_app.widgets.buttons import action
from classguard_app.widgets.cards import card
from classguard_app.widgets.layouts import Split, column, row
from classguard_app.widgets.text import button
from classguard_app.widgets.theme import GAP, PAD, TIGHT

ACROSS, DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical
NARROWEST = 0.31  # of the width, for the figures
IMAGES = 0.505  # of the page and what is `above` it, unless the user drags the divider
SETTLE_MS = 300  # after the slider's last move. Moving the divider repaints the whole page.


class Results(QWidget):
    def __init__(self, session: Session, commands: Commands, runner: Runner) -> None:
        super().__init__()
        # The page is in no layout, or every change of text would repaint the whole window.
        self._page = QWidget(self)
        self._dragged = False
        self.above: Sequence[QWidget] = ()  # the window's notices
        self.setMinimumSize(900, 440)
        self.fill_grid = self._filler("The grid alone", "the grid", "Ctrl+G")
        self.fill_inspector = self._filler("The inspector alone", "the inspector", "Ctrl+Shift+G")
        columns = Columns(session)
        self.headline, self.audit = Headline(session), AuditPanel(session, runner, self)
        self.figures = FigureColumn(session, columns, self.audit, self.headline.subject)
        # The inspector comes first: it must clear itself before the grid picks an image.
        self.inspector = Inspector(session, commands.harder, _quiet(self.fill_inspector), self)
        self.grid = RunGrid(session)
        self.groups = GroupBar(session, self.grid, columns, _quiet(self.fill_grid))
        self.marks = MarkBar(session, self.grid, commands.flag, self)
        self.image_actions = [self.inspector.jobs.prove, self.inspector.show_file]
        self.image_actions += [self.marks.labels.menuAction(), self.marks.export]
        self.table, self.tables = self.figures.table, self.figures.tables
        self.plots, self.remarks = self.figures.plots, self.figures.remarks
        self.run_actions = [self.audit.audit, self.audit.sharpen]
        self.view_actions = [self.fill_grid, self.fill_inspector]
        self._back = QShortcut(QKeySequence("Esc"), self)
        self._back.setEnabled(False)
        self._back.activated.connect(self._show_all)
        self._lay_out()
        self.grid.chosen.connect(self.inspector.inspect)
        for signal in (self.grid.doubleClicked, self.grid.opened):
            signal.connect(lambda *_: self.fill_inspector.setChecked(True))
        self.audit.started.connect(self._show_all)
        self._sliding = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._sliding.timeout.connect(self._share_width)
        session.selected.connect(self._sliding.start)
        self.figures.refitted.connect(self._refit)
        commands.find.triggered.connect(self._find)
        commands.larger.triggered.connect(lambda: self.headline.step(1))
        commands.smaller.triggered.connect(lambda: self.headline.step(-1))

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._page.setGeometry(self.rect())
        self._share_width()

    def reset(self) -> None:
        self._show_all()
        self._pictures.reset()
        self._dragged = False
        self._share_width()

    def _lay_out(self) -> None:
        self.browser = card(self.groups, (self.grid, 1), margin=TIGHT + 2)
        self.browser.layout().setSpacing(TIGHT)  # type: ignore[union-attr]
        self._pictures = Split("grid and inspector", DOWN, {self.browser: 20, self.inspector: 19})
        self.images = QWidget()
        tools = row(self.inspector.tools, (self.marks, 1), spacing=PAD)
        column((self._pictures, 1), tools, on=self.images, spacing=TIGHT + 2)
        self._halves = Split("figures and images", ACROSS, {self.figures: 1, self.images: 2})
        self._halves.splitterMoved.connect(lambda: setattr(self, "_dragged", True))
        column(self.headline, (self._halves, 1), on=self._page, spacing=GAP - 2)

    def _refit(self) -> None:
        if not self._sliding.isActive():
            self._share_width()

    def _share_width(self) -> None:
        """The figures get the width that their tables need, until the user drags it."""
        if not (self._dragged or self.figures.isHidden()):
            below = self.height() - self.headline.sizeHint().height() - GAP
            above = sum(each.height() + GAP for each in self.above if each.isVisible())
            most = (1 - IMAGES * (self.height() + above) / below) * self.width() - GAP
            width = round(max(min(self.figures.needed_width(), most), NARROWEST * self.width()))
            self._halves.setSizes([width, self.width() - GAP - width])

    def _filler(self, title: str, what: str, keys: str) -> QAction:
        meaning = f"Let {what} fill the window, or bring the rest back."
        made = action(self, title, meaning, keys, "arrow-expand")
        made.setCheckable(True)
        made.toggled.connect(partial(self._fill, made))
        return made

    def _fill(self, toggled: QAction, on: bool) -> None:
        for other in self.view_actions:
            if on and other is not toggled:
                other.setChecked(False)
        grid, inspector = self.fill_grid.isChecked(), self.fill_inspector.isChecked()
        self._back.setEnabled(grid or inspector)
        self.figures.setVisible(not (grid or inspector))
        self.headline.setVisible(not inspector)
        self.inspector.setVisible(not grid)
        self.inspector.tools.setVisible(not grid)
        # One line of the grid stays with the inspector, to step through the images by.
        self.groups.setVisible(not inspector)
        line = self.grid.least_height() + PAD + TIGHT
        self.browser.setMaximumHeight(line if inspector else self.maximumHeight())
        if not on:
            self._pictures.reset()
        QTimer.singleShot(0, self, lambda: self.grid.scrollTo(self.grid.currentIndex()))

    def _show_all(self) -> None:
        for each in self.view_actions:
            each.setChecked(False)

    def _find(self) -> None:
        self.fill_inspector.setChecked(False)
        self.groups.search.setFocus()


def _quiet(source: QAction) -> QToolButton:
    made = button(source)
    made.setAutoRaise(True)
    return made
