"""Training, from Python."""

import tempfile
import weakref
from collections.abc import Generator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch

from classguard.api.sources import Model, log_notes, named_and_given, sources_of
from classguard.distributed import joined
from classguard.runs.train import pipeline
from classguard.runs.train.pipeline import Began, Trained, TrainingEvent
from classguard.runs.train.settings import TrainSettings


def train(
    model: Model | None,
    data: object,
    recipe: str | None = None,
    out: str | Path | None = None,
    overwrite: bool = False,
    settings: str | Path | None = None,
    distributed: bool = False,
    **values: Any,
) -> Trained:
    """Fine-tune a copy of `model`, or with None train a new one. The keywords are the flags.

    Without `out`, the file lasts as long as the result. With `distributed`, every process that
    torchrun started must make this call.
    """
    names, module, dataset = named_and_given(model, data)
    parsed = TrainSettings.gather(names | values | {"recipe": recipe}, settings)
    with ExitStack() as scratch, joined(distributed) as world:
        path = out or Path(scratch.enter_context(tempfile.TemporaryDirectory()), "m.safetensors")
        trained = _outcome(pipeline.train(parsed, path, overwrite, module, dataset, world))
        weakref.finalize(trained, scratch.pop_all().close)
    return trained


def resume_training(
    path: str | Path,
    model: Model | None = None,
    data: object = None,
    distributed: bool = False,
    **changes: Any,
) -> Trained:
    """Finish a stopped training. Give the model or the data if it was an object, or has moved."""
    with joined(distributed) as world:
        sources = sources_of(model, data)
        return _outcome(pipeline.resume_training(path, world=world, **sources, **changes))


@torch.inference_mode(False)  # which also undoes the caller's no_grad
def _outcome(events: Generator[TrainingEvent | None]) -> Trained:
    with closing(events):  # at once on Ctrl-C, which saves the checkpoint
        for event in events:
            log_notes(event.plan.notes if isinstance(event, Began) else ())
    assert isinstance(event, Trained)
    return event
