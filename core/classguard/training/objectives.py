"""What training minimises. Each objective gives the mean loss of one batch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from classguard.attacks.margins import any_of, only
from classguard.attacks.norms import NORMS, per_image
from classguard.attacks.pgd import pgd
from classguard.models.gradients import differentiate
from classguard.steps import finish

Objective = Callable[[nn.Module, Tensor, Tensor], Tensor]


def standard(module: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(module(images), labels)


def adversarial(classes: int, eps: float, steps: int = 10) -> Objective:
    """Cross-entropy on ℓ∞ PGD images only, each pushed toward a random wrong class.

    Each image gets its own size, uniform in (0, ε), so that small attacks are learnt as well.
    """

    def objective(module: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
        scales, draws = torch.rand(2, len(images), device=images.device)
        sizes, targets = eps * scales, any_of(~only(labels, classes), draws)
        start = images + per_image(sizes, images) * (2 * torch.rand_like(images) - 1)
        module.eval()  # the attack's passes must not move the batch-norm statistics
        slope = partial(differentiate, module)
        attacked, _ = finish(pgd(slope, images, targets, NORMS["linf"], sizes, steps, start))
        return standard(module.train(), attacked, labels)

    return objective
