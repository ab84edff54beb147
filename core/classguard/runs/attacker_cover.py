"""A promise that covers any attacker within ε.

If a clean image is flagged, it is a witness for each of its attacked copies. So the operating
threshold is set to flag enough clean protected images, and the rule is then run against it at ε.
"""

import math
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from classguard.attacks.settings import AttackSettings
from classguard.errors import InputError
from classguard.models.margins import soft_margin
from classguard.protection.calibration import ChosenLevel, level_for_misses
from classguard.protection.choice import cheapest
from classguard.protection.goals import Goal
from classguard.protection.records import LEAST_ODDS, Records
from classguard.runs.calibrating import Calibration, Calibrator
from classguard.runs.evaluation import BatchEvaluator
from classguard.runs.events import Progress
from classguard.runs.info import RunInfo
from classguard.runs.proving import noise_seed
from classguard.runs.setup.loaded import Setup
from classguard.runs.setup.reopening import check_images
from classguard.smoothing.sampling import Noise
from classguard.steps import pausing_with

HIGHEST = 16.0  # log-odds; a threshold nearer to 1 would be lost in float32
MEDIAN_SAMPLES = 256

Odds = NDArray[np.float64]
Load = Callable[[], Setup]


@dataclass(frozen=True)
class Cover:
    info: RunInfo  # of the run, as it would be at the new operating threshold
    records: Records  # of the chosen rule there
    chosen: Calibration
    others: tuple[Calibration, ...]


def cover_attacker(
    info: RunInfo, records: Records, goal: Goal, load: Load
) -> Generator[Progress, None, Cover]:
    """`load` is not called if the run was made at a threshold and an ε that already do."""
    first, load = Calibrator(info, records, goal), cache(load)
    _check_coverable(first)
    sigma, eps, own = first.rules[0].sigma, goal.attacker or 0, info.settings.threshold
    if sigma:  # the estimate of a median can be wrong, and so can a certificate
        spared = (goal.miss or 0) - 2 * info.settings.alpha
        first = Calibrator(info, records, goal.but(miss=spared))
    flagged = first.scores(first.rules[0]).predicted_protected[:, first.rows]
    keeps = isinstance(own, float) and not sigma and _cut(first, np.where(flagged, 1.0, -1.0)) > 0
    covers = tuple(str(info.settings.attacks[row]) for row in first.rows if row)
    if remade := not (keeps and eps in info.settings.epsilons):
        checksums = zip(records.index.tolist(), records.checksum.tolist(), strict=True)
        checking = check_images(load(), dict(checksums))
        yield from pausing_with(Progress(0, len(records), None), checking)
        threshold = own if keeps else (yield from _threshold(first, load()))
        sigmas = sigma or info.settings.sigma
        info = _but(info, threshold=threshold, eps=eps, radius=None, sigma=sigmas)
    found, evidence = {}, {}
    for rule in [info.rules_named(each.name, each.sigma)[0] for each in first.rules]:
        made = first.records
        if remade:
            evaluator = BatchEvaluator.deciding(load(), info, rule, eps)
            made = yield from _evaluated(evaluator, load(), first.records.index.tolist())
            made = made.corrected(records.corrections)
        choice = ChosenLevel(eps, len(first.drawn), first.held_out)
        measured = Calibrator(info, made, goal.but(under=None)).measured(rule, choice)
        found[rule.name] = measured.model_copy(update={"goal": goal, "covers": covers})
        evidence[rule.name] = made
    # The promise rests on the threshold alone, so this choice costs no confidence.
    name = cheapest({name: each.cost.value if each.cost else 0 for name, each in found.items()})
    return Cover(info, evidence[name], found.pop(name), tuple(found.values()))


def _check_coverable(calibrator: Calibrator) -> None:
    settings, goal = calibrator.info.settings, calibrator.goal
    settings.but(eps=goal.attacker)  # which refuses a size that makes no sense
    if any(not settings.attacks[row].severity for row in calibrator.rows[1:]):
        raise InputError("`attacker` covers every attack; name only camera changes in `under`.")
    if not calibrator.rules[0].sigma:
        return
    if goal.under or settings.form == "soft":
        raise InputError(
            "A smoothed guard covers an attacker only with hard votes, and without `under`."
        )
    if (goal.miss or 0) <= 2 * settings.alpha:
        raise InputError("The certificates may fail too often for that; run with a lower `alpha`.")


