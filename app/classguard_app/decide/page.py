"""Decide: a goal, the guard that meets it, and the buttons that take it away."""

import zlib
from collections.abc import Generator
from dataclasses import dataclass
from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QWidget

from classguard.epsilons import format_eps
from classguard.errors import InputError
from classguard.protection.groups import Group
from classguard.reports.advice import Advice, advising
from classguard.reports.alternatives import Outcome, consider, goal_from, refusal
from classguard.runs.events import Progress
from classguard.runs.info import RunInfo
from classguard_app.decide import showing
from classguard_app.decide.answer import Answer
from classguard_app.decide.deployment import Deployment
from classguard_app.decide.details import Details
from classguard_app.decide.goal_form import GoalForm
from classguard_app.decide.guards import Guards
from classguard_app.decide.report_dialog import ReportDialog
from classguard_app.decide.task_bar import TaskBar
from classguard_app.model_loading import with_model
from classguard_app.open_run import OpenRun
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.widgets.buttons import Button, action
from classguard_app.widgets.cards import card
from classguard_app.widgets.layouts import column, row, scrolling
from classguard_app.widgets.text import label
from classguard_app.widgets.theme import GAP, PAD, SMALL
from classguard_app.widgets.view_updater import MARK, ViewUpdater
from classguard_app.worker import LatestJob

FORM_WIDTH, WIDEST = 300, 1700
GROUPS = {"missed": Group.MISSED, "review": Group.HELD, "flagged": Group.PROTECTED}
ATTACKER = (
    "An attacker takes some work",
    "The guard needs a threshold of its own, and every image is searched again against that.",
)


@dataclass(frozen=True)
class Question:
    """All that an answer depends on. A run makes new records whenever its rule changes."""

    run: OpenRun
    info: RunInfo
    digest: int
    values: dict[str, object]


