"""Starting Qt, or saying in a sentence why it cannot start."""

import ctypes
import os
import sys
from pathlib import Path

import click
from PySide6.QtCore import QLibraryInfo, QtMsgType, qInstallMessageHandler
from PySide6.QtWidgets import QApplication


def start_qt() -> QApplication:
    """Without a display Qt aborts, so the explanation must come from its message handler."""
    warnings: list[str] = []

    def on_message(kind: QtMsgType, _context: object, message: str) -> None:
        if kind == QtMsgType.QtDebugMsg:
            click.echo(message, err=True)
            return
        warnings.append(message)
        if kind == QtMsgType.QtFatalMsg:
            click.echo(_explain(warnings[0]), err=True)
            os._exit(2)

    qInstallMessageHandler(on_message)
    application = QApplication(["classguard"])
    qInstallMessageHandler(None)
    for message in warnings:
        click.echo(message, err=True)
    return application


def _explain(warning: str) -> str:
    """Qt blames libxcb-cursor whatever is wrong, so the loader is asked what is missing."""
    plugin = Path(QLibraryInfo.path(QLibraryInfo.LibraryPath.PluginsPath), "platforms/libqxcb.so")
    try:
        if sys.platform == "linux" and plugin.exists():
            ctypes.CDLL(str(plugin))
    except OSError as error:
        return f"The window lacks a system library ({error}); install those in docs/install.md."
    return (
        f"The window cannot reach a display ({warning.strip()}); check DISPLAY and "
        "QT_QPA_PLATFORM, or run 'classguard demo' or 'classguard protect' instead."
    )
