"""Recall against rejection rate, as ε runs over its whole range."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import Records
from classguard.protection.rules.base import SearchRule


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
    positive, predicted_protected = rule.positive(records), rule.predicted_protected(records)
    onset, weights = rule.onsets(records), rule.weights(records)

    def held(onsets: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
        if rule.snaps:
            return weights @ (onsets <= sizes)
        first = np.searchsorted(sizes, onsets[:, 0])
        return np.bincount(first, weights, len(sizes) + 1).cumsum(dtype=float)[:-1]

    def curve(attack: int) -> Curve:
        wanted = positive[:, attack]  # these all weigh the same
        caught = held(onset[wanted, attack], np.ones(wanted.sum()))
        tp = (wanted & predicted_protected[:, attack]).sum()
        with np.errstate(invalid="ignore"):
            recall = tp / (wanted.sum() - caught) if rule.protected else caught / wanted.sum()
            return Curve(sizes, held(onset[:, attack], weights) / weights.sum(), recall)

    return [curve(attack) for attack in range(positive.shape[1])]


def threshold_curve(records: Records, rule: SearchRule, attack: int, points: int = 120) -> Curve:
    """The rival that holds back by the targets' probability. `eps` has its falling thresholds."""
    positive, predicted_protected = (
        rule.positive(records)[:, attack],
        rule.predicted_protected(records)[:, attack],
    )
    probability = np.where(
        predicted_protected, -1, np.nan_to_num(records.probability[:, attack], nan=1)
    )
    ranked = np.sort(probability[~predicted_protected])[::-1]
    ranks = np.geomspace(1, max(1, len(ranked)), points).astype(int)[: len(ranked) and points]
    thresholds = np.unique([*ranked[ranks - 1], 2])
    rate = share_reaching(probability, thresholds, rule.weights(records))[::-1]
    caught = share_reaching(probability[positive], thresholds, np.ones(positive.sum()))[::-1]
    with np.errstate(invalid="ignore"):
        found = np.float64((positive & predicted_protected).sum()) / positive.sum()
        return Curve(thresholds[::-1], rate, found / (1 - caught) if rule.protected else caught)


def share_reaching(
    radii: NDArray[np.float64], sizes: NDArray[np.float64], weights: NDArray[np.float64]
) -> NDArray[np.float64]:
    """For each of the rising `sizes`, the share of the images whose radius is at least that.

    With the radius of every wrong prediction set to NaN, this is the certified accuracy.
    """
    beyond = np.searchsorted(sizes, np.nan_to_num(radii, nan=-1), "right")
    with np.errstate(invalid="ignore"):
        return np.bincount(beyond, weights, len(sizes) + 1)[:0:-1].cumsum()[::-1] / weights.sum()


def states(records: Records, rule: SearchRule, attack: int) -> NDArray[np.float64]:
    """3 × the slider's sizes: the shares certified, with no witness found, and held back."""
    sizes, weights = slider_sizes(rule), rule.weights(records)
    onset, predicted_protected = (
        rule.onsets(records)[:, attack].min(1),
        rule.predicted_protected(records)[:, attack],
    )
    passing = np.where(predicted_protected, np.nan, np.nextafter(onset, 0))
    accepted = share_reaching(passing, sizes, weights)
    certified = share_reaching(np.minimum(passing, rule.radii(records)[:, attack]), sizes, weights)
    outside = share_reaching(np.where(predicted_protected, np.nan, np.inf), sizes, weights)
    return np.nan_to_num([certified, accepted - certified, outside - accepted])
