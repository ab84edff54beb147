"""The nearest-witness search: one pass for every ε, on a batch that is refilled as it drains."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.norms import Norm
from classguard.models import devices
from classguard.models.classifier import Classifier
from classguard.protection.nearest_step import Climbers, advance
from classguard.protection.scouting import nearest_class
from classguard.protection.witnesses import Candidates, Witnesses, confirm
from classguard.steps import Steps


class NearestSearch:
    def __init__(self, classifier: Classifier, norm: Norm, sizes: Sequence[float]) -> None:
        self._classifier, self._norm = classifier, norm
        self._sizes = torch.tensor(sizes, dtype=torch.float32, device=classifier.device)
        self._climbers: Climbers | None = None
        self._owners: list[tuple[Candidates, int]] = []  # where each climber's result goes
        self._steps, self._unwatched = 0, devices.steps_unwatched(classifier.device)

    @property
    def full(self) -> bool:
        """A GPU needs images in reserve, for those that finish while nobody looks."""
        return len(self._owners) >= self._classifier.batch_size * min(2, self._unwatched)

    def submit(self, images: Tensor, logits: Tensor, targets: Tensor) -> Steps[Candidates]:
        """Queue images that are predicted outside their targets. `step` fills the result in."""
        aim = yield from nearest_class(self._classifier, images, logits, targets, self._norm)
        new = Climbers.start(images, logits, targets, aim)
        offered, failed = torch.zeros(2, len(images), dtype=torch.bool, device=images.device)
        result = Candidates(images.clone(), offered, offered, failed, new.steps.long().cpu())
        self._climbers = new if self._climbers is None else self._climbers + new
        self._owners += [(result, row) for row in range(len(images))]
        return result

    def confirm(
        self, images: Tensor, logits: Tensor, targets: Tensor, candidates: Candidates
    ) -> Steps[Witnesses]:
        """An image on which a rough twin has failed is searched again in float32."""
        found = confirm(self._classifier, images, targets, self._norm, candidates)
        if self._classifier.rough and len(rows := np.flatnonzero(found.failed)):
            exact = NearestSearch(self._classifier.exact(), self._norm, self._sizes.tolist())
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

    def step(self) -> None:
        """Take one gradient for a batch of the longest-waiting images."""
        if not self._climbers:
            return
        climbers, batch = self._climbers, self._classifier.batch_size
        if len(climbers) <= batch:
            self._climbers = advance(self._classifier, climbers, self._norm, self._sizes)
        else:
            rows = climbers.done.int().argsort(stable=True)[:batch]
            moved = advance(self._classifier, climbers[rows], self._norm, self._sizes)
            self._climbers = climbers.put(rows, moved)
        self._steps += 1
        if self._steps % self._unwatched == 0:
            self._hand_over(self._climbers)

    def _hand_over(self, climbers: Climbers) -> None:
        found, steps = climbers.distance.isfinite(), climbers.steps.long().cpu()
        for place in reversed(climbers.done.nonzero()[:, 0].tolist()):
            result, row = self._owners.pop(place)
            result.points[row], result.offered[row] = climbers.witness[place], found[place]
            result.failed[row], result.steps[row] = climbers.broken[place], steps[place]
        self._climbers = climbers[(~climbers.done).nonzero()[:, 0]]
