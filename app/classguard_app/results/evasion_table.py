"""What gets past the guard, by PGD and by the attack that knows it."""

from PySide6.QtWidgets import QWidget

from classguard.protection.groups import Group
from classguard.reports import evasion
from classguard_app.session import Session
from classguard_app.widgets.following import Following
from classguard_app.widgets.layouts import column
from classguard_app.widgets.tables import Table
from classguard_app.widgets.text import label


class EvasionTable(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.title, self.table, self.verdict = label(), Table("Past the guard"), label(bold=True)
        column(self.title, (self.table, 1), self.verdict, on=self)
        self.table.picked.connect(self._choose)
        Following(self, session, draw=self._draw)

    def _draw(self) -> None:
        shown = self._session.on_screen
        self.title.setText(evasion.evasion_title(shown.info))
        self.table.fill(
            evasion.HEADINGS, evasion.evasion_rows(shown.figures.evasions), numbers_from=2
        )
        self.verdict.setText(evasion.evasion_verdict(shown.info, shown.figures.evasions))

    def _choose(self, line: int, column: int) -> None:
        shown = self._session.on_screen
        adaptive = shown.info.settings.attacks.index(shown.figures.evasions[line].attack)
        self._session.select(shown.info.settings.against, adaptive - (column == 2))
        self._session.focus_on(group=Group.MISSED)
