"""The trade-off in a sentence, with the ε slider and the choice of attack."""

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QComboBox, QGridLayout, QLabel, QSlider, QVBoxLayout, QWidget

from classguard.protection.curves import slider_sizes
from classguard.reports.table import cautions, contradiction, estimates, heading, rows_at, trade_off
from classguard.sizes import format_distance, format_size
from classguard_app.session import Session
from classguard_app.views.state_strip import StateStrip
from classguard_app.views.text import label, named, tip


class Headline(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._sizes = np.empty(0)
        self.subject, self.estimates = label(muted=True), label(muted=True)
        self.sentence = label(scale=1.45, bold=True)
        self.caution = label(bold=True)
        self.attack = named(QComboBox(), "Attack shown")
        self.attack.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.slider = named(QSlider(Qt.Orientation.Horizontal), "ε")
        self.slider.setToolTip(tip("Hold back every image that has a witness within this size."))
        self._eps = QLabel()
        self._eps.setMinimumWidth(self.fontMetrics().horizontalAdvance("ε = 0.0000/255"))
        self.rule = named(QComboBox(), "Rule shown")
        self.rule.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
        self.rule.setToolTip(
            tip(
                "The search rule holds back what has a witness.",
                "A strict rule holds back all that is not certified.",
            )
        )
        self.strip = StateStrip(session)
        controls = QGridLayout()
        controls.setVerticalSpacing(0)
        for column, control in enumerate((self._eps, self.slider, self.attack, self.rule)):
            controls.addWidget(control, 0, column)
        controls.addWidget(self.strip, 1, 1)
        controls.setColumnStretch(1, 1)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        for widget in (self.subject, self.sentence, self.estimates, self.caution):
            layout.addWidget(widget)
        layout.addLayout(controls)
        self.slider.valueChanged.connect(lambda at: session.select(eps=float(self._sizes[at])))
        self.attack.activated.connect(lambda row: session.select(attack=row))
        self.rule.activated.connect(
            lambda row: session.choose_rule(session.on_screen.info.rules[row])
        )
        session.opened.connect(self._build)
        session.ruled.connect(self._build)
        session.recorded.connect(self._write)
        session.selected.connect(self._write)

    def _build(self) -> None:
        shown = self._session.on_screen
        self._sizes = slider_sizes(shown.rule)
        self.slider.blockSignals(True)
        self.slider.setRange(0, len(self._sizes) - 1)
        self.slider.blockSignals(False)
        self.attack.clear()
        self.attack.addItems([str(attack) for attack in shown.info.settings.attacks])
        self.rule.clear()
        self.rule.addItems([str(rule) for rule in shown.info.rules])
        self.rule.setCurrentIndex(shown.info.rules.index(shown.rule))
        for choice in (self.attack, self.rule):
            choice.setVisible(choice.count() > 1)
        self._write()

    def _write(self) -> None:
        shown = self._session.on_screen
        settings = shown.info.settings
        row = rows_at(shown.info, shown.records, shown.rule, shown.eps)[shown.attack]
        self.subject.setText(heading(shown.info, shown.records))
        self.sentence.setText(trade_off(row))
        self.estimates.setText(estimates(row))
        self.caution.setText(
            " ".join([contradiction(shown.records) or "", *cautions([row])]).strip()
        )
        self.caution.setVisible(bool(self.caution.text()))
        listed = shown.eps in settings.sizes
        size = format_size(shown.eps) if listed else format_distance(shown.eps, settings.norm)
        self._eps.setText(f"ε = {size}")
        self.attack.setCurrentIndex(shown.attack)
        self.slider.blockSignals(True)
        self.slider.setValue(int(np.searchsorted(self._sizes, shown.eps)))
        self.slider.blockSignals(False)
