"""A block of images on its way through a run, and what is known of it at the end."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import compress
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from classguard.data.batches import Sample
from classguard.protection.records import Records
from classguard.protection.search.witnesses import Candidates, Witnesses
from classguard.runs.inputs import Inputs
from classguard.runs.store.pictures import Pictures, View
from classguard.smoothing.sampling import VoteCounter


@dataclass(frozen=True)
class Evaluated:
    """Consecutive images, all of whose records are known."""

    samples: Sequence[Sample]
    records: Records
    pictures: dict[tuple[int, int], Pictures]  # by row of the records, and attack


@dataclass
class Block:
    """Images that were begun together. The search and the votes fill theirs in as each finishes."""

    samples: Sequence[Sample]
    records: Records
    inputs: Inputs
    searched: Inputs  # those that are not predicted protected
    candidates: list[Candidates]  # one per entry of `searched`, if the search has begun
    smoothed: Inputs
    counters: list[list[VoteCounter]]  # for each σ, one per entry of `smoothed`
    taken: int = 0  # the images before this one have been concluded

    @property
    def left(self) -> int:
        return len(self.samples) - self.taken

    @property
    def ready(self) -> int:
        """How many of the next images are finished, up to the first that is not."""
        busy = [self.searched.row[each.steps.cpu().numpy() == 0] for each in self.candidates]
        busy += [self.smoothed.row[[each.wanted > 0 for each in own]] for own in self.counters]
        return int(np.concatenate([[len(self.samples)], *busy]).min()) - self.taken

    def holding(self, entries: float) -> int:
        """How many of the next images hold about so many searched `entries`, and at least one."""
        rows = self.searched.row[self.searched.row >= self.taken]
        if entries + 0.5 >= len(rows) or not len(later := rows[rows > rows[0]]):
            return self.left
        return int(max(rows[int(entries + 0.5)], later[0])) - self.taken

    def take(self, count: int) -> Self:
        """The next images, as a block of their own."""
        start, self.taken = self.taken, self.taken + count
        if count == len(self.samples):
            return self

        def among(inputs: Inputs) -> NDArray[np.bool_]:
            return (inputs.row >= start) & (inputs.row < self.taken)

        def part(inputs: Inputs) -> Inputs:
            kept = inputs.where(among(inputs))
            return replace(kept, row=kept.row - start)

        rows = np.flatnonzero(among(self.searched))
        return type(self)(
            self.samples[start : self.taken],
            self.records.take(slice(start, self.taken)),
            part(self.inputs),
            part(self.searched),
            [
                Candidates(*(getattr(each, f.name)[rows] for f in fields(each)))
                for each in self.candidates
            ],
            part(self.smoothed),
            [list(compress(own, among(self.smoothed))) for own in self.counters],
        )

    def evaluated(self, witnesses: Witnesses) -> Evaluated:
        """Once its records hold all of the evidence. `witnesses` are those of `searched`."""
        untouched = np.ones(self.records.prediction.shape, bool)
        untouched[self.inputs.at] = False
        self.records.repeat_clean(untouched)
        found = torch.tensor(np.isfinite(witnesses.distance), device=witnesses.points.device)
        shown = _views(self.inputs, self.inputs.images, self.inputs.logits)
        reached = _views(
            self.searched.where(found), witnesses.points[found], witnesses.logits[found]
        )
        pictures = {
            (row, attack): Pictures(
                shown[row, 0], view if attack else None, reached.get((row, attack))
            )
            for (row, attack), view in shown.items()
        }
        return Evaluated(self.samples, self.records, pictures)


def _views(inputs: Inputs, images: Tensor, logits: Tensor) -> dict[tuple[int, int], View]:
    keys = zip(inputs.row.tolist(), inputs.attack.tolist(), strict=True)
    return dict(zip(keys, map(View, images.cpu().numpy(), logits.cpu().numpy()), strict=True))
