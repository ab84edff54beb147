"""The main window: the wiring between its commands, the form, the session and the views."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication
from PySide6.QtWidgets import QDockWidget, QWidget

from classguard.errors import InputError
from classguard.reports.setup_report import Overview
from classguard.runs.settings import DEMO_SETTINGS
from classguard_app import dialogs
from classguard_app.decide.page import DecidePage
from classguard_app.results.page import Results
from classguard_app.review.page import ReviewPage
from classguard_app.runner import QueuedRun, Runner
from classguard_app.session import Session
from classguard_app.setup import form
from classguard_app.setup.page import SetupPage
from classguard_app.shell.about import AboutDialog
from classguard_app.shell.banner import Banner
from classguard_app.shell.commands import Commands
from classguard_app.shell.comparing import Comparison
from classguard_app.shell.drops import role_of
from classguard_app.shell.keyboard import KeyboardWindow
from classguard_app.shell.log_panel import LogPanel
from classguard_app.shell.memory import Memory
from classguard_app.shell.pages import Pages
from classguard_app.shell.recents import keep_recents
from classguard_app.shell.run_chooser import RunChooser
from classguard_app.shell.run_commands import Slots, run_slots
from classguard_app.shell.status_bar import StatusBar
from classguard_app.shell.top_bar import TopBar
from classguard_app.shell.tour import Tour
from classguard_app.shell.welcome import Welcome
from classguard_app.train.page import TrainPage
from classguard_app.train.training import Training
from classguard_app.widgets.layouts import column
from classguard_app.widgets.notices import Notice
from classguard_app.widgets.theme import GAP, PAD, set_appearance

OUTDATED = "Set up has changed since these results. Run updates them."


class Window(KeyboardWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setAcceptDrops(True)
        self.memory = Memory()
        set_appearance(self.memory.appearance)
        self.session, self.commands = Session(self), Commands(self)
        self.runner = Runner(self.session)
        self.runner.queue = [QueuedRun(settings) for settings in self.memory.queue()]
        self.setup, self.banner = SetupPage(self.session, self.runner, self.commands), Banner()
        self.panel, self.check = self.setup.panel, self.setup.check
        self.results = Results(self.session, self.commands, self.runner)
        self.decide = DecidePage(self.session, self.runner)
        self.review = ReviewPage(self.session, self.runner, self.decide.guards)
        self.chooser, self.log = RunChooser(self.session, self.runner), LogPanel()
        self.run_list = self.chooser.list
        self.preview = self.setup.preview
        self.training = Training(self.session, self.runner, self.memory)
        self.train = TrainPage(self.session, self.runner, self.training, self.panel, self.preview)
        self.outdated = Notice(kind="warning")
        self.tour, self.comparison = Tour(), Comparison(self.session)
        self._tour_is_due = False
        self._lay_out()
        self._connect_commands()
        self._connect_views()
        keep_recents(self.session, self.memory, self.welcome, self.commands.recent)
        self._update_commands()
        self.resize(self.screen().availableSize().boundedTo(QSize(1400, 860)))
        self._first_layout = self.saveState()
        self.memory.restore_layout(self)
        self.welcome.setFocus()
        QGuiApplication.styleHints().colorSchemeChanged.connect(self._follow_platform)

    def fill_in_demo(self) -> None:
        self.setup.demo()
        self._tour_is_due = not self.memory.toured
        self.pages.switch_to(self.setup)

    def open(self, path: Path) -> None:
        """Open a run, a settings file, a model or data, whichever `path` is."""
        role, path = role_of(path)
        self.banner.hide()
        if role == "run":
            self.session.open(path)
        elif role == "review":
            self.review.open(path)
            self.pages.switch_to(self.review)
        elif role == "settings":
            self.session.attempt(partial(form.load, self.panel, path))
        elif source := dialogs.model_source(self, str(path)) if role == "model" else str(path):
            self.panel.fields[role].set_value(source)
        if role not in ("run", "review"):
            self.pages.switch_to(self.setup)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: QDropEvent) -> None:
        for url in event.mimeData().urls():
            if url.isLocalFile():
                self.open(Path(url.toLocalFile()))

    def closeEvent(self, event: QCloseEvent) -> None:
        self.results.marks.save()
        if (error := self.session.unsaved.save()[1]) is not None:
            text = f"Some stars or notes are not saved. {str(error).rpartition(';')[0]}."
            if not dialogs.confirm(self, "Close and lose them", text, str(self.session.unsaved)):
                event.ignore()
                return
        self.memory.keep_layout(self)
        self.hide()
        self.session.shut_down()
        self.review.shut_down()
        event.accept()

    def _lay_out(self) -> None:
        commands = self.commands
        self.welcome = Welcome([commands.demo, commands.own, commands.open_run])
        pages = {
            "Start": self.welcome,
            "Set up": self.setup,
            "Results": self.results,
            "Decide": self.decide,
            "Review": self.review,
            "Train": self.train,
        }
        self.pages = Pages(pages, locked=(self.results, self.decide))
        self.top = TopBar(self.pages.bar, self.chooser, commands)
        self.results.above = self.banner, self.tour
        body = column(*self.results.above, (self.pages, 1), spacing=GAP)
        body.setContentsMargins(PAD, GAP, PAD, GAP)
        column(self.top, (body, 1), on=(centre := QWidget()), spacing=0)
        self.setCentralWidget(centre)
        self.status = StatusBar(self.session, self.runner)
        self.setStatusBar(self.status)
        dock = QDockWidget("Log", self)
        dock.setObjectName("Log")
        dock.hide()
        dock.setWidget(self.log)
        self.addDockWidget(Qt.DockWidgetArea.BottomDockWidgetArea, dock)
        dock.toggleViewAction().setShortcut("Ctrl+Shift+L")
        commands.adopt(commands.export, self.decide.commands, first=True)
        commands.adopt(commands.image, self.results.image_actions)
        commands.adopt(commands.running, self.results.run_actions)
        commands.adopt(commands.view, self.pages.commands, first=True)
        commands.adopt(commands.view, [*self.results.view_actions, dock.toggleViewAction()])
        self.addAction(self.decide.report)

    def _connect_commands(self) -> None:
        commands, session = self.commands, self.session
        slots: Slots = {
            commands.demo: lambda: self._try_demo(not self.memory.toured),
            commands.tour: partial(self._try_demo, True),
            commands.own: partial(self.pages.switch_to, self.setup),
            commands.open_model: partial(self._choose, "model", dialogs.ask_model),
            commands.open_data: partial(self._choose, "data", dialogs.ask_data_file),
            commands.open_folder: partial(self._choose, "data", dialogs.ask_data_folder),
            commands.quit: self.close,
            commands.run: self._run,
            commands.runs: self.chooser.click,
            commands.reset: self._reset_layout,
            commands.about: lambda: AboutDialog(self).open(),
            **run_slots(commands, session, self.runner, self.setup),
            **{action: partial(self.open, file) for file, action in commands.experiments.items()},
        }
        for action, slot in slots.items():
            action.triggered.connect(partial(session.attempt, slot))
        for action in commands.appearances.actions():
            action.setChecked(action.text() == self.memory.appearance)
        commands.appearances.triggered.connect(self._choose_appearance)

    def _connect_views(self) -> None:
        self.session.opened.connect(self._show_run)
        self.session.emptied.connect(self._show_no_run)
        self.session.filed.connect(self._update_commands)
        self.tour.wants_step.connect(self.pages.go_to)
        self.tour.ended.connect(self.memory.end_tour)
        self.banner.shown.connect(self.tour.give_way)
        self.session.failed.connect(self._show_error)
        self.session.message.connect(self.log.add)
        self.runner.logged.connect(self.log.add)
        self.runner.changed.connect(self._update_commands)
        self.runner.changed.connect(
            lambda: self.memory.keep_queue([each.settings for each in self.runner.queue])
        )
        self.preview.loaded.connect(self.banner.hide)
        self.preview.checked.connect(self._show_check)
        self.setup.wanted.connect(partial(self.pages.switch_to, self.setup))
        self.train.wants_setup.connect(partial(self.pages.switch_to, self.setup))
        self.panel.edited.connect(self._update_commands)
        self.pages.currentChanged.connect(self._update_commands)
        self.top.decide.clicked.connect(lambda: self.pages.switch_to(self.decide))
        self.decide.wants_review.connect(self.review.begin)
        self.decide.wants_review.connect(partial(self.pages.switch_to, self.review))
        self.decide.wants_training.connect(self.train.propose)
        self.decide.wants_training.connect(lambda: self.pages.switch_to(self.train))
        self.decide.wants_results.connect(partial(self.pages.switch_to, self.results))
        self.train.train.pressed.connect(self.banner.hide)
        self.welcome.chosen.connect(self.open)

    def _choose(self, field: str, ask: Callable[[QWidget], str | None]) -> None:
        if source := ask(self):
            self.panel.fields[field].set_value(source)
            self.pages.switch_to(self.setup)

    def _choose_appearance(self, action: QAction) -> None:
        self.memory.appearance = action.text()
        set_appearance(action.text())

    def _follow_platform(self) -> None:
        set_appearance(self.memory.appearance)

    def _reset_layout(self) -> None:
        self.restoreState(self._first_layout)
        self.results.reset()

    def _try_demo(self, tour: bool) -> None:
        self.pages.switch_to(self.setup)
        self.banner.hide()
        self.runner.add(self.setup.demo())
        self._tour_is_due = tour

    def _run(self) -> None:
        try:
            queued = self.setup.queued()
        except InputError:
            self.pages.switch_to(self.setup)  # where it can be mended
            raise
        self.banner.hide()
        self.runner.add(queued)

    def _show_error(self, error: BaseException) -> None:
        self.banner.show_error(error)
        self.log.add_error(error)

    def _show_check(self, overview: Overview) -> None:
        self.status.device = overview.check.info.device

    def _show_run(self) -> None:
        run = self.session.on_screen
        info = run.info
        self.setup.show_run(run)
        self.pages.unlock(self.decide)
        self.pages.switch_to(self.results)
        if info.settings.data != DEMO_SETTINGS.data:
            self.tour.say("")
        elif self._tour_is_due:
            self._tour_is_due = False
            self.tour.go_to(0)
        self._update_commands()

    def _show_no_run(self) -> None:
        self.pages.switch_to(self.welcome)
        for page in (self.results, self.decide):
            self.pages.unlock(page, False)
        self.tour.say("")
        self._update_commands()

    def _update_commands(self) -> None:
        run, runner = self.session.current, self.runner
        self.commands.enable(run, runner.busy, bool(runner.queue))
        title = run and (run.name or run.file.path.name)
        self.setWindowTitle(f"{title} – classguard" if title else "classguard")
        page = self.pages.currentWidget()
        self.commands.image.setEnabled(page is self.results)
        shows_run = run is not None and page in (self.results, self.decide)
        outdated = shows_run and run is not None and form.state(self.panel) != run.form
        host = self.decide.notices if page is self.decide else self.results.remarks.notices
        for notice in (self.outdated, self.comparison):
            notice.move_to(host)
        self.outdated.say(OUTDATED * outdated)
        self.comparison.offer(shows_run)
        self.top.invite(page is self.setup, page is self.results, runner.busy)
