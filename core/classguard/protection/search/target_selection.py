"""Choosing the target class with which a search opens."""

import torch
from torch import Tensor

from classguard.attacks.norms import Norm
from classguard.models.classifier import Classifier
from classguard.models.margins import only, tempered_margin
from classguard.protection.search.config import CONFIG
from classguard.steps import Steps


def nearest_class(
    classifier: Classifier, images: Tensor, logits: Tensor, targets: Tensor, norm: Norm
) -> Steps[Tensor]:
    """The mask of the target class whose decision boundary is nearest by DeepFool's estimate.

    That need not be the likeliest one, whose logit may have a small gradient. Where there is a
    choice, each contender costs one gradient.
    """
    trailing = (logits.amax(1, keepdim=True) - logits).masked_fill(~targets, torch.inf)
    deficits, classes = trailing.topk(min(CONFIG.contenders, classifier.classes), largest=False)
    contends = deficits <= CONFIG.contender_deficit * deficits[:, :1]
    contends[:, 0] = contends[:, 1]
    estimates = torch.full_like(deficits, torch.inf)
    for rank, rows in enumerate(contends.T):
        if rows.any():
            aim = only(classes[rows, rank], classifier.classes)
            cold = torch.full_like(deficits[rows, 0], CONFIG.contender_temperature)
            *_, gradient = classifier.differentiate(
                images[rows], tempered_margin, aim, targets[rows], cold
            )
            estimates[rows, rank] = deficits[rows, rank] / norm.dual(gradient)
            yield
    chosen = classes.gather(1, estimates.nan_to_num(torch.inf).argmin(1, keepdim=True))
    return only(chosen[:, 0], classifier.classes)
