"""A training: settings in, events out."""

import math
import shutil
import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from classguard.distributed import ALONE, ProcessGroup
from classguard.errors import InputError
from classguard.files import writing
from classguard.models.card import save_with_card
from classguard.runs.events import Progress
from classguard.runs.setup.reopening import changes_within
from classguard.runs.store.safekeeping import leader_writing
from classguard.runs.train.checkpointer import Checkpointer
from classguard.runs.train.checkpoints import Checkpoint, Files, Measurement
from classguard.runs.train.settings import MOVABLE, TrainSettings
from classguard.runs.train.setup import Plan, TrainingSetup, prepare
from classguard.steps import pausing_with
from classguard.training.schedules import SCHEDULES

EXPLOSION = 100  # a loss this many times the first, or that of random guessing, has diverged


@dataclass(frozen=True)
class Began:
    plan: Plan
    losses: tuple[float, ...]  # those of a resumed training so far
    history: tuple[Measurement, ...]


@dataclass(frozen=True)
class Stepped:
    loss: float


@dataclass(frozen=True)
class Trained:
    """`model` takes images in [0, 1]. For the two denoising recipes it is the denoiser."""

    path: Path
    model: nn.Module
    plan: Plan
    losses: tuple[float, ...]
    history: tuple[Measurement, ...]
    seconds: float
    skipped: int  # images that this process could not read

    def copy_to(self, path: str | Path) -> None:
        """Like `out`, it replaces nothing but what a training wrote, and never the original."""
        files = Files.named(path)
        files.check(self.plan.settings, True)
        with writing(files.model) as scratch:
            shutil.copyfile(self.path, scratch)


TrainingEvent = Began | Stepped | Measurement | Progress | Trained


def train(
    settings: TrainSettings,
    out: str | Path,
    overwrite: bool = False,
    model: nn.Module | None = None,
    data: object = None,
    world: ProcessGroup = ALONE,
) -> Generator[TrainingEvent | None]:
    """Closing the generator stops it, and leaves a checkpoint beside `out`."""
    files = Files.named(out)
    with leader_writing(files.model, world):
        world.broadcast(lambda: files.check(settings, overwrite))
        prepared = yield from prepare(settings, model, data, world, estimating=False)
        yield from _work(prepared, files, world)


def resume_training(
    path: str | Path,
    module: nn.Module | None = None,
    dataset: object = None,
    world: ProcessGroup = ALONE,
    **changes: object,
) -> Generator[TrainingEvent | None]:
    """`path` is the checkpoint, or the model that it is to become."""
    files = Files.named(path)

    def load() -> Checkpoint:
        if not files.checkpoint.exists():
            state = "is finished" if files.model.exists() else "has no checkpoint; check the path"
            raise InputError(f"The training of '{files.model.name}' {state}.")
        return Checkpoint.load(files.checkpoint)

    with leader_writing(files.model, world):
        last = world.broadcast(load)
        settings = last.state.settings
        settings = settings.but(**changes_within(MOVABLE, settings, changes))
        world.broadcast(lambda: files.check(settings, True))
        prepared = yield from prepare(settings, module, dataset, world, last, estimating=False)
        yield from _work(prepared, files, world)


def _work(
    prepared: TrainingSetup, files: Files, world: ProcessGroup
) -> Generator[TrainingEvent | None]:
    plan, trainer, first = prepared.plan, prepared.trainer, prepared.first
    settings, schedule = plan.settings, SCHEDULES[plan.settings.schedule or "short"]
    losses, history = list(first.losses), list(first.state.history)
    checkpointer = Checkpointer(first, files.checkpoint, trainer, world.leads)
    size, began = settings.batch_size or 1, time.perf_counter()
    progress = Progress(size * len(losses), size * plan.steps, None)

    def measure() -> Generator[TrainingEvent]:
        if plan.measured:
            found = yield from pausing_with(progress, trainer.accuracies(prepared.held))
            history.append(Measurement(len(losses), *found))
            yield history[-1]

    yield Began(plan, tuple(losses), tuple(history))
    with checkpointer, closing(prepared.loader.batches(range(len(losses), plan.steps))) as batches:
        if not history:
            yield from measure()
        for step, batch in enumerate(batches, len(losses)):
            checkpointer.offer(losses, history)
            rate = (settings.rate or 0) * schedule.factor(step, plan.steps)
            update = trainer.step(batch, step / plan.steps, rate, schedule.clip)
            loss = yield from pausing_with(progress, update)
            usual = max(losses[0] if losses else loss, math.log(trainer.trainee.classes))
            if not math.isfinite(loss) or (loss > EXPLOSION * usual and trainer.objective.steady):
                raise _divergence(loss, settings, files)
            checkpointer.accept()
            losses.append(loss)
            yield Stepped(loss)
            pace = size * (len(losses) - len(first.losses)) / (time.perf_counter() - began)
            yield (progress := Progress(size * len(losses), progress.total, pace))
            if len(losses) % plan.interval == 0 or len(losses) == plan.steps:
                yield from measure()
        if not trainer.is_finite:  # no loss has yet been taken of the last update
            raise _divergence(math.nan, settings, files)
        world.broadcast(lambda: save_with_card(trainer.state()[0], first.card, files.model))
    model = trainer.trainee.handed_back()
    if not settings.denoises:
        model = prepared.setup.network.around(model).to(trainer.trainee.device).eval()
    seconds, skipped = time.perf_counter() - began, len(prepared.loader.unreadable)
    yield Trained(files.model, model, plan, tuple(losses), tuple(history), seconds, skipped)


def _divergence(loss: float, settings: TrainSettings, files: Files) -> InputError:
    return InputError(
        f"The loss diverged, to {loss:.3g}; train again with a lower `rate` than "
        f"{settings.rate:g}. The last good weights are in '{files.checkpoint}'."
    )
