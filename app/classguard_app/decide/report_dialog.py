"""Choosing what a report holds, and seeing what will leave the machine."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtWidgets import QCheckBox, QDialog, QDialogButtonBox, QWidget

from classguard.protection.goals import Goal
from classguard.reports.documents.composing import compose
from classguard.reports.documents.model import Report
from classguard.reports.documents.options import Contents
from classguard_app.open_run import OpenRun
from classguard_app.session import Session
from classguard_app.widgets.layouts import column
from classguard_app.widgets.text import chooser, label, named
from classguard_app.worker import LatestJob

KINDS = {
    ".html": "One HTML file",
    ".pdf": "PDF",
    ".tex": "LaTeX",
    ".json": "JSON",
    ".csv": "The table as CSV",
    "": "A folder of figures, as SVG and PNG",
}
PARTS = {"pictures": "Pictures of your images", "names": "File names", "notes": "Your notes"}


class ReportDialog(QDialog):
    """Composes the report in advance, so that its list of contents describes what is saved."""

    def __init__(
        self, parent: QWidget, session: Session, runs: Sequence[OpenRun], goal: Goal | None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Report")
        self.setMinimumWidth(440)
        self._session, self._files, self._goal = session, [run.file for run in runs], goal
        self._latest = LatestJob()
        self.report: Report | None = None
        self.kind, self.contents = chooser("Kind of report"), label()
        for suffix, title in KINDS.items():
            self.kind.addItem(title, suffix)
        self.parts = {
            name: named(QCheckBox(title), title, Contents.model_fields[name].description or "")
            for name, title in PARTS.items()
        }
        self.contents.setMinimumHeight(5 * self.fontMetrics().lineSpacing())
        self.buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Save | QDialogButtonBox.StandardButton.Cancel
        )
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        about = label("Of " + ", ".join(run.title for run in runs))
        column(
            about,
            self.kind,
            *self.parts.values(),
            label("What will leave this machine", bold=True),
            self.contents,
            self.buttons,
            on=self,
            spacing=8,
        ).setContentsMargins(14, 14, 14, 14)
        for box in self.parts.values():
            box.setChecked(True)
            box.toggled.connect(self._compose)
        self.kind.currentIndexChanged.connect(self._compose)
        self._compose()

    def _compose(self) -> None:
        chosen = Contents.parse({name: box.isChecked() for name, box in self.parts.items()})
        contents = chosen.suiting(f"report{self.kind.currentData() or '.csv'}")

        work = partial(compose, self._files, contents, self._goal)
        self._take(None)
        self._latest.replace(self._session.reader.call(work, self._take, self._session.report))

    def done(self, result: int) -> None:
        self._latest.replace(None)
        super().done(result)

    def _take(self, report: Report | None) -> None:
        self.report = report
        self.contents.setText(
            "\n".join(f"• {line}" for line in report.contents) if report else "Working it out…"
        )
        self.buttons.button(QDialogButtonBox.StandardButton.Save).setEnabled(report is not None)
