"""The confusion matrix, in which each count is a filter."""

import numpy as np
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QAbstractItemView, QWidget

from classguard.protection.groups import Group
from classguard.reports.confusion import Confusion
from classguard_app.session import Session
from classguard_app.widgets.fitted import FittedTable
from classguard_app.widgets.layouts import column
from classguard_app.widgets.text import label, tip
from classguard_app.widgets.theme import FILLS, SMALL, set_look
from classguard_app.widgets.view_updater import ViewUpdater

NAMED = 3  # classes, beyond which the columns are numbered


class ConfusionTable(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._shown: Confusion | None = None
        self.setToolTip(tip("Labels down, predictions across. Click a count to see its images."))
        self.table, self.note = FittedTable("Confusion matrix"), label(muted=True, scale=SMALL)
        self.table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectItems)
        set_look(self.table, "shaded")
        column((self.table, 1), self.note, on=self)
        self.table.picked.connect(self._choose)
        ViewUpdater(self, session, mark=self._draw)

    def _draw(self) -> None:
        run = self._session.on_screen
        if (found := run.drawn.confusion) is self._shown:
            return
        self._shown, names = found, [run.info.class_name(each) for each in found.classes]
        titles = names
        if len(names) > NAMED:
            titles = list(map(str, found.classes))
            names = [f"{number} {name}" for number, name in zip(titles, names, strict=True)]
        rows = [
            [name, *(f"{count:,}" if count else "·" for count in counts)]
            for name, counts in zip(names, found.counts.tolist(), strict=True)
        ]
        self.table.fill(["Label", *titles], rows, numbers_from=1)
        for (line, place), share in np.ndenumerate(found.shares):
            shade = QColor(FILLS["accent" if line == place else "bad"])
            shade.setAlphaF(0.55 * share**0.5 if line != place else 0.25 * share)
            self.table.cell(line, place + 1).setBackground(shade)
        self.note.setText(f"Predictions go across ({run.attacks[run.attack]}). {found}")

    def _choose(self, line: int, place: int) -> None:
        if self._shown is not None:
            classes = self._shown.classes
            predicted = classes[place - 1] if place else None
            self._session.focus_on(group=Group.ALL, label=classes[line], predicted=predicted)
