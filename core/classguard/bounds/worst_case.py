"""Differentiable bounds for a whole batch, for certified training (IBP and CROWN-IBP)."""

import torch
from torch import Tensor

from classguard.bounds.propagation import BoundPropagator
from classguard.bounds.settings import Method
from classguard.bounds.tracing import trace
from classguard.models.outputs import Logits
from classguard.steps import finish


def margin_lower_bounds(
    model: Logits, images: Tensor, labels: Tensor, eps: float, method: Method
) -> Tensor:
    """Images × classes: a lower bound on the label's logit minus each class's, within ε in ℓ∞.

    Hidden neurons get IBP bounds whatever the method (Zhang et al. 2020, arXiv:1906.06316).
    """
    output = trace(model, images[0], torch.is_grad_enabled())
    units = torch.eye(output.size, device=images.device)
    balls = BoundPropagator(images, eps, "linf", method)
    finish(balls.propagate(output))
    owners = torch.arange(len(images), device=images.device)
    return balls.bounds(output, owners, units[labels, None] - units).low
