"""The Set up page: the form, beside the check of what it says."""

import json

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from classguard.data.matching import UnmatchedError
from classguard.errors import InputError
from classguard.reports.remedies import Remedy
from classguard.reports.setup_report import Overview
from classguard.runs.settings import DEMO_SETTINGS
from classguard_app.open_run import OpenRun
from classguard_app.runner import QueuedRun, Runner
from classguard_app.session import Session
from classguard_app.setup import form
from classguard_app.setup.check_page import CheckPage
from classguard_app.setup.form_fields import SOURCES
from classguard_app.setup.panel import SetupPanel
from classguard_app.setup.preview import Preview
from classguard_app.shell.commands import Commands
from classguard_app.widgets.layouts import row

DEMO = DEMO_SETTINGS.but(views=True)
WIDEST_FORM, WIDEST_CHECK = 680, 1000
INVITATION = (
    "They are checked at once: how the model is to be read, whether the labels fit it, and how "
    "long a run will take. You can also drop a file or a folder on this window."
)
UNLOADED = "The form holds the settings of a run. Nothing that it names is opened until you ask."


class SetupPage(QWidget):
    wanted = Signal()  # it has something to say that the user must see

    def __init__(self, session: Session, runner: Runner, commands: Commands) -> None:
        super().__init__()
        self._runner = runner
        self.panel, self.check = panel, check = SetupPanel(session.reader), CheckPage()
        self.preview = preview = Preview(panel, session, runner)
        panel.setMaximumWidth(WIDEST_FORM)
        check.setMaximumWidth(WIDEST_CHECK)
        layout = row((panel, 450), (check, 550), on=self)
        for end in (0, -1):  # centres the page in a wide window
            layout.insertStretch(end, 1)
        panel.browse["model"].clicked.connect(commands.open_model.trigger)
        panel.browse["data"].setMenu(commands.data)
        panel.sources_edited.connect(lambda: check.wait("Loading…"))
        panel.edited.connect(self._outdate_check)
        check.chose.connect(panel.set_values)
        check.mapped.connect(lambda label, target: panel.map_labels({label: target}))
        check.matcher.matched.connect(panel.map_labels)
        check.remember.clicked.connect(preview.remember)
        check.load.clicked.connect(panel.sources_edited)
        check.findings.remedied.connect(self._remedy)
        check.findings.wants_doctor.connect(commands.doctor.trigger)
        runner.changed.connect(lambda: check.show_busy(runner.busy))
        preview.loaded.connect(self._await_check)
        preview.restored.connect(self._await_check)
        preview.checked.connect(self._show_check)
        preview.refused.connect(self._show_refusal)
        self._await_check()

    def queued(self) -> QueuedRun:
        """The run that the form describes."""
        if (focused := self.focusWidget()) is not None:
            focused.clearFocus()  # so that a field that is being typed in takes effect
        return QueuedRun(form.settings(self.panel, self.preview), form.state(self.panel))

    def demo(self) -> QueuedRun:
        """Fill in the demo, and give its run."""
        self.panel.fill(DEMO, [str(name) for name in DEMO.protect or ()], [0])
        self.panel.sources_edited.emit()
        return QueuedRun(DEMO, form.state(self.panel))

    def show_run(self, run: OpenRun) -> None:
        """Fill the form with the run's settings, unless they came from it."""
        if run.form is None:
            info = run.info
            # An ε that was added to suit this model must not carry over as if the user typed it.
            blank = {"eps": None} if info.added_epsilons else {}
            names = info.class_names[: -1 if info.settings.multi_label else None]
            self.panel.fill(info.settings.but(**run.overrides | blank), names, info.protected or ())
            self.preview.forget()
            self._await_check()
            run.form = form.state(self.panel)

    def _await_check(self) -> None:
        missing = [name for name in SOURCES if not self.panel.fields[name].value()]
        if (traits := self.preview.traits) is not None:
            self.check.findings.unused_gpu = traits.unused_gpu
            self.check.remember.setVisible(traits.can_remember)
            self._outdate_check(usable=False)
        elif missing:
            self.check.say(f"Choose the {' and the '.join(missing)}.", INVITATION)
        else:
            self.check.say("Not checked yet.", UNLOADED, loadable=True)

    def _outdate_check(self, usable: bool = True) -> None:
        if self.preview.traits is not None:
            status = "The check waits until the run ends." if self._runner.busy else "Checking…"
            self.check.wait(status, usable)

    def _show_check(self, overview: Overview) -> None:
        self.check.present(overview, form.has_job(self.panel.values()))
        self.panel.present(overview)

    def _show_refusal(self, error: InputError) -> None:
        loaded = self.preview.traits is not None
        status = "Fix these settings before running." if loaded else "This cannot be loaded yet."
        self.check.say(status, problem=str(error), loadable=not loaded)
        if isinstance(error, UnmatchedError):
            self.check.matcher.present(error.labels, error.classes)
        if not loaded:
            self.wanted.emit()

    def _remedy(self, remedy: Remedy) -> None:
        if pairs := remedy.changes.get("label_map"):
            self.panel.map_labels(json.loads(pairs))
        else:
            self.panel.set_values(remedy.changes)
        if remedy.asks_for:
            self.panel.reveal(remedy.asks_for)
