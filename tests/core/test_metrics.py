import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from classguard.protection.curves import curve
from classguard.protection.groups import Group, members
from classguard.protection.metrics import Proportion, cells
from classguard.protection.records import Records
from classguard.protection.rules.search import SearchRule
from classguard.reports.table import percent

SIZES = (0.01, 0.04, 0.1)
RULE = SearchRule((0,), SIZES)


def records_of(rows):
    """From (label, prediction, distance, failed) per image."""
    records = Records.blank(len(rows), 1, 1, len(SIZES))
    for row, (label, prediction, distance, failed) in enumerate(rows):
        records.index[row], records.label[row], records.prediction[row] = row, label, prediction
        records.distance[row], records.failed[row] = distance, failed
    return records


def test_the_papers_worked_row():
    near, far = 0.02, np.inf
    counts = {
        (0, 0, 0): 870,
        (1, 0, 0): 55,
        (0, 1, near): 107,
        (0, 1, far): 130 - 107,
        (1, 1, near): 466 - 107,
        (1, 1, far): 8945 - (466 - 107),
    }
    records = records_of([(*row, False) for row, count in counts.items() for _ in range(count)])
    names = ("accuracy", "precision", "recall", "rejection_rate", "rejection_precision")

    def shown(eps):
        (cell,) = cells(records, RULE, eps, costed=False)
        return [percent(cell.share(name).value) for name in names]

    assert shown(0.04) == ["99.18", "94.05", "97.42", "4.66", "22.96"]
    assert shown(None) == ["98.15", "94.05", "87.00", "0.00", "–"]


images = st.lists(
    st.tuples(
        st.integers(-1, 2),
        st.integers(0, 2),
        st.one_of(st.floats(1e-4, 0.1), st.sampled_from([*SIZES, np.inf])),
        st.booleans(),
    ),
    min_size=1,
    max_size=30,
)


@given(images, st.one_of(st.floats(1e-4, 0.1), st.sampled_from(SIZES)))
def test_counts_equal_a_tally_made_one_image_at_a_time(rows, eps):
    tally = dict.fromkeys(["tp", "fp", "fn", "tn", "true_rejections", "false_rejections"], 0)
    held = 0
    for label, prediction, distance, failed in rows:
        rejected = prediction != 0 and (failed or distance <= eps)
        held += rejected
        if label == -1:
            continue
        if rejected:
            tally["true_rejections" if label == 0 else "false_rejections"] += 1
        elif prediction == 0:
            tally["tp" if label == 0 else "fp"] += 1
        else:
            tally["fn" if label == 0 else "tn"] += 1
    records = records_of(rows)
    (cell,) = cells(records, RULE, eps, costed=False)
    assert {name: getattr(cell, name) for name in tally} == tally
    assert cell.share("rejection_rate").value == held / len(rows)
    groups = members(records, RULE, 0, eps)
    epsilons = [groups[group].sum() for group in (Group.CAUGHT, Group.MISSED, Group.NEEDLESS)]
    assert epsilons == [tally["true_rejections"], tally["fn"], tally["false_rejections"]]


@given(images, st.sampled_from([(0,), (0, 2), None]))
def test_the_curve_passes_through_the_tables_cells_and_never_falls(rows, protected):
    records, rule = records_of(rows), SearchRule(protected, SIZES)
    found = curve(records, rule, 0)
    assert (np.diff(found.rejection_rate) >= 0).all()
    for eps in SIZES:
        (cell,) = cells(records, rule, eps, costed=False)
        at = found.levels.tolist().index(eps)
        recall = cell.share("recall" if protected else "caught").value
        assert found.rejection_rate[at] == cell.share("rejection_rate").value
        assert np.isnan(found.recall[at]) if recall is None else found.recall[at] == recall


@given(st.integers(1, 500), st.floats(0, 1))
def test_intervals_equal_scipys_exact_ones(whole, share):
    part = round(share * whole)
    expected = tuple(binomtest(part, whole).proportion_ci(0.95, "exact"))
    assert Proportion(part, whole, part / whole, whole).interval() == pytest.approx(
        expected, abs=1e-8
    )


def test_the_check_counts_accepted_images_whose_clean_self_is_a_witness():
    records = Records.blank(4, 2, 1, len(SIZES))
    records.failed[:], records.label[:] = False, 0
    records.prediction[:] = [[0, 1], [0, 1], [0, 1], [1, 1]]
    records.moved[:, 1] = [0.03, 0.03, 0.09, 0.03]
    records.distance[0, 1] = 0.02
    _, attacked = cells(records, RULE, 0.04, costed=False)
    assert (attacked.known_witnesses, attacked.search_failures) == (2, 1)


@given(images, st.integers(2, 5))
def test_copies_within_a_group_do_not_narrow_an_interval(rows, copies):
    repeated = records_of(rows * copies)
    repeated.group[:] = 1 + np.arange(len(repeated)) % len(rows)
    (once,), (grouped,) = (cells(each, RULE, 0.04, False) for each in (records_of(rows), repeated))
    for metric in ("recall", "rejection_rate"):
        assert grouped.share(metric).interval() == pytest.approx(once.share(metric).interval())


@given(images, st.integers(2, 5))
def test_a_stratified_sample_gives_the_rates_of_the_population_that_it_stands_for(rows, factor):
    protected, others = [r for r in rows if r[0] == 0], [r for r in rows if r[0] != 0]
    rule = SearchRule((0,), SIZES, strata=(len(protected), factor * len(others)))
    (sample,) = cells(records_of(rows), rule, 0.04, False)
    (whole,) = cells(records_of(protected + others * factor), RULE, 0.04, False)
    for metric, share in whole.shares.items():
        assert sample.share(metric).value == pytest.approx(share.value)
    found = curve(records_of(rows), rule, 0)
    expected = whole.share("rejection_rate").value
    assert found.rejection_rate[found.levels == 0.04] == pytest.approx(expected)
