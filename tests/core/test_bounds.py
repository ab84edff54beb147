"""Convex bounds, against closed forms, brute force, attacks and a verification competition."""

import csv
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

import classguard
import toys
from benchmarks.competition import properties
from classguard.attacks.norms import NORMS
from classguard.bounds import propagation
from classguard.bounds.graph import Node, convolution
from classguard.bounds.propagation import BoundPropagator
from classguard.bounds.radii import Bounder
from classguard.bounds.roots import largest_epsilon
from classguard.models.cifar_resnet import CifarResNet
from classguard.models.classifier import Classifier
from classguard.protection.curves import states
from classguard.protection.rules.base import Status
from classguard.steps import finish
from loaded import needs_torchscript
from relu_networks import LAYERS, network

METHODS = ("interval", "dual", "crown")


def bounder_of(model, norm="linf", method="crown"):
    probe = toys.images(3)
    return Bounder(Classifier(model, probe), probe, norm, method)


def leads(bounder, image, eps, leader=0):
    every = torch.ones(1, bounder.output.size, dtype=torch.bool)
    claim = bounder.claims(image[None], torch.tensor([leader]), every)
    return finish(bounder.margins(claim, around := bounder.ball(claim, eps)))[0], around


@settings(max_examples=50)
@given(
    st.lists(st.sampled_from(sorted(LAYERS)), min_size=1, max_size=3),
    st.integers(0, 1000),
    st.sampled_from(METHODS),
    st.sampled_from(["linf", "l2"]),
    st.sampled_from([0.01, 0.05, 0.3]),
)
def test_no_sampled_or_attacked_point_escapes_the_bounds(names, seed, method, norm, eps):
    model, ball = network(names, seed), NORMS[norm]
    image = (1.4 * torch.rand(toys.SHAPE) - 0.2).clamp(0, 1)
    bounder = bounder_of(model, norm, method)
    least, around = leads(bounder, image, eps)
    radius, rivals = torch.full((96,), eps), torch.arange(96) % 4
    points = (image + eps * ball.ascent(torch.randn(96, *toys.SHAPE))).clamp(0, 1)
    for _ in range(15):
        logits = model(points.requires_grad_())
        assert (logits[:, :1] - logits >= least - 1e-4).all()
        at_points = BoundPropagator(points.detach(), 0, norm, "interval")
        finish(at_points.propagate(bounder.output))
        for node, (low, high) in around.ranges.items():
            values = at_points.ranges[node].low
            assert ((low - 1e-4 <= values) & (values <= high + 1e-4)).all()
        torch.testing.assert_close(values, logits, atol=1e-4, rtol=1e-4)
        (gradient,) = torch.autograd.grad((logits[range(96), rivals] - logits[:, 0]).sum(), points)
        moved = points.detach() - image + eps / 3 * ball.ascent(gradient)
        points = (image + ball.project(moved, radius)).clamp(0, 1)


