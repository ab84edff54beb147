"""The proofs of a run: smoothing and convex bounds, on the images that the search also sees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from classguard.bounds.radii import Bounder
from classguard.models.classifier import Classifier
from classguard.protection.proofs import prove
from classguard.protection.records import NO_CLASS, TOP_VOTES, Records
from classguard.protection.search.witnesses import Witnesses
from classguard.runs.settings import RunSettings
from classguard.runs.setup.loaded import Setup
from classguard.smoothing.certificates import Procedure
from classguard.smoothing.sampling import Sampler, VoteCounter
from classguard.steps import Steps

NOISE_STREAM = 3
BLOCK = 8  # images; proofs are slow, so small blocks limit the work lost to an interruption
BLOCK_SAMPLES = 50_000

Places = tuple[NDArray[np.int64], NDArray[np.int64]]
"""Indices into a block's records: the rows, and the attack of each."""


def noise_seed(seed: int, index: int, attack: int, place: int) -> int:
    """A seed per image and σ (`place`), so that batching and resuming do not change the noise."""
    sequence = np.random.SeedSequence([seed, NOISE_STREAM, index, attack, place])
    return int(sequence.generate_state(1, np.uint64)[0])


def bounder_for(classifier: Classifier, images: Tensor, settings: RunSettings) -> Bounder | None:
    return Bounder(classifier, images, settings.norm, settings.method) if settings.method else None


class Prover:
    def __init__(
        self,
        setup: Setup,
        classifier: Classifier,
        settings: RunSettings,
        procedures: Sequence[Procedure],
    ) -> None:
        self._settings, self._bounder = settings, bounder_for(classifier, setup.images, settings)
        self.seed = settings.seed
        self._samplers = [
            Sampler(setup.under_noise(classifier, each.sigma), each) for each in procedures
        ]

    @property
    def block_size(self) -> int:
        settings = self._settings
        if settings.branching_seconds:
            return 1
        if self._bounder is not None and not self._samplers:
            return max(BLOCK, self._bounder.batch_size)
        # The usual number of sequential samples, fitted to published CIFAR-10 and ImageNet votes.
        usual = 7 * settings.samples**0.5 * (1 + len(settings.epsilons)) / 2
        draws = settings.samples if settings.fixed else min(settings.samples, usual)
        each = (settings.selection + draws) * len(settings.sigmas) * len(settings.attacks)
        return int(np.clip(BLOCK_SAMPLES // max(each, 1), 1, BLOCK))

    @property
    def full(self) -> bool:
        return any(sampler.full for sampler in self._samplers)

    def submit(
        self, images: Tensor, indices: Sequence[int], attacks: Sequence[int]
    ) -> list[list[VoteCounter]]:
        """For each σ, a vote counter per image."""
        keys = list(zip(indices, attacks, strict=True))
        return [
            sampler.submit(images, [noise_seed(self.seed, *key, place) for key in keys])
            for place, sampler in enumerate(self._samplers)
        ]

    def step(self) -> Steps[None]:
        for sampler in self._samplers:
            yield from sampler.step()

    def bound(
        self, records: Records, at: Places, images: Tensor, logits: Tensor, targets: Tensor
    ) -> Steps[None]:
        """The bounds do not use the witnesses, so the witnesses are an independent check."""
        if self._bounder is not None:
            shown = images, logits.argmax(1), targets
            records.radius[at] = yield from self._bounder.radii(*shown, self._settings.epsilons)

    def branch(
        self,
        records: Records,
        at: Places,
        images: Tensor,
        logits: Tensor,
        targets: Tensor,
        nearest: Witnesses,
        level: float | None = None,
    ) -> Steps[Witnesses]:
        """Branch at each listed ε, or a guard's `level`, that `bound` and the search left open.

        Gives `nearest`, with the witnesses that this finds.
        """
        if self._bounder is None or not (seconds := self._settings.branching_seconds):
            return nearest
        epsilons = self._settings.epsilons if level is None else (level,)
        points, found = nearest.points.clone(), nearest.logits.clone()
        distance = nearest.distance.copy()
        for place, key in enumerate(zip(*at, strict=True)):
            radius = np.nan_to_num(records.radius[key])
            if not (undecided := [eps for eps in epsilons if radius < eps < distance[place]]):
                continue
            shown = images[place], int(logits[place].argmax()), targets[place]
            proof = yield from prove(self._bounder, *shown, undecided, seconds)
            records.branched[key] = proof.radius
            if (witness := proof.witness) is not None:
                points[place], found[place] = witness.points[0], witness.logits[0]
                records.harder[key] = distance[place] = witness.distance[0]
        return replace(nearest, points=points, logits=found, distance=distance)


def record_votes(records: Records, at: Places, counters: Sequence[Sequence[VoteCounter]]) -> None:
    for place, its_counters in enumerate(counters):
        for row, attack, counter in zip(*at, its_counters, strict=True):
            if (found := counter.certificate) is not None:
                key = row, attack, place
                leading = np.argsort(-counter.votes, kind="stable")[:TOP_VOTES]
                leading = leading[counter.votes[leading] > 0]
                records.voted[key] = NO_CLASS if found.prediction is None else found.prediction
                records.class_radius[key], records.clearance[key] = found.radius, found.clearance
                records.draws[key] = counter.draws
                records.votes[key][: len(leading)] = np.c_[leading, counter.votes[leading]]
