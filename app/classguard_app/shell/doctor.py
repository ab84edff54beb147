"""The doctor's findings, as they arrive."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QFontDatabase, QGuiApplication
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QPlainTextEdit, QProgressBar, QWidget

from classguard.diagnosis.results import Diagnosis
from classguard.diagnosis.running import diagnose
from classguard.runs.events import Progress
from classguard_app.runner import Runner
from classguard_app.widgets.layouts import column
from classguard_app.widgets.text import named, with_fields
from classguard_app.widgets.theme import GAP, PAD


class DoctorDialog(QDialog):
    """Starts the doctor, which takes the device as a run does. Closing the dialog stops it."""

    def __init__(self, parent: QWidget, runner: Runner, device: str | None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Doctor")
        self.resize(820, 620)
        self._runner, self.running = runner, True
        self.text = named(QPlainTextEdit(readOnly=True), "The doctor’s findings")
        self.text.setPlaceholderText("Looking for devices…")
        self.text.setFont(QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont))
        self.bar = named(QProgressBar(maximum=0, textVisible=False), "Jobs done")
        buttons = QDialogButtonBox(QDialogButtonBox.StandardButton.Close)
        self.copy, self.stop = (
            buttons.addButton(title, QDialogButtonBox.ButtonRole.ActionRole)
            for title in ("Copy", "Stop")
        )
        column((self.text, 1), self.bar, buttons, on=self, spacing=GAP).setContentsMargins(
            *[PAD] * 4
        )
        self.copy.clicked.connect(self._copy)
        self.stop.clicked.connect(self._stop)
        self.finished.connect(self._stop)
        buttons.rejected.connect(self.reject)
        self._said, self._finished = 0, False
        self.setWindowModality(Qt.WindowModality.WindowModal)
        runner.start_job(diagnose(device), self._take, self._end)

    def _take(self, event: Diagnosis | Progress) -> None:
        if isinstance(event, Progress):
            self.bar.setMaximum(event.total)
            self.bar.setValue(event.done)
            return
        lines = event.lines()
        for line in lines[self._said :]:  # appended, so that a selection stays
            self.text.appendPlainText(with_fields(line))
        self._said, self._finished = len(lines), event.finished

    def _copy(self) -> None:
        QGuiApplication.clipboard().setText(self.text.toPlainText())

    def _stop(self) -> None:
        if self.running:
            self.running = False  # or a second press would stop the next run
            self._runner.stop()

    def _end(self) -> None:
        self.running = False
        self.stop.setEnabled(False)
        self.bar.hide()
        if not self._finished:
            self.text.appendPlainText("\nStopped.")
