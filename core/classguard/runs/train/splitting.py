"""Which images a training learns from, and which it is measured on."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from classguard.data.fingerprints import among
from classguard.data.holdout import held_out
from classguard.data.labels import UNLABELLED
from classguard.errors import InputError
from classguard.runs.preflight.unseen import CHUNK, Indices
from classguard.runs.setup.loaded import Setup
from classguard.runs.train.settings import TrainSettings
from classguard.steps import Steps

MOST_HELD_OUT = 5000


@dataclass(frozen=True)
class Split:
    """Each side is in a shuffled order."""

    learning: Indices
    aside: Indices

    def __post_init__(self) -> None:
        if len(self.learning) < 2:
            if len(self.learning) + len(self.aside) > 1:
                raise InputError(
                    "Too few images to train on are left once `holdout` is set aside; lower it."
                )
            raise InputError("Too few images to train on have labels; add some.")

    @classmethod
    def of(cls, settings: TrainSettings, setup: Setup) -> Self:
        reader = setup.reader
        order = np.random.default_rng(settings.seed).permutation(reader.indices)
        if not settings.denoises:
            order = order[reader.outputs[order] != UNLABELLED]
        aside = held_out(reader.images, holdout_size(settings, setup))[order]
        return cls(order[~aside][: settings.limit], order[aside])

    def without(self, indices: tuple[int, ...]) -> Self:
        return type(self)(*(side[~np.isin(side, indices)] for side in (self.learning, self.aside)))


def holdout_size(settings: TrainSettings, setup: Setup) -> int:
    usual = min(MOST_HELD_OUT, len(setup.reader.images) // 10)
    return usual if settings.holdout is None else settings.holdout


def leaks(split: Split, setup: Setup) -> Steps[tuple[int, ...]]:
    """Copies of held-out images, and held-out images that an earlier training learnt from."""
    both, prints = np.concatenate([split.learning, split.aside]), setup.fingerprints.of
    for start in range(0, len(both), CHUNK):
        prints(both[start : start + CHUNK])
        yield
    stale = among(prints(split.aside), setup.learnt)
    copies = among(prints(split.learning), np.sort(prints(split.aside[~stale])))
    return tuple(both[np.concatenate([copies, stale])].tolist())
