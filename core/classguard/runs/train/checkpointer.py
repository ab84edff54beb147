"""Keeping the newest state of a training that is known not to have diverged."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from classguard.runs.train.checkpoints import Checkpoint, Measurement
from classguard.training.loop import Trainer

SAVE_EVERY = 60  # seconds
COPYING_SHARE = 0.02  # of the training's time


class Checkpointer(AbstractContextManager["Checkpointer"]):
    """A state is accepted once the step that starts from it has had a finite, bounded loss.

    It is a copy in memory, so it can be saved however the training ends, even in mid-step. A
    training that ends well needs no checkpoint.
    """

    def __init__(self, first: Checkpoint, path: Path, trainer: Trainer, writes: bool) -> None:
        self._accepted = self._offered = first
        self._path, self._trainer, self._writes = path, trainer, writes
        self._copy_at = self._save_at = 0.0

    def __exit__(self, failure: object, *_: object) -> None:
        if self._writes and failure:
            self._accepted.save(self._path)
        elif self._writes:
            self._path.unlink(missing_ok=True)

    def offer(self, losses: Sequence[float], history: Sequence[Measurement]) -> None:
        """Call it before each step."""
        if self._writes and (now := time.monotonic()) >= self._copy_at:
            weights, memory = self._trainer.state()
            settings = self._accepted.state.settings.but(micro_batch=self._trainer.micro_batch)
            news = {"settings": settings, "history": tuple(history)}
            state = self._accepted.state.model_copy(update=news)
            self._offered = replace(
                self._accepted, state=state, weights=weights, memory=memory, losses=tuple(losses)
            )
            self._copy_at = now + (time.monotonic() - now) / COPYING_SHARE

    def accept(self) -> None:
        """Call it after each step that did not diverge."""
        self._accepted = self._offered
        if self._writes and time.monotonic() >= self._save_at:
            self._accepted.save(self._path)
            self._save_at = time.monotonic() + SAVE_EVERY
