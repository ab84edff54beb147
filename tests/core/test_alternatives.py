"""A goal that a run cannot support leads to one that it can."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import classguard
import toys
from classguard.reports.alternatives import consider
from classguard.runs.store.runfile import RunFile


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its one ε is too small to catch the fifth of the labels that disagree with the model."""
    out, model = tmp_path_factory.mktemp("goals") / "run.cgrun", toys.linear()
    classguard.protect(model, toys.labelled(model, 400), 0, eps=1e-4, out=out)
    with RunFile(out) as file:
        return file.info, file.records()


@pytest.mark.parametrize(("protected", "miss"), [(18, 0.2), (36, 0.2), (37, 0.1), (74, 0.05)])
def test_the_first_goal_is_the_strictest_that_leaves_a_fifth_held_out(run, protected, miss):
    info, records = run
    enough = [
        each
        for each in (0.01, 0.02, 0.05, 0.1, 0.2)
        if (1 - each) ** math.floor(0.8 * protected) <= 0.05
    ]
    assert min(enough) == miss
    seen = records.take((records.label == 0).cumsum() <= protected)
    assert consider(info, seen, {}).advice.chosen.goal.miss == miss


def test_with_no_protected_image_the_goal_is_about_review(run):
    info, records = run
    others = records.take(records.label != 0)
    assert consider(info, others, {}).advice.chosen.goal.review == 0.05
    assert consider(info, others, {"miss": 0.05}).alternatives[0].goal.review == 0.05


def test_a_rule_that_cannot_reach_the_goal_gives_way_to_the_threshold(run):
    outcome = consider(*run, {"miss": 0.05, "rule": "search"})
    assert "largest ε" in outcome.problem
    assert "Use the probability threshold" in [each.title for each in outcome.alternatives]


def test_a_rule_that_cannot_reach_the_goal_is_named_beside_those_that_can(run):
    advice = consider(*run, {"miss": 0.05}).advice
    (note,) = advice.left_out
    assert [each.rule for each in (advice.chosen, *advice.others)] == ["threshold"]
    assert note.startswith("The search rule is left out")
    assert "largest ε" in note
    assert note in advice.meaning


@settings(max_examples=15)
@given(
    st.sampled_from(["miss", "review"]),
    st.floats(1e-4, 0.1),
    st.sampled_from(["best", "search", "threshold"]),
    st.integers(40, 400),
)
def test_every_refusal_offers_goals_that_are_met(run, kind, share, rule, images):
    info, records = run[0], run[1].take(slice(images))
    outcome = consider(info, records, {kind: share, "rule": rule})
    assert bool(outcome.advice) != bool(outcome.alternatives)
    for each in outcome.alternatives:
        assert consider(info, records, dict(each.goal)).advice
