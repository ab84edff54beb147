"""The Train tab: train a robust model or a denoiser, and compare it with the original."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QPushButton, QWidget

from classguard.errors import InputError
from classguard.reports.training import measurement_line, outcome
from classguard_app import dialogs
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.setup.panel import SetupPanel
from classguard_app.setup.preview import Preview
from classguard_app.train.form import TrainForm
from classguard_app.train.plots import TrainPlots
from classguard_app.train.training import Training
from classguard_app.widgets.layouts import column, row, scrolling
from classguard_app.widgets.text import label, named, with_fields

INVITATION = "A robust model needs far fewer rejections for the same recall."
UNTOUCHED = "Training works on a copy, so your own weights stay as they are."
SETTLE_MS, REDRAW_MS = 400, 500


class TrainPage(QWidget):
    def __init__(
        self,
        session: Session,
        runner: Runner,
        training: Training,
        panel: SetupPanel,
        preview: Preview,
    ) -> None:
        super().__init__()
        self._session, self._runner, self._training = session, runner, training
        self._panel, self._preview = panel, preview
        self.form, self.plots = TrainForm(), TrainPlots(training)
        self.estimate, self.detail = label(muted=True), label(muted=True, wrap=False)
        self.headline = label(scale=1.15, bold=True)
        self.train = self._button("Train", "Start training. Stop keeps a checkpoint.", self._train)
        self.resume = self._button(
            "Resume training",
            "Go on from the checkpoint.",
            lambda: training.resume(self._sources()),
        )
        self.use = self._button(
            "Use this model",
            "Run it beside the original, on images that it has not seen.",
            self._use,
        )
        self.save = self._button("Save a copy…", "The trained weights, as safetensors.", self._save)
        self._lay_out()
        self._debounce = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._debounce.timeout.connect(self._estimate)
        self._redraw = QTimer(self, interval=REDRAW_MS)
        self._redraw.timeout.connect(self.plots.draw)
        for signal in (self.form.edited, preview.loaded):
            signal.connect(self._estimate_soon)
        training.estimated.connect(lambda text: self.estimate.setText(with_fields(text)))
        training.changed.connect(self._update)
        runner.changed.connect(self._update)

    def showEvent(self, _event: QShowEvent) -> None:
        self._update()
        self._estimate_soon()

    def hideEvent(self, _event: QHideEvent) -> None:
        self._debounce.stop()
        self._redraw.stop()
        self._training.estimate(None)

    def _lay_out(self) -> None:
        scroller, left = scrolling(self.form), QWidget()
        left.setFixedWidth(320)
        column((scroller, 1), self.estimate, row(self.train, self.resume), on=left, spacing=6)
        buttons = row((self.detail, 1), self.save, self.use)
        right = column(self.headline, (self.plots, 1), buttons, spacing=6)
        row(left, (right, 1), on=self, spacing=12).setContentsMargins(8, 8, 0, 6)

    def _button(self, title: str, meaning: str, slot: Callable[[], None]) -> QPushButton:
        button = named(QPushButton(title), title, meaning)
        button.clicked.connect(partial(self._session.attempt, slot))
        return button

    def _sources(self) -> dict[str, Any]:
        return self._panel.source_values() | self._preview.reading()

    def _estimate_soon(self) -> None:
        if self.isVisible() and not self._training.active:
            self._training.estimate(None)
            self.estimate.setText("Estimating the time…")
            self._debounce.start()

    def _estimate(self) -> None:
        if self._runner.busy:
            self.estimate.setText("Training can start once the run has ended.")
            self._debounce.start()
            return
        try:
            self.form.hint(settings := self.form.settings(self._sources()))
            self._training.estimate(settings)
        except InputError as error:
            self.estimate.setText(with_fields(str(error)))

    def _train(self) -> None:
        if (focused := self.form.focusWidget()) is not None:
            focused.clearFocus()  # so that a field that is being typed in takes effect
        self._training.start(self.form.settings(self._sources()), self._sources())

    def _use(self) -> None:
        names = () if self._panel.any_change.isChecked() else self._panel.classes.chosen_terms()
        threshold = self._panel.fields["threshold"].value() if names else None
        self._training.compare({"protect": names or None, "threshold": threshold})

    def _save(self) -> None:
        trained = self._training.trained
        if trained and (path := dialogs.ask_new_file(self, "Save a copy", trained.path.name)):
            self._session.write(path, trained.copy_to)

    def _update(self) -> None:
        if not self.isVisible():
            return
        training, idle = self._training, not (self._runner.busy or self._training.active)
        if training.active:
            self._debounce.stop()
            self._redraw.start()
        else:
            self._redraw.stop()
        self.form.setEnabled(not training.active)
        self.train.setEnabled(idle)
        self.resume.setVisible(idle and training.resumable is not None)
        for button in (self.use, self.save):
            button.setEnabled(training.trained is not None)
        lines = [INVITATION, UNTOUCHED]
        if training.trained is not None:
            lines = outcome(training.trained)
        elif training.plan is not None and training.history:
            lines[0] = measurement_line(training.plan, training.history[-1], ())
        self.headline.setText(" ".join(lines[:-1]))
        self.detail.setText(lines[-1])
        self.plots.draw()
