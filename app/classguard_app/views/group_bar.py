"""The groups of images, above the grid of the chosen one."""

import numpy as np
from PySide6.QtWidgets import QComboBox, QHBoxLayout, QTabBar, QWidget

from classguard.protection.groups import Group, members, possible_groups
from classguard_app.session import Session
from classguard_app.views.text import named, tip
from classguard_app.views.thumbnail_grid import ThumbnailGrid

GROUPS = list(Group)
RARE = (Group.ABSTAINED, Group.INCONCLUSIVE, Group.SEARCH_FAILURE)  # shown if they have members


class GroupBar(QWidget):
    """Decides which images `grid` shows, and in what order."""

    def __init__(self, session: Session, grid: ThumbnailGrid) -> None:
        super().__init__()
        self._session, self._grid = session, grid
        self.tabs = named(QTabBar(expanding=False, drawBase=False), "Group of images")
        for place, group in enumerate(GROUPS):
            self.tabs.addTab(group.title)
            self.tabs.setTabToolTip(place, tip(group.meaning))
        self.order = named(QComboBox(), "Order of the images")
        self.order.addItems(["As they came", "Nearest first", "Farthest first"])
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.order)
        self.tabs.currentChanged.connect(self._start_over)
        self.order.currentIndexChanged.connect(self._start_over)
        session.opened.connect(self._start_over)
        session.recorded.connect(self._fill)
        session.selected.connect(self._fill)

    def _start_over(self) -> None:
        self._grid.current = None
        self._grid.scrollToTop()
        self._fill()

    def _fill(self) -> None:
        if (shown := self._session.shown) is None:
            return
        groups = members(shown.records, shown.rule, shown.attack, shown.eps)
        offered = possible_groups(shown.rule, bool(shown.info.settings.method))
        self.tabs.blockSignals(True)
        for place, group in enumerate(GROUPS):
            count = np.count_nonzero(groups[group])
            self.tabs.setTabText(place, f"{group.title} {count:,}")
            self.tabs.setTabVisible(place, group in offered and (bool(count) or group not in RARE))
        if not self.tabs.isTabVisible(self.tabs.currentIndex()):
            self.tabs.setCurrentIndex(GROUPS.index(Group.ALL))
        self.tabs.blockSignals(False)
        rows = np.flatnonzero(groups[GROUPS[self.tabs.currentIndex()]])
        if order := self.order.currentIndex():
            distances = shown.rule.onsets(shown.records)[rows, shown.attack].min(1)
            rows = rows[np.argsort(distances if order == 1 else -distances, kind="stable")]
        self._grid.show_rows(rows)
