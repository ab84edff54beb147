"""A training that is ready to start: its images, its trainer and what it will take."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from torch import nn

from classguard.bounds.radii import Bounder
from classguard.data.labels import UNLABELLED
from classguard.distributed import ALONE, ProcessGroup
from classguard.epsilons import diameter, refuse_beyond
from classguard.errors import InputError, counted
from classguard.frames import describe_size
from classguard.models.device_choice import choose_device
from classguard.models.gradient_check import MISLEADING, REMEDY
from classguard.runs.preflight.findings import Finding, enforce, note, setup_findings, stop, warning
from classguard.runs.preflight.forecast import rough_time
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.reopening import as_stored
from classguard.runs.train.checkpoints import Checkpoint, TrainState
from classguard.runs.train.describing import card_for
from classguard.runs.train.origins import start
from classguard.runs.train.settings import TrainSettings
from classguard.runs.train.splitting import Split, holdout_size, leaks
from classguard.steps import Steps
from classguard.training import objectives, pace
from classguard.training.loader import Batch, BatchLoader
from classguard.training.loop import Trainer
from classguard.training.trainee import Trainee

MEASURED = 4  # times as many images as the check's sample
MEASURING_SHARE = 1 / 8  # of the training's own time
FEWEST_MEASUREMENTS, MOST_MEASUREMENTS = 5, 200


@dataclass(frozen=True)
class Plan:
    """What a user is told before it starts."""

    settings: TrainSettings  # with every choice written in
    images: int
    measured: int  # of the held-out images
    steps: int
    interval: int  # steps between measurements
    seconds: float
    threat: str
    notes: tuple[str, ...]

    def epoch(self, step: int) -> float:
        return (self.settings.epochs or 0) * step / self.steps

    def __str__(self) -> str:
        settings = self.settings
        return (
            f"{settings.epochs:,} epoch{'s' * (settings.epochs != 1)} on {self.images:,} images "
            f"will take about {rough_time(self.seconds)}, in {settings.precision}."
        )


@dataclass(frozen=True)
class TrainingSetup:
    plan: Plan
    setup: Setup
    trainer: Trainer
    loader: BatchLoader
    held: Batch  # this process's share of the measured images
    first: Checkpoint  # the state that the trainer starts from


def prepare(
    settings: TrainSettings,
    model: nn.Module | None = None,
    data: object = None,
    world: ProcessGroup = ALONE,
    resumed: Checkpoint | None = None,
    estimating: bool = True,
) -> Steps[TrainingSetup]:
    """When only `estimating`, no image is fingerprinted, since that would decode them all."""
    settings = (as_stored(settings) if resumed else settings).completed()
    setup, trainee = start(settings, model, data)
    yield
    checked = settings.model and not resumed
    findings = [*setup_findings(setup), *_gradients(settings, setup)] if checked else []
    if not settings.model and (unused := choose_device(settings.device).unused):
        findings.append((note if unused.deliberate else warning)(unused.sentence()))
    enforce(findings, settings.force)
    split, leaked = Split.of(settings, setup), resumed.state.leaks if resumed else ()
    if not (resumed or estimating):
        found = (yield from leaks(split, setup)) if world.leads else ()
        leaked = world.broadcast(lambda: found)
    split = split.without(leaked)
    indices, aside = split.learning, split.aside
    settings = _settled(settings, setup, len(indices), world)
    size, augment = settings.batch_size or 1, settings.augment or "none"
    loader = BatchLoader(setup.reader, indices, size, augment, settings.seed, trainee.device, world)
    steps = (settings.epochs or 1) * loader.steps_per_epoch
    left = steps - (len(resumed.losses) if resumed else 0)
    share = math.ceil(size / world.size)

    began = time.perf_counter()
    held = _batch(setup, aside[: MEASURED * setup.probes.count])
    reading = (time.perf_counter() - began) / max(1, len(held))
    objective = _objective(settings, setup, trainee)
    trainer = Trainer(trainee, objective, settings.optimiser or "", share, world)
    weights, _ = trainer.state()
    sample = _batch(setup, indices[: min(share, 128 if setup.probes.small else 8)])
    settings, each = yield from _tuned(settings, trainer, sample, left, world)
    now = TrainState(
        settings=settings, data_digest=setup.data_digest, model_digest=setup.digest, leaks=leaked
    )
    learnt = indices[:0] if estimating else indices
    first = resumed or world.broadcast(
        lambda: Checkpoint(now, card_for(settings, setup, learnt), weights, {})
    )
    first = _with_state(first, now)
    trainer.restore(first.weights, first.memory)

    interval, measuring = _measurement_schedule(objective, len(held) / size, steps, left)
    reads = loader.steps_per_epoch if loader.keeps_all else left
    seconds = share * (each * (left + measuring) + reading * reads)
    notes = tuple(map(str, [*findings, *_notes(now, setup, len(aside), len(held))]))
    plan = Plan(
        settings, len(indices), len(held), steps, interval, seconds, objective.threat, notes
    )
    return TrainingSetup(plan, setup, trainer, loader, held[world.share], first)


def _gradients(settings: TrainSettings, setup: Setup) -> Iterator[Finding]:
    if settings.recipe in ("fgsm", "pgd") and setup.misleading:
        yield stop(
            f"{MISLEADING}, so attacks would teach it nothing; {REMEDY}, or use "
            "`recipe='gaussian'`."
        )


def _settled(
    settings: TrainSettings, setup: Setup, images: int, world: ProcessGroup
) -> TrainSettings:
    """With what the set-up chose written in, and a batch that so many `images` can fill."""
    batch_size = min(settings.batch_size or 1, images)
    if batch_size < world.size:
        raise InputError(f"{world.size} processes need a `batch_size` of at least {world.size}.")
    return settings.but(**dict(setup.settings)).but(
        batch_size=batch_size, holdout=holdout_size(settings, setup), precision=settings.precision
    )


def _batch(setup: Setup, indices: NDArray[np.int64]) -> Batch:
    """An image with no label takes the model's own prediction."""
    images, labels = setup.read(indices.tolist())
    unlabelled = labels == UNLABELLED
    labels[unlabelled] = setup.classifier.logits(images[unlabelled]).argmax(1)
    return Batch(images, labels, np.arange(len(labels)))


