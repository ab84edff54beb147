"""The paper's search (Algorithm 1), with the sign of its equation (3) corrected."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.norms import Norm
from classguard.attacks.pgd import pgd, random_start
from classguard.models.classifier import Classifier
from classguard.protection.search.witnesses import Candidates
from classguard.steps import Steps

STEPS = 30


def published_search(
    classifier: Classifier,
    images: Tensor,
    targets: Tensor,
    norm: Norm,
    eps: float,
    randoms: Sequence[np.random.Generator],
) -> Steps[Candidates]:
    """PGD toward the target set at one ε. Only its last iterate is a candidate."""
    if not len(images):
        return Candidates.pending(images, targets)
    epsilons = images.new_full((len(images),), eps)
    start = random_start(images, norm, epsilons, randoms)
    points, usable = yield from pgd(
        classifier.differentiate, images, targets, norm, epsilons, STEPS, start
    )
    every = torch.ones_like(usable)
    unknown = images.new_full(targets.shape, torch.nan)
    return Candidates(points, every, ~every, ~usable, every * STEPS, unknown)
