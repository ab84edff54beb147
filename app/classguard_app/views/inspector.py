"""One image beside its witness: x, z*, and their difference."""

from functools import partial

from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from classguard.reports.captions import bracket_text, likely_classes, mistake_text, verdict_text
from classguard.runs.pictures import Pictures, View, magnified
from classguard_app.session import Session, Shown
from classguard_app.views.image_pane import ImagePane
from classguard_app.views.text import label
from classguard_app.views.votes_view import VotesView
from classguard_app.worker import Job

Key = tuple[Shown, int, int]  # a run, a position in its records, and an attack


class Inspector(QWidget):
    """Under attack, two more panes come first: the clean image and the attacker's change."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._key: Key | None = None
        self._search: Job | None = None
        self.verdict, self.origin = label(bold=True), label(muted=True)
        self.panes = [ImagePane() for _ in range(5)]
        self.bracket, self.votes, self._witness = label(), VotesView(session), QWidget()
        self._pictures: Pictures | None = None
        row = QHBoxLayout(self._witness)
        row.setContentsMargins(0, 0, 0, 0)
        for pane in self.panes:
            row.addWidget(pane, 1)
            pane.box.sigRangeChangedManually.connect(partial(self._link, pane))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.verdict)
        layout.addWidget(self.bracket)
        layout.addWidget(self.origin)
        layout.addWidget(self._witness, 1)
        layout.addWidget(self.votes, 1)
        session.ruled.connect(self._show_votes)
        session.opened.connect(self._clear)
        session.selected.connect(lambda: self._key and self.inspect(self._key[1]))

    def inspect(self, row: int) -> None:
        shown = self._session.on_screen
        about = shown.info, shown.records
        self.verdict.setText(verdict_text(*about, shown.rule, row, shown.attack, shown.eps))
        self.bracket.setText("" if shown.rule.sigma else bracket_text(*about, row, shown.attack))
        self.bracket.setVisible(bool(self.bracket.text()))
        if (key := (shown, row, shown.attack)) == self._key:
            return
        self._forget()
        self._key, index = key, int(shown.records.index[row])

        def read() -> tuple[str, str, Pictures | None]:
            return *shown.file.origin(index), shown.file.pictures(index, key[2])

        self._session.reader.call(
            read, lambda found: self._arrive(key, *found), self._session.report
        )

    def _arrive(self, key: Key, path: str, problem: str, pictures: Pictures | None) -> None:
        if key != self._key:
            return
        shown, row, attack = key
        index = int(shown.records.index[row])
        about = problem or mistake_text(shown.info, shown.records, row, attack)
        self.origin.setText(f"{path or f'Image {index}'}: {about}")
        if pictures is not None:
            self._draw(key, pictures)
            return
        self._show_votes()
        self._blank("" if problem else "Not stored; searching again…")
        if not problem:
            self._search = self._session.search_again(index, partial(self._draw, key))

    def _draw(self, key: Key, pictures: Pictures) -> None:
        if key != self._key:
            return
        clean, attack, given, witness, change = self.panes
        self._pictures = pictures
        self._show_votes()

        def view(pane: ImagePane, title: str, seen: View) -> None:
            pane.present(title, seen.image, likely_classes(key[0].info, seen.logits))

        def difference(pane: ImagePane, title: str, after: View, before: View, whose: str) -> None:
            image, gain = magnified(after.image - before.image)
            pane.present(title, image, f"{whose} change\n× {gain:,.0f}")

        for pane in (clean, attack):
            pane.setVisible(pictures.attacked is not None)
        if pictures.attacked is not None:
            view(clean, "clean", pictures.clean)
            difference(attack, "x − clean", pictures.attacked, pictures.clean, "attacker’s")
        view(given, "x, attacked" if pictures.attacked else "x", pictures.input)
        if pictures.witness is None:
            witness.present("z*", None, "none")
            change.present("z* − x", None, "")
        else:
            view(witness, "z*", pictures.witness)
            difference(change, "z* − x", pictures.witness, pictures.input, "search’s")
        for pane in self.panes:
            pane.box.enableAutoRange()

    def _show_votes(self) -> None:
        """They take the witness's place, because they are about another classifier."""
        shown = self._session.on_screen
        settings = shown.info.settings
        smoothed = bool(shown.rule.sigma or (settings.sigma and not settings.smooths_radii))
        self.votes.setVisible(smoothed)
        self._witness.setVisible(not smoothed)
        self.votes.clear()
        if smoothed and self._key is not None:
            place = settings.sigmas.index(shown.rule.sigma or settings.sigmas[0])
            self.votes.present(
                self._key[1], place, self._pictures.input.image if self._pictures else None
            )

    def _link(self, moved: ImagePane, _axes: object) -> None:
        for pane in self.panes:
            if pane is not moved:
                pane.box.setRange(moved.box.viewRect(), padding=0)

    def _blank(self, caption: str) -> None:
        for place, pane in enumerate(self.panes):
            pane.setVisible(place >= 2)
            pane.present("", None, caption if place == 3 else "")

    def _forget(self) -> None:
        if self._search is not None:
            self._search.stop()
        self._key = self._search = self._pictures = None

    def _clear(self) -> None:
        self._forget()
        self.verdict.setText("Choose an image to see it beside its witness z*.")
        self.origin.clear()
        self.bracket.hide()
        self._show_votes()
        self._blank("")
