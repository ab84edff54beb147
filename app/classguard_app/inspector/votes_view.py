"""Randomized smoothing of one image: a few noisy and denoised copies, and the votes."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFormLayout, QProgressBar, QWidget

from classguard.errors import summary
from classguard.protection.records import TOP_VOTES
from classguard.reports.captions import smoothing_text, vote_shares
from classguard.runs.inspection.noisy_samples import COPIES, NoisySample, noisy_samples
from classguard.runs.store.pictures import Array
from classguard_app.inspector.pane_grid import PaneGrid
from classguard_app.session import Session
from classguard_app.widgets import layouts
from classguard_app.widgets.image_pane import ImagePane
from classguard_app.widgets.text import label, named
from classguard_app.worker import Ended, LatestJob


class VotesView(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._latest = LatestJob()
        self.claim = label()
        self.given = ImagePane(caption_lines=1)
        self.panes = [ImagePane(caption_lines=1) for _ in range(max(COPIES, 4))]
        self.bars = [
            (label(), named(QProgressBar(maximum=1000, textVisible=False), "Votes"))
            for _ in range(TOP_VOTES)
        ]
        self._votes = QFormLayout()
        self._votes.setVerticalSpacing(2)
        self._votes.addRow(label("Votes", bold=True))
        for name, bar in self.bars:
            name.setWordWrap(False)
            name.fit_to("100.0% automobile ")
            self._votes.addRow(name, bar)
        self._votes.setFormAlignment(Qt.AlignmentFlag.AlignVCenter)
        pictures = PaneGrid(self.given, *self.panes)
        layouts.column(self.claim, (layouts.row((pictures, 5), (self._votes, 2)), 1), on=self)

    def present(self, row: int, place: int, image: Array | None) -> None:
        """`place` is the index of σ. Votes are stored, but the noisy copies need the model."""
        run = self._session.on_screen
        about = run.info.class_name, run.records, row, run.attack, place
        self.clear()
        self.claim.setText(smoothing_text(run.info.procedures, *about))
        self.given.present("x", image, "")
        for line, ((name, bar), (title, share)) in enumerate(
            zip(self.bars, vote_shares(*about), strict=False), 1
        ):
            name.setText(f"{share:.1%} {title}")
            bar.setValue(round(1000 * share))
            self._votes.setRowVisible(line, True)
        if image is not None and run.loaded is not None:
            key = int(run.records.index[row]), run.attack, place
            job = self._session.engine.call(
                lambda: noisy_samples(
                    run.setup(), run.info.settings, run.info.protected, image, *key
                ),
                self._draw,
                self._end,
            )
            self._latest.replace(job)

    @property
    def _copies_due(self) -> bool:
        return bool((run := self._session.current) and run.loaded)

    def clear(self) -> None:
        self._latest.replace(None)
        self.claim.clear()
        for pane in (self.given, *self.panes):
            pane.present("", None, "")
            pane.setVisible(pane is self.given or self._copies_due)
        for line in range(len(self.bars)):
            self._votes.setRowVisible(line + 1, False)

    def _draw(self, found: list[NoisySample]) -> None:
        pictures: list[tuple[str, Array, str]] = []
        for each in found:
            vote = self._session.on_screen.info.class_name(each.vote)
            pictures.append(("noisy", each.noisy, vote if each.denoised is None else ""))
            pictures += [] if each.denoised is None else [("denoised", each.denoised, vote)]
        for place, pane in enumerate(self.panes):
            pane.setVisible(place < len(pictures))
            if place < len(pictures):
                pane.present(*pictures[place])

    def _end(self, end: Ended) -> None:
        if end.error is not None:
            self.claim.setText(f"{self.claim.text()} No copies: {summary(end.error)}.")
