from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta

import classguard
from classguard import Guard, InputError
from classguard.guard.drift import ALPHA, DriftTest
from classguard.protection.baseline import EVENTS, Baseline, group_bounds
from classguard.protection.familiarity import FEATURES, appearance
from classguard.protection.records import Records
from classguard_resources import DEMO


def population(count, random, share=0.2, group=1, offset=0.0):
    """Protected images look different, and the images of a group look nearly the same."""
    records = Records.blank(count, 1, 1, 1)
    records.index[:], unit = range(count), np.arange(count) // group
    records.group[:] = (unit + 1) * (group > 1)
    records.label[:] = random.random(unit[-1] + 1)[unit] > share
    records.prediction[:, 0] = records.label ^ (random.random(count) < 0.1)
    records.confidence[:, 0] = random.lognormal(records.label)
    features = random.normal(size=(unit[-1] + 1, FEATURES))[unit] + 2 * records.label[:, None]
    records.appearance[:] = features + random.normal(offset, 0.1, features.shape)
    return records


def watched(baseline, records, groups=()):
    test = DriftTest(baseline)
    test.add(baseline.events(records), groups)
    return test.drift


@pytest.fixture(scope="module")
def baseline():
    random = np.random.default_rng(0)
    return Baseline.fit(population(2000, random), (0,), random)


@pytest.mark.parametrize("share", [0, 0.2, 1])
def test_the_bounds_hold_and_no_alarm_is_raised_at_any_protected_share(baseline, share):
    records = population(20_000, np.random.default_rng(1), share)
    assert (baseline.events(records).mean(0) < baseline.bounds).all()
    assert not watched(baseline, records).alarm


def test_a_late_change_is_noticed_and_named_and_its_alarm_stays_raised(baseline):
    random = np.random.default_rng(2)
    before, changed, after = (population(count, random) for count in (5000, 300, 2000))
    changed.confidence[:] /= 100
    drift = watched(baseline, Records.join([before, changed, after]))
    assert drift.alarm
    assert 5000 < drift.raised_at <= 5300
    assert "classified with less confidence than usual" in drift.reason


def test_a_gambler_at_fair_odds_seldom_wins_however_long_the_game(baseline):
    """The worst case: every event is at its bound, and a run's images are all alike."""
    fair, random = (
        baseline.model_copy(update={"bounds": (0.2,) * len(EVENTS)}),
        np.random.default_rng(3),
    )
    alarms = 0
    for _ in range(20):
        test = DriftTest(fair)
        test.add(random.random((1500, len(EVENTS))) < 0.2, map(str, range(1500)))
        alarms += test.drift.alarm
    assert alarms <= 1


def test_the_alarm_comes_when_the_wealth_passes_its_mark(baseline):
    """By brute force: one gambler for each bet and starting time, while every event occurs."""
    test = DriftTest(baseline.model_copy(update={"bounds": (0.5,) * len(EVENTS)}))
    test.add(np.ones((1000, len(EVENTS)), bool))

    def wealth(runs):
        stakes = [500 / (500 + start) - 500 / (501 + start) for start in range(runs)]
        grown = [
            each * (1 + bet) ** (runs - at) for at, each in enumerate(stakes) for bet in (0.3, 0.95)
        ]
        return sum(grown) / 2

    assert test.drift.raised_at == 10 * next(at for at in range(100) if wealth(at) >= 1 / ALPHA)


def test_one_odd_patient_is_no_alarm_but_many_are():
    random = np.random.default_rng(4)
    baseline = Baseline.fit(population(12_000, random, 0.5, group=30), (0,), random)
    odd = population(1200, random, group=30, offset=8)
    assert baseline.group_size == 30
    assert watched(baseline, odd, map(str, odd.group)).alarm
    assert not watched(baseline, odd, ["one"] * 1199 + ["next"]).alarm
    assert not watched(baseline, odd, ["one", "other"] * 600).alarm
    assert not watched(baseline, odd.take(slice(150))).alarm  # five unnamed groups
    assert not watched(baseline, population(30_000, random, group=30)).alarm


def test_a_folder_that_is_sorted_by_patient_counts_runs_of_images_and_not_each_one():
    random = np.random.default_rng(6)
    records = population(9000, random, 0.5, group=20)
    records.group[:] = 0
    baseline = Baseline.fit(records, (0,), random)
    assert 15 <= baseline.group_size <= 25
    assert not watched(baseline, population(20_000, random, group=20)).alarm
    records.index[:] = random.permutation(9000)
    assert Baseline.fit(records, (0,), random).group_size == 1


def test_a_few_sites_cannot_tell_what_a_new_one_may_look_like():
    random = np.random.default_rng(5)
    assert Baseline.fit(population(3000, random, 0.5, group=300), (0,), random) is None
    assert "cannot watch for drift" in DriftTest(None).drift.reason


@given(st.integers(1, 60), st.integers(0, 60), st.integers(2, 5))
def test_a_bound_counts_groups_and_not_their_images(count, hits, size):
    passed = np.arange(count + hits) < hits
    alone = group_bounds(passed[:, None], np.arange(len(passed)), 0.01)
    assert alone == pytest.approx(beta.ppf(0.99, hits + 1, count))
    units = np.arange(len(passed)).repeat(size)
    assert group_bounds(passed[units, None], units, 0.01) >= alone


def test_unread_images_take_no_part(baseline):
    random = np.random.default_rng(0)
    records = population(2000, random)
    unread = replace(Records.blank(500, 1, 1, 1), index=np.arange(2000, 2500))
    assert Baseline.fit(Records.join([records, unread]), (0,), random) == baseline


def test_a_guard_notices_dim_light_until_it_is_reset(tmp_path):
    with np.load(DEMO / "fashion-mnist.npz") as file:
        images, labels = file["images"], file["labels"]
    run = classguard.protect("demo:standard", (images[:700], labels[:700]), 4, search="none")
    run.calibrate(tmp_path / "g", miss="20%")
    assert (tmp_path / "g").stat().st_size < 60_000
    guard = Guard.load(tmp_path / "g")
    guard(images[700:1000])
    assert (guard.drift().alarm, guard.drift().images) == (False, 300)
    guard(images[700:1000] // 2, groups="one patient")
    assert not guard.drift().alarm
    for batch in np.split(images[700:1000] // 2, 30):
        guard(batch)
    assert guard.drift().alarm
    assert "dimmer in the highlights" in guard.drift().reason
    guard.reset_drift()
    assert (guard.drift().alarm, guard.drift().images) == (False, 0)
    for batch in np.split(images[700:1000], 10):
        decisions = guard(batch)  # which are the caller's own, to change at will
        decisions.prediction[:], decisions.probability[:] = -1, 100
    assert (guard.drift().alarm, guard.drift().images) == (False, 300)
    guard.reset_drift()
    guard(images[:20], groups=np.full(20, np.nan))  # blank cells, and so no one group
    guard(images[:3], groups=["P1", "p1 ", "P2"])
    guard(images[:2], groups=[" P1", None])
    assert guard.drift().images == 23
    with pytest.raises(InputError, match="3 images but 2 `groups`"):
        guard(images[:3], groups=[1, 2])


@pytest.mark.parametrize("shape", [(5, 3, 17, 24), (2, 1, 2, 9), (1, 3, 1, 1), (0, 3, 8, 8)])
def test_images_look_the_same_on_a_gpu_where_torch_measures_them(shape):
    images = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    found = appearance(images, torch).numpy()
    assert found.shape == (len(images), 24)
    np.testing.assert_allclose(found, appearance(images.numpy()), 1e-4, 1e-4)
