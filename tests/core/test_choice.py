"""Rules compete, and a promise names its conditions."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.special import expit, logit
from scipy.stats import binom, binomtest, norm

import classguard
import toys
from classguard import Guard, InputError
from classguard.cli.main import classguard as command
from classguard.protection.calibration import Scores
from classguard.protection.choice import cheapest
from classguard.protection.goals import Goal
from classguard.reports.advice import Advice, advise
from classguard.reports.slices import slices
from classguard.runs.calibrating import Calibrator, calibrate

MODEL = toys.linear(2)
X = toys.images(600)
ODDS = (MODEL(X)[:, 0] - MODEL(X)[:, 1]).detach().double().numpy()
Y = torch.tensor(ODDS + 0.7 * np.random.default_rng(0).normal(size=600) < 0).long()
SLOPE = (MODEL[1].weight[0] - MODEL[1].weight[1]).detach().reshape(toys.SHAPE)
SETS = 150


@pytest.fixture(scope="module")
def run():
    return classguard.protect(MODEL, (X, Y), 0, eps="0.01,0.1", views=True, shift="dark:3,blur:2")


def simulated(run, count, random, apart=(2, 2, 2), shifts=(0, 0, 0), group=1):
    """Half are protected. Their three scores are independent normals, `apart` from the others'.

    The model flags none. Each of the three rows moves the protected images by one of `shifts`.
    """
    records, positive = run.info.blank_records(count), np.arange(count) % 2 == 0
    records.index[:], records.label[:], records.prediction[:] = range(count), ~positive, 1
    signal = np.subtract.outer(apart, shifts) * positive[:, None, None]
    threshold, views, search = (signal + random.normal(size=signal.shape)).swapaxes(0, 1)
    records.odds[:], records.views[:] = threshold, ((8 * views - threshold) / 7)[..., None]
    records.distance[:], records.failed[:] = 0.1 * expit(-search)[..., None], False
    records = records.take(np.arange(count).repeat(group))
    keys = (1 + records.index) * (group > 1)
    info = run.info.model_copy(update={"view_band": 100})
    return info, replace(records, index=np.arange(len(records)), group=keys)


def cut(made):
    """The score above which the guard holds back."""
    return logit(made.threshold) if made.eps is None else -logit(made.eps / 0.1)


@pytest.mark.parametrize(("under", "group"), [(None, 1), ("all", 1), ("all", 3)])
@pytest.mark.parametrize("kind", ["miss", "review"])
def test_the_promise_holds_after_a_choice_among_equal_rules(run, kind, under, group):
    """Equal, independent rules and rows are the worst case: each has its own chance of luck."""
    random, false = np.random.default_rng(0), 0
    goal = Goal.parse({kind: 0.2, "under": under, "confidence": 0.7})
    for _ in range(SETS):
        made = calibrate(*simulated(run, 300, random, group=group), goal)
        missed = norm.cdf(cut(made) - 2)
        false += (missed if goal.miss else (1 - missed + norm.sf(cut(made))) / 2) > 0.2
    assert (0 if under else 15) <= false <= binom.ppf(0.99, SETS, 0.3)


@pytest.mark.parametrize("goal", [{"miss": "5%"}, {"review": "40%"}])
@pytest.mark.parametrize("place", range(3))
def test_the_better_rule_is_chosen_at_the_level_that_it_has_alone(run, place, goal):
    name = ("threshold", "views", "search")[place]
    info, records = simulated(run, 1000, np.random.default_rng(0), 1 + 3 * np.eye(3)[place])
    advice = advise(info, records, Goal.parse(goal))
    alone = calibrate(info, records, Goal.parse(goal | {"rule": name}))
    assert advice.chosen.model_copy(update={"goal": alone.goal}) == alone
    assert (advice.chosen.rule, len(advice.others)) == (name, 2)
    assert name in advice.answer
    assert [advice.price_rows[row][:2] for row in advice.recommended_rows] == [["clean", name]]


def test_the_images_that_set_the_level_have_no_say_in_the_rule(run):
    info, records = simulated(run, 1000, np.random.default_rng(0))
    goal = Goal.parse({"miss": "5%"})
    drawn = Calibrator(info, records, goal).drawn
    helped = replace(records, distance=records.distance.copy())
    helped.distance[drawn] = 1e-9
    before, after = advise(info, records, goal), advise(info, helped, goal)
    assert after.trials == before.trials
    assert after.chosen.rule == before.chosen.rule != "search"
    assert "Only the trial may choose" in repr(after)


def test_299_images_still_promise_one_percent_by_the_threshold(run):
    info, records = simulated(run, 598, np.random.default_rng(0), (1, 5, 5))
    advice = advise(info, records, Goal.parse({"miss": "1%"}))
    assert (advice.chosen.rule, advice.chosen.chosen_on) == ("threshold", 299)
    assert cut(advice.chosen) == pytest.approx(records.odds[::2, 0].min(), abs=1e-3)
    assert "Too few protected images" in repr(advice)


@given(st.floats(0, 1), st.floats(0.96, 2))
def test_a_rule_with_more_passes_wins_only_by_a_clear_lead(cost, ratio):
    assert (
        cheapest({"search": cost * ratio, "views": cost * ratio, "threshold": cost}) == "threshold"
    )
    assert cheapest({"threshold": 2 * cost + 0.01, "search": cost}) == "search"


def test_named_rows_take_the_most_cautious_level_and_each_has_its_price(run):
    info, records = simulated(run, 600, np.random.default_rng(0), shifts=(0, 0.5, 1.5))
    typed = [each.typed for each in info.settings.attacks]

    def advice(under):
        return advise(info, records, Goal.parse({"miss": 0.1, "rule": "threshold", "under": under}))

    alone, both = [advice(each).chosen for each in typed], advice([typed[1].upper(), typed[2]])
    assert cut(alone[0]) > cut(alone[1]) > cut(alone[2]) == cut(both.chosen)
    assert [each.guard.threshold for each in both.prices[:3]] == [e.threshold for e in alone]
    assert both.recommended_rows == [4]
    for row, missed in enumerate(both.chosen.missed_under.values()):
        assert missed == (records.odds[::2, row] < cut(both.chosen)).mean()
    assert "under each of {}, {}".format(*info.settings.attacks[1:]) in repr(both)
    with pytest.raises(InputError, match="no row jpeg:1"):
        advice("jpeg:1")


def test_a_review_promise_counts_the_copies_that_a_camera_makes_unfamiliar(run):
    assert run.calibrate(review="30%").chosen.load_under["Dark 3"] > 0.3
    with pytest.raises(InputError, match="can promise a review load of"):
        run.calibrate(review="30%", under="dark:3")


def test_the_present_threshold_and_the_volume_stand_in_the_price_list(run):
    advice = run.calibrate(miss="10%", present=0.3, volume=6000)
    flagged = expit(ODDS) >= 0.3
    first = dict(zip(advice.price_headings, advice.price_rows[0], strict=True))
    assert first["Missed today"] == f"{1 - flagged[Y == 0].mean():.1%}"
    assert first["Flagged (a day)"] == f"{flagged.mean():.1%} ({10 * flagged.sum():,})"
    assert advice.chosen.flagged.value == pytest.approx((ODDS > 0).mean())
    assert f"({6000 * advice.chosen.load.value:,.0f} a day)" in advice.answer


def test_a_stopped_run_is_weighted_back_to_the_data(run, tmp_path):
    labels = (torch.tensor(ODDS) < np.quantile(ODDS, 0.8)).long()
    values = {"model": "python:", "data": "python:", "protect": 0, "search": "none"}
    settings = classguard.RunSettings.parse(values | {"batch_size": 8})
    events = classguard.run(settings, tmp_path / "r", model=MODEL, data=(X, labels))
    next(event for event in events if getattr(event, "done", 0) >= 100)
    events.close()
    stopped = classguard.open_run(tmp_path / "r")
    assert (stopped.labels == 0).mean() > 0.3
    advice = stopped.calibrate(miss="20%")
    assert advice.chosen.prevalence == pytest.approx(0.2)
    assert "views=True" in repr(advice)


def test_an_eps_means_the_witness_rule_and_a_strict_run_keeps_its_own(run):
    assert run.calibrate(eps=0.01).chosen.rule == "search"
    strict = classguard.bound(MODEL, (X[:60], Y[:60]), 0.1, protect=0, rule="strict")
    assert strict.calibrate(miss="30%").chosen.rule == "strict"
    assert strict.calibrate(miss="30%", rule=" Best").chosen.rule == "threshold"


@pytest.mark.parametrize(
    ("job", "settings", "rule"),
    [
        ("protect", {}, "search"),
        ("protect", {"threshold": 0.9}, "search"),
        ("protect", {"multi_label": True, "force": True}, "search"),
        ("bound", {"rule": "strict"}, "strict"),
    ],
)
def test_no_attack_within_eps_gets_a_flagged_image_past_the_guard(tmp_path, job, settings, rule):
    x, y, eps = X[:100], Y[:100], 0.005
    result = getattr(classguard, job)(MODEL, (x, y), protect=0, eps=0.02, **settings)
    advice = result.calibrate(tmp_path / "g", miss="20%", attacker=eps)
    guard, slope, odds = Guard.load(tmp_path / "g", MODEL), SLOPE, ODDS[:100]
    if "multi_label" in settings:
        slope, odds = MODEL[1].weight[0].reshape(toys.SHAPE), MODEL(x)[:, 0].detach().numpy()
    cut, reach = logit(guard.info.settings.threshold), eps * slope.abs().sum().item()
    assert (advice.chosen.rule, advice.chosen.eps) == (rule, eps)
    assert np.array_equal(guard(x).status == "protected", odds > cut)
    assert 0 < (odds[y == 0] < cut).mean() <= 0.2
    worst = guard(x - 0.999 * eps * slope.sign().detach())
    assert (worst.review | (worst.status == "protected"))[odds > cut].all()
    reached = (odds > cut - reach)[y == 1].mean()
    assert advice.chosen.false_alarms.value == pytest.approx(reached, abs=0.03)
    assert "under any attack within" in repr(advice)


def test_a_smoothed_guard_is_certified_again_at_its_new_threshold(tmp_path):
    x, y = X[:60], Y[:60]
    result = classguard.certify(MODEL, (x, y), 0.05, protect=0, samples=200, radius=0.1)
    advice = result.calibrate(tmp_path / "g", miss="20%", attacker=0.02)
    guard = Guard.load(tmp_path / "g", MODEL)
    flagged = ODDS[:60] > logit(guard.info.settings.threshold)  # the median of a linear model
    assert (advice.chosen.sigma, flagged[y == 0].mean() >= 0.8) == (0.05, True)
    status = guard(x - 0.02 * SLOPE / SLOPE.norm()).status
    assert "certified" not in status[flagged]
    assert "certified" in status


def test_a_threshold_that_already_covers_the_attacker_needs_no_model(tmp_path):
    classguard.protect(MODEL, (X, Y), 0, eps=0.01, threshold=0.1, out=tmp_path / "r")
    alone = classguard.open_run(tmp_path / "r")
    assert alone.calibrate(miss="20%", attacker=0.01).info.settings.threshold == 0.1
    with pytest.raises(InputError, match="model"):
        alone.calibrate(miss="20%", attacker=0.005)


def test_a_strong_attacker_is_unaffordable_and_the_job_can_be_stopped(run, tmp_path):
    steps = run.calibrating(tmp_path / "g", miss="10%", attacker=0.1)
    assert not isinstance(next(steps), Advice)
    steps.close()
    assert not (tmp_path / "g").exists()
    advice = run.calibrate(tmp_path / "g", miss="10%", attacker=0.1)
    with pytest.raises(InputError, match="exists"):
        next(run.calibrating(tmp_path / "g", miss="10%", attacker=0.1))
    assert advice.answer.startswith("No rule is affordable")
    assert ("classguard train" in repr(advice), advice.recommended_rows) == (True, [])


@pytest.mark.parametrize(
    ("goal", "message"),
    [
        ({"review": "5%", "attacker": 0.01}, "give `miss`"),
        ({"eps": 0.01, "under": "all"}, "extends a promise"),
        ({"eps": 0.01, "rule": "best"}, "compete for a promise"),
        ({"miss": "9%", "attacker": 0.01, "rule": "views"}, "Only the search and the strict"),
        ({"miss": "9%", "attacker": 4}, "did you mean 4/255"),
        ({"miss": "9%", "by": "site"}, "this run has none"),
    ],
)
def test_a_goal_that_makes_no_sense_is_refused(run, goal, message):
    with pytest.raises(InputError, match=message):
        run.calibrate(**goal)


def test_slices_come_worst_first_in_every_output(tmp_path):
    site = np.where(ODDS[:150] < -0.4, "<b>[red]", np.where(ODDS[:150] < 0.5, "north", ""))
    with (tmp_path / "list.csv").open("w", newline="") as file:
        (writer := csv.writer(file)).writerow(["path", "label", "Site"])
        for index, image in enumerate((255 * X[:150]).round().byte().permute(0, 2, 3, 1)):
            Image.fromarray(image.numpy()).save(tmp_path / f"{index}.png")
            writer.writerow([f"{index}.png", int(Y[index]), site[index]])
    result = classguard.protect(MODEL, tmp_path / "list.csv", 0, search="none")
    found = result.slices(" site", 0.45).slices
    assert [each.value for each in found] == ["<b>[red]", "north", "(blank)"]
    missed = (result.records.probability[:, 0] < 0.45)[(site == "north") & (result.labels == 0)]
    north, expected = found[1].missed, binomtest(missed.sum(), len(missed)).proportion_ci()
    assert (north.value, north.low, north.high) == pytest.approx((missed.mean(), *expected))
    words = ["calibrate", str(result.path), "--miss", "20%", "--by", "site"]
    assert "<b>[red]" in CliRunner().invoke(command, words).output
    for kind in ("html", "tex", "json"):
        classguard.report(result, out=tmp_path / f"r.{kind}", miss="20%", by="site", gallery=0)
    assert "&lt;b&gt;[red]" in (tmp_path / "r.html").read_text("utf-8")
    assert r"\textbf{clean}" in (tmp_path / "r.tex").read_text("utf-8")
    sections = json.loads((tmp_path / "r.json").read_text("utf-8"))["sections"]
    grids = {each["title"]: each["blocks"][0] for each in sections}
    assert grids["The price list"]["rows"] == result.calibrate(miss="20%").price_rows
    assert "north" not in repr(classguard.report(result, by="site", names=False, gallery=0))
    with pytest.raises(InputError, match="did you mean"):
        result.slices("sites")


def test_one_miss_of_one_is_not_the_worst_slice(run):
    info, records = simulated(run, 600, np.random.default_rng(0), (0, 0, 9))
    rule = info.build_rule("threshold")
    scores = np.where(records.label == 0, Scores.of(records, rule).miss_score[:, 0], np.nan)
    site = dict.fromkeys(records.index.tolist(), "large")
    site[int(records.index[np.nanargmax(scores)])] = "single"
    large, single = slices(
        {"site": site}, "site", records, rule, np.nanquantile(scores, 0.8)
    ).slices
    assert (large.value, single.missed.value) == ("large", 1)


def test_a_load_out_of_reach_names_one_that_every_row_can_meet(run):
    info, records = simulated(run, 600, np.random.default_rng(0))
    records.prediction[:150, 1] = records.prediction[:300, 2] = -1  # no level accepts these
    with pytest.raises(InputError, match="go to review at any level under one of") as refusal:
        calibrate(info, records, Goal.parse({"review": "10%", "under": "all"}))
    assert 0.5 < refusal.value.nearest < 0.6
    calibrate(info, records, Goal.parse({"review": refusal.value.nearest, "under": "all"}))


def test_a_site_is_one_slice_however_it_was_spelled(run):
    cells = dict(enumerate(["North Wing", "north wing", "north_wing", "South", ""] * 120))
    advice = run.calibrate(miss="20%").sliced({"Site_ID": cells}, "site id")
    sizes = {each.value: each.images for each in advice.slices.slices}
    assert sizes == {"North Wing": 360, "South": 120, "(blank)": 120}


@pytest.mark.parametrize("typed", ["20000", "20,000", "20 000", "20.000", " 20'000"])
def test_a_volume_is_read_as_it_is_printed(typed):
    assert Goal.parse({"miss": "5%", "volume": typed}).volume == 20_000


def test_an_unknown_rule_is_answered_with_all_of_them_and_no_sigma_is_ignored(run):
    with pytest.raises(InputError, match=r"'best', .*'search'.* or '"):
        run.calibrate(miss="20%", rule="witness")
    with pytest.raises(InputError, match="only the strict rule"):
        run.calibrate(miss="20%", rule="best", sigma=0.25)


def test_a_rule_whose_reach_is_in_doubt_loses_the_trial_and_not_the_goal(run):
    """The search is by far the best, but 3% of the protected images have no witness in reach."""
    info, records = simulated(run, 400, random := np.random.default_rng(0), (1, 1, 1))
    goal, protected = Goal.parse({"miss": "5%"}), records.label == 0
    drawn = Calibrator(info, records, goal).drawn
    records.distance[:] = np.where(protected, random.uniform(0, 0.09, 400), np.inf)[:, None, None]
    records.distance[drawn[:6]] = np.inf
    assert calibrate(info, records, goal).rule != "search"
    records.distance[:] /= 2  # now nothing in the trial could warn of it
    with pytest.raises(InputError, match=r"search rule won the trial.*`rule='threshold'`"):
        calibrate(info, records, goal)
    assert calibrate(info, records, goal.but(rule="threshold")).rule == "threshold"


def test_a_load_that_only_the_search_cannot_promise_goes_to_a_simpler_rule(run):
    info, records = simulated(run, 600, np.random.default_rng(0), (0, 0, 9))
    held_out = Calibrator(info, records, goal := Goal.parse({"review": "20%"})).held_out
    for half in (held_out, ~held_out):  # 18% of each are inconclusive, too near 20% to promise it
        failed = np.flatnonzero(half & (records.label == 0))[:54]
        records.failed[failed], records.distance[failed] = True, np.inf
    assert calibrate(info, records, goal).rule != "search"
    with pytest.raises(InputError, match="With `rule='threshold'`, the goal can be met"):
        calibrate(info, records, goal.but(rule="search"))
