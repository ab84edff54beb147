"""Records arrive steadily, protected images first, and a stopped run is a fair sample."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import pytest
import torch

import classguard
import toys
from classguard.attacks.conditions import CONDITIONS
from classguard.models import shared_calls
from classguard.protection.records import Records
from classguard.runs import pacing, time_left
from classguard.runs.evaluation import BatchEvaluator
from classguard.runs.events import Recorded
from classguard.runs.gathering import Gatherer
from classguard.runs.preflight.planning import describe_run, image_order
from classguard.runs.settings import RunSettings
from classguard.runs.setup.assembly import set_up
from classguard.runs.speeds import Work
from classguard.runs.store.runfile import RunFile
from simulated_time import ModelClock

MODEL = toys.convolutional()
X, Y = toys.labelled(MODEL, 400)


def settings(**values):
    return RunSettings.parse({"model": "python:", "data": "python:", "protect": 0, **values})


@pytest.fixture(scope="module")
def setup():
    return set_up(settings(), MODEL, (X, Y))


def paced(setup, clock, **values):
    """When each group of records was ready, those records, and the ends that were foretold."""
    info = describe_run(settings(**values), setup)
    evaluator, began = BatchEvaluator(setup, info), clock.now
    pace, order = evaluator.pace_for(info.total), iter(range(info.total))
    blocks = iter(lambda: list(islice(order, pace.block_size(evaluator.block_size))), [])
    shuffled = info.model_copy(update={"protected_first": None})
    estimate, found = time_left.TimeLeft(shuffled, info.blank_records(0), info.total), []
    for each in evaluator.evaluate(setup.reader.batches(blocks), pace):
        estimate.charge(evaluator.serving)
        if each:
            estimate.add(each.records)
            found.append((clock.now - began, each.records, estimate.progress(0).left or np.nan))
    times, parts, left = zip(*found, strict=True)
    return np.array([0, *times]), Records.join(parts), np.add(times, left)


PGD, SMALL_MODEL = {"attack_eps": 0.01}, (0.003, 0.0011)  # as a ResNet-20 on one core


@pytest.mark.parametrize(
    ("costs", "guidance", "values"),
    [
        ((0.002, 0.03), "own", {"limit": 200}),
        (SMALL_MODEL, "own", PGD),
        ((0.005, 0.006), "own", PGD | {"limit": 200}),
        ((0.002, 0.006), "own", {"search": "thorough", "limit": 150}),
        ((0.002, 0.008), "straight-through", {"limit": 140}),
    ],
    ids=["search", "PGD", "PGD on a slower model", "thorough", "masked"],
)
def test_records_never_wait_for_three_seconds_and_are_those_of_full_batches(
    setup, monkeypatch, costs, guidance, values
):
    setup, clock = setup.guided_by(guidance), ModelClock(monkeypatch.setattr, *costs)
    times, records, ends = paced(setup, clock, **values)
    monkeypatch.setattr(pacing, "clock", lambda: 0.0)
    full_times, full, _ = paced(setup, clock, **values)
    assert np.diff(times).max() < min(3, times[-1] / 10) < 10 < np.diff(full_times).max()
    assert times[-1] < 1.05 * full_times[-1]
    assert records.index.tolist() == list(range(len(records)))
    assert (records.prediction == full.prediction).mean() > 0.99
    assert records.steps.sum() == pytest.approx(full.steps.sum(), rel=0.02)
    assert np.isclose(records.nearest, full.nearest, 0.01).mean() > 0.95
    assert np.median(np.abs(ends / times[-1] - 1)[times[1:] > times[-1] / 10]) < 0.15


@pytest.mark.parametrize("attack", ["apgd", "square", "auto", "adaptive"])
def test_blocks_that_share_their_steps_are_attacked_as_in_one_batch(setup, monkeypatch, attack):
    monkeypatch.setattr("classguard.attacks.auto.QUERIES", 10)
    monkeypatch.setattr("classguard.attacks.auto.RIVALS", 1)
    monkeypatch.setitem(CONDITIONS, "auto", replace(CONDITIONS["auto"], steps=5))
    joined, together = [], shared_calls._answer_together
    monkeypatch.setattr(
        shared_calls, "_answer_together", lambda calls: joined.append(len(calls)) or together(calls)
    )
    values = (
        PGD
        | {"attack": attack, "limit": 80 if attack == "adaptive" else 24}
        | ({"attack_steps": 8} if attack != "auto" else {})
    )
    clock = ModelClock(monkeypatch.setattr, 0.05, 0.25)
    _, records, _ = paced(setup, clock, **values)
    assert max(joined) > 1
    monkeypatch.setattr(pacing, "clock", lambda: 0.0)
    np.testing.assert_allclose(records.odds, paced(setup, clock, **values)[1].odds, atol=0.02)


def test_an_attack_that_passes_over_the_first_images_is_not_taken_for_quick(monkeypatch):
    labels = torch.arange(len(X)).lt(6).long()  # the protected images come after these
    setup = set_up(settings(force=True), MODEL, (X, labels))
    clock = ModelClock(monkeypatch.setattr, 0.002, 0.003)
    times, *_ = paced(setup, clock, **PGD, attack_goal="hide", limit=80)
    assert np.diff(times).max() < 3 < times[-1] / 3


def test_blocks_keep_a_size_long_after_the_last_image_that_was_attacked(setup, monkeypatch):
    ModelClock(monkeypatch.setattr, 0.01, 0.05)
    pace = pacing.Pace(setup.classifier, setup, settings(**PGD, attack_goal="hide"), 50_000)
    pace.concluding.handed_on = pace.beginning.handed_on = 8
    pace.beginning.recent.add(Work(entries=8, seconds=9, steps=52, shared=50, rows=2))
    for _ in range(1200):  # in which that block's weight falls below the smallest float
        pace.beginning.recent.add(Work(entries=8, seconds=4, steps=2))
        assert 1 <= pace.block_size(8) <= 8


def bounds_taking(seconds, clock, monkeypatch):
    def radii(_, images, *__):
        clock.now += seconds(len(images))
        yield
        return [1e-9] * len(images)

    monkeypatch.setattr("classguard.bounds.radii.Bounder.radii", radii)
    monkeypatch.setattr("classguard.bounds.radii.Bounder.batch_size", 100, raising=False)
    monkeypatch.setattr("classguard.bounds.radii.Bounder.__init__", lambda *_: None)


def test_slow_bounds_are_recorded_image_by_image(setup, monkeypatch):
    clock = ModelClock(monkeypatch.setattr, fixed=0.002, each=0.002)
    bounds_taking(lambda count: 2 * count, clock, monkeypatch)
    times, records, _ = paced(setup, clock, method="alpha-crown", limit=30, protect=None)
    assert np.diff(times).max() < 3
    assert records.index.tolist() == list(range(30))
    assert (records.radius == 1e-9).all()


def test_slow_bounds_fill_their_batch_on_a_gpu(setup, monkeypatch):
    clock = ModelClock(monkeypatch.setattr, fixed=0.005, each=0)
    bounds_taking(lambda _: 2, clock, monkeypatch)
    times, *_ = paced(setup, clock, method="alpha-crown", protect=None)
    assert times[-1] < 2 * 12  # where 4 batches would do, and one image at a time makes 400


@pytest.mark.parametrize(
    ("each", "values"),
    [(0, {}), (1e-5, PGD | {"attack_steps": 10}), (0, {"search": "published", "eps": 0.02})],
)
def test_a_gpu_gets_full_blocks_from_the_start(monkeypatch, values, each):
    model = toys.linear()
    setup = set_up(settings(), model, toys.labelled(model, 2048)).guided_by("own")
    setup.classifier.batch_size = 1024
    # Each step is 20 times as slow as on a GPU, so that the run is long enough to be paced.
    clock = ModelClock(monkeypatch.setattr, fixed=0.1, each=20 * each)
    begun, begin = [], Gatherer.begin
    monkeypatch.setattr(Gatherer, "begin", lambda g, s: begun.append(len(s)) or begin(g, s))
    times, *_ = paced(setup, clock, **values)
    assert begun == [1024, 1024]
    monkeypatch.setattr(pacing, "clock", lambda: 0.0)
    assert times[-1] < 1.05 * paced(setup, clock, **values)[0][-1]


@pytest.mark.parametrize("limit", [None, 100])
def test_protected_images_take_three_turns_in_four_in_the_same_sample_and_order(setup, limit):
    info = describe_run(settings(limit=limit), setup)
    order, plain = (
        image_order(info, setup.reader),
        np.random.default_rng(0).permutation(400)[:limit],
    )
    inside = (Y == 0).numpy()
    for stratum in (inside, ~inside):
        assert order[stratum[order]].tolist() == plain[stratum[plain]].tolist()
    assert (inside[order[: inside[plain].sum() // 3 * 4]].reshape(-1, 4).sum(1) == 3).all()
    earlier = info.model_copy(update={"protected_first": None})  # as format 1 has it
    assert image_order(earlier, setup.reader).tolist() == plain.tolist()


def test_a_stopped_run_weights_its_rates_back_and_opens_from_its_packed_records(tmp_path):
    own = settings(search="none", batch_size=8)
    with closing(classguard.run(own, tmp_path / "run", model=MODEL, data=(X, Y))) as events:
        list(islice((each for each in events if isinstance(each, Recorded)), 10))
    run, share = classguard.open_run(tmp_path / "run"), float((Y == 0).float().mean())
    held, inside = run.rejected(0.1), run.labels == 0
    assert share < 0.35 < 0.45 < inside.mean()
    expected = share * held[inside].mean() + (1 - share) * held[~inside].mean()
    assert run.metrics(0.1).rejection_rate == pytest.approx(expected)
    assert expected != pytest.approx(held.mean())
    assert "weighted back" in repr(run)
    assert run.calibrate(miss="30%").chosen.prevalence == pytest.approx(share)
    with RunFile(run.path) as file, closing(sqlite3.connect(run.path)) as database:
        assert database.execute("SELECT images FROM packed").fetchall() == [(len(held),)]
        packed = file.records()
        with database:
            database.execute("DELETE FROM packed")
        np.testing.assert_equal(vars(packed), vars(file.records()))
    whole = classguard.resume(run.path, MODEL, (X, Y))
    assert whole.metrics(0.1).rejection_rate == whole.rejected(0.1).mean()
    assert "weighted" not in repr(whole)


def test_the_time_left_counts_down_and_allows_for_cheap_early_images_and_work_under_way(
    setup, monkeypatch
):
    info, now = describe_run(settings(), setup), [0.0]
    monkeypatch.setattr(time_left, "clock", lambda: now[0])
    records = info.blank_records(info.total)
    records.label[:] = Y[image_order(info, setup.reader)]
    records.steps[records.label != 0] = 10
    seconds = 0.1 * (time_left.FORWARD + records.steps[:, 0, 0])
    estimate = time_left.TimeLeft(info, info.blank_records(0), info.total)
    for images in slice(100), slice(100, 200):  # the second hundred are done, but not yet recorded
        now[0] += seconds[images].sum()
        estimate.charge(images)
    estimate.add(records.take(slice(100)))
    assert estimate.progress(100).left == pytest.approx(seconds[200:].sum(), rel=0.04)
    shown = []
    for _ in range(3):
        now[0] += 1
        shown.append(str(estimate.progress(100)))
    assert all(later[-12:] < earlier[-12:] for earlier, later in pairwise(shown))
