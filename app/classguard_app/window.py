"""The main window: its commands, and the wiring between the form, the session and the views."""

from collections.abc import Callable
from functools import partial
from typing import Any

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QCloseEvent, QGuiApplication, QKeySequence
from PySide6.QtWidgets import (
    QLabel,
    QMainWindow,
    QMenu,
    QProgressBar,
    QSplitter,
    QTabWidget,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from classguard.errors import InputError
from classguard.reports.setup_report import Overview
from classguard.runs.events import Progress
from classguard.runs.settings import DEMO_SETTINGS, RunSettings
from classguard_app import dialogs
from classguard_app.preview import Preview
from classguard_app.session import Session
from classguard_app.views.banner import Banner
from classguard_app.views.check_page import CheckPage
from classguard_app.views.results import Results
from classguard_app.views.setup_panel import SetupPanel
from classguard_app.views.text import label
from classguard_app.views.welcome import Welcome


class Window(QMainWindow):
    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("classguard")
        self.session = Session(self)
        self.panel, self.banner, self.results = SetupPanel(), Banner(), Results(self.session)
        self.check = CheckPage()
        self.preview = Preview(self.panel, self.session)
        self.outdated = label(
            "The settings have changed; press Run to update these results.", bold=True
        )
        self._asked: dict[str, Any] | None = None  # the form, when the run was started from it
        self._values_shown: dict[str, Any] = {}
        self._check_is_new = False
        self._add_commands()
        self._lay_out()
        self.session.opened.connect(self._show_run)
        self.session.busy_changed.connect(self._update_commands)
        self.session.progressed.connect(self._show_progress)
        self.session.said.connect(self.statusBar().showMessage)
        self.session.failed.connect(self.banner.show_error)
        self.preview.loaded.connect(self._show_loaded)
        self.preview.checked.connect(self._show_check)
        self.check.chose.connect(self.panel.set_values)
        self.check.mapped.connect(self.panel.map_label)
        self.check.remember.clicked.connect(self.preview.remember)
        self.panel.sources_edited.connect(lambda: self.check.setEnabled(False))
        self.panel.edited.connect(self._update_commands)
        self._update_commands()
        self.resize(self.screen().availableSize().boundedTo(QSize(1400, 860)))

    def fill_in_demo(self) -> None:
        self.panel.fill(DEMO_SETTINGS, [str(name) for name in DEMO_SETTINGS.protect or ()], [0])
        self.preview.refresh()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.hide()
        self.session.shut_down()
        event.accept()

    def _add_commands(self) -> None:
        def command(title: str, slot: Callable[[], object], keys: str = "") -> QAction:
            action = QAction(title, self, shortcut=QKeySequence(keys))
            action.triggered.connect(lambda: slot())
            self.addAction(action)
            return action

        def choose(field: str, ask: Callable[[QWidget], str | None]) -> None:
            if source := ask(self):
                self.panel.fields[field].set_value(source)

        self.demo = command("Try the demo", self._try_demo)
        self.open_model = command(
            "Open model…", partial(choose, "model", dialogs.ask_model), "Ctrl+M"
        )
        self.open_data = command(
            "Open data…", partial(choose, "data", dialogs.ask_data_file), "Ctrl+D"
        )
        folder = command("Open data folder…", partial(choose, "data", dialogs.ask_data_folder))
        self.open_run = command("Open run…", self._open_run, "Ctrl+O")
        self.run = command("▶ Run", self._run, "Ctrl+R")
        self.stop = command("■ Stop", self.session.stop, "Ctrl+.")
        self.resume = command("Resume", self.session.resume, "Ctrl+Shift+R")
        command("Quit", self.close, "Ctrl+Q")
        exports = [
            command(title, partial(self._export, part))
            for part, (title, _) in dialogs.EXPORTS.items()
        ]
        exports.append(command("Copy as a command line", self._copy_command))
        self.exports = QToolButton()
        self.exports.setText("Export")
        self.panel.browse["model"].clicked.connect(self.open_model.trigger)
        menus = {self.panel.browse["data"]: [self.open_data, folder], self.exports: exports}
        for button, actions in menus.items():
            menu = QMenu(button)
            menu.addActions(actions)
            button.setMenu(menu)
            button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.toolbar = self.addToolBar("Commands")
        self.toolbar.setMovable(False)
        self.toolbar.toggleViewAction().setVisible(False)
        for group in (
            [self.demo, self.open_model, self.open_data, folder, self.open_run],
            [self.run, self.stop, self.resume],
        ):
            self.toolbar.addActions(group)
            self.toolbar.addSeparator()
        self.toolbar.addWidget(self.exports)

    def _lay_out(self) -> None:
        self.welcome = Welcome([self.demo, self.open_model, self.open_data, self.open_run])
        self.pages = QTabWidget(documentMode=True)
        for page, title in (
            (self.welcome, "Start"),
            (self.check, "Set-up"),
            (self.results, "Results"),
        ):
            self.pages.setTabEnabled(self.pages.addTab(page, title), page is self.welcome)
        right = QWidget()
        layout = QVBoxLayout(right)
        layout.addWidget(self.banner)
        layout.addWidget(self.outdated)
        layout.addWidget(self.pages, 1)
        splitter = QSplitter(childrenCollapsible=False)
        splitter.addWidget(self.panel)
        splitter.addWidget(right)
        splitter.setStretchFactor(1, 1)
        splitter.setSizes([300, 1000])
        self.setCentralWidget(splitter)
        self._bar = QProgressBar(textVisible=False)
        self._bar.setMaximumSize(200, 14)
        self._device = QLabel(textFormat=Qt.TextFormat.PlainText)
        self.statusBar().addPermanentWidget(self._bar)
        self.statusBar().addPermanentWidget(self._device)

    def _try_demo(self) -> None:
        if not self.session.busy:
            self.fill_in_demo()
            self._start(DEMO_SETTINGS)

    def _run(self) -> None:
        if (focused := self.focusWidget()) is not None:
            focused.clearFocus()  # so that a field that is being typed in takes effect
        values = self.panel.values()
        try:
            if not (values["model"] and values["data"]):
                raise InputError("Choose a model and data first, or try the demo.")
            if not self.preview.current and values["protect"] is not None:
                values["protect"] = self.panel.classes.chosen_names()  # the list may be outdated
            if values["protect"] == () and not values["preset"]:
                if not (values["sigma"] or values["method"]):
                    raise InputError("Tick at least one class under Protect.")
                values["protect"] = None
            self._start(RunSettings.parse(values | self.preview.settled()))
        except InputError as error:
            self.banner.show_error(error)

    def _start(self, settings: RunSettings) -> None:
        self.banner.hide()
        self._asked = self._form_state()
        self.session.start(settings)

    def _form_state(self) -> dict[str, Any]:
        values = self.panel.values()
        return values | {"protect": values["protect"] and self.panel.classes.chosen_names()}

    def _open_run(self) -> None:
        if path := dialogs.ask_run(self):
            self.banner.hide()
            self.session.open(path)

    def _export(self, part: str) -> None:
        if path := dialogs.ask_destination(self, part):
            self.session.export(part, path)

    def _copy_command(self) -> None:
        if self.session.shown is not None:
            QGuiApplication.clipboard().setText(self.session.shown.info.settings.command_line())
            self.statusBar().showMessage("Copied the command line.")

    def _turn_to(self, page: QWidget) -> None:
        self.pages.setTabEnabled(self.pages.indexOf(page), True)
        self.pages.setCurrentWidget(page)

    def _show_loaded(self) -> None:
        self.banner.hide()
        self._check_is_new = not (self.panel.fields["model"].value() or "").startswith("demo:")

    def _show_check(self, overview: Overview) -> None:
        self.check.present(overview)
        self.panel.estimate.setText(overview.estimate)
        self.check.setEnabled(True)
        self.pages.setTabEnabled(self.pages.indexOf(self.check), True)
        if self._check_is_new and not self.session.busy:
            self._turn_to(self.check)
        self._check_is_new = False

    def _show_run(self) -> None:
        shown = self.session.on_screen
        info = shown.info
        if self._asked is None:
            self.preview.cancel()
            self.panel.status.clear()
            self.check.setEnabled(False)
            self.panel.fill(info.settings, info.class_names, info.protected or ())
        self._check_is_new = False
        self._values_shown = self._asked or self._form_state()
        self._asked = None
        self._device.setText(info.device)
        self.setWindowTitle(f"{shown.file.path.name} – classguard")
        self._turn_to(self.results)
        self._update_commands()

    def _show_progress(self, progress: Progress) -> None:
        self._bar.setRange(0, progress.total)
        self._bar.setValue(progress.done)
        self.statusBar().showMessage(str(progress))

    def _update_commands(self) -> None:
        busy, shown = self.session.busy, self.session.shown
        for action in (self.run, self.demo, self.open_run):
            action.setEnabled(not busy)
        self.stop.setEnabled(busy)
        self.resume.setEnabled(not busy and shown is not None and not shown.complete)
        self.exports.setEnabled(shown is not None)
        self.outdated.setVisible(shown is not None and self._form_state() != self._values_shown)
        self._bar.setVisible(busy)
        if not busy:
            self._bar.setRange(0, 0)
            self._asked = None
