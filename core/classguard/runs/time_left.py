"""How long a run will still take."""

import time
from collections import deque

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import Records
from classguard.runs.events import Progress
from classguard.runs.info import RunInfo
from classguard.runs.preflight.forecast import FORWARD

SETTLED = 1.0  # seconds, before which the speed is mostly that of starting up

clock = time.perf_counter


class TimeLeft:
    """For the images after those that are `finished`, of which this process takes `own`.

    Records lag the work by up to several batches, so each step's time is charged to the images
    that it was for. Protected images come early and cost less, so the two kinds are counted apart.
    """

    def __init__(self, info: RunInfo, finished: Records, own: int) -> None:
        self._info = info
        self._began = self._last = clock()
        whole = np.array(info.protected_first or (0, info.total))
        self._left = whole - np.bincount(self._strata(finished), minlength=2)
        self._images, self._effort = np.zeros(2), np.zeros(2)
        self._seconds = np.zeros(own)  # spent on each
        self._marks = deque([(0.0, 0.0)])  # the effort and the seconds of the records up to then
        self._end: float | None = None

    def charge(self, images: slice) -> None:
        """For the time since the last call."""
        now, charged = clock(), self._seconds[images]
        charged += (now - self._last) / (len(charged) or 1)
        self._last = now

    def add(self, records: Records) -> None:
        strata = self._strata(records)
        self._images += np.bincount(strata, minlength=2)
        self._effort += np.bincount(strata, self._effort_of(records), 2)
        effort, images = self._effort.sum(), self._images.sum()
        usual = effort / images  # it stands in for a stratum not yet seen
        effort_left = (self._left - self._images) @ ((self._effort + usual) / (self._images + 1))
        recorded = round(len(self._seconds) * images / (self._left.sum() or 1))
        spent, ahead = (each.sum() for each in np.split(self._seconds, [recorded]))
        # The first batches are small and cold, so the speed is that of the later half.
        while len(self._marks) > 1 and self._marks[1][0] <= effort / 2:
            self._marks.popleft()
        effort_then, spent_then = self._marks[0]
        self._marks.append((effort, spent))
        whole = effort_left * (spent - spent_then) / (effort - effort_then)
        self._end = clock() + whole - ahead

    def progress(self, done: int) -> Progress:
        """It counts down between records."""
        now = clock()
        if self._end is None or (elapsed := now - self._began) < SETTLED:
            return Progress(done, self._info.total, None)
        left = max(self._end - now, float(done < self._info.total))
        return Progress(done, self._info.total, self._images.sum() / elapsed, left)

    def _strata(self, records: Records) -> NDArray[np.int64]:
        protected = self._info.protected if self._info.protected_first else None
        return np.isin(records.original, protected or (), invert=True).astype(np.int64)

    def _effort_of(self, records: Records) -> NDArray[np.float64]:
        """In gradients."""
        attacking = [each.steps * each.condition.gradients for each in self._info.settings.attacks]
        passes = 1 + records.draws.sum(2) + np.isfinite(records.views).sum(2)
        effort = FORWARD * passes + records.steps.sum(2) + records.thorough + attacking
        touched = (records.moved > 0) | (np.arange(len(attacking)) == 0)
        return np.asarray((effort * touched).sum(1))
