"""Applying a guard to new images."""

import logging
import secrets
import time
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from classguard.data.batches import Reader
from classguard.data.imageset import ImageSet
from classguard.data.labels import plain
from classguard.data.mapping import LabelMap
from classguard.data.sources.new_images import new_images
from classguard.errors import InputError
from classguard.guard.decisions import Decided, Decisions, decided
from classguard.guard.drift import Drift, DriftTest, drift_events
from classguard.guard.examining import ForwardEvaluator
from classguard.guard.file import SOURCES, GuardFile, guard_path, read_guard
from classguard.guard.scoring import Score, score_guard
from classguard.protection.records import Records
from classguard.reports.promise import missing_checks
from classguard.runs.evaluation import BatchEvaluator
from classguard.runs.events import Progress
from classguard.runs.setup.behaviour import reference_patterns
from classguard.runs.setup.reopening import set_up_model
from classguard.runs.stored_settings import implied_trust
from classguard.settings_file import file_of

if TYPE_CHECKING:
    from classguard.guard.deploying import Deployed

SEED_BITS = 63
MOST_UNCOUNTED = 256  # images whose records wait for the drift test
NO_GROUP = "None", "nan", "<NA>"  # a blank cell, as Python, NumPy and pandas print it

log = logging.getLogger("classguard")


class Guard:
    """Call it on a batch. Use it from one thread at a time."""

    def __init__(self, stored: GuardFile, module: nn.Module | None = None, **changes: Any) -> None:
        self.stored, self.info, self.calibration = stored, stored.info, stored.calibration
        images = reference_patterns(self.info.shape) * np.float32(self.info.settings.white or 1)
        self.setup = setup = set_up_model(self.info, module, images, **changes)
        if setup.shape != self.info.shape:
            raise InputError("The guard's model takes images of another shape; calibrate again.")
        sources = {name: getattr(setup.settings, name) for name in SOURCES}
        objects = {name: each for name, each in changes.items() if isinstance(each, nn.Module)}
        own = None if module is None else setup.network.body()
        self._rebuild = partial(type(self), stored, own, **changes | sources | objects)
        self.rule = self.info.rules_named(self.calibration.rule, self.calibration.sigma)[0]
        if self.rule.needs == "logits":  # or it would take a gradient, to size its batches
            self.setup = setup.guided_by(None)
        self.level = self.calibration.level(self.rule)
        self._evaluator: BatchEvaluator | ForwardEvaluator | None = self._new_evaluator()
        self.reset_drift()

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
        stored, folder = read_guard(path), guard_path(path).parent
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

    def __call__(self, images: object, groups: object = None) -> Decisions:
        """`images` is an array or tensor, a PIL image, a file, a list of any of those, or a folder.

        Numbers are floats in [0, 1], uint8, or on the scale of the guard's run. `groups` names the
        patient or video of each image, or of all, and bears only on the drift test.
        """
        given = new_images(images, self.info.settings, self.info.shape)
        names = _group_names(groups, len(given))
        blocks = [each for each in self.examine(self.reader(given)) if isinstance(each, Decided)]
        self._uncounted += [block.records for block in blocks]
        self._groups += names
        if len(self._groups) >= MOST_UNCOUNTED:
            self._count()
        return Decisions.join([each.decisions for each in blocks])

    def drift(self) -> Drift:
        """Whether the images that it was called on differ from its calibration. Ask at any time."""
        self._count()
        return self._drift.drift

    def reset_drift(self) -> None:
        """Lower the alarm, and forget the images so far."""
        self._drift = DriftTest(self.calibration.baseline)
        self._uncounted, self._groups = list[Records](), list[str]()

    def _count(self) -> None:
        """The drift test's traits cost about as much for one image as for many."""
        blocks, groups = self._uncounted, self._groups
        self._uncounted, self._groups = [], []
        if blocks:
            self._drift.add(drift_events(self.calibration.baseline, Records.join(blocks)), groups)

    def score(self, data: object, **reading: Any) -> Score:
        """Its misses and load on labelled data, and whether its promise is refuted there.

        The keywords are `labels`, `columns`, `label_map`, `white` and `window`, as for a run.
        """
        return next(each for each in score_guard(self, data, **reading) if isinstance(each, Score))

    def deploy(self, out: str | Path, data: object = None, overwrite: bool = False) -> "Deployed":
        """To a folder with its model, or to an .onnx file, which is first compared on `data`."""
        from classguard.guard.deploying import Deployed, deploy

        return next(
            each for each in deploy(self, out, data, overwrite) if isinstance(each, Deployed)
        )

    def on_cpu(self) -> "Guard":
        return self if self.setup.classifier.device.type == "cpu" else self._rebuild(device="cpu")

    def reader(self, images: ImageSet, labels: LabelMap | None = None) -> Reader:
        return replace(self.setup.reader, images=images, labels=labels or self.setup.labels)

    def examine(
        self, reader: Reader, indices: Sequence[int] | None = None
    ) -> Generator[Decided | Progress]:
        """Block by block, with the progress after each model step. No label bears on a decision."""
        indices = range(len(reader.images)) if indices is None else indices
        evaluator, done, began = self._evaluator or self._new_evaluator(), 0, time.perf_counter()
        evaluator.reseed(secrets.randbits(SEED_BITS))  # an attacker must not foresee the noise
        self._evaluator = None  # one that is abandoned half-way still holds images
        for block in evaluator.evaluate(reader.blocks(indices, evaluator.block_size)):
            if block is not None:
                yield decided(block, self.stored, self.rule)
                done += len(block.samples)
            yield Progress(done, len(indices), done / (time.perf_counter() - began + 1e-9))
        self._evaluator = evaluator

    @torch.inference_mode(False)
    def _new_evaluator(self) -> BatchEvaluator | ForwardEvaluator:
        """A guard that was calibrated on its run's distances must repeat that run's search."""
        goal, info = self.calibration.goal, self.info
        if self.rule.needs == "logits":
            classifier = self.setup.operating_at(info.protected, info.settings.threshold)
            level = self.level if self.rule.name == "views" else None
            return ForwardEvaluator(classifier, info, classifier.mask(info.protected or ()), level)
        alone = bool(goal.eps or goal.attacker)
        return BatchEvaluator.deciding(self.setup, info, self.rule, self.level, alone)


def _group_names(groups: object, count: int) -> list[str]:
    if groups is None:
        return [""] * count
    given: NDArray[Any] = np.asarray(groups.cpu() if isinstance(groups, torch.Tensor) else groups)
    if given.ndim and given.shape != (count,):
        raise InputError(
            f"There are {count:,} images but {given.size:,} `groups`; give one for each, or one "
            "for all."
        )
    names = map(str, np.broadcast_to(given, count).tolist())
    return ["" if name in NO_GROUP else plain(name) for name in names]


def _moved(source: str | None, folder: Path) -> str | None:
    """A deployed guard's own copy, or else the file of that name in `folder`, if it is gone."""
    if source is None:
        return None
    if source.partition("/")[0] in SOURCES:
        return str(folder / source)
    if Path(file_of(source)).exists():
        return None
    name = PureWindowsPath(source).name  # which splits the paths of every system
    return str(folder / name) if name and (folder / file_of(name)).exists() else None
