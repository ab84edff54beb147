"""One image beside its witness: x, z*, and their difference."""

from functools import partial

from PySide6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from classguard.reports.captions import likely_classes, mistake_text, verdict_text
from classguard.runs.pictures import Pictures, View, magnified
from classguard_app.session import Session, Shown
from classguard_app.views.image_pane import ImagePane
from classguard_app.views.text import label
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
        row = QHBoxLayout()
        for pane in self.panes:
            row.addWidget(pane, 1)
            pane.box.sigRangeChangedManually.connect(partial(self._link, pane))
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(self.verdict)
        layout.addWidget(self.origin)
        layout.addLayout(row, 1)
        session.opened.connect(self._clear)
        session.selected.connect(lambda: self._key and self.inspect(self._key[1]))

    def inspect(self, row: int) -> None:
        shown = self._session.on_screen
        self.verdict.setText(verdict_text(shown.info, shown.records, row, shown.attack, shown.eps))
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
        self._blank("" if problem else "Not stored; searching again…")
        if not problem:
            self._search = self._session.search_again(index, partial(self._draw, key))

    def _draw(self, key: Key, pictures: Pictures) -> None:
        if key != self._key:
            return
        clean, attack, given, witness, change = self.panes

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
        self._key = self._search = None

    def _clear(self) -> None:
        self._forget()
        self.verdict.setText("Choose an image to see it beside its witness z*.")
        self.origin.clear()
        self._blank("")
