"""Showing a training in the terminal: progress on standard error, and then its outcome."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from classguard.cli.printing import remark, say
from classguard.cli.watching import shown_progress, stopped
from classguard.distributed import ProcessGroup
from classguard.reports.training import measurement_line, outcome
from classguard.runs.train.checkpoints import Measurement
from classguard.runs.train.pipeline import Began, Stepped, Trained, TrainingEvent
from classguard.runs.train.setup import Plan


def watch_training(events: Generator[TrainingEvent | None], out: Path, world: ProcessGroup) -> None:
    plan: Plan | None = None
    losses = []
    try:
        with closing(shown_progress(events, world, lines=False)) as shown:
            for event in shown:
                match event:
                    case Began():
                        plan = event.plan
                        remark("\n".join([*plan.notes, str(plan)]))
                    case Stepped(loss):
                        losses.append(loss)
                    case Measurement() if plan:
                        remark(measurement_line(plan, event, losses))
                        losses.clear()
                    case Trained():
                        say("\n".join(outcome(event)))
    except KeyboardInterrupt:
        raise stopped(out if plan else None) from None
