"""Telling the window's own stalls from the machine's, by an idle process on each core."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt, QTimer

LIMIT = 0.05  # seconds
IDLE = """
import os, sys, time
if sys.platform == "linux":
    os.sched_setaffinity(0, [int(sys.argv[1])])
parent, last = os.getppid(), time.time()
while os.getppid() == parent:
    time.sleep(0.002)
    if (now := time.time()) - last > 0.006:
        os.write(1, f"{last} {now} ".encode())
    last = now
"""


class Stalls:
    """The gaps between the ticks of a timer, each with the GUI thread's own CPU time in it."""

    def __init__(self):
        cores = os.sched_getaffinity(0) if sys.platform == "linux" else [0]
        folder = Path(tempfile.mkdtemp())
        self._logs = [folder / str(core) for core in cores]
        for log in self._logs:  # a virtual machine's cores are paused one at a time
            with log.open("w") as out:
                subprocess.Popen([sys.executable, "-c", IDLE, log.name], stdout=out)
        self._timer = QTimer(interval=2, timerType=Qt.TimerType.PreciseTimer)
        self._timer.timeout.connect(self._tick)
        self._timer.start()
        self.start()

    def start(self):
        self.ticks = []
        self._tick()

    def _tick(self):
        self.ticks.append((time.time(), time.thread_time()))

    def paused(self, began, ended):
        """The seconds of that time in which an idle process could not run either."""
        pauses = (np.array(log.read_text().split(), float) for log in self._logs)
        return max(np.diff(each.reshape(-1, 2).clip(began, ended)).sum() for each in pauses)

    def __str__(self):
        self._tick()
        wall, own = np.diff(self.ticks, axis=0).T
        spans = [(self.ticks[at][0], self.ticks[at + 1][0]) for at in np.argsort(-wall)]
        over = spans[: np.count_nonzero(wall > LIMIT)]
        ours = sum(ended - began - self.paused(began, ended) > LIMIT for began, ended in over)
        return (
            f"longest stall {1000 * wall.max():.0f} ms, "
            f"{self.paused(*spans[0]) / wall.max():.0%} of it in an idle process too; "
            f"{len(over)} over {1000 * LIMIT:.0f} ms, {ours} without the idle one's pauses; "
            f"most CPU time in one {1000 * own.max():.0f} ms"
        )
