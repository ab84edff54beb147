"""The nearest-witness search: one pass for every ε, on a batch that is refilled as it drains."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.norms import Norm
from classguard.models import devices
from classguard.models.classifier import Classifier
from classguard.protection.search.config import CONFIG, Cutoff, search_config
from classguard.protection.search.masked import masked_search
from classguard.protection.search.nearest_step import advance, verify
from classguard.protection.search.schedule import ROUNDING, Schedule
from classguard.protection.search.state import ACTIVE, DONE, DOUBTFUL, FINAL, SearchState
from classguard.protection.search.target_selection import nearest_class
from classguard.protection.search.witnesses import Candidates, Witnesses, confirm
from classguard.steps import Steps


class NearestSearch:
    def __init__(
        self,
        classifier: Classifier,
        norm: Norm,
        epsilons: Sequence[float],
        cutoff: Cutoff | None = None,
    ) -> None:
        self._classifier, self._norm, self._cutoff = classifier, norm, cutoff
        self._epsilons = [cutoff.eps] if cutoff and cutoff.alone else epsilons
        self._schedule: Schedule | None = None  # it depends on the size of the images
        self.width = classifier.batch_size  # the most images in a step; fewer hurry the oldest
        self._table = torch.empty(0)
        self._state: SearchState | None = None  # views of the table
        self._owners: dict[int, tuple[Candidates, int]] = {}  # by row, where its result goes
        self._active = 0  # images that needed a gradient when the state was last read
        self._steps, self._unwatched = 0, devices.steps_unwatched(classifier.device)

    @property
    def full(self) -> bool:
        """A GPU needs a second batch, to replace the images that finish between two reads."""
        return self._active >= self._batch * min(2, self._unwatched)

    @property
    def _batch(self) -> int:
        return min(self.width, self._classifier.batch_size)

    def _usual(self, count: int) -> int:
        return devices.usual_batch(count, self._classifier.device, self._classifier.batch_size)

    def submit(self, images: Tensor, logits: Tensor, targets: Tensor) -> Steps[Candidates]:
        """Queue images that are predicted outside their targets. `step` fills the result in."""
        result = Candidates.pending(images, targets)
        if not len(images):
            return result
        if self._classifier.gradients not in ("own", None):
            about = images, logits, targets, self._norm, self._epsilons
            enough = self._cutoff.eps if self._cutoff else 0
            return (yield from masked_search(self._classifier, *about, enough=enough))
        if self._schedule is None:
            config = search_config(images[0, 0].numel(), self._cutoff)
            self._schedule = Schedule(config, self._epsilons, logits.shape[1], images.device)
        aim = yield from nearest_class(self._classifier, images, logits, targets, self._norm)
        new = SearchState.start(images, logits, targets, aim)
        kept = [self._table[list(self._owners)]] if self._owners else []
        self._table = torch.cat([*kept, new.table()])
        owners = [*self._owners.values(), *((result, row) for row in range(len(images)))]
        self._state, self._owners = new.from_table(self._table), dict(enumerate(owners))
        self._active += len(images)
        return result

    def confirm(
        self, images: Tensor, logits: Tensor, targets: Tensor, candidates: Candidates
    ) -> Steps[Witnesses]:
        """An image on which a low-precision surrogate has failed is searched again in float32."""
        found = confirm(self._classifier, images, targets, self._norm, candidates)
        if self._classifier.low_precision and len(rows := np.flatnonzero(found.failed)):
            about = self._norm, self._epsilons, self._cutoff
            exact = NearestSearch(self._classifier.exact(), *about)
            again = yield from exact.alone(images[rows], logits[rows], targets[rows])
            for field in fields(Witnesses):
                getattr(found, field.name)[rows] = getattr(again, field.name)
        return found

    def alone(self, images: Tensor, logits: Tensor, targets: Tensor) -> Steps[Witnesses]:
        """The whole search, for one batch."""
        candidates = yield from self.submit(images, logits, targets)
        while not candidates.complete:
            self.step()
            yield
        return (yield from self.confirm(images, logits, targets, candidates))

    def distances(self, protected: Tensor, images: Tensor) -> Steps[Tensor]:
        """Each image's distance to the `protected` mask; 0 if it is inside, or inconclusive."""
        logits = self._classifier.logits(images)
        outside = logits.amax(1).isfinite() & ~protected[logits.argmax(1)]
        targets = protected.expand_as(logits)[outside]
        found = yield from self.alone(images[outside], logits[outside], targets)
        distances = torch.zeros(len(images), dtype=torch.float64)
        distances[outside.cpu()] = torch.tensor(np.where(found.failed, 0, found.distance))
        return distances

    def step(self) -> int:
        """Take one gradient for a batch of the longest-waiting images, and verify points if due.

        Returns the size of that batch.
        """
        if (state := self._state) is None or self._schedule is None or not self._owners:
            return 0
        if count := self._usual(min(self._active, self._batch)):
            rows = state.status.argsort(stable=True)[:count]
            old = self._table.index_select(0, rows)
            before = state.from_table(old)
            new = advance(self._classifier, before, self._norm, self._schedule).table()
            if self._unwatched > 1:  # some may have finished since the state was read
                new = new.where(before.status[:, None] == ACTIVE, old)
            self._table.index_copy_(0, rows, new)
        self._steps += 1
        if self._steps % self._unwatched == 0:
            self._verify(state)
            self._hand_over(state)
        return count

    def _verify(self, state: SearchState) -> None:
        """Points wait until there are enough of them to be worth a forward pass."""
        status = state.status.cpu().numpy()
        waiting = np.flatnonzero((status == DOUBTFUL) | (status == FINAL))
        active = min(int((status == ACTIVE).sum()), self.width)
        if len(waiting) and CONFIG.active_per_waiting * len(waiting) >= active:
            rows = torch.tensor(waiting[: self._usual(len(waiting))], device=self._table.device)
            verified = verify(self._classifier, state.from_table(self._table[rows]), self._norm)
            self._table.index_copy_(0, rows, verified.table())

    def _hand_over(self, state: SearchState) -> None:
        if self._cutoff:
            settled = state.distance <= self._cutoff.eps * (1 - ROUNDING)
            state.status.masked_fill_(settled, DONE)
        status, steps = torch.stack([state.status, state.steps]).cpu().long()
        finished = sorted(self._owners.keys() & (status >= DONE).nonzero()[:, 0].tolist())
        owners = [(place, *self._owners.pop(place)) for place in finished]
        for _, group in groupby(owners, lambda owner: id(owner[1])):
            places, (result, *_), rows = map(list, zip(*group, strict=True))
            ended, at = state.from_table(self._table[places]), torch.tensor(rows)
            result.points[at], result.exact_logits[at] = ended.witness, ended.witness_logits
            result.offered[at], result.failed[at] = ended.distance.isfinite(), ended.status > DONE
            result.steps[at] = steps[places]
        self._active = int((status == ACTIVE).sum())
