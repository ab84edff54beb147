"""Noticing, without labels, that new images are no longer like the calibration images.

For each event of the baseline, and from each starting time, a gambler bets that the event is more
common than its bound. The stakes add up to 1. While the bounds hold, the total wealth is a
supermartingale, so it ever reaches 1/α with probability at most α (Ville's inequality).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
from numpy.typing import NDArray

from classguard.protection.baseline import EVENTS, SHORTEST_RUN, Baseline, measurable
from classguard.protection.records import Records

ALPHA = 0.005  # with the baseline's own risk, 1% in all
BETS = np.array([[0.3], [0.95]])  # shares of the wealth: for a slight change, and for a gross one
HORIZON = 500  # observations, on which half of the stakes are placed
MOST_REASONS = 3


@dataclass(frozen=True)
class Drift:
    alarm: bool
    reason: str  # in words, also where there is no alarm
    images: int  # that the test has counted
    raised_at: int | None = None  # the count at which the alarm was raised
    caveat: str = ""  # in a few words, why the lack of an alarm says little

    def __str__(self) -> str:
        return f"{'Drift alarm' if self.alarm else 'No drift alarm'}: {self.reason}"


def drift_events(baseline: Baseline | None, records: Records) -> list[NDArray[np.bool_] | None]:
    """What `DriftTest.add` takes."""
    if baseline is None:
        return [None] * len(records)
    every = zip(baseline.events(records), measurable(records), strict=True)
    return [each if usable else None for each, usable in every]


class DriftTest:
    """Images of one group depend on each other, so together they are one observation.

    A group is counted once the next begins, and only the first time that it appears. Images with
    no group are taken in consecutive runs, as long as the calibration's groups.
    """

    def __init__(self, baseline: Baseline | None) -> None:
        self._bounds = None if baseline is None else np.array(baseline.bounds)
        self._run = max(SHORTEST_RUN, baseline.group_size if baseline else 0)
        self._group, self._counted = "", set[str]()
        self._open, self._size = np.zeros(len(EVENTS)), 0
        self._observations = self._images = 0
        self._wealth = np.zeros((len(BETS), len(EVENTS)))
        # Since each event's bets began to gain: the sum of its shares, observations and images.
        self._streak = np.zeros((3, len(EVENTS)))
        self._alarm: tuple[str, int] | None = None

    def add(self, events: Iterable[NDArray[np.bool_] | None], groups: Iterable[str] = ()) -> None:
        """Rows of `Baseline.events`, or None for an unread image. A blank group is none."""
        for passed, group in zip(events, chain(groups, repeat("")), strict=False):
            if passed is None:
                continue
            if group != self._group:
                self._close()
                self._group = group
            if group not in self._counted:
                self._open += passed
                self._size += 1
            if not group and self._size == self._run:
                self._close()

    @property
    def drift(self) -> Drift:
        """An alarm stays raised."""
        if self._bounds is None:
            reason = (
                "this guard cannot watch for drift; make a new run with more images, from more "
                "patients or scenes, and calibrate that."
            )
            return Drift(False, reason, 0, caveat="this guard cannot watch for drift")
        if self._alarm is not None:
            return Drift(True, self._alarm[0], self._images, self._alarm[1])
        reason = f"no change was noticed in {self._images:,} images."
        if self._observations < 30:
            reason += " These are too few to show most changes."
            return Drift(False, reason, self._images, caveat="too few images to show most changes")
        return Drift(False, reason, self._images)

    def _close(self) -> None:
        if self._size:
            self._images += self._size
            if self._alarm is None and self._bounds is not None:
                self._bet(self._open / self._size, self._bounds)
        if self._group:
            self._counted.add(self._group)
        self._open[:] = self._size = 0

    def _bet(self, shares: NDArray[np.float64], bounds: NDArray[np.float64]) -> None:
        time = HORIZON + self._observations
        self._observations += 1
        stake = HORIZON / (time * (time + 1))  # over all times these add up to 1
        self._streak[:, self._wealth[-1] < stake] = 0
        self._streak[0] += shares
        self._streak[1:] += [[1], [self._size]]
        self._wealth = (self._wealth + stake) * (1 - BETS + BETS * shares / bounds)
        if self._wealth.mean() >= 1 / ALPHA:
            self._alarm = self._reason(bounds), self._images

    def _reason(self, bounds: NDArray[np.float64]) -> str:
        """The leading event, and others that have a good part of its evidence."""
        wealth = self._wealth.max(0)
        first, *rest = np.argsort(-wealth)
        total, observations, images = self._streak[:, first]
        also = dict.fromkeys(EVENTS[each] for each in rest if wealth[each] >= 1)
        more = [words for words in also if words != EVENTS[first]][: MOST_REASONS - 1]
        return (
            f"of the {images:,.0f} images up to number {self._images:,}, "
            f"{total / observations:.0%} were {EVENTS[first]} than usual, where at most "
            f"{bounds[first]:.0%} are expected."
            + (f" Many were also {' or '.join(more)}." if more else "")
            + " The promise may not hold; check the camera, and score the guard on labelled images."
        )
