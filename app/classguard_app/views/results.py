"""Every view of a run, laid out together."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QSplitter, QTabWidget, QVBoxLayout, QWidget

from classguard.reports.certified import about_protection
from classguard.runs.info import RunInfo
from classguard_app.session import Session
from classguard_app.views.certified_page import CertifiedPage
from classguard_app.views.curve_plot import CurvePlot
from classguard_app.views.group_bar import GroupBar
from classguard_app.views.headline import Headline
from classguard_app.views.inspector import Inspector
from classguard_app.views.metric_table import MetricTable
from classguard_app.views.thumbnail_grid import ThumbnailGrid


class Results(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setContentsMargins(0, 6, 0, 0)
        self.headline = Headline(session)
        self.table, self.plot = MetricTable(session), CurvePlot(session)
        # The inspector comes first: it must clear itself before the grid picks an image.
        self.inspector, self.grid = Inspector(session), ThumbnailGrid(session)
        self.groups = GroupBar(session, self.grid)
        self.grid.chosen.connect(self.inspector.inspect)

        self.certified = CertifiedPage(session)
        self.figures = figures = QTabWidget(documentMode=True, tabBarAutoHide=True)
        figures.addTab(
            _split(Qt.Orientation.Horizontal, {self.table: 11, self.plot: 9}), "Protection"
        )
        session.opened.connect(lambda: self._offer_proofs(session.on_screen.info))
        pictures = _split(Qt.Orientation.Horizontal, {self.grid: 7, self.inspector: 13})
        browser = QWidget()
        _stack(browser, self.groups, pictures)
        _stack(self, self.headline, _split(Qt.Orientation.Vertical, {figures: 10, browser: 11}))

    def _offer_proofs(self, info: RunInfo) -> None:
        if about_protection(info):
            self.figures.addTab(self.certified, "Certificates")
            self.figures.setCurrentIndex(0 if info.protected else 1)
        else:
            self.figures.removeTab(1)


def _split(orientation: Qt.Orientation, shares: dict[QWidget, int]) -> QSplitter:
    splitter = QSplitter(orientation, childrenCollapsible=False, handleWidth=8)
    for place, widget in enumerate(shares):
        splitter.addWidget(widget)
        splitter.setStretchFactor(place, 1)
    splitter.setSizes([1000 * share for share in shares.values()])
    return splitter


def _stack(parent: QWidget, above: QWidget, below: QWidget) -> None:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.addWidget(above)
    layout.addWidget(below, 1)
