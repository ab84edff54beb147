"""How many images to work on at once, so that records arrive steadily at little cost in speed.

Records keep the order of the run, so each waits for the slowest search before it. Blocks are
therefore sized by the time that they take, and the search narrows to the oldest images as a wait
grows. Where that leaves a block short of a batch, several go on at once (see stages.py). Only the
batches depend on the clock, never the work done for an image.
"""

import math
import time
from functools import cached_property
from typing import Any

from classguard.models.classifier import Classifier
from classguard.models.devices import usual_batch
from classguard.runs.blocks import Block, Evaluated
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup
from classguard.runs.speeds import Clock, Work, fixed_cost
from classguard.runs.stages import Stage

FIRST = 8  # images in a batch whose speed is not known yet
SHORTEST_WAIT, LONGEST_WAIT, LONGEST_FOR_LARGE_IMAGES = 0.85, 2.2, 10.0  # seconds, as aims
SHARE_OF_RUN = 0.07  # the wait that is aimed for between these
LONGEST_STEP = 0.8  # seconds, so that the time left moves and Stop is quick
STEPS_IN_A_WAIT = 5  # a search step takes this fraction of the wait that is left
LOSS = 0.025  # of the speed of full batches
MOST_STEPS_UNTOLD = 8  # after which finished images are recorded, whatever the clock says
LEAST_ROWS = 0.8  # of a batch that an image counts for, which bounds the images under way

clock: Clock = time.perf_counter


