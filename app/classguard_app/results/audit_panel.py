"""Checking the run's search: auditing a sample, and sharpening every image."""

import time
from collections.abc import Callable, Generator
from functools import partial
from typing import Any

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QProgressBar, QWidget

from classguard.protection.groups import Group
from classguard.reports.audit import HEADINGS, AuditSummary, audit_summary
from classguard.runs.audit.pipeline import audit_run
from classguard.runs.audit.record import Audit, stored_audits
from classguard.runs.audit.settings import AuditSettings
from classguard.runs.events import Progress
from classguard.runs.sharpening import Sharpened, sharpen_run
from classguard_app.model_loading import with_model
from classguard_app.open_run import OpenRun
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.widgets.buttons import Button, action
from classguard_app.widgets.fitted import FittedTable
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.text import label, named, tip, with_fields
from classguard_app.widgets.theme import GAP, SMALL, TIGHT
from classguard_app.widgets.view_updater import ViewUpdater
from classguard_app.worker import LatestJob

INVITATION = (
    "An accepted image is one for which no witness was found, which is no proof. An audit searches "
    "a sample of them in other ways, and says what share of the witnesses the run missed. "
    "Sharpening searches every image thoroughly, and every figure follows."
)
RELOAD_SECONDS = 3  # between two readings of the records, while they change
SHORT_HEADINGS = HEADINGS[0], "Within ε", "By it alone", "Failed"


class AuditPanel(QWidget):
    started = Signal()

    def __init__(self, session: Session, runner: Runner, page: QWidget) -> None:
        super().__init__()
        self._session, self._runner, self._latest = session, runner, LatestJob()
        self._working: OpenRun | None = None
        self._audit: Audit | None = None
        self._reloaded = 0.0
        self.setToolTip(tip("How much the run's search has missed."))
        self.audit = action(
            page, "Audit", "Search a sample of the images accepted at the ε on screen again."
        )
        self.sharpen = action(
            page, "Sharpen", "Search every image thoroughly, and keep each nearer witness."
        )
        self.see = Button("Show them", "The images for which the audit found a witness.")
        self.bar = named(QProgressBar(textVisible=False), "Progress")
        self.status, self.answer = label(muted=True, scale=SMALL), label()
        self.warnings, self.notes = label(bold=True), label(muted=True, scale=SMALL)
        self.warnings.role = "bad"
        self.table = FittedTable("The audit's searches")
        buttons = Button.of(self.audit), Button.of(self.sharpen), self.see
        column(
            row(*buttons, (QWidget(), 1), spacing=TIGHT),
            *(self.bar, self.status, self.warnings, self.answer, self.table, self.notes),
            (QWidget(), 1),
            on=self,
        ).setContentsMargins(0, GAP, 0, 0)
        self.audit.triggered.connect(self._start_audit)
        self.sharpen.triggered.connect(partial(self._ask, sharpen_run, "Sharpening…"))
        self.see.clicked.connect(self._show_missed)
        for signal in (runner.changed, session.opened, session.emptied):
            signal.connect(self._enable)
        session.opened.connect(partial(self._say, ""))
        ViewUpdater(self, session, draw=self._read)
        self._present([])
        self._enable()

    def _enable(self) -> None:
        run, idle = self._session.current, not self._runner.busy
        settings = run and run.info.settings
        self.audit.setEnabled(bool(idle and settings and settings.searching))
        self.sharpen.setEnabled(
            bool(self.audit.isEnabled() and settings and settings.search != "published")
        )
        self.bar.setVisible(not idle and self._working is run is not None)

    def _start_audit(self) -> None:
        settings = AuditSettings.parse({"eps": self._session.on_screen.eps})
        self._ask(partial(audit_run, settings=settings), "Auditing…")

    def _ask(self, work: Callable[..., Generator[Any]], doing: str) -> None:
        session, run = self._session, self._session.on_screen

        def start() -> None:
            if not self._runner.busy:
                self._working = run
                self.bar.setRange(0, 0)
                steps = work(run.file, run.setup)
                self._runner.start_job(steps, partial(self._hear, run), partial(self._end, run))
                session.message.emit(doing)

        self._say("")
        self.started.emit()
        with_model(session, start)

    def _hear(self, run: OpenRun, event: Progress | Audit | Sharpened) -> None:
        if isinstance(event, Progress):
            self._runner.progressed.emit(event)
            self.bar.setRange(0, event.total)
            self.bar.setValue(event.done)
        elif time.monotonic() > self._reloaded + RELOAD_SECONDS:
            self._reload(run)
        if run is self._session.current:
            self._say("" if isinstance(event, Audit) else with_fields(str(event)))

    def _end(self, run: OpenRun) -> None:
        self._working = None
        self._reload(run)
        self._enable()

    def _reload(self, run: OpenRun) -> None:
        self._reloaded = time.monotonic()
        run.update(self._session.reader, self._session.redraw, lambda _: run.file.records())

    def _say(self, text: str) -> None:
        self.status.setText(text)
        self.status.setVisible(bool(text))

    def _read(self) -> None:
        session, run = self._session, self._session.on_screen
        file, records = run.file, run.records

        def read() -> list[tuple[Audit, AuditSummary]]:
            return [(each, audit_summary(file, records, each)) for each in stored_audits(file)]

        self._latest.replace(session.reader.call(read, self._present, session.report))

    def _present(self, found: list[tuple[Audit, AuditSummary]]) -> None:
        """The latest audit. A report has them all."""
        self._audit, summary = found[-1] if found else (None, None)
        self.answer.setText(summary.answer if summary else INVITATION)
        self.warnings.setText(" ".join(summary.warnings) if summary else "")
        self.notes.setText(" ".join([f"{summary.title}.", *summary.notes]) if summary else "")
        self.table.fill(SHORT_HEADINGS, summary.rows if summary else [], numbers_from=1)
        self.table.setToolTip(tip(" · ".join(HEADINGS)))
        self.table.setFixedHeight(self.table.sizeHint().height())
        self.table.setVisible(summary is not None)
        self.see.setVisible(bool(self._audit and self._audit.missed))
        for each in (self.warnings, self.notes):
            each.setVisible(bool(each.text()))

    def _show_missed(self) -> None:
        if self._audit is not None:
            self._session.select(attack=0)
            among = "found by the audit", tuple(self._audit.missed)
            self._session.focus_on(group=Group.ALL, among=among)
