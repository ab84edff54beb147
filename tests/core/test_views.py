"""The log-odds and views rules, and runs that need nothing else."""

import csv

import numpy as np
import pytest
import scipy
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch import nn

import classguard
import toys
from classguard import InputError
from classguard.guard.examining import ForwardEvaluator
from classguard.protection.records import Records
from classguard.protection.rules.scale import PROBABILITY
from classguard.protection.rules.views import STAGES, ViewsRule, band_for, bracket
from classguard.protection.views import all_views

MODEL = toys.convolutional()
X, Y = toys.labelled(MODEL, 80)


class ForwardOnly(nn.Module):
    """It counts the images that it is shown, and those whose gradient is asked for."""

    def __init__(self):
        super().__init__()
        self.inner, seen = MODEL, {"images": 0, "gradients": 0}
        self.seen = lambda: seen  # a closure, so that copies share it

    def forward(self, images):
        self.seen()["images"] += len(images)
        self.seen()["gradients"] += len(images) * (images.requires_grad and torch.is_grad_enabled())
        return self.inner(images)


def odds_of(images):
    logits = MODEL(images).detach().double().numpy()
    return logits[:, 0] - scipy.special.logsumexp(logits[:, 1:], 1)


@pytest.fixture(scope="module")
def counted():
    model = ForwardOnly()
    return model.seen(), classguard.protect(model, (X, Y), 0, search="None", views=True)


@pytest.fixture(scope="module")
def run(counted):
    return counted[1]


def test_the_views_are_the_image_mirrored_shifted_and_zoomed_by_its_size():
    for side, step in ((32, 1), (224, 7)):
        image = torch.rand(1, 3, side, side, generator=torch.Generator().manual_seed(0))
        views, inner = all_views(image), (..., *[slice(3 * step, -3 * step)] * 2)
        assert torch.equal(views[0], image)
        assert torch.equal(views[1][inner], image.roll((step, step), (2, 3)).flip(3)[inner])
        assert torch.equal(views[6][inner], image.roll(3 * step, 2)[inner])
        assert len({each.numpy().tobytes() for each in views}) == 8


@given(st.integers(1, 50), st.integers(1, 50))
def test_views_keep_the_shape_and_range_of_any_image(height, width):
    image = (torch.arange(height * width) % 2.0).view(1, 1, height, width)
    for view in all_views(image):
        assert view.shape == image.shape
        assert 0 <= view.min() <= view.max() <= 1


def test_a_run_records_each_views_log_odds(run):
    outside, expected = run.predictions() != 0, np.stack(list(map(odds_of, all_views(X))), 1)
    assert run.records.odds[:, 0] == pytest.approx(expected[:, 0], abs=1e-4)
    assert run.records.views[outside, 0] == pytest.approx(expected[outside, 1:], abs=1e-4)
    assert run.info.view_band > 0
    unclipped = ViewsRule((0,), (0.1,), band=1e3).score(run.records)[outside, 0]
    assert unclipped == pytest.approx(-expected[outside].mean(1), abs=1e-4)


@given(arrays(float, (6, 8), elements=st.floats(-9, 9)), st.floats(0, 9), st.floats(-9, 9))
def test_skipped_views_never_change_a_decision(odds, band, level):
    records, rule = Records.blank(6, 1, 1, 1, views=7), ViewsRule((0,), (0.1,), band=band)
    records.prediction[:], records.odds[:, 0], records.views[:, 0] = 1, odds[:, 0], odds[:, 1:]
    whole, taken = rule.score(records), rule.passes(records, level)[:, 0]
    assert set(taken) <= set(STAGES)
    assert -whole[:, 0] == pytest.approx(bracket(list(torch.tensor(odds).T), band)[1])
    records.views[np.arange(1, 8) >= taken[:, None, None]] = np.nan
    assert np.array_equal(rule.score(records) <= level, whole <= level)
    assert (rule.score(records) <= whole).all()