def _threshold(calibrator: Calibrator, setup: Setup) -> Generator[Progress, None, float]:
    info, records, drawn = calibrator.info, calibrator.records, np.sort(calibrator.drawn)
    settings, odds = info.settings, records.odds[:, calibrator.rows]
    if sigma := calibrator.rules[0].sigma:
        for done, row in enumerate(drawn):
            progress = Progress(done, len(drawn), None)
            median = _least_median(setup, info, sigma, int(records.index[row]))
            odds[row] = yield from pausing_with(progress, median)
    elif settings.threshold is not None or info.search_version is None:
        # The stored log-odds are those at the run's own threshold, or from rounded probabilities.
        shift = [settings.attacks[row].typed for row in calibrator.rows[1:]]
        plain = _but(info, threshold=None, search="none", rule=None, shift=shift or None)
        evaluator = BatchEvaluator(setup, plain, proving=False)
        again = yield from _evaluated(evaluator, setup, records.index[drawn].tolist())
        odds[drawn] = again.odds
    if settings.multi_label:  # the likeliest finding has at least this share of their odds
        odds -= math.log(len(info.protected or ()))
    if (cut := _cut(calibrator, odds)) <= LEAST_ODDS:
        raise InputError("The model gives too many protected images no chance; allow more misses.")
    return float(scipy.special.expit(cut))


def _cut(calibrator: Calibrator, odds: Odds) -> float:
    """The highest log-odds that enough protected images pass, on each of the goal's rows."""
    goal = calibrator.goal
    scores = replace(
        calibrator.scores(calibrator.rules[0]).under(calibrator.rows),
        score=-np.fmax(odds, LEAST_ODDS),
        predicted_protected=np.zeros(odds.shape, bool),
        span=(-HIGHEST, -LEAST_ODDS),
    )
    level = level_for_misses(scores, calibrator.drawn, goal.miss or 0, goal.confidence)
    return -scores.clear_of_ties(level)


def _least_median(
    setup: Setup, info: RunInfo, sigma: float, index: int
) -> Generator[None, None, float]:
    """A lower bound on the median log-odds under noise, wrong with probability at most `alpha`.

    No copy of an image that is flagged in half of its noisy samples can be certified past it.
    """
    classifier = setup.under_noise(setup.operating_at(info.protected, None), sigma)
    protected = classifier.mask(info.protected or ())
    odds: list[float] = []
    noise = Noise(setup.read([index])[0][0], sigma, noise_seed(info.settings.seed, index, 1, 0))
    while left := MEDIAN_SAMPLES - len(odds):
        logits = classifier.logits(noise.draw(min(left, classifier.batch_size)))
        odds += soft_margin(logits, protected.expand_as(logits)).tolist()
        yield
    below = scipy.special.bdtr(np.arange(MEDIAN_SAMPLES), MEDIAN_SAMPLES, 0.5)
    ranked = np.sort(np.fmax([LEAST_ODDS, *odds], LEAST_ODDS))
    return float(ranked[(below <= info.settings.alpha).sum()])


def _but(info: RunInfo, **changes: Any) -> RunInfo:
    """The run with other settings, and with no rows or work that they do not ask for."""
    dropped = dict.fromkeys([*AttackSettings.model_fields, "shift", "views"]) | {"cost": False}
    settings = info.settings.but(**dropped | info.settings.for_guard(True) | changes)
    return info.model_copy(update={"settings": settings, "added_epsilons": ()})


def _evaluated(
    evaluator: BatchEvaluator, setup: Setup, indices: Sequence[int]
) -> Generator[Progress, None, Records]:
    parts: list[Records] = []
    done = 0
    for block in evaluator.evaluate_at(setup.reader, indices):
        if block is not None:
            parts.append(block.records)
            done += len(block.records)
        yield Progress(done, len(indices), None)
    return Records.join(parts)
