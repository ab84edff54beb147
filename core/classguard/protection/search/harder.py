"""A longer search for one image: many starts at once, which share their best witness."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.norms import Norm
from classguard.attacks.pgd import random_start
from classguard.models.classifier import Classifier
from classguard.models.margins import only
from classguard.protection.search.config import CONFIG
from classguard.protection.search.nearest_step import advance
from classguard.protection.search.state import SearchState
from classguard.protection.search.witnesses import Candidates, Witnesses, confirm
from classguard.steps import Steps

STARTS = 8
SHARING = CONFIG.max_steps // 2  # steps between two exchanges of the best witness


def search_harder(
    classifier: Classifier,
    image: Tensor,
    targets: Tensor,
    norm: Norm,
    reach: float,
    random: np.random.Generator,
) -> Steps[Witnesses]:
    """The nearest witness found within `reach`, if any. `image` and `targets` have one row.

    The starts take the likeliest target classes in turn.
    """
    exact = classifier.exact()
    starts = min(STARTS, classifier.batch_size)
    images, logits, masks = (
        each.repeat_interleave(starts, 0) for each in (image, classifier.logits(image), targets)
    )
    ranked = logits[0].masked_fill(~targets[0], -torch.inf).argsort(descending=True)
    rivals = int((targets[0] & logits[0].isfinite()).sum())
    aim = only(ranked[torch.arange(starts) % rivals], classifier.classes)
    epsilons = image.new_tensor([reach])
    start = random_start(images, norm, epsilons.expand(starts), [random] * starts).clamp(0, 1)
    state = replace(SearchState.start(images, logits, masks, aim), point=start)
    state.exact_logits.fill_(torch.nan)
    for step in range(CONFIG.max_steps * (2 if starts == STARTS else 1)):
        state = advance(exact, state, norm, epsilons)
        best = state.distance.argmin().expand(starts)
        shared = {"distance": state.distance[best], "witness": state.witness[best]}
        # Sharing too early would pull every start into the first basin that one of them finds.
        state = replace(state, **shared) if (step + 1) % SHARING == 0 else state
        state = replace(state, point=torch.where(state.point.isfinite(), state.point, start))
        yield
    found = state.distance[:1].isfinite()
    offer = replace(Candidates.pending(state.witness[:1], targets), offered=found, claimed=found)
    return confirm(classifier, image, targets, norm, replace(offer, steps=state.steps[:1]))
