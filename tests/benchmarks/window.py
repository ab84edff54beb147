"""The demo in the real window: the wait for first results, the longest stall, and Stop."""

import gc
import os
import tempfile
import time

import click
import numpy as np
import torch  # noqa: F401
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtWidgets import QApplication

from classguard_app.window import Window


def wait(condition):
    """The seconds until `condition` holds, and the longest gap between 1 ms ticks."""
    loop, timer, ticks = QEventLoop(), QTimer(interval=1), [time.perf_counter()]
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), condition() and loop.quit()))
    timer.start()
    loop.exec()
    return ticks[-1] - ticks[0], np.diff(ticks).max()


@click.command(help=__doc__)
@click.option("--screenshot", type=click.Path(), help="Save the finished window as this PNG.")
def main(screenshot):
    os.environ["XDG_DATA_HOME"] = tempfile.mkdtemp()
    application = QApplication([])
    window = Window()
    window.resize(1280, 760)
    window.show()
    gc.freeze()
    application.processEvents()
    session = window.session

    def report(what, condition):
        seconds, stall = wait(condition)
        print(f"{what}: {seconds:.2f} s; longest stall {1000 * stall:.0f} ms")

    window.demo.trigger()
    report("First results", lambda: session.shown and len(session.shown.records))
    report("Then 2,000 images", lambda: len(session.shown.records) >= 2000)
    window.stop.trigger()
    report("Stop", lambda: not session.busy)
    window.resume.trigger()
    report("The rest", lambda: not session.busy)
    if screenshot:
        window.results.table.selectRow(9)
        window.results.groups.tabs.setCurrentIndex(1)
        settled = time.perf_counter() + 1
        wait(lambda: time.perf_counter() > settled)
        window.grab().save(screenshot)
    window.close()


if __name__ == "__main__":
    main()
