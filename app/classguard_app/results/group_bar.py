"""The groups, filters and order of the images, above their grid."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QTimer
from PySide6.QtGui import QActionGroup
from PySide6.QtWidgets import QComboBox, QLineEdit, QMenu, QTabBar, QToolButton, QWidget

from classguard.protection.groups import Group, members, usual_groups
from classguard.reports.browsing import Filter, Order, matching, side_names
from classguard_app.results.thumbnail_grid import ThumbnailGrid
from classguard_app.session import Session
from classguard_app.widgets.layouts import row
from classguard_app.widgets.text import named, tip
from classguard_app.widgets.view_updater import MARK, ViewUpdater

GROUPS = list(Group)
ALARMING = {Group.ABSTAINED, Group.INCONCLUSIVE, Group.SEARCH_FAILURE}  # shown if they have members
TYPING_MS = 150


class GroupBar(QWidget):
    """Decides which images `grid` shows, and in what order."""

    def __init__(self, session: Session, grid: ThumbnailGrid) -> None:
        super().__init__()
        self._session, self._grid = session, grid
        self._listed: tuple[object, Filter] | None = None  # the attack's figures, and the filter
        self._run: object = None
        self.tabs = named(QTabBar(expanding=False, drawBase=False), "Group of images")
        for group in GROUPS:
            self.tabs.setTabToolTip(self.tabs.addTab(group.title), tip(group.meaning))
        self.narrowed = named(
            QToolButton(), "Undo the narrowing", "A click on a figure narrowed the grid. Undo that."
        )
        self.classes = named(
            QComboBox(minimumContentsLength=8),
            "Class",
            "Only the images with this label, or without labels this prediction.",
        )
        self.classes.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.search = named(
            QLineEdit(placeholderText="Find", clearButtonEnabled=True),
            "Find an image",
            "By its file's name, its number or its note.",
        )
        self.flagged = named(
            QToolButton(), "Flagged only", "Only the images that you have flagged."
        )
        self.flagged.setText("⚑")
        self.flagged.setCheckable(True)
        self.orders = QActionGroup(self)
        sort = named(QToolButton(), "Order", "The order of the images.")
        for order in Order:
            action = self.orders.addAction(order.value)
            action.setCheckable(True)
            action.triggered.connect(partial(self._sort, order))
        sort.setText("Sort ")
        sort.setMenu(QMenu(sort))
        sort.menu().addActions(self.orders.actions())
        sort.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        row((self.tabs, 1), self.narrowed, on=self)
        self.filters = row((self.classes, 1), (self.search, 1), self.flagged, sort, spacing=3)
        self.typing = QTimer(self, singleShot=True, interval=TYPING_MS)
        self.typing.timeout.connect(self._find)
        self.search.textChanged.connect(lambda: self.typing.start())
        self.tabs.currentChanged.connect(lambda at: session.filter(group=GROUPS[at]))
        self.narrowed.clicked.connect(lambda: session.focus_on())
        self.classes.activated.connect(lambda at: session.filter(label=at - 1 if at else None))
        self.flagged.clicked.connect(lambda on: session.filter(flagged=on))
        updater = ViewUpdater(self, session, self._build, self._search_again, self._fill)
        session.reconfigured.connect(self._leave)
        session.filtered.connect(lambda: updater.redo(MARK))

    def _sort(self, order: Order, _checked: bool = True) -> None:
        self._session.filter(order=order)

    def _leave(self) -> None:
        """Empty the grid immediately, because its rows are not valid in another run."""
        if self._run is not self._session.current:
            self._run = self._listed = self._grid.current = None
            self._grid.show_rows(np.empty(0, np.int64))

    def _build(self) -> None:
        run = self._session.on_screen
        if self._run is not run:
            self._run = run
            run.filter = replace(run.filter, matches=None)
            self.search.clear()
            self.classes.clear()
            self.classes.addItems(["All classes", *run.info.class_names])

    def _search_again(self) -> None:
        if self.search.text():
            self.typing.start()

    def _find(self) -> None:
        session, text = self._session, self.search.text()
        run, marks = session.on_screen, dict(session.on_screen.marks)

        def found(matches: tuple[int, ...] | None) -> None:
            if (
                run is session.current
                and text == self.search.text()
                and matches != run.filter.matches
            ):
                session.filter(matches=matches)

        if text.strip():
            session.reader.call(
                lambda: matching(text, run.file.paths(), marks), found, session.report
            )
        else:
            found(None)

    def _fill(self) -> None:
        run = self._session.on_screen
        drawn, chosen = run.drawn, run.filter
        before, self._listed = self._listed, (drawn, chosen)
        if before is None or before[0] is not drawn:
            self._grid.tile.captions.clear()
        if before is None or before[0] is not drawn or before[1] != chosen or chosen.flagged:
            self._passing, self._order = chosen.passing(drawn, run.marks), chosen.ordering(drawn)
        groups = members(drawn.pair, run.rule, -1, None if chosen.unprotected else run.level)
        usual = usual_groups(run.rule, bool(run.info.settings.method)) | {chosen.group}
        self.tabs.blockSignals(True)
        for place, group in enumerate(GROUPS):
            visible = group in usual or (group in ALARMING and bool(groups[group].any()))
            if visible != self.tabs.isTabVisible(place):
                self.tabs.setTabVisible(place, visible)
            if visible:
                self.tabs.setTabText(
                    place, f"{group.title} {np.count_nonzero(groups[group] & self._passing):,}"
                )
        self.tabs.setCurrentIndex(GROUPS.index(chosen.group))
        self.tabs.blockSignals(False)
        sides = side_names(run.info.labelled, run.info.protected)
        narrowing = chosen.narrowing(sides, run.rule.scale)
        self.narrowed.setText(f"{narrowing} ✕")
        self.narrowed.setVisible(bool(narrowing))
        self.classes.setCurrentIndex(0 if chosen.label is None else chosen.label + 1)
        self.flagged.setChecked(chosen.flagged)
        self.orders.actions()[list(Order).index(chosen.order)].setChecked(True)
        rows = self._order[(groups[chosen.group] & self._passing)[self._order]]
        self._grid.show_rows(
            rows, before is None or replace(before[1], matches=chosen.matches) != chosen
        )
