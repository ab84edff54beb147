"""α-CROWN and branch and bound, against exact mixed-integer programmes and a competition."""

import json
from contextlib import closing
from itertools import count

import click
import numpy as np
import pytest
import scipy
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import classguard
import toys
from benchmarks.competition import properties
from classguard.attacks.norms import NORMS
from classguard.bounds.graph import LinearMap
from classguard.bounds.radii import Bounder
from classguard.bounds.subproblems import MarginBounder
from classguard.cli.watching import show
from classguard.models.classifier import Classifier
from classguard.protection.proofs import prove
from classguard.protection.rules.base import Status
from classguard.runs.events import Recorded
from classguard.runs.settings import RunSettings, SetupSettings
from classguard.runs.setup.assembly import set_up
from classguard.runs.store.runfile import RunFile
from classguard.steps import finish
from relu_networks import CLASSES, LAYERS, SHAPE, network, perceptron


def exact_distance(model, image, targets, lead=0.0):
    """The ℓ∞ distance to where a target has this `lead`, by a big-M mixed-integer programme."""
    *hidden, last = (
        (layer.weight.detach().double().numpy(), layer.bias.detach().double().numpy())
        for layer in model[1::2]
    )
    neurons = sum(len(bias) for _, bias in hidden)
    variables = np.eye(5 + 2 * neurons)  # the distance, the pixels, the ReLUs, whether each is on
    distance, values, pixels = variables[:1], variables[1:5], image.flatten().numpy()
    at_most = [(values - distance, pixels), (-values - distance, -pixels)]
    big, done = np.ones(4), 5
    for weight, bias in hidden:
        relu, on = (variables[done + skip :][: len(bias)] for skip in (0, neurons))
        given, big = weight @ values, np.abs(weight) @ big + np.abs(bias)
        at_most += [(given - relu, -bias), (relu - big[:, None] * on, 0 * bias)]
        at_most += [(relu - given + big[:, None] * on, bias + big)]
        values, done = relu, done + len(bias)
    is_switch = np.arange(len(variables)) >= 5 + neurons
    box = scipy.optimize.Bounds(0, np.where(is_switch | (np.arange(len(variables)) < 5), 1, np.inf))
    (weight, bias), distances = last, []
    for target in np.flatnonzero(targets):
        leads = (weight - weight[target])[~targets] @ values, (bias[target] - bias - lead)[~targets]
        matrix, limits = map(np.concatenate, zip(*at_most, leads, strict=True))
        found = scipy.optimize.milp(
            distance[0],
            integrality=is_switch,
            bounds=box,
            constraints=scipy.optimize.LinearConstraint(matrix, ub=limits),
        )
        assert found.status in (0, 2)  # solved, or infeasible
        distances.append(found.fun if found.success else np.inf)
    return min(distances)


def problem(widths, seed, protect, norm="linf", method="branch"):
    model, image = perceptron(widths, seed)
    predicted = int(model(image[None]).argmax())
    rank = model(image[None])[0].argsort(descending=True)
    targets = torch.isin(torch.arange(CLASSES), rank[protect] if protect else rank[1:])
    probe = image[None].repeat(3, 1, 1, 1)
    return (
        model,
        Bounder(Classifier(model, probe), probe, norm, method),
        (image, predicted, targets),
    )


def as_batch(image, predicted, targets):
    return image[None], torch.tensor([predicted]), targets[None]


def radius_of(bounder, shown, listed=()):
    return finish(bounder.radii(*as_batch(*shown), listed))[0]


def in_steps(bounder, shown, epsilons, steps=20_000):
    """A budget of steps and not of time, so that the load on the machine changes nothing."""
    return finish(prove(bounder, *shown, epsilons, steps, count().__next__))


NETWORKS = (
    st.lists(st.integers(3, 5), min_size=1, max_size=3),
    st.integers(0, 10**6),
    st.sampled_from([None, [1], [2], [2, 3]]),  # the protected classes, by their rank
)