def _objective(settings: TrainSettings, setup: Setup, trainee: Trainee) -> objectives.Objective:
    attack, sigma = settings.attack, settings.sigma or 0
    refuse_beyond(diameter(attack.norm, math.prod(setup.shape)), attack.eps, attack.norm)
    match settings.recipe:
        case "standard":
            return objectives.Standard(trainee, attack)
        case "fgsm" | "pgd":
            return objectives.Adversarial(trainee, attack)
        case "gaussian":
            return objectives.Gaussian(trainee, sigma)
        case "denoiser":
            return objectives.Denoising(trainee, sigma)
        case "stability":
            return objectives.Stability(trainee, sigma)
        case "bounds":
            method = settings.method or "interval"
            images = setup.images
            Bounder(setup.classifier, images, "linf", method)  # refuses what it cannot cover
            return objectives.Bounded(trainee, attack.eps, method)


def _tuned(
    settings: TrainSettings, trainer: Trainer, sample: Batch, steps: int, world: ProcessGroup
) -> Steps[tuple[TrainSettings, float]]:
    """Choose the micro-batch size and the precision. Also returns the seconds per image."""
    if len(sample) < 1:
        raise InputError("None of the images that were tried can be read; check the data.")
    micro_batch = settings.micro_batch or pace.fitting_micro_batch(
        trainer, sample, world.neighbours
    )
    trainer.micro_batch = min(micro_batch, settings.batch_size or 1)
    wanted = "float32" if settings.recipe == "bounds" else settings.precision
    precision, seconds = yield from pace.timed_precision(trainer, sample, wanted, steps)
    trainer.micro_batch, precision = world.broadcast(lambda: (trainer.micro_batch, precision))
    trainer.trainee.mixed = precision == "bfloat16"
    return settings.but(micro_batch=trainer.micro_batch, precision=precision), seconds


def _with_state(first: Checkpoint, now: TrainState) -> Checkpoint:
    """The resumed checkpoint or rank 0's, checked against this process's data and model."""
    if first.state.data_digest != now.data_digest:
        raise InputError(
            "The images or their labels are not those that this training began with; give those."
        )
    if now.settings.denoises and first.state.model_digest != now.model_digest:
        raise InputError("The model is not the one that this denoiser began with; give that one.")
    return replace(first, state=now.model_copy(update={"history": first.state.history}))


def _measurement_schedule(
    objective: objectives.Objective, batches: float, steps: int, left: int
) -> tuple[int, float]:
    """The steps between validations, and the cost of the remaining validations in steps."""
    each = batches * objective.judging_passes / objective.passes
    interval = math.ceil(max(each / MEASURING_SHARE, steps / MOST_MEASUREMENTS))
    interval = min(interval, math.ceil(steps / FEWEST_MEASUREMENTS))
    return interval, each * (left // interval + 2)


def _notes(now: TrainState, setup: Setup, aside: int, measured: int) -> Iterator[Finding]:
    if not now.settings.model:
        count, shape = setup.classifier.classes, describe_size(setup.shape)
        yield note(f"A new {setup.network.name} learns {count:,} classes from {shape} images.")
    if now.leaks:
        yield note(
            f"{counted(len(now.leaks), 'image is', 'images are')} left out, so that none is both "
            "learnt from and measured on."
        )
    if measured:
        yield note(
            f"{aside:,} images are held out, and accuracy is measured on {measured:,} of them."
        )
    else:
        yield warning("No image is held out, so no accuracy is measured.")
