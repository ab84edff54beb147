"""What follows from a rule's score, for every rule in the registry."""

import csv
import json
from typing import get_args

import numpy as np
import pytest
from click.testing import CliRunner

import classguard
import toys
from classguard import Guard, InputError
from classguard.cli.main import classguard as command
from classguard.protection.curves import curve
from classguard.protection.rules import RuleName

MODEL = toys.linear()
X, Y = toys.labelled(MODEL, 200)
PROBABILITIES = MODEL(X).softmax(1).detach().numpy()


def reaching(threshold):
    return (PROBABILITIES.argmax(1) != 0) & (PROBABILITIES[:, 0] >= threshold)


@pytest.fixture(scope="module")
def run():
    return classguard.bound(MODEL, (X, Y), "0.002,0.01,0.1", protect=0, views=True)


@pytest.mark.parametrize("name", get_args(RuleName))
def test_tables_curves_and_guards_hold_back_the_scores_up_to_the_level(run, name, tmp_path):
    (rule,) = run.info.rules_named(name)
    score = np.where(run.predictions() == 0, np.inf, rule.score(run.records)[:, 0])
    drawn = curve(run.records, rule, 0)
    assert drawn.rejection_rate == pytest.approx([(score <= at).mean() for at in drawn.levels])
    for row in run.table(name)[1:]:
        assert row.rejection_rate == (score <= row.level).mean()
        assert np.array_equal(run.rejected(row.eps, rule=name), score <= row.level)
    level = run.calibrate(tmp_path / "g", review="30%", rule=name).chosen.level(rule)
    found = Guard.load(tmp_path / "g", MODEL)(X)
    familiar = found.status != "unfamiliar"
    assert np.array_equal(found.review[familiar], (score <= level)[familiar])
    assert 0 < (score <= level).mean() < 0.3


def test_the_threshold_is_shown_exported_and_reported_on_request(run, tmp_path):
    assert 0 < reaching(0.3).sum() < reaching(0.1).sum()
    assert np.array_equal(run.rejected(0.3, rule="threshold"), reaching(0.3))
    assert "Probability threshold" not in repr(run)
    shown = CliRunner().invoke(command, ["show", str(run.path), "--rule", "threshold"]).output
    assert "Probability threshold" in shown
    assert f"{100 * reaching(0.3).mean():.2f}" in shown
    run.export(metrics=tmp_path / "m.csv", rule="threshold")
    with (tmp_path / "m.csv").open() as file:
        for row in list(csv.DictReader(file))[1:]:
            assert float(row["rejection_rate"]) == reaching(float(row["eps"])).mean()
    classguard.report(run, out=tmp_path / "r.json", rule="threshold", level=0.25)
    text = json.dumps(json.loads((tmp_path / "r.json").read_text("utf-8")), ensure_ascii=False)
    assert "At P ≥ 0.25, on clean images: " in text
    assert f"{reaching(0.25).mean():.1%} of images go to review" in text


def test_a_level_of_another_rule_is_refused(run):
    with pytest.raises(InputError, match="no probability"):
        run.metrics(5, rule="threshold")
    with pytest.raises(InputError, match="has no ε"):
        run.calibrate(eps="4/255", rule="threshold")
    with pytest.raises(InputError, match="needs `rule='threshold'`"):
        run.calibrate(level=0.01)
