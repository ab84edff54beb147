"""What the commands do that start, open or export a run."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction, QGuiApplication

from classguard.runs.settings import CHANGEABLE
from classguard_app import dialogs
from classguard_app.model_loading import with_model
from classguard_app.run_actions import export_run
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.setup import form
from classguard_app.setup.page import SetupPage
from classguard_app.shell.commands import Commands
from classguard_app.shell.doctor import DoctorDialog

Slots = dict[QAction, Callable[[], object]]


def run_slots(commands: Commands, session: Session, runner: Runner, setup: SetupPage) -> Slots:
    window, panel = setup.window(), setup.panel

    def open_run() -> None:
        if path := dialogs.ask_run(window):
            session.open(path)

    def open_settings() -> None:
        setup.wanted.emit()
        form.ask_and_load(panel)

    def locate() -> None:
        run, values = session.on_screen, panel.values()
        run.overrides, run.loaded = {name: values.get(name) for name in CHANGEABLE}, None
        with_model(session, partial(session.pick, run))

    def export(part: str) -> None:
        if path := dialogs.ask_new_file(window, *dialogs.EXPORTS[part]):
            export_run(session, part, path)

    def copy_command() -> None:
        QGuiApplication.clipboard().setText(session.on_screen.info.settings.command_line())
        session.message.emit("Copied the command line.")

    return {
        commands.open_run: open_run,
        commands.open_settings: open_settings,
        commands.save_settings: partial(form.ask_and_save, panel, setup.preview, session),
        commands.stop: runner.stop,
        commands.resume: runner.resume,
        commands.start_queue: runner.start_queue,
        commands.locate: locate,
        commands.copy_command: copy_command,
        commands.doctor: lambda: DoctorDialog(window, runner, panel.values().get("device")).show(),
        **{action: partial(export, part) for part, action in commands.exports.items()},
    }
