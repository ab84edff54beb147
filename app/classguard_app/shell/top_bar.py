"""The steps, the run chooser, and the buttons that start, stop and follow a run."""

from PySide6.QtWidgets import QFrame, QWidget

from classguard_app.shell.commands import Commands
from classguard_app.widgets.buttons import Button
from classguard_app.widgets.layouts import row
from classguard_app.widgets.theme import GAP, PAD


class TopBar(QFrame):
    def __init__(self, steps: QWidget, chooser: QWidget, commands: Commands) -> None:
        super().__init__()
        self.setObjectName("top")
        self.export = Button.of(commands.export.menuAction(), "quiet")
        self.export.setMenu(commands.export)
        self.resume, self.stop = Button.of(commands.resume), Button.of(commands.stop)
        self.run = Button.of(commands.run)
        self.decide = Button("Choose a guard", "Go on to Decide.", "arrow-right", "primary")
        for button, action in ((self.resume, commands.resume), (self.stop, commands.stop)):
            action.enabledChanged.connect(button.setVisible)
        buttons = self.export, self.resume, self.stop, self.run, self.decide
        layout = row(steps, (QWidget(), 1), chooser, *buttons, on=self, spacing=GAP)
        layout.setContentsMargins(GAP, 0, PAD, 0)

    def invite(self, setting_up: bool, in_results: bool, busy: bool) -> None:
        """Run is the primary action only in Set up, which is also the one place to queue a run."""
        self.decide.setVisible(in_results and not busy and self.resume.isHidden())
        self.run.set_look("primary" if setting_up else "")
        self.run.setVisible(setting_up or not busy)
