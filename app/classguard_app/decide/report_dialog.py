"""Choosing what a report holds, and seeing what will leave the machine."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QWidget

from classguard.protection.goals import Goal
from classguard.reports.advice import Advice
from classguard.reports.destinations import refuse_to_replace
from classguard.reports.documents.composing import compose
from classguard.reports.documents.formats import write_report
from classguard.reports.documents.model import Report
from classguard.reports.documents.options import Contents
from classguard.steps import Steps
from classguard_app import dialogs
from classguard_app.session import Session
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.cards import card
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.text import chooser, label, named, with_fields
from classguard_app.widgets.theme import GAP, WIDE
from classguard_app.worker import LatestJob

KINDS = {
    ".html": "One HTML file",
    ".pdf": "PDF",
    ".tex": "LaTeX",
    ".json": "JSON",
    ".csv": "The table as CSV",
    "": "A folder of figures, as SVG and PNG",
}
ALIKE = ".html", ".pdf"  # they hold the same, so the name that is typed may choose between them
PARTS = {"pictures": "Pictures of your images", "names": "File names", "notes": "Your notes"}
SLICES = "The worst of them are named, so leave it off for a column such as the patient."


class ReportDialog(QDialog):
    """Composes the report in advance, so that its list of contents describes what is saved."""

    def __init__(
        self,
        parent: QWidget,
        session: Session,
        goal: Callable[[], Goal],
        known: Advice | None,
        by: str | None,
    ) -> None:
        """Advice that is `known` took the model, so the report is then about that run alone."""
        super().__init__(parent)
        self.setWindowTitle("Report")
        self.setMinimumWidth(480)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session, self._goal, self._known, self._latest = session, goal, known, LatestJob()
        self._runs = runs = [session.on_screen] if known else session.side_by_side
        self._by = by if all(by in run.info.columns for run in runs) else None
        self.report: Report | None = None
        self.kind, self.contents = chooser("Kind of report"), label()
        for suffix, title in KINDS.items():
            self.kind.addItem(title, suffix)
        self.parts = {
            name: named(QCheckBox(title), title, Contents.model_fields[name].description or "")
            for name, title in PARTS.items()
        }
        by = str(self._by).replace("&", "&&")
        self.slices = named(QCheckBox(f"Slices by {by}, with its values"), "Slices", SLICES)
        self.contents.setMinimumHeight(7 * self.fontMetrics().lineSpacing())
        self.contents.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.save, cancel = Button("Save…", look="primary"), Button("Cancel")
        self.save.setDefault(True)
        column(
            label(f"A report on {', '.join(run.title for run in runs)}, for the goal in Decide."),
            self.kind,
            *self.parts.values(),
            self.slices,
            card(self.contents, title="What its readers will see"),
            row((QWidget(), 1), cancel, self.save),
            on=self,
            spacing=GAP,
        ).setContentsMargins(*[WIDE] * 4)
        for box in self.parts.values():
            box.setChecked(True)
            box.toggled.connect(self._compose)
        self.slices.setVisible(self._by is not None)
        self.slices.toggled.connect(self._compose)
        self.parts["names"].toggled.connect(self.slices.setEnabled)
        self.kind.currentIndexChanged.connect(self._compose)
        self.save.clicked.connect(self.accept)
        cancel.clicked.connect(self.reject)
        self.accepted.connect(partial(session.attempt, self._write))
        self._compose()

    def done(self, result: int) -> None:
        self._latest.replace(None)
        super().done(result)

    def _compose(self) -> None:
        ticked = {name: box.isChecked() for name, box in self.parts.items()}
        chosen = Contents.parse({**ticked, "by": self._by if self.slices.isChecked() else None})
        contents = chosen.suiting(f"report{self.kind.currentData() or '.csv'}")

        def work() -> Steps[Report]:
            return compose([run.file for run in self._runs], contents, self._goal(), [self._known])

        self._take(None)
        ended = partial(
            self._session.report, explain=lambda text: self.contents.setText(with_fields(text))
        )
        self._latest.replace(self._session.reader.call(work, self._take, ended))

    def _take(self, report: Report | None) -> None:
        self.report = report
        self.contents.setText(
            "\n".join(f"• {line}" for line in report.contents) if report else "Working it out…"
        )
        self.save.setEnabled(report is not None)

    def _write(self) -> None:
        report, suffix = self.report, self.kind.currentData()
        parent, alike = self.parentWidget() or self, ALIKE * (suffix in ALIKE)
        if report is not None and (
            path := dialogs.ask_new_file(
                parent, "Save the report", f"report{suffix}", suffix, *alike
            )
        ):
            for run in self._runs:
                refuse_to_replace(path, run.info.settings)
            # The dialog has asked about replacing a file, but not about the files in a folder.
            out, figures = (path, None) if suffix else (None, path)
            self._session.write(path, lambda _: write_report(report, out, figures, bool(suffix)))
