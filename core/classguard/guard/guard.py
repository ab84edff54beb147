"""Applying a guard to new images."""

import logging
import secrets
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from classguard.data.batches import Sample
from classguard.data.imageset import ImageSet
from classguard.data.sources.new_images import new_images
from classguard.errors import InputError
from classguard.guard.file import GuardFile, read_guard
from classguard.protection.rules.base import Status
from classguard.reports.promise import missing_checks
from classguard.runs.evaluation import BatchEvaluator, Evaluated
from classguard.runs.settings import implied_trust
from classguard.runs.setup.behaviour import reference_patterns
from classguard.runs.setup.reopening import set_up_model
from classguard.settings_file import file_of

SOURCES = "model", "weights", "denoiser"
SEED_BITS = 63

log = logging.getLogger("classguard")


@dataclass(frozen=True)
class Decisions:
    """One entry per image, in the order given."""

    prediction: NDArray[np.int64]  # a model output; −1 if unreadable, or on an abstention
    review: NDArray[np.bool_]  # whether it must go to a person
    status: NDArray[np.object_]  # why, in the words of the per-image CSV
    distance: NDArray[np.float64]  # 0 if predicted protected; infinite if no witness was found
    witness: NDArray[np.float32]  # N × C × H × W; NaN where there is none


class Guard:
    """Call it on a batch. Use it from one thread at a time."""

    def __init__(self, stored: GuardFile, module: nn.Module | None = None, **changes: Any) -> None:
        self.info, self.calibration = stored.info, stored.calibration
        images = reference_patterns(self.info.shape) * np.float32(self.info.settings.white or 1)
        self._setup = setup = set_up_model(self.info, module, images, **changes)
        if setup.shape != self.info.shape:
            raise InputError("The guard's model takes images of another shape; calibrate again.")
        sources = {name: getattr(setup.settings, name) for name in SOURCES}
        objects = {name: each for name, each in changes.items() if isinstance(each, nn.Module)}
        own = None if module is None else setup.network.body()
        self._rebuild = partial(type(self), stored, own, **changes | sources | objects)
        self._rule = self.info.rules_named(self.calibration.rule, self.calibration.sigma)[0]
        self._evaluator: BatchEvaluator | None = None

    def __reduce__(self) -> tuple[Callable[[], "Guard"], tuple[()]]:
        """A pickle holds the guard file and any Python model; it loads other models again."""
        return self._rebuild, ()

    @classmethod
    def load(
        cls, path: str | Path, model: nn.Module | str | Path | None = None, **changes: Any
    ) -> Self:
        """Give `model` if it was a Python object, or has moved and is not beside the guard.

        The other keywords are `weights`, `denoiser`, `trust`, `device` and `batch_size`.
        """
        stored, folder = read_guard(path), Path(path).expanduser().parent
        given = {name: value for name, value in changes.items() if value is not None}
        given |= {"model": model} if isinstance(model, str | Path) else {}
        given.setdefault("trust", implied_trust(dict(stored.info.settings), given))
        for name in SOURCES:
            given.setdefault(name, _moved(getattr(stored.info.settings, name), folder))
        guard = cls(stored, model if isinstance(model, nn.Module) else None, **given)
        for gap in guard.lacks:
            log.warning(gap)
        return guard

    @property
    def lacks(self) -> list[str]:
        """The checks that this guard cannot make, each in a sentence."""
        return missing_checks(self.info, self.calibration)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.info.class_names

    def __call__(self, images: object) -> Decisions:
        """`images` is an array or tensor, a PIL image, a file, a list of any of those, or a folder.

        Numbers are floats in [0, 1], uint8, or on the scale of the guard's run.
        """
        given = new_images(images, self.info.settings, self.info.shape)
        blocks = [vars(each[1]).values() for each in self.decide(given) if each]
        return Decisions(*map(np.concatenate, zip(*blocks, strict=True)))

    def decide(self, images: ImageSet) -> Generator[tuple[Sequence[Sample], Decisions] | None]:
        """Block by block, with a None after each model step. Any labels are ignored."""
        reader = replace(self._setup.reader, images=images)
        searching = self._rule.needs in ("search", "bounds")
        with torch.inference_mode(False):
            evaluator = self._evaluator or BatchEvaluator(self._setup, self.info, True, searching)
        evaluator.reseed(secrets.randbits(SEED_BITS))  # an attacker must not foresee the noise
        self._evaluator = None  # one that is abandoned half-way still holds images
        for block in evaluator.evaluate_at(reader, range(len(images))):
            yield None if block is None else (block.samples, self._decisions(block))
        self._evaluator = evaluator

    def _decisions(self, block: Evaluated) -> Decisions:
        records, calibration = block.records, self.calibration
        status = self._rule.decide(records, calibration.level(self._rule))[:, 0]
        review = status >= Status.REJECTED
        reason = np.array([Status(each).name.lower() for each in status], object)
        if calibration.familiarity is not None:
            far = calibration.familiarity.unfamiliar(records.appearance)
            far &= (status != Status.PROTECTED) & ~records.unread
            review[far], reason[far] = True, "unfamiliar"
        witness = np.full((len(records), *self.info.shape), np.nan, np.float32)
        for (row, _), pictures in block.pictures.items():
            if pictures.witness is not None:
                witness[row] = pictures.witness.image
        distance = np.where(np.isnan(witness[:, 0, 0, 0]), np.inf, records.nearest[:, 0])
        distance[status == Status.PROTECTED] = 0
        return Decisions(self._rule.predictions(records)[:, 0], review, reason, distance, witness)


def _moved(source: str | None, folder: Path) -> str | None:
    """The file of the same name in `folder`, if the source itself is gone."""
    if source is None or Path(file_of(source)).exists():
        return None
    name = PureWindowsPath(source).name  # which splits the paths of every system
    return str(folder / name) if name and (folder / file_of(name)).exists() else None
