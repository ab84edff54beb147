"""Review: a guard goes through a folder, and a person decides what it sends back."""

from collections.abc import Generator
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from classguard.guard.guard import Guard
from classguard.guard.kept_reviews import Standing, demo_folder, keep_reviewing
from classguard.guard.reasons import guard_text
from classguard.guard.review import Review
from classguard.guard.reviewing import pictures_again
from classguard.reports.promise import missing_checks
from classguard.runs.info import WARNING
from classguard_app import dialogs
from classguard_app.decide.guards import Guards, GuardTask, Source
from classguard_app.review.bench import Bench
from classguard_app.review.case_view import Pair
from classguard_app.review.desk import Desk
from classguard_app.review.start import Start
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.cards import CountTile
from classguard_app.widgets.layouts import column, row
from classguard_app.widgets.notices import Notice
from classguard_app.widgets.text import label, tip, with_fields
from classguard_app.widgets.theme import GAP, HEADING, SMALL
from classguard_app.worker import LatestJob

AFTER_DRIFT = "the promise may not hold"


class ReviewPage(QWidget):
    def __init__(self, session: Session, runner: Runner, guards: Guards) -> None:
        super().__init__()
        self._session, self._opening = session, LatestJob()
        self.desk: Desk | None = None
        self._closing: list[Desk] = []
        self._source: Source | None = None
        self.start, self.bench, self.task = (
            Start(session, guards),
            Bench(session),
            GuardTask(runner),
        )
        self.title = label(scale=HEADING, bold=True, wrap=False)
        self.about = label(scale=SMALL, muted=True, wrap=False)
        self.back = Button("", "Another folder, or an earlier review", "arrow-left", "quiet")
        self.go_on = Button("Go on", "Take the files that are left, new or changed.", "refresh")
        self.export = Button(
            "Export the decisions…", "A CSV row for every image, with your verdicts.", "export"
        )
        self.waiting = CountTile("waiting for you", "warning", "Of those sent to review.")
        self.flagged = CountTile("flagged by the guard", meaning="They are in the export.")
        self.accepted = CountTile("accepted by the guard", meaning="They are in the export.")
        self.drift = CountTile("drift", meaning="Whether these images differ from the guard’s own.")
        self.alarm, self.gaps = Notice(kind="stop"), Notice(kind="warning")
        self._lay_out()
        self.start.folder.clicked.connect(self._choose_folder)
        self.start.demo.clicked.connect(self._use_demo)
        self.start.resumed.connect(self.open)
        self.back.clicked.connect(self._leave)
        self.go_on.clicked.connect(self._go_on)
        self.export.clicked.connect(self._export)
        self.waiting.clicked.connect(self.bench.chips[1].click)
        self.bench.case.again.clicked.connect(self._search_again)
        self.task.changed.connect(self._count)

    def _lay_out(self) -> None:
        names = column(self.title, self.about, spacing=0)
        tiles = row(self.waiting, self.flagged, self.accepted, self.drift)
        self._head = QWidget()
        head = row(self.back, (names, 1), self.go_on, self.export)
        column(head, tiles, self.alarm, self.gaps, on=self._head, spacing=GAP)
        for tile in (self.flagged, self.accepted, self.drift):
            tile.setFocusPolicy(Qt.FocusPolicy.NoFocus)
            tile.unsetCursor()
        parts = self._head, self.task, (self.bench, 1), (self.start, 1)
        column(*parts, on=self, spacing=GAP)
        self._show(None)

    def begin(self) -> None:
        """Show the choice of a guard and a folder, unless a guard is at work."""
        if not self.task.active:
            self._leave()

    def open(self, path: Path, source: Source | None = None) -> None:
        def arrive(found: tuple[Review, Standing]) -> None:
            self._show(desk := Desk(self._session, *found))
            self._source = source or Source(path.name, desk.standing.guard)
            if source is not None:  # whose task may have ended while the file was being opened
                desk.refresh(now=True)

        if source is None:
            self.task.abandon()
            self.task.say("")
        self._opening.replace(
            self._session.reader.call(partial(Desk.read, path), arrive, self._session.report)
        )

    def shut_down(self) -> None:
        """After the session's."""
        for desk in filter(None, [*self._closing, self.desk]):
            desk.flush()

    def _show(self, desk: Desk | None) -> None:
        if self.desk is not None:
            self._closing = [each for each in self._closing if each.busy] + [self.desk]
            self.desk.close()
        self.desk = desk
        self.start.setVisible(desk is None)
        for part in (self._head, self.bench):
            part.setVisible(desk is not None)
        if desk is None:
            self.bench.empty()
            return
        guard, folder = desk.standing.guard, desk.standing.folder
        self.title.setText(folder.name)
        self.about.setText(guard_text(guard))
        gaps = missing_checks(guard.info, guard.calibration)
        self.gaps.say(with_fields("\n".join(each.removeprefix(WARNING) for each in gaps)))
        desk.listed.connect(self._count)
        desk.judged.connect(self._count)
        self.bench.present(desk)
        self.bench.grid.setFocus()
        self._count()

    def _count(self) -> None:
        working = self.task.active
        self.start.setEnabled(not working)
        self.bench.case.again.setEnabled(not working)
        if (desk := self.desk) is None or (summary := desk.summary) is None:
            return
        left, total = desk.standing.undecided, f"of {summary.counts.total():,} images"
        self.waiting.present(f"{desk.tally[None]:,}", f"of {len(desk.verdicts):,} sent to review")
        self.flagged.present(f"{summary.counts['protected']:,}", total)
        self.accepted.present(f"{summary.counts['accept']:,}", total)
        drift = summary.drift
        self.drift.role = "bad" if drift.alarm else "text"
        calm = "Drift unknown" if drift.caveat else "No drift alarm"
        title = "Drift alarm" if drift.alarm else calm
        self.drift.present(title, "", AFTER_DRIFT if drift.alarm else drift.caveat or drift.reason)
        self.drift.setToolTip(tip(str(drift)))
        self.alarm.say(str(drift) * drift.alarm)
        self.go_on.setText(f"Go on: {left:,} left" if left else "Look for new files")
        self.go_on.setVisible(not working)
        self.go_on.set_look("primary" if left else "")
        self.export.setEnabled(not (left or working))
        self.export.set_look("" if left or desk.tally[None] else "primary")

    def _choose_folder(self) -> None:
        if (source := self.start.guard.source) and (folder := dialogs.ask_data_folder(self)):
            self._apply(source, Path(folder), None)

    def _use_demo(self) -> None:
        if source := self.start.guard.source:
            apply = partial(self._apply, source, path=None)
            self._session.reader.call(demo_folder, apply, self._session.report)

    def _go_on(self) -> None:
        if self.desk is None or self._source is None:
            return
        folder = self.desk.standing.folder
        if moved := not folder.is_dir():
            self._session.message.emit(f"{folder} is gone; choose the place that it has moved to.")
        if found := dialogs.ask_data_folder(self) if moved else folder:
            self._apply(self._source, Path(found), self.desk.review.path)

    def _apply(self, source: Source, folder: Path, path: Path | None) -> None:
        def watch(event: object) -> None:
            if isinstance(event, Path) and (
                self.desk is None or folder != self.desk.standing.folder
            ):
                self.open(event, source)
            elif self.desk is not None:
                self.desk.refresh()

        def ended(_last: object) -> None:
            if self.desk is not None:
                self.desk.refresh(now=True)

        work = partial(keep_reviewing, folder=folder, path=path)
        self.task.apply(source, f"Going through {folder.name}", work, ended, watch)

    def _search_again(self) -> None:
        desk, case = self.desk, self.bench.case
        if desk is None or self._source is None or (item := case.item) is None:
            return

        def work(guard: Guard) -> Generator[None, None, Pair]:
            with Review(desk.review.path) as review:
                return (yield from pictures_again(review, guard, item.path))

        self.task.apply(self._source, "Searching", work, partial(case.show_pair, desk.review, item))

    def _export(self) -> None:
        if (desk := self.desk) and (
            out := dialogs.ask_new_file(self, "Export the decisions", "decisions.csv", ".csv")
        ):
            waiting = desk.tally[None]
            rest = f" Images that still wait ({waiting:,}) are marked “review”." * bool(waiting)
            desk.export(out, partial(self.task.say, f"Wrote {out}.{rest}", "good"))

    def _leave(self) -> None:
        self._opening.replace(None)
        self.task.abandon()
        self.task.say("")
        self._show(None)