class Pace:
    """For a run of `total` images.

    A `batch_size` that the user gave stops the clock, so that the run repeats to the last bit.
    """

    def __init__(
        self, classifier: Classifier, setup: Setup, settings: RunSettings, total: int
    ) -> None:
        self._classifier, self._probes, self._total = classifier, setup.probes, total
        self._settings = settings
        self._timed = timed = setup.settings.batch_size is None
        self._first = 1 if timed and len(settings.attacks) > 1 else FIRST
        masked = classifier.gradients not in ("own", None)
        slow = masked or settings.costed or settings.search in ("thorough", "published")
        self._slow_to_conclude = timed and slow
        self._longest = LONGEST_WAIT if setup.probes.small else LONGEST_FOR_LARGE_IMAGES
        self.now: Clock = clock if timed else lambda: 0.0
        self.beginning, self.concluding = Stage[Block](self.now), Stage[Evaluated](self.now)
        self._searching = Work()
        self._began = self._last = self.now()
        self._steps, self._wait = 0, SHORTEST_WAIT
        self._quickest = 0.0  # the seconds that the first block took to conclude

    def begun(self, largest: int) -> None:
        self._widen(self.beginning, self.block_size(largest))
        self._aim()

    def stepped(self, images: int, since: float) -> None:
        self._steps += 1
        self._searching.add(Work(images, self.now() - since))

    def concluded(self) -> None:
        late, self._last, self._steps = self.hurried, self.now(), 0
        self._quickest = self._quickest or self.concluding.recent.seconds
        if not (late or self._settings.method):  # bounds share no steps, and branching is timed
            self._widen(self.concluding, self._entries_to_conclude())
        self._aim()

    def _aim(self) -> None:
        """Images under way count as done, which errs toward a short run and short waits."""
        slowest = self.concluding if self.concluding.recent.shared else self.beginning
        whole = (self.now() - self._began) * self._total / slowest.added
        self._wait = min(max(SHARE_OF_RUN * whole, SHORTEST_WAIT), self._longest)

    def _widen(self, stage: Stage[Any], size: float) -> None:
        """By one lane at a time, since each new task delays those before it."""
        recent, wanted = stage.recent, 1.0
        if recent.shared and recent.seconds:
            rows = size * max(recent.rows / recent.entries, LEAST_ROWS)
            wanted = self._efficient(8) / rows  # in steady work, a small part of LOSS
        stage.lanes = max(1, min(stage.lanes + 1, int(wanted + 0.25)))

    @property
    def _slack(self) -> float:
        """What is left of the wait."""
        return self._wait - (self.now() - self._last)

    @property
    def _recording(self) -> bool:
        return bool(self.concluding.handed_on)

    @property
    def hurried(self) -> bool:
        """Whether the oldest block is so late that it is to be concluded alone."""
        if self.concluding.lanes == 1:
            return False
        usual = self._entries_to_conclude() / self.concluding.recent.fitting(1)
        return self.now() - self._last > 1.125 * max(self._wait, 1.2 * usual)

    def has_time_for(self, largest: int) -> bool:
        """Whether to go on with later blocks before the oldest images are finished."""
        if self.beginning.lanes > 1:  # their steps can be left at any time
            return self._recording and self._slack > self._wait / 2
        if self.beginning or not self._recording:
            return bool(self.beginning)
        # Just after a record is the best time, even for a block that outlasts the wait.
        fitting = self.beginning.recent.fitting(self._slack - self._wait / 4)
        return not self._steps or fitting > self.block_size(largest)

    def block_size(self, largest: int) -> int:
        """`largest` images fill a batch."""
        recent, rows = self.beginning.recent, self._classifier.batch_size / largest
        # An attack may have passed over the images so far, so that their speed says little.
        untried = self._settings.attack_rows and recent.seconds and not recent.shared
        # And searching a full block would delay the first few that are concluded.
        starting = self._slow_to_conclude and self.concluding.lanes < 3 and recent.seconds
        if self._recording and not (untried or starting):
            size = round(min(largest, self._size(self.beginning, rows)))
            return usual_batch(size, self._classifier.device, largest)
        size = max(self._first, 2 * self.beginning.handed_on * self._recording)
        return round(min(largest, max(size, self._quick(size) / rows)))

    def search_width(self) -> int:
        largest = self._classifier.batch_size
        if not self._searching.entries:
            return round(min(largest, max(FIRST, self._quick(FIRST))))
        fitting = self._searching.fitting(min(self._slack / STEPS_IN_A_WAIT, LONGEST_STEP))
        if fitting >= largest:
            return largest
        # The search's own arithmetic about doubles the fixed cost of a step. Late in a wait, it
        # narrows to where that cost is half of the step, beyond which little more is gained.
        least = self._efficient(2) if self._slack > self._wait / 2 else 2 * self._fixed_cost
        return round(min(largest, max(fitting, least, 1)))

    def to_conclude(self, block: Block) -> int:
        """How many of its images; none, if those that are ready should wait for more."""
        if not (ready := block.ready):
            return 0
        count = block.holding(self._entries_to_conclude())
        due = self._slack < 0.75 * self._wait or self._steps >= MOST_STEPS_UNTOLD
        slow = self._settings.search == "thorough"  # without many images at once
        return min(ready, count) if ready >= count or (due and not slow) else 0

    def _entries_to_conclude(self) -> float:
        """Costs, bounds and the longer searches make that slow."""
        recent, settings = self.concluding.recent, self._settings
        if settings.method and settings.search != "thorough":
            # One image's bounds can outlast a wait. On a GPU, many more take no longer.
            return recent.fitting(max(self._wait / 2, 4 * self._quickest * self._flat))
        if not self._slow_to_conclude:
            return math.inf
        return self._size(self.concluding, 1) if recent.entries else self._quick(1)

    def _size(self, stage: Stage[Any], rows: float) -> float:
        """The entries of a task, each of which has so many `rows` unless that was measured."""
        recent = stage.recent
        few = stage.lanes < 3  # each new lane then delays the others by much
        share = 0.5 if few else 0.85
        fitting, most = recent.fitting(share * self._wait), recent.fitting(share * self._longest)
        if fitting * rows >= self._classifier.batch_size:
            return fitting
        rows = recent.rows / recent.entries or rows
        least = self._efficient(recent.unshared) / rows
        if recent.unshared < 0.5 and not self._flat and (few or 3 * most > least):
            least = min(least, max(most, least / 3))  # some speed is given up to keep the limit
        return max(fitting, least, 1)

    def _quick(self, least: int) -> float:
        """A first batch: it takes not much longer than one image does."""
        if self._total <= least:
            return least
        return self._classifier.batch_size if self._flat else self._fixed_cost

    def _efficient(self, times: float) -> float:
        """The smallest batch that loses no more than LOSS, at `times` the model's fixed cost."""
        fixed, largest = times * self._fixed_cost, self._classifier.batch_size
        if self._flat or fixed >= largest:
            return largest
        return fixed / ((1 + LOSS) * (1 + fixed / largest) - 1)

    @property
    def _flat(self) -> bool:
        """Whether a small batch would hardly be quicker than a full one, as on a GPU."""
        return self._fixed_cost >= max(self._classifier.batch_size / 4, FIRST)

    @cached_property
    def _fixed_cost(self) -> float:
        return fixed_cost(self._classifier, self._probes.batch[0], self.now) if self._timed else 0
