"""The trade-off in a sentence, with the ε slider and the choice of attack."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QLabel, QSlider, QWidget

from classguard.reports.table import cautions, estimates, protection_label, trade_off
from classguard_app.session import Session
from classguard_app.views.following import Following
from classguard_app.views.layouts import column
from classguard_app.views.state_strip import StateStrip
from classguard_app.views.text import chooser, label, named, tip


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
        self.slider = named(
            QSlider(Qt.Orientation.Horizontal),
            "ε",
            "Hold back every image that has a witness within this size.",
        )
        self.size_text = QLabel()
        self.size_text.setFixedWidth(self.fontMetrics().horizontalAdvance("ε = 0.000000/255"))
        self.rule = chooser(
            "Rule shown",
            "The search rule holds back what has a witness.",
            "A strict rule holds back all that is not certified.",
        )
        self.strip = StateStrip()
        controls = QGridLayout()
        controls.setVerticalSpacing(0)
        for place, control in enumerate((self.size_text, self.slider, self.attack, self.rule)):
            controls.addWidget(control, 0, place)
        controls.addWidget(self.strip, 1, 1)
        controls.setColumnStretch(1, 1)
        controls.setHorizontalSpacing(6)
        lines = self.subject, self.sentence, self.estimates, self.warnings, self.caution
        column(*lines, controls, on=self, spacing=2)
        self.slider.valueChanged.connect(
            lambda at: session.select(float(session.on_screen.drawn.curve.eps[at]))
        )
        self.attack.activated.connect(lambda row: session.select(attack=row))
        self.rule.activated.connect(
            lambda row: session.choose_rule(session.on_screen.info.rules[row])
        )
        Following(self, session, self._build, mark=self._write)

    def step(self, by: int) -> None:
        """To the next listed size, up or down."""
        shown = self._session.on_screen
        if beyond := [size for size in shown.rule.sizes[::by] if by * (size - shown.eps) > 0]:
            self._session.select(beyond[0])

    def _build(self) -> None:
        shown = self._session.on_screen
        self.caution.setVisible(
            bool(cautions([row for each in shown.figures.attacks for row in each.rows]))
        )
        self.warnings.setText("\n".join(shown.info.warnings))
        self.warnings.setVisible(bool(shown.info.warnings))
        self.attack.clear()
        self.attack.addItems(shown.attacks)
        self.rule.clear()
        self.rule.addItems([str(rule) for rule in shown.info.rules])
        self.rule.setCurrentIndex(shown.info.rules.index(shown.rule))
        for choice in (self.attack, self.rule):
            choice.setVisible(choice.count() > 1)
        self.strip.setVisible(bool(shown.info.settings.method or shown.rule.sigma))

    def _write(self) -> None:
        shown = self._session.on_screen
        row, sizes = shown.row, shown.drawn.curve.eps
        whose = f"{shown.letter}: " if len(self._session.runs) > 1 else ""
        self.subject.setText(whose + shown.figures.heading)
        self.sentence.setText(trade_off(row))
        self.estimates.setText(estimates(row))
        self.caution.setText(" ".join([shown.figures.error or "", *cautions([row])]).strip())
        if self.caution.text():  # its line stays, or the page would jump under the slider
            self.caution.show()
        self.size_text.setText(f"ε = {protection_label(row)}")
        self.attack.setCurrentIndex(shown.attack)
        self.strip.present(shown.drawn.states)
        self.slider.blockSignals(True)
        self.slider.setRange(0, len(sizes) - 1)
        self.slider.setValue(int(np.searchsorted(sizes, shown.eps)))
        self.slider.blockSignals(False)
