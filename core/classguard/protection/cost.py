"""The worst point of each ε ball, from which the paper's cost of a rejection follows."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from classguard.attacks.norms import Norm
from classguard.attacks.pgd import pgd
from classguard.models.classifier import Classifier
from classguard.models.margins import target_probability
from classguard.protection.search.witnesses import Witnesses
from classguard.steps import Steps

ROUNDS = (3, 15)  # PGD steps; the short round already takes most costs to 0


def worst_probabilities(
    classifier: Classifier,
    images: Tensor,
    logits: Tensor,
    targets: Tensor,
    norm: Norm,
    epsilons: Sequence[float],
    witnesses: Witnesses,
) -> Steps[NDArray[np.float64]]:
    """The highest η found in each ball that holds the witness, images × ε; NaN in the others.

    A ball contains the smaller ones, so each ascent goes on from the last. It ends once η has
    risen by ½, where the cost is 0 whatever lies beyond.
    """
    enough = target_probability(logits, targets) + 0.5
    points, highest = witnesses.points.clone(), target_probability(witnesses.logits, targets)
    worst = np.full((len(images), len(epsilons)), np.nan)
    for column, eps in enumerate(epsilons):
        within = witnesses.distance <= eps
        for steps in ROUNDS:
            (rows,) = torch.where(torch.tensor(within, device=images.device) & (highest < enough))
            if not len(rows):
                break
            radius, masks = images.new_full(rows.shape, eps), targets[rows]
            ascended, _ = yield from pgd(
                classifier.differentiate, images[rows], masks, norm, radius, steps, points[rows]
            )
            reached = target_probability(classifier.logits(ascended), masks)
            better = reached > highest[rows]
            points[rows[better]], highest[rows[better]] = ascended[better], reached[better]
        worst[within, column] = highest.cpu().numpy()[within]
    return worst