@settings(max_examples=20)
@given(*NETWORKS)
def test_branching_agrees_with_a_mixed_integer_programme(widths, seed, protect):
    model, bounder, shown = problem(widths, seed, protect)
    image, _, targets = shown
    near, far = (exact_distance(model, image, targets.numpy(), lead) for lead in (-2e-3, 2e-3))
    assume(near > 1e-3)
    proof = in_steps(bounder, shown, [min(near, 1), far] if far < 1 else [min(near, 1)])
    assert proof.radius == min(near, 1)
    if far < 1:
        point = proof.witness.points
        assert targets[model(point).argmax()]
        assert near < (point - image).abs().max() <= far
        assert 0 <= point.min() <= point.max() <= 1


@settings(max_examples=6)
@given(*NETWORKS)
def test_alpha_crown_lies_between_crown_and_the_exact_distance(widths, seed, protect):
    model, bounder, shown = problem(widths, seed, protect, method="alpha-crown")
    plain = radius_of(problem(widths, seed, protect, method="crown")[1], shown)
    assume(plain > 0)
    radius = radius_of(bounder, shown, [plain])
    assert plain <= radius < exact_distance(model, shown[0], shown[2].numpy())


def test_alpha_crown_nearly_closes_the_gap_to_the_linear_programme():
    """With one hidden layer, the best slopes give the optimum of the triangle relaxation."""
    model, bounder, (image, predicted, targets) = problem([30], 0, None)
    first, bias, last, last_bias = (each.detach().double().numpy() for each in model.parameters())
    eps, pixels = 0.2, image.flatten().numpy()
    box = np.c_[pixels - eps, pixels + eps].clip(0, 1)
    centre, reach = first @ box.mean(1) + bias, np.abs(first) @ (box[:, 1] - box.mean(1))
    low, high = (centre - reach).clip(max=0), (centre + reach).clip(0)
    chord, each = high / (high - low), np.eye(30)
    best = [
        scipy.optimize.linprog(
            np.r_[np.zeros(4), last[predicted] - last[target]],
            np.block([[first, -each], [-chord[:, None] * first, each]]),
            np.r_[-bias, chord * (bias - low)],
            bounds=[*box, *[(0, None)] * 30],
        ).fun
        + last_bias[predicted]
        - last_bias[target]
        for target in np.flatnonzero(targets)
    ]
    claim = bounder.claims(*as_batch(image, predicted, targets))
    crown = finish(bounder.margins(claim, ball := bounder.ball(claim, eps)))
    alpha = finish(MarginBounder(ball, bounder.output, claim).roots(crown, np.inf)).bound
    before, after = best - crown[0, targets].numpy(), best - alpha.numpy()
    assert after.min() > -1e-5
    assert after.sum() < 0.2 * before.sum()


@settings(max_examples=12)
@given(
    st.lists(st.sampled_from(sorted(LAYERS)), min_size=1, max_size=2),
    st.integers(0, 1000),
    st.sampled_from(["linf", "l2"]),
)
def test_no_layer_lets_branching_certify_a_ball_that_holds_a_witness(names, seed, norm):
    """The last bias is set so that an attacked point is a witness, by a hair."""
    model, image, ball = network(names, seed), toys.images(1), NORMS[norm]
    eps, point = torch.tensor([0.05 if norm == "linf" else 0.5]), image
    for _ in range(10):
        logits = model(point := point.clone().requires_grad_())
        (gradient,) = torch.autograd.grad(logits[0, 1] - logits[0, 0], point)
        point = image + ball.project(point.detach() - image + eps * ball.ascent(gradient), eps)
    with torch.no_grad():
        model[-1].bias += torch.tensor([0, 1e-6, -1, -1]) - model(point := point.clamp(0, 1))[0]
    assume(model(image).argmax() == 0)
    bounder = Bounder(Classifier(model, image), image, norm, "branch")
    shown = image[0], 0, torch.arange(4) == 1
    assert np.isnan(in_steps(bounder, shown, [1.0001 * float(eps)], 120).radius)


@pytest.mark.parametrize("seed", range(2))
def test_in_l2_branching_closes_in_on_the_distance_that_sampling_finds(seed):
    model, bounder, shown = problem([5, 4], seed, None, "l2")
    nearest, spread = None, 1.0
    for _ in range(12):  # a shrinking cloud around the nearest witness so far
        cloud = torch.rand(20_000, *SHAPE)
        cloud = cloud if nearest is None else (nearest + spread * (cloud - 0.5)).clamp(0, 1)
        cloud, spread = cloud[shown[2][model(cloud).argmax(1)]], 0.6 * spread
        distance, row = (cloud - shown[0]).flatten(1).norm(dim=1).min(0)
        nearest, distance = cloud[row], float(distance)
    proof = in_steps(bounder, shown, [0.9 * distance, 1.1 * distance])
    assert proof.radius == 0.9 * distance
    assert 0.9 * distance < proof.witness.distance[0] <= 1.1 * distance


