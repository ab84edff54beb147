"""Scores that stay within [0, 1]: small logits, or probabilities made by hand."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import toys
from classguard.models.outputs import Logits

WEIGHT = torch.tensor([[0.4, -0.05, 0, 0], [0, 0, -0.05, 0.4]])
BIAS = torch.tensor([0.1, 0.5])
PAIRS = torch.tensor([[0.5, 0.5, 0, 0], [0, 0, 0, 1]])


class Ending(nn.Module):
    def __init__(self, end):
        super().__init__()
        self.features, self.end = toys.linear(), end

    def forward(self, images):
        return self.end((1 + self.features(images).tanh()) / 2)


@pytest.mark.parametrize(
    ("end", "activation"),
    [
        (lambda x: functional.linear(x, WEIGHT, BIAS), None),
        (lambda x: x @ WEIGHT.T + BIAS, None),
        (
            lambda x: torch.conv2d(x[..., None, None], WEIGHT[..., None, None], BIAS).flatten(1),
            None,
        ),
        (lambda x: x, "sigmoid"),
        (lambda x: x @ PAIRS.T, "sigmoid"),
        (lambda x: functional.linear(x[:, :1], -torch.ones(1, 1), torch.ones(1)), "sigmoid"),
        (lambda x: functional.linear(x, WEIGHT, BIAS).clamp_(0, 1), "sigmoid"),
        (lambda x: 1 / (1 + functional.linear(x, 9 * WEIGHT, BIAS).exp()), "sigmoid"),
    ],
)
def test_scores_straight_from_a_linear_layer_are_logits(end, activation):
    model = Logits(Ending(end), toys.images(2))
    assert model.activation == activation
    if activation is None:
        assert torch.equal(model(toys.images(5)), Ending(end)(toys.images(5)))
