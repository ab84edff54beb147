"""A training's figures, in words and as curves."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from classguard.errors import counted
from classguard.models.gradient_check import MISLEADING, REMEDY
from classguard.runs.preflight.forecast import rough_time
from classguard.runs.train.checkpoints import Measurement
from classguard.runs.train.pipeline import Trained
from classguard.runs.train.setup import Plan

Values = NDArray[np.float64]


def loss_curve(losses: Sequence[float], most: int = 300) -> tuple[Values, Values]:
    """Steps, and the mean loss around each."""
    starts = np.unique(np.linspace(0, len(losses), most, endpoint=False).astype(int))[: len(losses)]
    ends = np.r_[starts[1:], len(losses)][: len(starts)]
    totals = np.r_[0, np.cumsum(losses)]
    return ends.astype(float), (totals[ends] - totals[starts]) / (ends - starts)


def measurement_line(plan: Plan, found: Measurement, losses: Sequence[float]) -> str:
    """`losses` are those since the measurement before."""
    loss = f"loss {fmean(losses):.3g}, " if losses else ""
    return (
        f"Epoch {plan.epoch(found.step):.1f} of {plan.settings.epochs}: {loss}"
        f"accuracy {found.clean:.1%} clean, {_robust(found)} {plan.threat}."
    )


def outcome(trained: Trained) -> list[str]:
    plan, lines = trained.plan, []
    if trained.history:
        before, after = trained.history[0], trained.history[-1]
        lines.append(
            f"On {plan.measured:,} held-out images, clean accuracy went from {before.clean:.1%} to "
            f"{after.clean:.1%}, and accuracy {plan.threat} from {_robust(before)} to "
            f"{_robust(after)}."
        )
        if math.isnan(after.robust):
            lines.append(f"Warning: {MISLEADING}, so no attack can measure it; {REMEDY}.")
    if trained.skipped:
        skipped = counted(trained.skipped, "image was", "images were")
        lines.append(f"Warning: {skipped} unreadable, and so skipped.")
    return [*lines, f"Trained in {rough_time(trained.seconds)}; saved as {trained.path}"]


def _robust(found: Measurement) -> str:
    return "unknown" if math.isnan(found.robust) else f"{found.robust:.1%}"
