"""The inspector: the decision on one image, its pictures, and the actions on it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QFrame, QWidget

from classguard.errors import summary
from classguard.frames import describe_size
from classguard.reports.captions import bracket_text, decision_text, mistake_text
from classguard.runs.inspection.original import original
from classguard.runs.inspection.regions import Regions, regions
from classguard.runs.inspection.single_image import path_ends
from classguard.runs.store.pictures import Array, Pictures, from_thumbnail
from classguard.steps import Steps
from classguard_app.inspector.file_view import FilePane
from classguard_app.inspector.image_jobs import ImageJobs, Key
from classguard_app.inspector.votes_view import VotesView
from classguard_app.inspector.witness_view import WitnessView
from classguard_app.model_loading import with_model
from classguard_app.run_actions import search_again, trace_path
from classguard_app.session import Session
from classguard_app.widgets.buttons import Button, action
from classguard_app.widgets.image_pane import ImagePane
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.text import button, label
from classguard_app.widgets.theme import GAP, PAD, TIGHT, set_look
from classguard_app.widgets.view_updater import ViewUpdater
from classguard_app.worker import Ended, LatestJob


class Inspector(QFrame):
    def __init__(self, session: Session, harder: QAction, fill: QWidget, page: QWidget) -> None:
        """`fill` is the button that lets it fill the `page`."""
        super().__init__()
        self._session = session
        self._key: Key | None = None
        self._latest, self._mapping, self._opening = LatestJob(), LatestJob(), LatestJob()
        self._origin, self._source, self._distance = "", ("", ""), 0.0
        self._said: tuple[Key | None, str] = None, ""
        self.decision, self.origin = label(bold=True, wrap=False), label(muted=True, wrap=False)
        self.origin.elide = Qt.TextElideMode.ElideMiddle  # a file's name ends its path
        self.bracket = label(wrap=False)
        self.witness, self.votes = WitnessView(), VotesView(session)
        self.file, self.fitted, self._files = FilePane(), ImagePane(caption_lines=1), QWidget()
        self.jobs = ImageJobs(session, harder, page)
        self.show_file = action(
            page, "Original", "The file at full resolution, and what the model sees.", "Ctrl+I"
        )
        self.show_file.setCheckable(True)
        self.load = Button(
            "Load the model",
            "The run's own model and data: for the map of where to look, the original file, "
            "noisy copies, and witnesses that were not stored.",
        )
        self.tools = QWidget()
        self._of_changes = self.witness.mode, self.witness.gain
        row(button(self.show_file), *self._of_changes, self.load, on=self.tools, spacing=TIGHT)
        row(self.file, self.fitted, on=self._files)
        words = column(self.decision, self.origin, spacing=0)
        views = [(each, 1) for each in (self.witness, self.votes, self._files)]
        layout = column(row((words, 1), self.jobs, fill), self.bracket, *views, on=self)
        layout.setContentsMargins(PAD, GAP, GAP, TIGHT)
        set_look(self, "card")
        self._files.hide()
        self._forget()
        self.witness.pointed.connect(lambda text: self.origin.setText(text or self._origin))
        self.load.clicked.connect(lambda: with_model(session))
        self.show_file.toggled.connect(self._switch)
        self.jobs.said.connect(self._hear)
        session.model_loaded.connect(self._read)
        session.reconfigured.connect(self._build)
        session.emptied.connect(self._forget)
        ViewUpdater(self, session, draw=self._catch_up, mark=self._show_decision)

    def inspect(self, row: int) -> None:
        run = self._session.on_screen
        self._key = Key(run, row, run.attack)
        self._show_decision()
        self._read()

    def _build(self) -> None:
        if self._key is not None and self._key.run is not self._session.on_screen:
            self._key, self._said = None, (None, "")
            self.show_file.setChecked(False)
        self._read()

    def _forget(self) -> None:
        self._key, self._said = None, (None, "")
        for each in (self._latest, self._mapping, self._opening):
            each.replace(None)
        self.jobs.offer(None)
        self.show_file.setEnabled(False)

    def _switch(self, to_file: bool) -> None:
        self._read()
        if to_file:
            with_model(self._session)

    def _hear(self, key: Key, text: str) -> None:
        if key.run in self._session.runs:
            self._said = key, text
            self._show_decision()

    def _catch_up(self) -> None:
        """A nearer witness may have been found since the pictures were read."""
        if (key := self._key) and key.run.records.nearest[key.row, key.attack] != self._distance:
            self._read()
        elif key:
            self._show_origin(*self._source)

    def _show_decision(self) -> None:
        run, key = self._session.on_screen, self._key
        self.witness.set_eps(run.eps)
        if key is None:
            self.decision.setText("Choose an image to look at it closely.")
            self.bracket.hide()
        elif key.attack != run.attack:
            self.inspect(key.row)
        else:
            about = run.info.settings, run.records
            self.decision.setText(decision_text(*about, run.rule, key.row, run.attack, run.level))
            said = self._said[1] if self._said[0] == key else ""
            bracket = bracket_text(*about, key.row, run.attack) if run.sigma_index is None else ""
            self.bracket.setText(f"{said}  {bracket}".strip())
            bounded = bool(run.info.settings.method) and run.sigma_index is None
            self.bracket.setVisible(bounded or bool(self.bracket.text()))

    def _read(self) -> None:
        for each in (self._latest, self._mapping, self._opening):
            each.replace(None)
        self._offer(None)
        self._show_origin("", "")
        if (key := self._key) is None:
            self.witness.blank()
            self.votes.clear()
            return
        file, index = key.run.file, key.image
        self._distance = key.run.records.nearest[key.row, key.attack]

        def read() -> tuple[str, str, Pictures | None, Array | None]:
            pictures = file.pictures(index, key.attack)
            small = None if pictures else file.thumbnail(index)
            return *file.origin(index), pictures, from_thumbnail(small) if small else None

        session = self._session
        job = session.reader.call(read, lambda found: self._on_read(key, *found), session.report)
        self._latest.replace(job)

    def _on_read(
        self, key: Key, path: str, problem: str, pictures: Pictures | None, small: Array | None
    ) -> None:
        self._show_origin(path, problem)
        if self.show_file.isChecked():
            self._open_file(key)
        if pictures is not None:
            self._draw(key, pictures)
            return
        self._show_votes(key, None)
        again = not problem and key.run.loaded is not None
        remedy = "searching again…" if again else "load the model."
        self.witness.blank("" if problem else f"Not stored;\n{remedy}", small)
        self.fitted.present("thumbnail", small, "")
        if again:
            self._latest.replace(search_again(self._session, key.image, partial(self._draw, key)))

    def _draw(self, key: Key, pictures: Pictures) -> None:
        run, clean = key.run, pictures.clean.image
        self._offer(pictures)
        self._show_votes(key, pictures.input.image)
        self.fitted.present("what the model sees", clean, describe_size(clean.shape[1:]))
        self.witness.present(pictures, run.info, key.attack)
        self.witness.path.present(None)
        if run.sigma_index is not None or self.show_file.isChecked():
            return
        self._map(key, pictures.input.image)
        if (end := pictures.witness) is not None:
            self.witness.path.present(path_ends(run.info.protected, pictures.input, end))
            if run.loaded is not None:
                job = trace_path(self._session, pictures.input, end, self.witness.path.present)
                self._latest.replace(job)

    def _map(self, key: Key, image: Array) -> None:
        run, show = key.run, self.witness.show_regions
        show("load the model\nto see where\nto look" if run.loaded is None else "looking…")

        def steps() -> Steps[Regions]:
            classifier = run.setup().operating_at(run.info.protected, run.info.settings.threshold)
            return regions(classifier, image, run.info.protected)

        if run.loaded is not None:
            self._mapping.replace(self._session.engine.call(steps, show, partial(_explain, show)))

    def _open_file(self, key: Key) -> None:
        run, show = key.run, self.file.show_original
        index, checksum = key.image, int(run.records.checksum[key.row])
        show("Load the model to see it." if run.loaded is None else "Reading…")
        if run.loaded is not None:
            read = partial(original, run.loaded.reader, index, checksum)
            self._opening.replace(self._session.engine.call(read, show, partial(_explain, show)))

    def _show_votes(self, key: Key, image: Array | None) -> None:
        if key.run.sigma_index is not None:
            self.votes.present(key.row, key.run.sigma_index, image)

    def _show_origin(self, path: str, problem: str) -> None:
        self._source, self._origin = (path, problem), ""
        if (key := self._key) is not None:
            names, records = key.run.info.class_name, key.run.records
            about = problem or mistake_text(names, records, key.row, key.attack)
            self._origin = f"{about[:1].upper()}{about[1:]} · {path or f'image {key.image}'}"
        self.origin.setText(self._origin)

    def _offer(self, pictures: Pictures | None) -> None:
        """Show the view that suits the run, and the controls that suit these pictures."""
        key, run, file = self._key, self._session.on_screen, self.show_file.isChecked()
        smoothed, settings = run.sigma_index is not None, run.info.settings
        self._files.setVisible(file)
        self.votes.setVisible(smoothed and not file)
        self.witness.setVisible(not (smoothed or file))
        for widget in self._of_changes:
            widget.setVisible(not (smoothed or file) and (settings.searching or run.attack > 0))
        self.load.setVisible(run.loaded is None)
        self.show_file.setEnabled(key is not None)
        self.jobs.offer((key, pictures) if key and pictures else None)


def _explain(show: Callable[[str], None], end: Ended) -> None:
    """These jobs start by themselves, so a failure goes in their pane rather than the banner."""
    if end.error is not None:
        show(summary(end.error))
