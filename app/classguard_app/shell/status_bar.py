"""The latest message, the run's progress, the device and the memory in use."""

from PySide6.QtCore import QTimer, Signal
from PySide6.QtWidgets import QLabel, QProgressBar, QStatusBar
from rich.filesize import decimal

from classguard.models.devices import memory_in_use
from classguard.runs.events import Progress
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.widgets.text import label, named, with_fields

REFRESH_MS = 500


class StatusBar(QStatusBar):
    flash = Signal(str)  # a message that is not worth logging; any thread may send it

    def __init__(self, session: Session, runner: Runner) -> None:
        super().__init__()
        self._session, self._runner = session, runner
        self._progress: Progress | None = None
        self.device = ""
        self.message, self.pace = label(wrap=False), QLabel()
        self.bar = named(QProgressBar(textVisible=False), "Progress of the run")
        self.bar.setFixedSize(140, 12)
        self.machine = named(
            QLabel(),
            "Device and memory",
            "Where the model runs, and the memory that classguard holds.",
        )
        self.addWidget(self.message, 1)
        for widget in (self.pace, self.bar, self.machine):
            self.addPermanentWidget(widget)
        session.message.connect(lambda text: self.message.setText(with_fields(text)))
        self.flash.connect(self.message.setText)
        runner.progressed.connect(self._on_progress)
        runner.changed.connect(self._start_over)
        timer = QTimer(self, interval=REFRESH_MS)
        timer.timeout.connect(self._refresh)
        timer.start()
        self._refresh()

    def _on_progress(self, progress: Progress) -> None:
        self._progress = progress if self._runner.busy else None

    def _start_over(self) -> None:
        self._progress = None
        self._refresh()

    def _refresh(self) -> None:
        if (live := self._session.live) is not None and live.loaded is not None:
            self.device = str(live.loaded.classifier.device)
        self.bar.setVisible(self._runner.busy)
        self.bar.setRange(0, self._progress.total if self._progress else 0)
        self.bar.setValue(self._progress.done if self._progress else 0)
        self.pace.setText(str(self._progress or ""))
        used = (f"{kind} {decimal(size)}" for kind, size in memory_in_use(self.device).items())
        self.machine.setText(" · ".join(filter(None, (self.device, *used))))
