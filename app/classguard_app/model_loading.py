"""Loading the model and the data of a stored run, once the user asks for them."""

from collections.abc import Callable

from classguard.errors import ConsentError, InputError, UnreadableError
from classguard_app import dialogs
from classguard_app.session import Session
from classguard_app.worker import Ended


def with_model(session: Session, then: Callable[[], object] = lambda: None) -> None:
    """Load the model and data of the run on screen, if that is not done yet."""
    run = session.on_screen

    def ended(end: Ended) -> None:
        if isinstance(end.error, ConsentError) and dialogs.ask_consent(None, end.error):
            run.overrides["trust"] = True
            session.engine.call(run.setup, loaded, session.report)
        elif isinstance(end.error, UnreadableError):
            command = "Run > Use the form’s model and data"
            remedy = f"If it has moved, put it in the form, and choose {command}."
            session.failed.emit(InputError(f"{end.error} {remedy}"))
        else:
            session.report(end)

    def loaded(_setup: object) -> None:
        session.message.emit("")
        if run in session.runs:  # it may have been closed or deleted meanwhile
            session.model_loaded.emit()
            then()

    if run.loaded is not None:
        then()
        return
    session.message.emit("Loading the model…")
    session.engine.call(run.setup, loaded, ended)
