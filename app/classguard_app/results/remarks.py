"""What a reader of the figures must not overlook. It takes its room from them, not the images."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from classguard.reports.corrections import correction_warnings
from classguard.reports.table import cautions
from classguard.runs.info import WARNING
from classguard_app.session import Session
from classguard_app.widgets.layouts import column, scrolling
from classguard_app.widgets.notices import Notice
from classguard_app.widgets.text import with_fields
from classguard_app.widgets.theme import GAP
from classguard_app.widgets.view_updater import ViewUpdater


class Remarks(QWidget):
    """A column of notices, to which the window adds its own."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._listed = session, list[str]()
        self.caution, self.warnings = Notice(kind="stop"), Notice(kind="warning")
        self.notices = column(self.caution, self.warnings, on=self)
        self.area = scrolling(self)
        self.area.setAccessibleName("Notices")
        ViewUpdater(self, session, draw=self._describe, mark=self._write)

    def fit(self, width: int, most: int) -> int:
        """Take the height that the notices need, or scroll in `most`. Returns that height."""
        empty = self.notices.isEmpty()
        self.notices.setContentsMargins(0, 0, 0, 0 if empty else GAP)
        needed = 0 if empty else self.heightForWidth(width)
        self.area.setFixedHeight(min(needed, most))
        policies = Qt.FocusPolicy
        self.area.setFocusPolicy(policies.TabFocus if needed > most else policies.NoFocus)
        return min(needed, most)

    def _describe(self) -> None:
        run = self._session.on_screen
        warnings = [*run.info.warnings, *correction_warnings(run.info, run.records)]
        self.warnings.say(with_fields("\n".join(each.removeprefix(WARNING) for each in warnings)))
        self._listed = cautions([row for each in run.figures.attacks for row in each.rows])

    def _write(self) -> None:
        """The listed levels come first, so that the text seldom changes during a drag."""
        run = self._session.on_screen
        text = " ".join([run.figures.error or "", *(self._listed or cautions([run.row]))]).strip()
        if text != self.caution.message.text():
            self.caution.say(text)