class DecidePage(QWidget):
    wants_results = Signal()
    wants_review = Signal()
    wants_training = Signal(str, str)  # an ε as it is typed, and its norm

    def __init__(self, session: Session, runner: Runner) -> None:
        super().__init__()
        self._session, self._latest = session, LatestJob()
        self._asked: Question | None = None
        self.advice: Advice | None = None
        self._outcome: Outcome | None = None
        self.guards, self.task = Guards(session), TaskBar(runner)
        self.form, self.answer, self.details = GoalForm(), Answer(), Details(session)
        self.deployment = Deployment(self, session, runner, self.guards)
        self.report = action(
            self, "Write the report…", "HTML, PDF or LaTeX.", "Ctrl+P", "file-document-outline"
        )
        self.commands = [self.report, self.deployment.save, *self.deployment.menu.actions()]
        self.subject = label(muted=True, scale=SMALL)
        self.work = Button("Work it out", "Load the model, and search again.", "play", "primary")
        self.save = Button.of(self.deployment.save, "primary")
        self.review = Button("Review a folder", "Apply it to new images.", "folder-eye-outline")
        self._lay_out()
        self._updater = ViewUpdater(self, session, mark=self._ask)
        self._connect()
        runner.changed.connect(self._explain_again)
        self._take(None)

    def _lay_out(self) -> None:
        more = Button("More", "Other ways to deploy or test the guard.")
        more.setMenu(self.deployment.menu)
        buttons = row((self.subject, 1), more, self.review, Button.of(self.report), self.save)
        form, scrolled = card(scrolling(self.form)), QWidget()
        form.setFixedWidth(FORM_WIDTH)
        self._details = card(self.details)
        answer = card(self.answer, self.work, self.task)
        self.work.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        column(answer, (self._details, 100), on=scrolled, spacing=GAP).addStretch(1)
        right = column(buttons, self.deployment.task, (scrolling(scrolled), 1), spacing=GAP)
        halves = row(form, (right, 1), spacing=PAD)
        self.notices = column()  # which the window fills
        column(self.notices, (halves, 1), on=(page := QWidget()), spacing=GAP)
        page.setMaximumWidth(WIDEST)
        row((QWidget(), 0), (page, 1), (QWidget(), 0), on=self, spacing=0)

    def _connect(self) -> None:
        session, shown = self._session, self.wants_results.emit
        self.form.edited.connect(partial(self._updater.redo, MARK))
        for signal in (session.reconfigured, session.recorded, session.selected, session.emptied):
            signal.connect(self._forget_if_stale)
        session.opened.connect(partial(self.report.setEnabled, True))
        session.emptied.connect(partial(self.report.setEnabled, False))
        self.report.setEnabled(False)
        self.report.triggered.connect(self._report)
        self.work.clicked.connect(lambda: with_model(session, self._cover_attacker))
        self.task.changed.connect(self._offer_work)
        self.review.clicked.connect(self.wants_review)
        self.answer.adopted.connect(self.form.adopt)
        self.answer.counted.connect(self._show_count)
        self.answer.train.clicked.connect(self._train)
        self.details.priced.connect(
            lambda line: (
                showing.show_price(session, self.advice, line, shown) if self.advice else None
            )
        )
        self.details.sliced.connect(self._show_slice)

    def _question(self) -> Question:
        run = self._session.on_screen
        self.form.fit(run.info)
        digest = zlib.crc32(run.records.label.tobytes() + run.records.checksum.tobytes())
        return Question(run, run.info, digest, self.form.values(run))

    def _forget_if_stale(self) -> None:
        """No guard is offered for a run or a level that is no longer on screen."""
        if self._asked and (self._session.current is None or self._question() != self._asked):
            self._forget()

    def _forget(self) -> None:
        self._asked = None
        self._latest.replace(None)
        self.task.abandon()
        self._take(None)

    def _ask(self) -> None:
        if (asked := self._question()) == self._asked:
            return
        self._forget()
        self._asked, run = asked, asked.run
        self.subject.setText(run.figures.heading)
        work = partial(consider, run.info, run.records, asked.values)
        self._latest.replace(self._session.reader.call(work, self._take, self._session.report))

    def _cover_attacker(self) -> None:
        if (asked := self._asked) is None or not asked.values.get("attacker"):
            return
        run, records = asked.run, asked.run.records

        def work() -> Generator[Progress, None, Outcome]:
            goal = goal_from(run.info, records, asked.values)
            try:
                return Outcome(goal, (yield from advising(run.info, records, goal, run.setup)))
            except InputError as error:
                return refusal(run.info, records, goal, error)

        self.task.start("Searching", work, lambda outcome: self._take(outcome) if outcome else None)

    def _take(self, outcome: Outcome | None) -> None:
        """While there is none, the last stays in sight, greyed."""
        self._outcome, self.advice = outcome, outcome.advice if outcome else None
        run = self._asked.run if self._asked else None
        self.deployment.offer(run, self.advice)
        self.review.setEnabled(self.advice is not None)
        self.answer.setEnabled(outcome is not None)
        self.details.setEnabled(outcome is not None)
        self._offer_work()
        if outcome is None or run is None:
            return
        self._details.setVisible(outcome.advice is not None)
        if outcome.goal is not None:
            self.form.show_limit(outcome.goal)
            self._session.aim(outcome.goal)
        done = f"The run has {len(run.records):,} of its {run.info.total:,} images so far."
        if outcome.advice is not None:
            self.answer.present(outcome.advice, "" if run.complete else done)
            self.details.present(run, outcome.advice)
        elif outcome.problem and run is self._session.live:
            self.answer.explain("Too early to tell", f"{done} {outcome.problem}")
        elif outcome.problem:
            self.answer.explain("This goal cannot be met", outcome.problem, outcome.alternatives)
        else:
            self.answer.explain(*ATTACKER)

    def _explain_again(self) -> None:
        """A goal is given up only once the run has ended."""
        if self._outcome is not None and self._outcome.problem:
            self._take(self._outcome)

    def _offer_work(self) -> None:
        outcome = self._outcome
        pending = outcome is not None and not (outcome.advice or outcome.problem)
        self.work.setVisible(pending and not self.task.active)

    def _show_count(self, name: str) -> None:
        if self.advice is None:
            return
        session, shown = self._session, self.wants_results.emit
        if name == "today":
            showing.show_today(session, self.advice, shown)
        else:
            showing.show_guard(session, self.advice.chosen, shown, group=GROUPS[name])

    def _show_slice(self, by: str, value: str) -> None:
        if self.advice is not None:
            shown = self.wants_results.emit
            showing.show_guard(self._session, self.advice.chosen, shown, slice=(by, value))

    def _train(self) -> None:
        if self.advice is not None:
            size = format_eps(self.advice.chosen.goal.attacker or 0)
            self.wants_training.emit(size, self.advice.info.settings.norm)

    def _report(self) -> None:
        """An attacker that is not worked out yet is left out."""
        run, advice = (asked := self._question()).run, self.advice
        known = advice if advice and advice.chosen.goal.attacker else None
        values = asked.values if known else asked.values | {"attacker": None}
        goal = partial(goal_from, run.info, run.records, values)
        ReportDialog(self.window(), self._session, goal, known, self.details.column).open()
