"""The longer work on one image: searching harder, and proving."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtCore import Signal
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QWidget

from classguard.runs.store.pictures import Pictures
from classguard.steps import Steps
from classguard_app.model_loading import with_model
from classguard_app.open_run import OpenRun
from classguard_app.run_actions import Finding, prove, search_harder
from classguard_app.session import Session
from classguard_app.widgets.buttons import Button, action
from classguard_app.widgets.layouts import row
from classguard_app.widgets.text import with_fields
from classguard_app.widgets.theme import TIGHT
from classguard_app.worker import Ended, Job

Work = Callable[[OpenRun, int, int, Pictures], Callable[[], Steps[Finding]]]


class Key(NamedTuple):
    run: OpenRun
    row: int  # a position in its records
    attack: int

    @property
    def image(self) -> int:
        return int(self.run.records.index[self.row])


class ImageJobs(QWidget):
    """One job at a time. It goes on while other images are looked at."""

    said = Signal(object, str)  # the Key, and how its job is going

    def __init__(self, session: Session, harder: QAction, page: QWidget) -> None:
        super().__init__()
        self._session, self._harder = session, harder
        self._image: tuple[Key, Pictures] | None = None
        self._job: Job | None = None
        self._run: OpenRun | None = None  # that the job is for
        self.prove = action(
            page,
            "Prove this image",
            "Branch and bound at the ε on screen. It ends in a proof, a witness, or neither.",
            "Ctrl+Shift+E",
        )
        self.stop = Button("Stop", "Stop the work on this image.", "stop")
        self._buttons = Button.of(harder), Button.of(self.prove)
        row(*self._buttons, self.stop, on=self, spacing=TIGHT)
        harder.triggered.connect(lambda: self._ask(search_harder, "Searching harder…"))
        self.prove.triggered.connect(lambda: self._ask(prove, "Proving…"))
        self.stop.clicked.connect(lambda: self._job and self._job.stop())
        session.listed.connect(self._stop_if_closed)
        self.offer(None)

    def offer(self, image: tuple[Key, Pictures] | None) -> None:
        self._image, idle = image, self._job is None
        run = self._session.current
        settings = run.info.settings if run and run.sigma_index is None else None
        searches = bool(settings and settings.searching)
        offered = searches, searches or bool(settings and settings.method)
        key = image and image[0]
        possible = key is not None and key.run.records.nearest[key.row, key.attack] > 0
        actions = self._harder, self.prove
        for each, button, suits in zip(actions, self._buttons, offered, strict=True):
            each.setEnabled(bool(suits and possible and idle))
            button.setVisible(suits and idle)
        self.stop.setVisible(not idle)

    def _stop_if_closed(self) -> None:
        if self._job is not None and self._run not in self._session.runs:
            self._job.stop()

    def _ask(self, work: Work, doing: str) -> None:
        if self._image is not None:
            key, pictures = self._image
            with_model(self._session, partial(self._start, key, work(*key, pictures), doing))

    def _start(self, key: Key, steps: Callable[[], Steps[Finding]], doing: str) -> None:
        session = self._session

        def say(text: str) -> None:
            session.message.emit(text)
            self.said.emit(key, with_fields(text))

        def found(finding: Finding) -> None:
            say(finding.words)
            if finding.change is not None:
                key.run.update(session.reader, session.redraw, finding.change)

        def ended(end: Ended) -> None:
            self._job = self._run = None
            self.offer(self._image)
            if end.stopped or end.error:
                say("Stopped.")
            session.report(end)

        if self._job is None:
            self._job, self._run = session.engine.call(steps, found, ended), key.run
            self.offer(self._image)
            say(doing)
