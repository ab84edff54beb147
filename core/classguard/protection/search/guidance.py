"""Choosing what guides the search of a model: its gradients, a substitute, or its outputs alone."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.norms import NORMS
from classguard.errors import is_out_of_memory
from classguard.models.classifier import Classifier
from classguard.models.gradient_check import SMALL, GradientError, gradient_error
from classguard.models.margins import hard_margin
from classguard.models.settings import Guidance
from classguard.protection.search.masked import Threat
from classguard.steps import finish

RADIUS, EFFORT = 8 / 255, 1 / 6  # of the trial attacks
IMAGES = 4  # or one, if they are large
LEAD = 1.1  # how much further than an earlier candidate a later one must get


def choose_guidance(classifier: Classifier, images: Tensor) -> Guidance:
    """Gradients that fail their test give way to whatever gets furthest in a short attack."""
    if not classifier.gradient_fault:
        error = own_gradient_error(classifier, images)
        if not (error.misleading or error.vanishes):
            return "own"
    images = images[: IMAGES if images[0].numel() <= SMALL else 1]
    logits = classifier.logits(images)
    # The least likely class is put out of reach, so that no attack ends early.
    finite = logits.nan_to_num(0, 0, 0)
    least = finite.mean(0).masked_fill(~classifier.competing, torch.inf).argmin()
    target = classifier.mask([int(least)])
    levels = 100 * (finite.max() - finite.min()) * target
    distant = classifier.with_head(replace(classifier.head, levels=levels))
    chosen: Guidance = "outputs"
    furthest = 0.0
    candidates: tuple[Guidance, ...] = "straight-through", "approximate", "outputs"
    for guidance in candidates:
        if guidance == "outputs" and not furthest:  # it is the last resort, and has no rival
            break
        gain = _gain(distant.guided_by(guidance), images, logits - levels, target)
        if gain > LEAD * furthest:
            chosen, furthest = guidance, gain
    return chosen


def own_gradient_error(classifier: Classifier, images: Tensor) -> GradientError:
    return gradient_error(classifier.for_samples().logits, classifier.exact().differentiate, images)


def _gain(classifier: Classifier, images: Tensor, logits: Tensor, target: Tensor) -> float:
    """How far an attack raises the target's margin. It is 0 if there is no such gradient."""
    radius, targets = images.new_full([len(images)], RADIUS), target.expand_as(logits)
    randoms = [np.random.default_rng(0) for _ in images]
    threat = Threat(classifier, images, logits, targets, NORMS["linf"], radius, randoms)
    try:
        best, _ = finish(threat.attack(EFFORT))
    except Exception as error:  # the model's own code may refuse a gradient in any way
        if is_out_of_memory(error):
            raise
        return 0
    gains = hard_margin(best.logits, targets) - hard_margin(logits, targets)
    return float(gains.nan_to_num(0, 0, 0).mean())
