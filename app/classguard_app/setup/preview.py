"""Loading and checking the model and data as soon as they are named."""

from collections.abc import Callable
from typing import Any, NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from classguard.errors import ConsentError, InputError, UnreadableError, summary
from classguard.files import user_folder
from classguard.reports.setup_report import Overview, overview
from classguard.runs.preflight.findings import Finding, setup_findings
from classguard.runs.preflight.previews import Examples
from classguard.runs.preflight.traits import Traits, traits
from classguard.runs.settings import RunSettings, SetupSettings
from classguard.runs.setup.assembly import open_alone, set_up
from classguard.runs.setup.loaded import Setup
from classguard_app import dialogs
from classguard_app.runner import Runner
from classguard_app.session import Session
from classguard_app.setup.panel import SetupPanel
from classguard_app.worker import Ended, LatestJob

SETTLE_MS = 250  # edits within this time share one check


class Loaded(NamedTuple):
    setup: Setup
    findings: list[Finding]
    examples: Examples
    traits: Traits


class Preview(QObject):
    """The `Setup` that it holds is used on the engine's thread only."""

    loaded = Signal()
    checked = Signal(Overview)
    restored = Signal()  # a file could not be opened, so the form is as it was before
    refused = Signal(InputError)  # the settings cannot be loaded, or cannot be run

    def __init__(self, panel: SetupPanel, session: Session, runner: Runner) -> None:
        super().__init__(panel)
        self._panel, self._session, self._runner = panel, session, runner
        self._setup: Loaded | None = None
        self._last_opened: dict[str, Any] = (
            panel.source_values()
        )  # the last sources that could be opened
        self._current = False  # whether `_setup` is what the form says
        self.problem = ""  # why the form's model or data could not be loaded
        self.unasked = False  # the form was filled from a run, and the user has not had it loaded
        self._latest = LatestJob()
        self._debounce = QTimer(self, singleShot=True)
        self._debounce.timeout.connect(lambda: self._check() if self._current else self._load())
        panel.sources_edited.connect(self.refresh)
        panel.edited.connect(self._check_soon)
        runner.changed.connect(self._check_soon)

    @property
    def pending(self) -> bool:
        return self._debounce.isActive() or self._latest.job is not None

    @property
    def traits(self) -> Traits | None:
        """Of what the form names, once that is loaded."""
        return self._setup.traits if self._current and self._setup else None

    def reading(self) -> dict[str, Any]:
        """The preprocessing that the check chose, so that a run need not search for it again."""
        return self._setup.setup.network.choices if self._current and self._setup else {}

    def refresh(self) -> None:
        self.cancel()
        self.unasked = False
        self._debounce.start(0)

    def cancel(self) -> None:
        self._debounce.stop()
        self._latest.replace(None)
        self._current, self.problem = False, ""

    def forget(self) -> None:
        """The form was filled from elsewhere, and nothing that it names is loaded."""
        self.cancel()
        self.unasked = True
        self._setup, self._last_opened = None, self._panel.source_values()
        self._show_setup()

    def remember(self) -> None:
        if self._current and self._setup:
            session, save = self._session, self._setup.setup.remember
            session.reader.call(
                save, lambda to: session.message.emit(f"Saved {to}"), session.report
            )

    def _check_soon(self) -> None:
        if self._current and not self._runner.busy:
            self._debounce.start(SETTLE_MS)

    def _load(self) -> None:
        values = self._panel.source_values()

        def load() -> Loaded | tuple[()]:
            if not (values["model"] and values["data"]):
                open_alone(values)
                return ()
            setup = set_up(SetupSettings.parse(values))
            return Loaded(setup, setup_findings(setup), Examples(setup), traits(setup))

        def done(result: Loaded | tuple[()]) -> None:
            self._last_opened, self._setup = values, result or None
            self._show_setup()
            if self._setup is not None:
                setup = self._setup.setup
                self._panel.classes.offer(setup.labels, self._setup.examples)
                self._panel.classes.restrict(setup.labels.subset, setup.preset_protected)
                self._debounce.start(0)
            else:
                self._panel.classes.withdraw()
            self.loaded.emit()
            if self._setup is not None:
                self._panel.classes.choose_wanted(self._session.failed.emit)

        self._submit(load, done)

    def _show_setup(self) -> None:
        self._current = self._setup is not None
        if self._setup is None:
            self._panel.describe("")
        else:
            self._panel.describe(self._setup.setup.summary, self._setup.traits.idle)

    def _check(self) -> None:
        if self._setup is None or self._runner.busy:
            return
        values = self._panel.values()
        if not values["protect"]:  # nothing is ticked yet, so leave out what needs a class
            values |= dict.fromkeys(("protect", "threshold", "stratify", "attack_goal"))
            values["cost"] = False
        known, folder = self._setup[:2], user_folder("runs")
        self._submit(lambda: overview(RunSettings.parse(values), *known, folder), self.checked.emit)

    def _submit(self, work: Callable[[], object], done: Callable[[Any], None]) -> None:
        def ended(end: Ended) -> None:
            self._latest.replace(None)
            self._recover(end.error)

        self._latest.replace(self._session.engine.call(work, done, ended))

    def _recover(self, error: BaseException | None) -> None:
        if error is None:
            return
        if isinstance(error, ConsentError):
            if dialogs.ask_consent(self._panel, error):
                self._panel.set_values({"trust": "true"})
                return
            error = None
        if error is None or isinstance(error, UnreadableError):  # what was loaded stays loaded
            self._panel.set_values(self._last_opened, quietly=True)
            self._show_setup()
            self._check_soon()
            self.restored.emit()
            self._session.report(Ended(error))
            return
        if not isinstance(error, InputError):
            self._session.report(Ended(error))
            error = InputError(f"Something failed: {type(error).__name__}, {summary(error)}.")
        if not self._current:
            self.problem = str(error)
            self._panel.describe("Not loaded.")
            self._panel.classes.withdraw()
        self.refused.emit(error)
