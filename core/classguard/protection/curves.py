"""Recall against rejection rate, as ε runs over its whole range."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import Records
from classguard.protection.rules import SearchRule


@dataclass(frozen=True)
class Curve:
    """With no protected set, `recall` is the share of the errors that are caught. 0/0 is NaN."""

    eps: NDArray[np.float64]
    rejection_rate: NDArray[np.float64]
    recall: NDArray[np.float64]


def slider_sizes(rule: SearchRule, count: int = 200) -> NDArray[np.float64]:
    """Sizes that the evidence can answer for: a geometric range, and the listed ones exactly."""
    if rule.snaps:
        return np.array(rule.sizes)
    smooth = np.geomspace(rule.sizes[0] / 16, rule.sizes[-1], count)
    distinct = ~np.isclose(smooth[:, None], rule.sizes, rtol=0.01, atol=0).any(1)
    return np.union1d(smooth[distinct], rule.sizes)


def curves(records: Records, rule: SearchRule) -> list[Curve]:
    """One curve per attack, with a point at each of the slider's sizes."""
    sizes = slider_sizes(rule)
    positive, flagged = rule.positive(records), rule.flagged(records)
    # The size from which each search holds an image back.
    onset = np.where(flagged[..., None], np.inf, np.where(records.failed, 0, records.distance))

    weights = rule.weights(records)

    def held(onsets: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
        if rule.snaps:
            return weights @ (onsets <= sizes)
        first = np.searchsorted(sizes, onsets[:, 0])
        return np.bincount(first, weights, len(sizes) + 1).cumsum(dtype=float)[:-1]

    def curve(attack: int) -> Curve:
        wanted = positive[:, attack]  # these all weigh the same
        caught = held(onset[wanted, attack], np.ones(wanted.sum()))
        tp = (wanted & flagged[:, attack]).sum()
        with np.errstate(invalid="ignore"):
            recall = tp / (wanted.sum() - caught) if rule.protected else caught / wanted.sum()
            return Curve(sizes, held(onset[:, attack], weights) / weights.sum(), recall)

    return [curve(attack) for attack in range(positive.shape[1])]
