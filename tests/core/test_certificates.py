"""The statistics of smoothing, against closed forms, simulation and published logs."""

import csv
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import votes
from classguard.epsilons import format_radius
from classguard.protection.curves import share_reaching
from classguard.smoothing.certificates import Procedure
from classguard.smoothing.confidence import betting_bound, binomial_bound

ALPHA, TRIALS = 0.05, 1500
ALLOWED = stats.binom.ppf(0.999, TRIALS, ALPHA)
RADII = tuple(np.arange(0.05, 2.5, 0.05))  # so many that sampling stops at the luckiest moment


@given(st.integers(1, 10**6), st.floats(0, 1), st.sampled_from([0.05, 0.001, 1e-9]))
def test_the_anytime_bound_is_where_the_gamblers_wealth_reaches_one_over_alpha(draws, share, alpha):
    hits = round(share * draws)
    low = betting_bound(hits, draws, alpha)
    assert 0 <= low <= binomial_bound(hits, draws, alpha) <= hits / draws
    if low > 1e-6:
        mixed = stats.betabinom.logpmf(hits, draws, 0.5, 0.5)
        wealth = mixed - stats.binom.logpmf(hits, draws, low)
        assert wealth == pytest.approx(-math.log(alpha), abs=1e-3)


@pytest.mark.parametrize(
    ("samples", "times"), [(100, 1.50), (1000, 2.46), (10_000, 3.19), (100_000, 3.81)]
)
def test_a_sample_size_caps_the_radius(samples, times):
    assert Procedure(1, samples, 0.001, fixed=True).cap == pytest.approx(times + 0.005, abs=0.005)
    assert 0.1 < times - Procedure(1, samples, 0.001).cap < 0.3


@given(st.floats(1e-6, 100))
def test_a_shown_radius_is_rounded_down(radius):
    assert 0.99 * radius <= float(format_radius(radius, "l2")) <= radius * (1 + 1e-9)


def overstated(procedure, probabilities):
    """How often the class radius, and the clearance, exceed the theorem's at the true odds."""
    random, quantiles, counts = np.random.default_rng(0), stats.norm.ppf(probabilities), [0, 0]
    protected = stats.norm.ppf(sum(probabilities[each] for each in procedure.protected))
    for _ in range(TRIALS):
        done = votes.counted(procedure, probabilities, random)
        found, own = done.certificate, quantiles[done.chosen]
        rival = -own if procedure.form == "one-class" else np.delete(quantiles, done.chosen).max()
        counts[0] += found.radius > (own - rival) / 2
        counts[1] += found.clearance > (own - protected) / 2
    return counts


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize("form", ["one-class", "two-class", "soft"])
@pytest.mark.parametrize(
    "probabilities",
    [(0.5, 0.499, 0.001), (0.6, 0.201, 0.199), (0.97, 0.016, 0.014)],
)
def test_no_procedure_overstates_a_radius_more_often_than_alpha(fixed, form, probabilities):
    procedure = Procedure(1, 400, ALPHA, form, fixed, RADII, (2,), selection=20)
    assert max(overstated(procedure, probabilities)) <= ALLOWED


def test_the_simulation_would_catch_peeking_at_a_binomial_bound(monkeypatch):
    monkeypatch.setattr("classguard.smoothing.certificates.betting_bound", binomial_bound)
    procedure = Procedure(1, 400, ALPHA, radii=(0.53,), selection=20)
    assert overstated(procedure, (0.7, 0.3))[0] > ALLOWED


def test_the_betting_bound_holds_for_means_of_values_that_are_not_votes():
    values = np.random.default_rng(0).beta(0.14, 0.06, (TRIALS, 256)).cumsum(1)
    looks = range(16, 257, 16)
    highest = [max(betting_bound(row[n - 1], n, ALPHA) for n in looks) for row in values]
    assert np.sum(np.array(highest) > 0.7) <= ALLOWED
    assert np.median(highest) > 0.58


@pytest.mark.parametrize("fixed", [True, False])
def test_predict_names_a_wrong_class_no_more_often_than_alpha(fixed):
    procedure, random = Procedure(1, 300, ALPHA, "predict", fixed), np.random.default_rng(0)

    def said(probabilities):
        return [
            votes.counted(procedure, probabilities, random).certificate.prediction
            for _ in range(TRIALS)
        ]

    assert sum(each in (1, 2) for each in said((0.401, 0.399, 0.2))) <= ALLOWED
    assert said((0.2, 0.7, 0.1)).count(1) > 0.97 * TRIALS


@given(st.integers(0, 60), st.integers(1, 60))
def test_predict_is_the_two_sided_binomial_test(first, second):
    procedure = Procedure(1, first + second, 0.01, "predict", fixed=True)
    found = procedure.certify(np.array([first, second, 0.0]), first + second, 0)
    assert (found.prediction is not None) == (stats.binomtest(first, first + second).pvalue <= 0.01)


def test_clearance_holds_where_no_class_has_half_the_votes():
    procedure = Procedure(0.5, 10_000, 0.001, "two-class", True, protected=(3,))
    found = procedure.certify(np.array([4500, 3000, 2400, 100.0]), 10_000, 0)
    low, high = stats.beta.ppf(0.0005, 4500, 5501), stats.beta.ppf(0.9995, 101, 9900)
    assert found.clearance == pytest.approx(
        0.25 * (stats.norm.ppf(low) - stats.norm.ppf(high)), abs=2e-6
    )
    assert 0 < found.radius < found.clearance


def test_the_curves_give_every_published_cell(reference):
    with (reference / "smoothing/published_certified_accuracy.tsv").open() as file:
        cells = list(csv.DictReader(file, delimiter="\t"))
    assert len(cells) == 42
    for cell in cells:
        log = votes.read_log(reference / f"smoothing/{cell['dataset']}_sigma_{cell['sigma']}.tsv")
        radii = np.where(log["correct"], log["radius"], np.nan)
        (share,) = share_reaching(radii, np.array([float(cell["radius"])]), np.ones(len(log)))
        assert f"{share:.2f}" == cell["certified_accuracy"]


def test_on_the_published_log_few_samples_lose_little(reference):
    log = votes.read_log(reference / "smoothing/cifar10_sigma_0.25.tsv")
    fixed, sequential = (
        votes.replay(log, Procedure(0.25, 100_000, 0.001, fixed=fixed, radii=(0.25,)), 4)
        for fixed in (True, False)
    )
    assert fixed[0] == pytest.approx(0.60, abs=0.01)
    assert fixed[0] - sequential[0] <= 0.005
    assert fixed[1] / sequential[1] >= 30