def test_a_proof_that_runs_out_of_time_keeps_the_sizes_that_it_has_certified():
    model, bounder, shown = problem([5, 5, 4], 28, None)
    hard = 0.97 * exact_distance(model, shown[0], shown[2].numpy())
    proof = in_steps(bounder, shown, [hard, 1e-3], 60)
    assert (proof.radius, proof.witness) == (1e-3, None)


def test_the_time_of_a_pause_is_not_spent_from_the_budget():
    (_, bounder, shown), now = problem([5], 0, None), [0]
    steps = prove(bounder, *shown, [1e-3], 1, lambda: now[0])
    with pytest.raises(StopIteration) as end:  # noqa: PT012
        while True:
            next(steps)
            now[0] += 100
    assert now[0] > 0
    assert end.value.value.radius == 1e-3


def test_running_out_of_memory_halves_the_batch_and_changes_no_verdict(monkeypatch):
    model, bounder, shown = problem([6, 6], 3, None)
    exact, plain = exact_distance(model, shown[0], shown[2].numpy()), LinearMap.transposed
    radius, refused = radius_of(bounder, shown), []

    def cramped(step, rows):
        if len(rows) > 2:
            refused.append(len(rows))
            raise torch.OutOfMemoryError
        return plain(step, rows)

    monkeypatch.setattr(LinearMap, "transposed", cramped)
    assert radius_of(bounder, shown) == pytest.approx(radius, rel=1e-3)
    assert radius < 0.9 * exact == in_steps(bounder, shown, [0.9 * exact]).radius
    assert refused


class Known:
    """Images with exact distances to a protected class. No proof here comes near its budget."""

    def __init__(self):
        self.model, self.eps = perceptron([8, 8], 1)[0], 0.1
        self.images = torch.rand(10, *SHAPE)
        with torch.no_grad():
            self.model[-1].bias -= self.model(self.images).mean(0)
        self.data = self.images, self.model(self.images).argmax(1)
        self.outside = self.data[1].numpy() != 0
        exact = [exact_distance(self.model, x, np.arange(CLASSES) == 0) for x in self.images]
        self.robust = np.array(exact) > self.eps
        self.options = {"protect": 0, "eps": self.eps, "force": True}

    def run(self, **settings):
        return classguard.bound(self.model, self.data, **self.options | settings)


@pytest.fixture(scope="module")
def known():
    return Known()


@pytest.fixture(scope="module")
def branched(known):
    return known.run(method="Branch", budget="600 s")


def test_a_run_decides_every_image_and_only_open_ones_are_branched_on(known, branched):
    crown = branched.records.radius[:, 0] >= known.eps
    assert (known.robust & ~crown).any()
    assert (branched.radii() >= known.eps).tolist() == known.robust.tolist()
    assert np.isfinite(branched.records.branched[:, 0]).tolist() == (known.robust & ~crown).tolist()
    held = branched.rejected(known.eps, rule="strict")
    assert held.tolist() == (known.outside & ~known.robust).tolist()
    assert "Branching had 600 s" in repr(branched)


def test_a_stopped_run_resumes_and_keeps_the_witnesses_that_branching_finds(known, tmp_path):
    given = {"model": "python:", "data": "python:", "method": "branch", "budget": 600}
    settings = RunSettings.parse(given | known.options | {"search": "none"})
    events = classguard.run(settings, tmp_path / "run", model=known.model, data=known.data)
    with closing(events):
        next(event for event in events if isinstance(event, Recorded))
    assert not classguard.open_run(tmp_path / "run").complete
    result = classguard.resume(tmp_path / "run", known.model, known.data)
    assert (result.radii() >= known.eps).tolist() == known.robust.tolist()
    refuted = np.flatnonzero(known.outside & ~known.robust)
    assert len(refuted)
    for index in refuted:
        witness = torch.tensor(result.pictures(index).witness.image)
        assert known.model(witness[None]).argmax() == 0
        assert (witness - known.images[index]).abs().max() <= result.distances()[index] <= known.eps


