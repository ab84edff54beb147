"""Loading the model and data as soon as they are named, to offer their classes."""

from functools import partial

from PySide6.QtCore import QObject, QTimer, Signal

from classguard.errors import InputError
from classguard.runs.settings import SetupSettings
from classguard.runs.setup import Overview, set_up
from classguard_app.session import Session
from classguard_app.views.setup_panel import SetupPanel
from classguard_app.views.text import tip
from classguard_app.worker import Ended, Job


class Preview(QObject):
    loaded = Signal()

    def __init__(self, panel: SetupPanel, session: Session) -> None:
        super().__init__(panel)
        self._panel, self._session = panel, session
        self._job: Job | None = None
        self._request = 0
        # Several fields often change together, and one load serves them all.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._load)
        panel.sources_edited.connect(self.refresh)

    @property
    def pending(self) -> bool:
        return self._soon.isActive() or self._job is not None

    def refresh(self) -> None:
        self.cancel()
        self._soon.start()

    def cancel(self) -> None:
        self._request += 1
        self._soon.stop()
        if self._job is not None:
            self._job.stop()
        self._job = None
        self._panel.status.clear()

    def _load(self) -> None:
        values = self._panel.source_values()
        if not (values["model"] and values["data"]):
            return
        try:
            settings = SetupSettings.parse(values)
        except InputError as error:
            self._session.failed.emit(error)
            return
        self._panel.status.setText("Loading…")
        self._job = self._session.engine.call(
            lambda: set_up(settings).overview(),
            partial(self._show, self._request),
            partial(self._end, self._request),
        )

    def _show(self, request: int, overview: Overview) -> None:
        if request == self._request:
            self._panel.classes.set_classes(overview.class_names)
            self._panel.status.setText(overview.text)
            self._panel.status.setToolTip(tip(*overview.notes))
            self.loaded.emit()

    def _end(self, request: int, end: Ended) -> None:
        if request == self._request:
            self._job = None
            if end.error is not None:
                self._panel.status.setText("Not loaded.")
            self._session.report(end)