def test_each_method_gives_its_papers_bound_on_one_hidden_layer():
    torch.manual_seed(0)
    model, eps = nn.Sequential(nn.Flatten(), nn.Linear(144, 30), nn.ReLU(), nn.Linear(30, 2)), 0.02
    image = toys.images(1)[0]
    first, _, last, last_bias = (each.detach() for each in model.parameters())
    centre, reach = model[:2](image[None])[0].detach(), eps * first.abs().sum(1)
    low, high, weights, bias = (
        centre - reach,
        centre + reach,
        last[0] - last[1],
        last_bias[0] - last_bias[1],
    )
    unstable = (low < 0) & (high > 0)
    chord = torch.where(unstable, high / (high - low), (low > 0).float())

    def relaxed(below):
        slope = weights * torch.where(weights > 0, below, chord)
        lifted = (weights * -low * chord)[unstable & (weights < 0)].sum()
        return slope @ centre + lifted + bias - eps * (slope @ first).abs().sum()

    expected = {
        "interval": torch.where(weights > 0, low, high).relu() @ weights + bias,
        "dual": relaxed(chord),
        "crown": relaxed((high > -low).float()),
    }
    assert expected["interval"] < min(expected["dual"], expected["crown"])
    for method, value in expected.items():
        assert leads(bounder_of(model, method=method), image, eps)[0][1] == pytest.approx(
            float(value), abs=1e-5
        )


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(sorted(LAYERS)), min_size=1, max_size=2),
    st.integers(0, 1000),
    st.sampled_from(METHODS),
    st.sampled_from(["linf", "l2"]),
)
def test_an_images_bounds_do_not_depend_on_its_batch(names, seed, method, norm):
    bounder = bounder_of(network(names, seed), norm, method)
    images, eps = torch.rand(4, *toys.SHAPE), 0.05 * torch.rand(4) ** 3
    predicted = torch.randint(4, [4])
    claims = bounder.claims(images, predicted, torch.rand(4, 4) < 0.7)
    together = finish(bounder.margins(claims, bounder.ball(claims, eps)))
    for row in torch.arange(4).split(1):
        alone = bounder.claims(images[row], predicted[row], claims.targets[row])
        margins = finish(bounder.margins(alone, bounder.ball(alone, eps[row])))
        torch.testing.assert_close(margins, together[row], atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_that_does_not_fit_is_halved_and_changes_no_radius(method, monkeypatch):
    model, images = network(["strided", "conv"], 2), toys.images(5)
    bounder, predicted = bounder_of(model, method=method), model(images).argmax(1)
    shown = images, predicted, predicted[:, None] != torch.arange(4), []
    together, plain = finish(bounder.radii(*shown)), BoundPropagator.propagate

    def cramped(ball, output):
        if len(ball.images) > 1:
            raise torch.OutOfMemoryError
        return plain(ball, output)

    monkeypatch.setattr(BoundPropagator, "propagate", cramped)
    assert bounder.batch_size > 5
    assert finish(bounder.radii(*shown)) == pytest.approx(together, rel=0.01)
    assert bounder.batch_size == 1


def test_the_memory_budget_does_not_change_a_bound(monkeypatch):
    bounder, image = bounder_of(network(["conv", "residual"], 0)), toys.images(1)[0]
    whole, _ = leads(bounder, image, 0.05)
    monkeypatch.setitem(propagation.CHUNK_BYTES, "cpu", 1)
    torch.testing.assert_close(leads(bounder, image, 0.05)[0], whole)


@settings(max_examples=60)
@given(
    *[st.tuples(*[st.integers(*span)] * 2) for span in ((4, 9), (1, 4), (0, 4))], st.integers(1, 3)
)
def test_a_convolutions_transpose_is_its_gradient(size, kernel, padding, stride):
    torch.manual_seed(0)
    weight, given = torch.randn(3, 2, *kernel), torch.randn(17, 2, *size, requires_grad=True)
    result = functional.conv2d(given, weight, None, stride, padding)
    rows = torch.randn_like(result)
    pixels, shapes = Node(given[0].numel()), (given.shape[1:], result.shape[1:])
    source, step = convolution(pixels, weight, stride, padding, shapes)
    forward, backward = given.flatten(1), step.transposed(rows.flatten(1))
    for _, gather in source.terms:
        forward, backward = gather.apply(forward), gather.transposed(backward)
    (gradient,) = torch.autograd.grad(result, given, rows)
    torch.testing.assert_close(step.apply(forward), result.flatten(1))
    torch.testing.assert_close(backward, gradient.flatten(1))


@given(st.floats(1e-5, 0.5), st.floats(1, 4), st.floats(0, 50))
def test_the_largest_size_is_found_from_below_and_listed_sizes_are_exact(root, power, steepness):
    def margin(size):
        yield
        return 1 - (size / root) ** power * np.exp(min(300, steepness * (size / root - 1) / 10))

    def largest(*given):
        failures = []

        def margin_at(size):
            assert size < min(failures, default=2)  # or the bounds of a failure would not hold
            failures.extend([size] * (size >= root))
            return margin(size)

        return finish(largest_epsilon(margin_at, 1, *given))

    assert 0.97 * root <= largest([]) < root
    assert largest([0.999 * root]) >= 0.999 * root
    for error in (0.4, 2.5):  # a wrong estimate only costs tries
        assert 0.97 * root <= largest([], lambda size, by=error: margin(size / by)) < root


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("protect", [None, [0, 1]])
def test_on_a_linear_model_the_bracket_closes_on_the_distance(norm, method, protect):
    model, x = toys.linear(4 if protect is None else 3), toys.images(12)
    result = classguard.bound(model, x, norm=norm, method=method, protect=protect)
    outside = ~np.isin(result.predictions(), protect or [])
    true = toys.boundary_distances(model, x, norm).min(1)[outside]
    radii, distances = result.radii()[outside], result.distances()[outside]
    assert outside.any()
    assert ((0.97 * true <= radii) & (radii < true) & (true <= distances)).all()
    assert np.isnan(result.radii()[~outside]).all()


def test_the_radius_is_to_the_protected_class_and_not_to_the_nearest():
    model, x = toys.linear(), toys.images(30)
    result = classguard.bound(model, x, protect=3)
    planes, outside = toys.boundary_distances(model, x, "linf"), result.predictions() != 3
    assert result.radii()[outside] == pytest.approx(planes[outside, 3], rel=0.03)


@pytest.mark.parametrize("classes", [2, 4])
def test_an_operating_point_is_respected(classes):
    result = classguard.bound(toys.linear(classes), toys.images(100), protect=0, threshold=0.3)
    ratio = (result.radii() / result.distances().clip(1e-9))[np.isfinite(result.radii())]
    assert len(ratio) > 3
    assert (0.95 if classes == 2 else 0) < ratio.min() <= ratio.max() < 1


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "end", [nn.Softmax(1), nn.LogSoftmax(1), pytest.param("script", marks=needs_torchscript)]
)
def test_a_final_softmax_or_torchscript_changes_no_radius(end):
    model, x = network(["conv"], 0), toys.images(3)
    other = torch.jit.trace(model, x) if end == "script" else nn.Sequential(model, end)
    assert classguard.bound(other, x).radii() == pytest.approx(
        classguard.bound(model, x).radii(), rel=1e-3
    )


