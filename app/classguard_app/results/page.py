"""Every view of a run, laid out together."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QTabWidget, QWidget

from classguard_app.inspector.panel import Inspector
from classguard_app.results.certified import CertifiedPlot, CertifiedTable
from classguard_app.results.class_bars import ClassBars
from classguard_app.results.curve_plot import CurvePlot
from classguard_app.results.eps_plot import EpsPlot
from classguard_app.results.evasion_table import EvasionTable
from classguard_app.results.group_bar import GroupBar
from classguard_app.results.headline import Headline
from classguard_app.results.histogram import HistogramPlot
from classguard_app.results.metric_table import MetricTable
from classguard_app.results.thumbnail_grid import ThumbnailGrid
from classguard_app.session import Session
from classguard_app.shell.commands import Commands
from classguard_app.widgets.layouts import Split, column
from classguard_app.widgets.text import named

ACROSS, DOWN = Qt.Orientation.Horizontal, Qt.Orientation.Vertical


class Results(QWidget):
    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__()
        self._session = session
        # The page is in no layout, or every change of text would repaint the whole tab widget.
        self._page = QWidget(self)
        self.setMinimumSize(720, 500)
        self.headline = Headline(session)
        self.table, self.certified = MetricTable(session), CertifiedTable(session)
        self.trade_off, self.by_level = CurvePlot(session), EpsPlot(session)
        self.histogram, self.by_class = HistogramPlot(session), ClassBars(session)
        self.certified_plot, self.evasions = CertifiedPlot(session), EvasionTable(session)
        # The inspector comes first: it must clear itself before the grid picks an image.
        self.inspector, self.grid = Inspector(session, commands), ThumbnailGrid(session)
        self.groups = GroupBar(session, self.grid)
        self.tables = _tabs(
            "Tables",
            {
                "Protection": self.table,
                "Certificates": self.certified,
                "Past the guard": self.evasions,
            },
        )
        self.plots = _tabs(
            "Plots",
            {
                "Trade-off": self.trade_off,
                "By level": self.by_level,
                "Scores": self.histogram,
                "By class": self.by_class,
                "Certified": self.certified_plot,
            },
        )
        self.tables.setCornerWidget(self.table.controls)
        browser, images = QWidget(), QWidget()
        column(self.groups.filters, (self.grid, 1), on=images)
        column(
            self.groups, (Split("pictures", ACROSS, {images: 7, self.inspector: 14}), 1), on=browser
        )
        figures = Split("figures", ACROSS, {self.tables: 23, self.plots: 17})
        column(self.headline, (Split("halves", DOWN, {figures: 10, browser: 11}), 1), on=self._page)
        self.grid.chosen.connect(self.inspector.inspect)
        self.tables.currentChanged.connect(self._table_changed)
        session.opened.connect(self._offer_views)
        commands.find.triggered.connect(lambda: self.groups.search.setFocus())
        commands.larger.triggered.connect(lambda: self.headline.step(1))
        commands.smaller.triggered.connect(lambda: self.headline.step(-1))

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._page.setGeometry(self.rect().adjusted(0, 4, 0, -2))

    def reset(self) -> None:
        for split in self.findChildren(Split):
            split.reset()

    def _offer_views(self) -> None:
        run = self._session.on_screen
        proves = bool(run.drawn.charts)
        for tabs, page, offered in (
            (self.tables, self.certified, proves),
            (self.plots, self.certified_plot, proves),
            (self.tables, self.evasions, bool(run.figures.evasions)),
            (self.plots, self.trade_off, run.info.labelled),
        ):
            if not offered and tabs.currentWidget() is page:
                tabs.setCurrentIndex(0)
            tabs.setTabVisible(tabs.indexOf(page), offered)
        if proves and not run.info.protected:
            self.tables.setCurrentWidget(self.certified)

    def _table_changed(self) -> None:
        self.table.controls.setEnabled(self.tables.currentWidget() is self.table)
        if self.tables.currentWidget() is self.certified:
            self.plots.setCurrentWidget(self.certified_plot)


def _tabs(name: str, pages: dict[str, QWidget]) -> QTabWidget:
    tabs = named(QTabWidget(documentMode=True), name)
    tabs.tabBar().setExpanding(False)
    for title, page in pages.items():
        tabs.setTabToolTip(tabs.addTab(page, title), page.toolTip())
    return tabs
