"""The trade-off in a sentence, with the slider and the choices of attack and rule."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QSlider, QWidget

from classguard.reports.table import cautions, estimates, trade_off
from classguard_app.results.state_strip import StateStrip
from classguard_app.session import Session
from classguard_app.widgets.layouts import column
from classguard_app.widgets.rule_chooser import rule_chooser
from classguard_app.widgets.text import chooser, label, named, tip, with_fields
from classguard_app.widgets.view_updater import ViewUpdater


class Headline(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.subject, self.estimates = label(muted=True, wrap=False), label(muted=True, wrap=False)
        self.sentence, self.caution = label(scale=1.45, bold=True), label(bold=True, wrap=False)
        self.warnings = label(wrap=False)
        self.sentence.setToolTip(
            tip(
                "A miss is an image of a protected class that the model puts elsewhere.",
                "It is caught if it is held back for review.",
            )
        )
        self.attack = chooser(
            "Attack shown", "What the images went through before the model saw them."
        )
        meaning = "The rule's level. Further right, more images are held back."
        self.slider = named(QSlider(Qt.Orientation.Horizontal), "Level", meaning)
        self.level_text = QLabel()
        self.level_text.setFixedWidth(self.fontMetrics().horizontalAdvance("ε = 0.000000/255"))
        self.rule = rule_chooser(session, "Rule shown")
        self.strip = StateStrip()
        controls = QGridLayout()
        controls.setVerticalSpacing(0)
        for place, control in enumerate((self.level_text, self.slider, self.attack, self.rule)):
            controls.addWidget(control, 0, place)
        controls.addWidget(self.strip, 1, 1)
        controls.setColumnStretch(1, 1)
        controls.setHorizontalSpacing(6)
        lines = self.subject, self.sentence, self.estimates, self.warnings, self.caution
        column(*lines, controls, on=self, spacing=2)
        self.slider.valueChanged.connect(
            lambda at: session.select(float(session.on_screen.drawn.curve.levels[at]))
        )
        self.attack.activated.connect(lambda row: session.select(attack=row))
        ViewUpdater(self, session, self._build, mark=self._write)

    def step(self, by: int) -> None:
        """Move to the next listed level: up if `by` is 1, and down if it is -1."""
        run = self._session.on_screen
        if beyond := [at for at in run.rule.scale.listed[::by] if by * (at - run.level) > 0]:
            self._session.select(beyond[0])

    def _build(self) -> None:
        run = self._session.on_screen
        rows = [row for each in run.figures.attacks for row in each.rows]
        self.caution.setVisible(bool(cautions(rows)))
        self.warnings.setText(with_fields("\n".join(run.info.warnings)))
        self.warnings.setVisible(bool(run.info.warnings))
        self.attack.clear()
        self.attack.addItems(run.attacks)
        self.attack.setVisible(self.attack.count() > 1)
        proves = run.info.settings.method or run.rule.sigma
        self.strip.setVisible(bool(proves and run.rule.scale.norm))

    def _write(self) -> None:
        run = self._session.on_screen
        row, levels = run.row, run.drawn.curve.levels
        whose = f"{run.letter}: " if len(self._session.runs) > 1 else ""
        self.subject.setText(whose + run.figures.heading)
        self.sentence.setText(trade_off(row))
        self.estimates.setText(estimates(row))
        self.caution.setText(" ".join([run.figures.error or "", *cautions([row])]).strip())
        if self.caution.text():  # never hidden again, or the page would jump during a drag
            self.caution.show()
        self.level_text.setText(run.rule.scale.phrase(run.level))
        self.attack.setCurrentIndex(run.attack)
        self.strip.present(run.drawn.states)
        self.slider.blockSignals(True)
        self.slider.setRange(0, len(levels) - 1)
        self.slider.setValue(int(np.searchsorted(levels, run.level)))
        self.slider.blockSignals(False)