@pytest.mark.parametrize("bias", [True, False])
def test_a_linear_layer_that_the_device_does_not_break_up_is_covered(bias):
    class AsOnMps(nn.Linear):
        def forward(self, x):
            with torch._C._AutoDispatchBelowAutograd() if x.is_leaf else nullcontext():
                return super().forward(x)

    model, x = toys.linear(), toys.images(4)
    model[1], weights = AsOnMps(144, 4, bias), model[1].state_dict()
    model[1].load_state_dict(weights, strict=False)
    true = toys.boundary_distances(model, x, "l2").min(1)
    radii = classguard.bound(model, x, norm="l2", force=True).radii()
    assert radii == pytest.approx(true, rel=0.02)


def test_a_single_sigmoid_output_is_two_classes():
    model, x = nn.Sequential(*toys.linear(1), nn.Sigmoid()), toys.images(6)
    true = model[:2](x).abs()[:, 0] / model[1].weight.norm()
    assert classguard.bound(model, x, norm="l2").radii() == pytest.approx(
        true.detach().numpy(), rel=0.03
    )


class InPlace(nn.Module):
    def forward(self, x):
        total = torch.zeros(x.shape)
        total += x
        return total


def test_a_sum_into_a_constant_changes_no_radius():
    model, x = toys.linear(), toys.images(3)
    assert classguard.bound(nn.Sequential(InPlace(), model), x).radii() == pytest.approx(
        classguard.bound(model, x).radii(), rel=1e-3
    )


class Odd(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def forward(self, x):
        match self.kind:
            case "square":
                return x * x
            case "round":
                return (x * 8).long() / 8
            case "branch":
                return x if x.sum() > -1e9 else -x
            case "view":
                x = x.clone()
                x[:, 0].relu_()
                return x
            case "numpy":
                return x + torch.from_numpy(np.sin(9 * x.detach().numpy()))


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        (nn.GELU(), r"gelu in the layer '1' \(GELU\)"),
        (nn.Sigmoid(), r"'1' \(Sigmoid\)"),
        (nn.Softmax(1), r"'1' \(Softmax\)"),
        (nn.GroupNorm(1, 3), "GroupNorm"),
        (Odd("square"), "mul in the layer '1'"),
        (Odd("round"), "the layer '1'"),
        (Odd("branch"), "branches on the image"),
        (Odd("view"), "through a view"),
        (Odd("numpy"), "other logits"),
    ],
)
def test_a_layer_that_is_not_covered_is_refused_by_name(layer, named):
    model = nn.Sequential(nn.Conv2d(3, 3, 1), layer, *toys.linear())
    with pytest.raises(classguard.InputError, match=f"{named}.*smoothing"):
        classguard.bound(model, toys.images(4))


