"""The counts that matter, each a filter, with the slider and the choices of condition and rule."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QSlider, QWidget

from classguard.reports.corrections import correction_notes
from classguard.reports.counts import Count, counts
from classguard_app.results.state_strip import StateStrip
from classguard_app.session import Session
from classguard_app.widgets.cards import CountTile
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.rule_chooser import rule_chooser
from classguard_app.widgets.text import chooser, label, named, tip
from classguard_app.widgets.theme import GAP, SMALL
from classguard_app.widgets.view_updater import ViewUpdater


class Headline(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        self._session = session
        self._counts: list[Count] = []
        self.tiles = [CountTile("No images yet") for _ in range(4)]
        self.subject = label(muted=True, scale=SMALL)  # the page puts it under the plots
        self.attack = chooser(
            "Condition shown", "What the images went through before the model saw them."
        )
        meaning = "The rule's level. Further right, more images are sent to review."
        self.slider = named(QSlider(Qt.Orientation.Horizontal), "Level", meaning)
        self.level_text = label(bold=True, wrap=False)
        self.level_text.fit_to("ε = 0.00000/255")
        self.rule = rule_chooser(session, "Rule shown")
        self.strip = StateStrip()
        controls = QGridLayout()
        controls.setVerticalSpacing(0)
        controls.setHorizontalSpacing(GAP)
        controls.addWidget(self.level_text, 0, 0)
        controls.addWidget(self.slider, 0, 1)
        controls.addLayout(row(self.attack, self.rule), 0, 2)
        controls.addWidget(self.strip, 1, 1)
        controls.addWidget(self.strip.key, 1, 2)
        controls.setColumnStretch(1, 1)
        column(row(*self.tiles), controls, on=self)
        for place, tile in enumerate(self.tiles):
            tile.clicked.connect(partial(self._choose, place))
        self.slider.valueChanged.connect(
            lambda at: session.select(float(session.on_screen.drawn.curve.levels[at]))
        )
        self.attack.activated.connect(lambda row: session.select(attack=row))
        ViewUpdater(self, session, self._build, self._describe, self._write)

    def text(self) -> str:
        """The counts, as a sentence."""
        return "; ".join(map(str, self._counts))

    def step(self, by: int) -> None:
        """Move to the next listed level: up if `by` is 1, and down if it is -1."""
        run = self._session.on_screen
        if beyond := [at for at in run.rule.scale.listed[::by] if by * (at - run.level) > 0]:
            self._session.select(beyond[0])

    def _choose(self, place: int, _checked: bool = False) -> None:
        self._session.focus_on(group=self._counts[place].group)

    def _build(self) -> None:
        run = self._session.on_screen
        self.attack.clear()
        self.attack.addItems(run.attacks)
        self.attack.setVisible(self.attack.count() > 1)
        proves = run.info.settings.method or run.rule.sigma
        for each in (self.strip, self.strip.key):
            each.setVisible(bool(proves and run.rule.scale.norm))

    def _describe(self) -> None:
        run = self._session.on_screen
        whose = f"{run.letter}: " if len(self._session.runs) > 1 else ""
        about = f"{whose}{run.figures.heading}."
        self.subject.setText(" ".join([about, *correction_notes(run.records)]))

    def _write(self) -> None:
        run = self._session.on_screen
        row, levels = run.row, run.drawn.curve.levels
        self._counts = counts(run.info, row)
        for tile, count in zip(self.tiles, self._counts, strict=False):
            total = " · ".join(filter(None, (count.total, count.rate_with_interval)))
            tile.present(count.number, total, count.words)
            tile.setToolTip(tip(count.group.meaning, count.uncertainty))
        for place, tile in enumerate(self.tiles):
            tile.setVisible(place < len(self._counts))
        self.level_text.setText(run.rule.scale.phrase(run.level))
        self.attack.setCurrentIndex(run.attack)
        place = int(np.searchsorted(levels, run.level))
        self.strip.present(run.drawn.states, place)
        self.slider.blockSignals(True)
        self.slider.setRange(0, len(levels) - 1)
        self.slider.setValue(place)
        self.slider.blockSignals(False)
