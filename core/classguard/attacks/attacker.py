"""Attacking a batch of images toward a goal."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from classguard.attacks.margins import any_of, only
from classguard.attacks.norms import NORMS
from classguard.attacks.pgd import pgd, random_start
from classguard.attacks.settings import Attack
from classguard.models.gradients import Loss, LossAndGrad
from classguard.steps import Steps


class Attackable(Protocol):
    classes: int

    @property
    def competing(self) -> Tensor: ...

    def differentiate(self, images: Tensor, loss: Loss, *arguments: Tensor) -> LossAndGrad: ...


def attacked(
    classifier: Attackable,
    images: Tensor,
    labels: Tensor,
    protected: Tensor,
    attacks: Sequence[Attack],
    randoms: Sequence[np.random.Generator],
    multi_label: bool = False,
) -> Steps[Tensor]:
    """Each image after its own attack. The attacks may differ in size only.

    `protected` masks the classes that the goal "hide" leaves. To a `multi_label` model, one
    protected finding is as right as another.
    """
    attack = attacks[0]
    norm = NORMS[attack.norm]
    eps = images.new_tensor([each.eps for each in attacks])
    wrong = ~only(labels, classifier.classes)
    if multi_label:
        wrong &= ~(protected & protected[labels, None])
    match attack.goal:
        case "untargeted":
            targets = wrong
        case "random":
            draws = images.new_tensor([random.random(dtype=np.float32) for random in randoms])
            targets = any_of(classifier.competing & wrong, draws)
        case "hide":
            targets = torch.tile(~protected, (len(images), 1))
    start = random_start(images, norm, eps, randoms) if attack.name == "pgd" else None
    result, _ = yield from pgd(
        classifier.differentiate, images, targets, norm, eps, attack.steps, start
    )
    return result
