"""The work on the images: attack, predict, search, confirm and prove."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from classguard.attacks.attacker import Rejector, attacked
from classguard.attacks.norms import NORMS
from classguard.data.batches import Reader, Sample
from classguard.models.margins import target_classes, target_probability
from classguard.protection.cost import worst_probabilities
from classguard.protection.familiarity import appearance
from classguard.protection.records import NO_CLASS, Records, group_key
from classguard.protection.search.nearest import NearestSearch
from classguard.protection.search.published import published_search
from classguard.protection.search.witnesses import Candidates, Witnesses, confirm
from classguard.runs.info import RunInfo
from classguard.runs.proving import Prover, record_votes
from classguard.runs.setup.assembly import Setup
from classguard.runs.store.pictures import Array, Pictures, View
from classguard.smoothing.sampling import VoteCounter
from classguard.steps import Steps

ATTACK_STREAM, SEARCH_STREAM = 1, 2


@dataclass(frozen=True)
class Evaluated:
    """A finished block of images."""

    samples: Sequence[Sample]
    records: Records
    pictures: dict[tuple[int, int], Pictures]  # by row of the block, and attack


@dataclass(frozen=True)
class _Inputs:
    """What the model is shown: one entry for each image and each attack that touched it."""

    row: NDArray[np.int64]
    attack: NDArray[np.int64]
    images: Tensor
    logits: Tensor

    def where(self, keep: Tensor) -> "_Inputs":
        if (mask := keep.cpu().numpy()).all():
            return self
        return _Inputs(self.row[mask], self.attack[mask], self.images[keep], self.logits[keep])


@dataclass(frozen=True)
class _Block:
    samples: Sequence[Sample]
    inputs: _Inputs
    searched: _Inputs
    candidates: list[Candidates]
    smoothed: _Inputs
    counters: list[list[VoteCounter]]

    @property
    def complete(self) -> bool:
        counted = not any(counter.wanted for counters in self.counters for counter in counters)
        return counted and all(each.complete for each in self.candidates)


class BatchEvaluator:
    """Turns blocks of images into records, in the order given, keeping the search's batch full."""

    def __init__(
        self, setup: Setup, info: RunInfo, proving: bool = True, searching: bool = True
    ) -> None:
        settings = info.settings
        classifier = setup.operating_at(info.protected, settings.threshold)
        self._classifier, self._info, self._settings = classifier, info, settings
        self._norm = NORMS[settings.norm]
        self._protected = classifier.mask(info.protected or ())
        self._search = NearestSearch(classifier, self._norm, settings.epsilons)
        self._searching = searching and not info.erratic  # a random model has no witnesses
        proving &= settings.job in ("certify", "bound")
        self._prover = Prover(setup, classifier, settings, info.procedures) if proving else None

    @property
    def warm_up(self) -> int:
        """The number of images after which the measured speed is representative."""
        return self.block_size * (1 if self._prover else 4)

    @property
    def block_size(self) -> int:
        """As many images as fill one batch of the attack."""
        rows = 1 if self._settings.attack_goal == "hide" else len(self._settings.attacks) - 1
        size = max(1, self._classifier.batch_size // max(1, rows))
        return min(size, self._prover.block_size) if self._prover else size

    def reseed(self, seed: int) -> None:
        """Set the seed of the smoothing noise."""
        if self._prover is not None:
            self._prover.seed = seed

    def evaluate(self, blocks: Iterable[Sequence[Sample]]) -> Generator[Evaluated | None]:
        """Yields None after every model step, and each block once all of it is known."""
        waiting: deque[_Block] = deque()

        def step() -> Generator[Evaluated | None]:
            self._search.step()
            yield None
            yield from self._prover.step() if self._prover else ()
            while waiting and waiting[0].complete:
                yield (yield from self._conclude(waiting.popleft()))

        for count, samples in enumerate(blocks):
            waiting.append((yield from self._begin(samples)))
            yield from step()
            # The first block is searched alone, so that results appear early. Smoothing skips
            # this: it would leave batches half empty, and takes the oldest images first anyway.
            while self._full(waiting) or (waiting and not count and not self._settings.sigma):
                yield from step()
        while waiting:
            yield from step()

    def evaluate_at(self, reader: Reader, indices: Sequence[int]) -> Generator[Evaluated | None]:
        size = self.block_size
        blocks = (indices[start : start + size] for start in range(0, len(indices), size))
        return self.evaluate(reader.batches(blocks))

    def _full(self, waiting: Sequence[_Block]) -> bool:
        if self._prover is None or self._search.full:
            return self._search.full
        # Bounds take an image at a time, so nothing is gained by letting many blocks wait.
        return self._prover.full if self._settings.sigma else len(waiting) > 2

    def _begin(self, samples: Sequence[Sample]) -> Steps[_Block]:
        rows, pixels = self._readable(samples)
        images = torch.from_numpy(pixels).to(self._classifier.device)
        clean = _Inputs(rows, np.zeros_like(rows), images, self._classifier.logits(images))
        yield
        inputs = yield from self._with_attacks(samples, clean.where(_usable(clean.logits)))
        outside = _usable(inputs.logits) & ~self._protected[inputs.logits.argmax(1)]
        searched = inputs.where(outside & self._searching)  # the unsearched stay inconclusive
        found = yield from self._submit(samples, searched)
        smoothed = inputs.where(_usable(inputs.logits))
        keys = [samples[row].index for row in smoothed.row], smoothed.attack.tolist()
        counters = self._prover.submit(smoothed.images, *keys) if self._prover else []
        return _Block(samples, inputs, searched, found, smoothed, counters)

    def _submit(self, samples: Sequence[Sample], searched: _Inputs) -> Steps[list[Candidates]]:
        """The search sees no label or clean image, so known witnesses are a fair test of it."""
        images, targets = searched.images, target_classes(searched.logits, self._protected)
        if self._settings.search == "nearest":
            return [(yield from self._search.submit(images, searched.logits, targets))]
        found = []
        for eps in self._settings.epsilons:
            randoms = self._randoms(samples, searched.row, searched.attack, SEARCH_STREAM)
            search = published_search(self._classifier, images, targets, self._norm, eps, randoms)
            found.append((yield from search))
        return found

    def _with_attacks(self, samples: Sequence[Sample], clean: _Inputs) -> Steps[_Inputs]:
        attacks = self._settings.attacks
        labels = clean.logits.new_tensor(self._labels(samples, clean)[clean.row], dtype=torch.long)
        labels = torch.where(labels == NO_CLASS, clean.logits.argmax(1), labels)
        touched = self._protected[labels] | (self._settings.attack_goal != "hide")
        grid = np.meshgrid(np.flatnonzero(touched.cpu().numpy()), np.arange(1, len(attacks)))
        place, attack = (axis.ravel() for axis in grid)
        if not len(place):
            return clean
        images, names = clean.images[place], np.array([attacks[each].name for each in attack])
        for name, condition in {each.name: each.condition for each in attacks[1:]}.items():
            own = names == name
            images[own] = yield from attacked(
                self._classifier,
                images[own],
                labels[place[own]],
                self._protected,
                [attacks[each] for each in attack[own]],
                self._randoms(samples, clean.row[place[own]], attack[own], ATTACK_STREAM),
                self._classifier.model.multi_label,
                images[names == condition.starts_from] if condition.starts_from else None,
                self._rejector(),
            )
        return _Inputs(
            np.concatenate([clean.row, clean.row[place]]),
            np.concatenate([clean.attack, attack]),
            torch.cat([clean.images, images]),
            torch.cat([clean.logits, self._classifier.logits(images)]),
        )

    def _rejector(self) -> Rejector | None:
        if (eps := self._settings.against) is None:
            return None
        search = NearestSearch(self._classifier, self._norm, self._settings.epsilons)
        return Rejector(self._norm, eps, partial(search.distances, self._protected))

    def _conclude(self, block: _Block) -> Steps[Evaluated]:
        searched, records = block.searched, self._predictions(block)
        targets = target_classes(searched.logits, self._protected)
        shown = searched.images, searched.logits, targets
        at = searched.row, searched.attack
        searches = []
        for search, candidates in enumerate(block.candidates):
            if self._settings.search == "nearest":
                found = yield from self._search.confirm(*shown, candidates)
            else:
                found = confirm(self._classifier, searched.images, targets, self._norm, candidates)
            records.distance[*at, search] = found.distance
            records.failed[*at, search] = found.failed | self._info.misleading
            records.steps[*at, search] = found.steps
            searches.append(found)
            yield
        nearest = Witnesses.nearest(searches)
        if self._settings.costed:
            records.worst[at] = yield from worst_probabilities(
                self._classifier, *shown, self._norm, self._settings.epsilons, nearest
            )
        if self._prover is not None:
            record_votes(records, (block.smoothed.row, block.smoothed.attack), block.counters)
            yield from self._prover.bound(records, at, *shown)
        untouched = np.ones(records.prediction.shape, bool)
        untouched[block.inputs.row, block.inputs.attack] = False
        records.repeat_clean(untouched)
        return Evaluated(block.samples, records, _pictures(block, nearest))

    def _predictions(self, block: _Block) -> Records:
        inputs = block.inputs.where(_usable(block.inputs.logits))
        records = self._info.blank_records(len(block.samples))
        records.index[:] = [sample.index for sample in block.samples]
        records.label[:] = self._labels(block.samples, inputs)
        records.group[:] = [group_key(sample.group) for sample in block.samples]
        records.checksum[:] = [sample.checksum for sample in block.samples]
        rows, pixels = self._readable(block.samples)
        records.appearance[rows] = appearance(pixels)
        at = inputs.row, inputs.attack
        records.prediction[at] = inputs.logits.argmax(1).cpu().numpy()
        targets = target_classes(inputs.logits, self._protected)
        records.probability[at] = target_probability(inputs.logits, targets).cpu().numpy()
        changed = inputs.where(torch.from_numpy(inputs.attack > 0))
        clean = inputs.images[np.searchsorted(inputs.row[inputs.attack == 0], changed.row)]
        records.moved[changed.row, changed.attack] = self._norm.distance(clean, changed.images)
        predicted_protected = self._info.search_rule.predicted_protected(records)
        records.distance[predicted_protected], records.failed[predicted_protected] = 0, False
        return records

    def _readable(self, samples: Sequence[Sample]) -> tuple[NDArray[np.int64], Array]:
        rows = np.flatnonzero([sample.pixels is not None for sample in samples])
        pixels = np.array([samples[row].pixels for row in rows.tolist()], np.float32)
        return rows, pixels.reshape(-1, *self._info.shape)

    def _labels(self, samples: Sequence[Sample], inputs: _Inputs) -> NDArray[np.int64]:
        """An image with several findings takes the predicted one, unless that hides a miss."""
        labels, protected = np.array([each.label for each in samples]), self._info.protected or ()
        predictions = inputs.logits.argmax(1).tolist()
        for row, attack, predicted in zip(inputs.row, inputs.attack, predictions, strict=True):
            as_protected = predicted in protected or labels[row] not in protected
            if not attack and predicted in samples[row].members and as_protected:
                labels[row] = predicted
        return labels

    def _randoms(
        self, samples: Sequence[Sample], rows: Iterable[int], attacks: Iterable[int], stream: int
    ) -> list[np.random.Generator]:
        """Seeded by image, so that neither the batch nor a resumption changes the draws."""
        return [
            np.random.default_rng([self._settings.seed, stream, samples[row].index, attack])
            for row, attack in zip(rows, attacks, strict=True)
        ]


def _usable(logits: Tensor) -> Tensor:
    return logits.amax(1).isfinite()


def _pictures(block: _Block, witnesses: Witnesses) -> dict[tuple[int, int], Pictures]:
    def views(inputs: _Inputs, images: Tensor, logits: Tensor) -> dict[tuple[int, int], View]:
        keys = zip(inputs.row.tolist(), inputs.attack.tolist(), strict=True)
        return dict(zip(keys, map(View, images.cpu().numpy(), logits.cpu().numpy()), strict=True))

    found = torch.tensor(np.isfinite(witnesses.distance), device=witnesses.points.device)
    shown = views(block.inputs, block.inputs.images, block.inputs.logits)
    reached = views(block.searched.where(found), witnesses.points[found], witnesses.logits[found])
    return {
        (row, attack): Pictures(shown[row, 0], view if attack else None, reached.get((row, attack)))
        for (row, attack), view in shown.items()
    }
