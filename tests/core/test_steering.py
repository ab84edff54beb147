"""The faster ways of steering a search change no verdict."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

import classguard
import toys
from classguard.attacks.norms import NORMS
from classguard.models import devices
from classguard.models.classifier import Classifier
from classguard.models.mixing import MixedPrecision
from classguard.protection.search.nearest import NearestSearch
from classguard.steps import finish

SIZES = [0.002, 0.01, 0.1]


def layered():
    """The linear model, behind layers that change nothing unless they round."""
    layers = [nn.Conv2d(3, 3, 1, bias=False) for _ in range(2)]
    for layer in layers:
        nn.init.dirac_(layer.weight)
    return nn.Sequential(*layers, toys.linear(2))


def test_steered_in_bfloat16_distances_stay_near_the_closed_form_and_witnesses_are_real():
    x = toys.images(200)
    assert Classifier(layered(), x[:2], precision="bfloat16").low_precision
    result = classguard.protect(layered(), x, 0, eps=SIZES, precision="bfloat16")
    outside = result.predictions() != 0
    ratio = (
        result.distances()[outside] / toys.boundary_distances(toys.linear(2), x, "linf")[outside, 0]
    )
    assert 1 <= ratio.min() <= ratio.max() <= 1.05
    assert result.metrics(SIZES[0]).inconclusive == 0


def test_an_image_on_which_the_surrogate_is_wrong_is_searched_again_in_float32():
    x = toys.images(30)
    classifier = Classifier(toys.linear(2), x[:2])
    classifier._surrogate, classifier.margin_error = lambda images: 3 * classifier.model(images), 0
    outside = classifier.logits(x).argmax(1) != 0
    logits, targets = (
        classifier.logits(x[outside]),
        classifier.mask([0]).expand(int(outside.sum()), -1),
    )
    search = NearestSearch(classifier, NORMS["linf"], SIZES)
    found = finish(search.alone(x[outside], logits, targets))
    exact = toys.boundary_distances(toys.linear(2), x[outside], "linf")[:, 0]
    assert found.distance == pytest.approx(exact, rel=0.02)
    assert not found.failed.any()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_every_witness_has_had_one_verdict_and_the_last_point_no_gradient(precision, monkeypatch):
    x = toys.images(60)
    classifier = Classifier(layered(), x[:2], None, precision)
    x = x[classifier.logits(x).argmax(1) != 0]
    shown = x, classifier.logits(x), classifier.mask([0]).expand(len(x), -1)
    given = {"logits": [], "differentiate": []}
    for name, seen in given.items():
        own = getattr(classifier, name)
        monkeypatch.setattr(classifier, name, lambda *a, f=own, s=seen: s.append(a[0]) or f(*a))
    found = finish(NearestSearch(classifier, NORMS["linf"], SIZES).alone(*shown))
    verdicts, gradients = (
        (found.points[:, None] == torch.cat(seen)).flatten(2).all(2).sum(1)
        for seen in given.values()
    )
    assert verdicts.tolist() == [1] * len(x)
    assert (gradients == 0).float().mean() > 0.5
    torch.testing.assert_close(found.logits, layered()(found.points).detach())


@pytest.mark.parametrize("shape", [{}, {"groups": 3, "stride": 2}])
def test_the_surrogate_feels_a_change_that_bfloat16_would_round_away(shape):
    first = nn.Conv2d(3, 3, 1, **shape)
    model = nn.Sequential(first, nn.Conv2d(3, 3, 1, bias=False), nn.Conv2d(3, 3, 1, bias=False))
    for layer in model:
        nn.init.dirac_(layer.weight, layer.groups)
    nn.init.constant_(first.bias, -0.5)
    grey = torch.full_like(toys.images(1), 0.5)
    assert (grey + 1e-4).bfloat16().equal(grey.bfloat16())
    assert MixedPrecision(model, grey)(grey + 1e-4).detach().numpy() == pytest.approx(
        1e-4, rel=0.01
    )


class Waits(TorchDispatchMode):
    """Counts the operations whose result, or its shape, the host must read from a GPU."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        name = func.__name__.partition(".")[0]
        masks = name.startswith("index") and isinstance(args[1], list)
        masks = masks and any(each is not None and each.dtype == torch.bool for each in args[1])
        self.count += masks or name in ("_local_scalar_dense", "nonzero", "masked_select", "equal")
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_at_a_gpus_pace_the_search_reads_every_fourth_step_and_finds_the_same(
    precision, monkeypatch
):
    x = toys.images(120)
    classifier = Classifier(layered(), x[:2], 16, precision)
    x = x[classifier.logits(x).argmax(1) != 0]
    shown = x, classifier.logits(x), classifier.mask([0]).expand(len(x), -1)
    expected = finish(NearestSearch(classifier, NORMS["linf"], SIZES).alone(*shown))
    monkeypatch.setattr(devices, "steps_unwatched", lambda _device: 4)
    search, waited = NearestSearch(classifier, NORMS["linf"], SIZES), []
    candidates = finish(search.submit(*shown))
    while not candidates.complete:
        with Waits() as waits:
            search.step()
        waited.append(waits.count > 0)
    assert waited == [False, False, False, True] * (len(waited) // 4)
    found = finish(search.confirm(*shown, candidates))
    np.testing.assert_allclose(found.distance, expected.distance, rtol=1e-3)
    assert np.mean(found.steps == expected.steps) > 0.9


def test_a_cpu_takes_few_sizes_of_batch_and_at_least_two_thirds_of_what_is_wanted():
    sizes = {wanted: devices.usual_batch(wanted, torch.device("cpu")) for wanted in range(1, 129)}
    assert set(sizes.values()) == {*range(1, 9), 12, 16, 24, 32, 48, 64, 96, 128}
    assert all(2 * wanted / 3 < size <= wanted for wanted, size in sizes.items())
    assert devices.usual_batch(95, torch.device("cuda")) == 95


def test_logits_are_kept_when_a_model_reuses_its_output():
    class Reusing(torch.nn.Module):
        def forward(self, x):
            return buffer[: len(x)].copy_(linear(x))

    buffer, linear, x = torch.zeros(8, 4), toys.linear().requires_grad_(False), toys.images(8)
    classifier = Classifier(Reusing(), x[:2], batch_size=8)
    first, _ = classifier.logits(x[:4]), classifier.logits(x[4:])
    torch.testing.assert_close(first, linear(x[:4]))


class Launches(TorchDispatchMode):
    """Counts the operators that a GPU would have to launch. A view is none."""

    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.count += not func.is_view
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(("precision", "most"), [("float32", 145), ("bfloat16", 170)])
def test_at_a_gpus_pace_a_step_launches_few_operators_beside_the_models(
    precision, most, monkeypatch
):
    """ResNet-20's gradient is about 120, so the search must not need many more."""
    monkeypatch.setattr(devices, "steps_unwatched", lambda _device: 4)
    x = toys.images(20)
    classifier = Classifier(layered(), x[:2], None, precision)
    x = x[classifier.logits(x).argmax(1) != 0][:8]
    search = NearestSearch(classifier, NORMS["linf"], SIZES)
    finish(search.submit(x, classifier.logits(x), classifier.mask([0]).expand(len(x), -1)))
    with Launches() as model:
        classifier.differentiate(x, lambda logits: logits[:, 0])
    with Launches() as step:
        assert search.step() == len(x)
    assert step.count - model.count <= most
