"""The `classguard-gui` command."""

import gc
import os
import signal
import sys
import warnings
from pathlib import Path

import click

from classguard.allocator import keep_freed_memory
from classguard_app.downloads import relay_progress
from classguard_app.preloading import preload

NO_DISPLAY = "There is no display; run 'classguard demo' or 'classguard protect' instead."


def has_display() -> bool:
    variables = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")
    return sys.platform != "linux" or any(map(os.environ.get, variables))


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("run", required=False, type=click.Path(path_type=Path))
@click.option("--demo", is_flag=True, help="Start with the demo filled in.")
def main(run: Path | None, demo: bool) -> None:
    """Open the classguard window, and RUN in it."""
    if not has_display():
        click.echo(NO_DISPLAY, err=True)
        sys.exit(2)
    keep_freed_memory()
    gc.disable()  # collecting during the imports would take a fifth of the launch time
    import torch  # noqa: F401  (before Qt, whose libraries can clash with torch's)

    preload()

    try:
        from PySide6.QtGui import QIcon

        from classguard_app.startup import start_qt
    except ImportError as error:
        click.echo(
            f"Qt cannot be loaded ({error}); see docs/install.md for what it needs.", err=True
        )
        sys.exit(2)
    application = start_qt()

    from classguard_app.interpreter import share_the_interpreter
    from classguard_app.window import Window
    from classguard_resources import ICON

    application.setWindowIcon(QIcon(str(ICON)))
    window = Window()
    relay_progress(window.status.flash.emit)
    window.show()
    if run is not None:
        window.open(run)
    elif demo:
        window.fill_in_demo()
    sys.excepthook = lambda _kind, error, _trace: window.session.failed.emit(error)
    warnings.showwarning = lambda message, *_: window.runner.logged.emit(f"Warning: {message}")
    signal.signal(signal.SIGINT, lambda *_: window.close())

    share_the_interpreter(application)
    sys.exit(application.exec())
