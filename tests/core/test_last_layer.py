"""Scores that stay within [0, 1]: small logits, or probabilities made by hand."""

import pytest
import torch
from torch import nn
from torch.nn import functional

import classguard
import toys
from classguard.guard.file import read_guard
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


@pytest.mark.parametrize(
    ("end", "logits_of"),
    [
        (lambda x: x, lambda scores: scores),
        (lambda x: x.softmax(1)[:, :3], lambda scores: scores),
        (lambda x: x / x.sum(1, True), torch.log),
        (lambda x: x.sigmoid(), torch.logit),
    ],
)
def test_a_format_1_guard_keeps_the_probabilities_that_it_was_calibrated_on(
    end, logits_of, tmp_path
):
    model = Ending(end)
    images, labels = toys.labelled(model, 40)
    settings = {"search": "none", "multi_label": False, "force": True}
    classguard.protect(model, (images, labels), 0, **settings).calibrate(tmp_path / "g", review=0.5)
    stored = read_guard(tmp_path / "g")
    info = stored.info.model_copy(update={"search_version": None, "behaviour": None})
    found = classguard.Guard(stored.model_copy(update={"info": info}), model)(images)
    expected = logits_of(model(images).detach()).softmax(1)[:, 0]
    assert found.probability == pytest.approx(expected.numpy(), abs=1e-5)