def test_the_band_is_two_standard_errors_unless_that_would_cost_too_much():
    random = np.random.default_rng(0)
    spread = random.uniform(-100, 0, (4000, 1)) + random.normal(0, 1, (4000, 8))
    assert band_for(spread) == pytest.approx(2, rel=0.02)
    crowded = random.normal(-5, 1, (4000, 8))
    records, rule = (
        Records.blank(4000, 1, 1, 1, views=7),
        ViewsRule((0,), (0.1,), band=band_for(crowded)),
    )
    records.prediction[:], records.odds[:], records.views[:, 0] = 1, crowded[:, :1], crowded[:, 1:]
    assert 1.5 < rule.passes(records, np.quantile(-crowded[:, 0], 0.2)).mean() < 2.6


@pytest.mark.parametrize("name", ["threshold", "views"])
def test_deciding_a_level_takes_only_the_passes_that_the_records_foretell(counted, name):
    seen, run = counted
    (rule,), setup = run.info.rules_named(name), run._setup
    level = float(np.quantile(rule.scores(run.records), 0.15)) + 1e-3
    classifier, views_level = setup.classifier, level if name == "views" else None
    evaluator = ForwardEvaluator(classifier, run.info, classifier.mask([0]), views_level)
    before = seen["images"]
    blocks = filter(None, evaluator.evaluate(setup.reader.blocks(range(len(X)), 32)))
    found = Records.join([each.records for each in blocks])
    assert np.array_equal(rule.held_back(found, level), rule.held_back(run.records, level))
    assert seen["images"] - before == rule.passes(run.records, level).sum() < 3 * len(X)


def test_a_run_with_no_search_takes_no_gradient_and_has_the_threshold_as_its_rule(
    counted, tmp_path
):
    seen, run = counted
    assert not seen["gradients"]
    assert [rule.name for rule in run.info.rules] == ["threshold", "views"]
    held = (run.predictions() != 0) & (scipy.special.expit(odds_of(X)) >= 0.1)
    assert np.array_equal(run.rejected(0.1), held)
    assert [row.eps for row in run.table()] == [None, 0.3, 0.1, 0.01, 0.001, 0.0001, 0.00001]
    assert "Averaged views" in repr(run)
    assert run.meets(max_rejection=run.metrics(0.3).rejection_rate)
    assert not run.meets(max_rejection=run.metrics(0.3).rejection_rate / 2)
    run.export(tmp_path / "m.csv", tmp_path / "s.csv", tmp_path / "w.npz", tmp_path / "images")
    classguard.report(run, out=tmp_path / "r.html")
    with pytest.raises(InputError, match="again without `search='none'`"):
        run.table("search")


def test_the_per_image_csv_has_every_score(run, tmp_path):
    run.export(samples=tmp_path / "s.csv")
    with (tmp_path / "s.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["status"] for row in rows} == {"protected", "not_searched"}
    assert [float(row["log_odds"]) for row in rows] == pytest.approx(odds_of(X), abs=1e-4)
    expected = MODEL(X).softmax(1)[:, 0].tolist()
    assert [float(row["probability"]) for row in rows] == pytest.approx(expected, abs=1e-5)
    held = [float(row["views_probability"] or 0) >= 0.2 for row in rows]
    assert any(held)
    assert held == run.rejected(0.2, rule="views").tolist()


def test_images_whose_probabilities_tie_at_zero_are_still_ranked():
    model = toys.linear()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter *= 100
    run = classguard.protect(model, toys.labelled(model), 0, search="none", force=True)
    tied = run.records.probability[:, 0] == 0
    assert len(np.unique(run.info.rule.scores(run.records)[tied])) == tied.sum() > 5


@given(st.floats(1e-300, 1))
def test_a_typed_probability_is_shown_again(probability):
    level = PROBABILITY.parse(probability)
    PROBABILITY.check(level)
    assert PROBABILITY.typed(level) == pytest.approx(probability, rel=1e-9)


@pytest.mark.parametrize("asked", [{"attack": "adaptive"}, {"cost": True}])
def test_what_needs_a_search_is_refused_without_one(asked):
    with pytest.raises(InputError, match="needs a search"):
        classguard.protect(MODEL, (X, Y), 0, search="none", **asked)
