"""The tables, which take the height that they need, above the plots, which take the rest."""

from PySide6.QtCore import QEvent, QObject, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from classguard_app.results.audit_panel import AuditPanel
from classguard_app.results.certified import CertifiedPlot, CertifiedTable
from classguard_app.results.class_bars import ClassBars
from classguard_app.results.columns import Columns
from classguard_app.results.confusion_table import ConfusionTable
from classguard_app.results.curve_plot import CurvePlot
from classguard_app.results.eps_plot import EpsPlot
from classguard_app.results.evasion_table import EvasionTable
from classguard_app.results.histogram import HistogramPlot
from classguard_app.results.metric_table import MetricTable
from classguard_app.results.remarks import Remarks
from classguard_app.results.rule_table import RuleTable
from classguard_app.results.slice_table import SliceTable
from classguard_app.session import Session
from classguard_app.widgets.cards import card
from classguard_app.widgets.fitted import FittedTable, Tabs
from classguard_app.widgets.layouts import column, scrolling
from classguard_app.widgets.theme import GAP, TIGHT, WIDE

# Shares of the height: for the notices, and of the rest for a table that may scroll or should not.
MOST_REMARKS, MOST, MOST_IF_WHOLE = 0.3, 0.5, 0.62
LEAST_BELOW = 215  # pixels, for the plots and the footer


class FigureColumn(QWidget):
    refitted = Signal()  # a table needs another size

    def __init__(
        self, session: Session, columns: Columns, audit: AuditPanel, footer: QWidget
    ) -> None:
        super().__init__()
        self._session, self._audit = session, audit
        self.table, self.certified = MetricTable(session), CertifiedTable(session)
        self.evasions, self.confusion = EvasionTable(session), ConfusionTable(session)
        self.slices, self.rules = SliceTable(session, columns), RuleTable(session)
        self.trade_off, self.by_level = CurvePlot(session), EpsPlot(session)
        self.histogram, self.by_class = HistogramPlot(session), ClassBars(session)
        self.certified_plot = CertifiedPlot(session)
        metrics, self._audit_page = QWidget(), scrolling(audit)
        column((self.table, 1), self.table.controls, on=metrics)
        tables: dict[str, QWidget] = {
            "Table": metrics,
            "Proofs": self.certified,
            "Evasion": self.evasions,
            "Confusion": self.confusion,
            "Slices": self.slices,
            "Rules": self.rules,
            "Audit": self._audit_page,
        }
        plots: dict[str, QWidget] = {
            "Trade-off": self.trade_off,
            "By level": self.by_level,
            "Scores": self.histogram,
            "By class": self.by_class,
            "Certified": self.certified_plot,
        }
        self.tables, self.plots = Tabs("Tables", tables), Tabs("Plots", plots)
        cards = (card(each, margin=TIGHT + 2) for each in (self.tables, self.plots))
        figures = column(next(cards), (next(cards), 1), footer, spacing=GAP)
        self.remarks = Remarks(session)
        column(self.remarks.area, (figures, 1), on=self, spacing=0)
        for page in (*tables.values(), audit, self.remarks):
            page.installEventFilter(self)
        self.tables.currentChanged.connect(self._table_changed)
        audit.started.connect(lambda: self.tables.setCurrentWidget(self._audit_page))
        session.opened.connect(self._offer_views)

    def needed_width(self) -> int:
        """For the tabs, the paper's table, and the table on top."""
        tables = self.tables.currentWidget().findChildren(FittedTable)
        parts = self.tables.tabBar(), self.table, *tables
        return max(each.sizeHint().width() for each in parts) + WIDE

    def resizeEvent(self, _event: QResizeEvent) -> None:
        self._fit()

    def eventFilter(self, _page: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self._fit()
            self.refitted.emit()
        return False

    def _fit(self) -> None:
        whole = self.tables.currentWidget() in (self.certified, self.confusion, self._audit_page)
        rest = self.height() - self.remarks.fit(self.width(), round(MOST_REMARKS * self.height()))
        most = round(min((MOST_IF_WHOLE if whole else MOST) * rest, rest - LEAST_BELOW))
        self.tables.setFixedHeight(min(self.tables.needed_height(), max(most, rest // 3)))

    def _offer_views(self) -> None:
        run = self._session.on_screen
        info, proves = run.info, bool(run.drawn.charts)
        for tabs, page, offered in (
            (self.tables, self.certified, proves),
            (self.tables, self.evasions, bool(run.figures.evasions)),
            (self.tables, self.confusion, info.labelled),
            (self.tables, self.slices, bool(info.columns)),
            (self.tables, self.rules, len(info.rules) > 1),
            (self.tables, self._audit_page, info.settings.searching),
            (self.plots, self.certified_plot, proves),
            (self.plots, self.trade_off, info.labelled),
        ):
            tabs.offer(page, offered)
        if proves and not info.protected:
            self.tables.setCurrentWidget(self.certified)

    def _table_changed(self) -> None:
        self._fit()
        self.refitted.emit()
        if self.tables.currentWidget() is self.certified:
            self.plots.setCurrentWidget(self.certified_plot)
