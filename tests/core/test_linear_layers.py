"""Linear layers through oneDNN give what PyTorch's own do."""

import pytest
import torch
from torch import nn

import toys
from classguard.models import linear_layers
from classguard.models.batching import vectorised
from classguard.models.gradients import differentiate
from classguard.models.jumps import JumpWatch
from classguard.models.outputs import Logits

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.fixture
def models(monkeypatch):
    """Plain and rerouted, and a list with an entry for each product that oneDNN has made."""
    monkeypatch.setattr(linear_layers, "_mkl_is_slow", lambda: True)
    monkeypatch.setattr(linear_layers, "LEAST_WEIGHTS", 1)
    monkeypatch.setattr(linear_layers, "LEAST_PRODUCTS", 1)
    own, made = linear_layers._product, []
    monkeypatch.setattr(linear_layers, "_product", lambda *all_: made.append(1) or own(*all_))
    torch.manual_seed(0)
    layers = nn.Linear(8, 5), nn.ELU(inplace=True), nn.Flatten(), nn.Linear(90, 4, bias=False)
    plain = Logits(nn.Sequential(*layers).requires_grad_(False), toys.images(2))
    return plain, linear_layers.with_fast_linear(plain), made


@pytest.mark.parametrize("mapped", [False, True])
def test_logits_and_gradients_are_those_of_the_plain_model(models, mapped):
    plain, fast, made = models
    forward = (lambda x: vectorised(1, fast, x)) if mapped else fast
    wanted, got = (
        differentiate(each, toys.images(3), lambda logits: logits[:, 0] - logits[:, 1])
        for each in (plain, forward)
    )
    torch.testing.assert_close(got, wanted)
    assert len(made) == (0 if mapped else 4)  # two layers, each way; vmap cannot take them


def test_trainable_weights_and_autocast_are_left_to_pytorch(models):
    plain, fast, made = models
    with torch.autocast("cpu", torch.bfloat16):
        assert fast.module(toys.images(3)).dtype == torch.bfloat16
    fast.requires_grad_()(toys.images(3)).sum().backward()
    assert all(each.grad is not None for each in plain.parameters())
    assert not made


def test_a_rerouted_layer_is_not_taken_for_a_jump(models):
    _, fast, made = models
    images = toys.images(3)
    with JumpWatch() as watch:
        fast(images)
    assert made
    assert not watch.seen