def test_a_guard_branches_only_if_it_makes_no_promise(known, branched, tmp_path):
    branched.calibrate(tmp_path / "fixed.json", eps=known.eps, rule="strict")
    decisions = classguard.Guard.load(tmp_path / "fixed.json", known.model)(known.images)
    assert (decisions.status == "certified").tolist() == known.robust.tolist()
    goal = {"review": "99%", "confidence": 0.5, "rule": "strict"}
    promised = branched.calibrate(tmp_path / "promise.json", **goal).chosen
    assert promised == known.run(method="crown").calibrate(**goal).chosen
    stored = json.loads((tmp_path / "promise.json").read_text())["info"]["settings"]
    assert (stored["method"], stored["budget"]) == ("crown", None)


def test_proving_one_image_is_kept_in_its_run(known, tmp_path):
    options = {"eps": known.eps, "force": True, "out": tmp_path / "run"}
    result = classguard.protect(known.model, known.data, 0, **options)
    outside = np.flatnonzero(known.outside)
    outcomes = [result.prove(index, known.eps, budget=600).outcome for index in outside]
    assert outcomes == np.where(known.robust[outside], "certified", "witness").tolist()
    for each in result, classguard.open_run(tmp_path / "run"):
        status = each.info.search_rule.decide(each.records, known.eps)[:, 0]
        assert (status == Status.CERTIFIED).tolist() == known.robust.tolist()
    with pytest.raises(classguard.InputError, match="predicted protected"):
        result.prove(np.flatnonzero(~known.outside)[0], known.eps)


def test_a_witness_within_a_proof_by_hand_is_an_error(known, tmp_path):
    options = {"eps": known.eps, "force": True, "out": tmp_path / "run"}
    result = classguard.protect(known.model, known.data, 0, **options)
    show(result.path)
    refuted = result.index[result.rejected(known.eps)][0]
    with RunFile(result.path) as file:
        file.keep_proof(int(refuted), [0], known.eps)
    with pytest.raises(click.exceptions.Exit) as end:
        show(result.path)
    assert end.value.exit_code == 1


def test_no_proof_is_kept_for_an_attacked_image_that_came_out_differently(known, monkeypatch):
    options = {"eps": 1e-4, "attack_eps": 0.02, "storage": 0, "force": True}
    result = classguard.protect(known.model, known.data, 0, **options)
    first, second = result.index[result.records.nearest[:, 1] > 1e-4][:2]
    assert result.prove(first, 1e-5, attack=1).outcome == "certified"
    monkeypatch.setattr("classguard.attacks.pgd.pgd_attack", another_way)
    with pytest.raises(classguard.InputError, match="came out differently"):
        result.prove(second, 1e-5, attack=1)


def another_way(batch):
    yield
    return (batch.images + batch.eps[0] / 2).clamp(0, 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"budget": 5}, "add `method='branch'`"),
        ({"method": "branch", "budget": 0}, "greater than 0"),
        ({"method": "branch", "budget": "nan"}, "`budget` cannot be"),
        ({"method": "branch", "budget": "1e9"}, "less than"),
    ],
)
def test_a_budget_that_makes_no_sense_is_refused(known, given, message):
    with pytest.raises(classguard.InputError, match=message):
        known.run(**given)


def test_branching_certifies_no_property_that_has_a_counterexample(reference):
    """With no check for witnesses, only the bounds stand in the way of a certificate."""
    sat, bounders = list(properties(reference, verdict="sat")), {}
    assert len(sat) == 15
    for each in sat:
        image = torch.tensor(each.image)
        if each.model not in bounders:
            given = {"model": each.model, "data": "python:", "device": "cpu", **each.normalisation}
            setup = set_up(SetupSettings.parse(given), data=(each.image[None], [each.label]))
            bounders[each.model] = Bounder(setup.classifier, image[None], "linf", "branch")
        shown = image, each.label, torch.arange(10) != each.label
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("classguard.protection.proofs._Suspects.__call__", lambda *_: False)
            steps = 40 if image.numel() == 784 else 120  # enough for some rounds of splits
            assert np.isnan(in_steps(bounders[each.model], shown, [each.eps], steps).radius)