def test_a_network_that_is_too_deep_is_said_to_be_so_before_the_run():
    torch.manual_seed(0)
    deep = CifarResNet(20)
    for _ in range(20):
        deep(toys.images(50))
    assert "too deep" in repr(classguard.check(deep.eval(), toys.images(8), method="crown"))
    assert "too deep" not in repr(
        classguard.check(toys.convolutional(), toys.images(8), method="crown")
    )


@pytest.mark.parametrize(("side", "level"), [(8, "warning"), (16, "stop")])
def test_hopeless_bounds_stop_a_run_only_if_they_are_also_slow(side, level):
    """A ResNet-20 has 184 ReLU neurons for each pixel: 12,000 at 8×8, and 47,000 at 16×16."""
    torch.manual_seed(0)
    deep, images = CifarResNet(20), torch.rand(50, 3, side, side)
    for _ in range(20):
        deep(images)
    check = classguard.check(deep.eval(), images[:8], method="crown")
    assert [each.level for each in check.findings if "too deep" in str(each)] == [level]
    assert str(check.forecast).endswith("plus the time for certificates")


def test_the_three_states_and_the_strict_rule_follow_from_the_bracket(tmp_path):
    model = network(["conv"], 1)
    with torch.no_grad():  # so that every class occurs
        model[-1].bias -= model(toys.images(40)).mean(0)
    epsilons = "0.05/255,0.5/255,4/255"
    result = classguard.bound(model, toys.labelled(model), epsilons, protect=0, method="interval")
    radii, distances, rule = result.radii(), result.distances(), result.info.rule
    for eps in result.info.settings.epsilons:
        row, certified, rejected = (
            result.metrics(eps),
            radii >= eps,
            (distances > 0) & (distances <= eps),
        )
        unproved = ~certified & (distances > eps)
        expected = [certified.mean(), unproved.mean(), rejected.mean()]
        assert [row.certified_rate, row.unproved_rate, row.rejection_rate] == pytest.approx(
            expected
        )
        assert states(result.records, rule, 0)[:, rule.scale.steps() == eps][:, 0] == pytest.approx(
            expected
        )
        assert result.rejected(eps, rule="strict").tolist() == (rejected | unproved).tolist()
    assert result.metrics("0.05/255").certified_rate > 0 < result.metrics("0.5/255").unproved_rate
    result.export(metrics=tmp_path / "m.csv", samples=tmp_path / "s.csv", rule="strict")
    with (tmp_path / "m.csv").open() as metrics, (tmp_path / "s.csv").open() as samples:
        assert (
            float(list(csv.DictReader(metrics))[-1]["rejection_rate"])
            == (rejected | unproved).mean()
        )
        exported = [float(row["radius"] or "nan") for row in csv.DictReader(samples)]
    np.testing.assert_array_equal(exported, radii)


def test_a_witness_within_a_certified_radius_is_an_error(monkeypatch, caplog):
    monkeypatch.setattr("classguard.bounds.radii.largest_epsilon", lambda *_: (yield) or 0.9)
    result = classguard.bound(toys.linear(), toys.images(4))
    assert "Error: a witness lies within the certified radius" in caplog.text
    assert "Error: a witness" in repr(result)
    for rule in map(result.info.build_rule, ("search", "strict")):
        assert Status.CERTIFIED not in rule.decide(result.records, 1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_no_property_with_a_counterexample_is_certified(reference, method):
    proved = {"sat": [], "unsat": []}
    for each in *properties(reference, verdict="sat"), *properties(reference, "mnistfc", "unsat"):
        data = each.image[None], [each.label]
        result = classguard.bound(each.model, data, each.eps, method=method, **each.normalisation)
        proved[each.verdict].append(result.certified_accuracy(each.eps))
    assert proved["sat"] == [0] * 15
    assert method == "interval" or sum(proved["unsat"]) >= 5


@pytest.mark.parametrize(
    "model", ["vnncomp2021/cifar10_resnet/nets/resnet_2b.onnx", "models/wk_cifar_small_8px.pth"]
)
def test_published_networks_have_no_witness_within_a_certified_radius(reference, model):
    result = classguard.bound(reference / model, reference / "cifar10/test.npz", limit=24)
    both = np.isfinite(result.radii()) & np.isfinite(result.distances())
    ratio = result.radii()[both] / result.distances()[both]
    assert both.sum() > 12
    assert 0 < ratio.min() <= ratio.max() < 1
