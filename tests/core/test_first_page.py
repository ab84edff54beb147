"""A report opens with the decision in plain words, and then pictures every remaining miss."""

import hashlib
import shutil

import numpy as np
import pytest
import torch
from pypdf import PdfReader

import classguard
import toys
from classguard.reports.documents import gallery

MODEL, X = toys.linear(2), toys.images(400)
ODDS = (MODEL(X)[:, 0] - MODEL(X)[:, 1]).detach().numpy()
Y = torch.tensor(ODDS + ODDS.std() * np.random.default_rng(0).normal(size=400) < 0).long()
ILL, MISSED_TODAY = int((Y == 0).sum()), int(((Y.numpy() == 0) & (ODDS < 0)).sum())
GOAL = {"miss": "15%", "volume": 20000, "prevalence": "5%", "rule": "threshold"}


@pytest.fixture(scope="module")
def run():
    return classguard.protect(MODEL, (X, Y), 0, eps="0.01,0.1", class_names=["ill", "well"])


@pytest.fixture(scope="module")
def missed(run):
    """By the guard's own threshold on the model's probabilities."""
    threshold = run.calibrate(**GOAL).chosen.threshold
    return np.flatnonzero((Y == 0) & (MODEL(X).softmax(1)[:, 0] < threshold)).tolist()


def blocks(report, kind):
    return [block for block in report.blocks if block.kind == kind]


def test_page_one_has_the_whole_decision_and_no_epsilon(run, missed, tmp_path):
    made = classguard.report(run, out=tmp_path / "r.pdf", **GOAL)
    page = " ".join(PdfReader(tmp_path / "r.pdf").pages[0].extract_text().split())
    load = run.calibrate(**GOAL).chosen.load.value
    for words in (
        f"{MISSED_TODAY} of {ILL} ill missed today",
        f"{len(missed)} of {ILL} ill missed with this guard",
        f"{20000 * load:,.0f} of 20,000 a day sent to review",
        "The reviews and flags assume that 5% of images are ill",
        "What it does not cover",
    ):
        assert words.replace(" ", "") in page.replace(" ", "")
    assert "ε" not in page
    chart = blocks(made, "chart")[0]
    marks = [(point.x, point.y) for point in chart.points]
    assert marks == [(0, MISSED_TODAY), (100 * load, len(missed))]
    assert marks[1] in zip(chart.lines[0].x, chart.lines[0].y, strict=True)
    assert f"all 400 images of the run, of which {ILL / 4:.3g}% are ill" in repr(made)


def test_every_miss_is_pictured_before_any_difference(run, missed, tmp_path):
    made = classguard.report(run, run, out=tmp_path / "r.html", **GOAL)
    first, second, *later = (each for each in made.blocks if each.kind in ("sheet", "case"))
    for sheet in first, second:
        assert sorted(picture.index for picture in sheet.pictures) == missed != []
    assert "z* − x" in [picture.title for case in later for picture in case.pictures]
    assert not blocks(classguard.report(run, out=tmp_path / "r.html", gallery=0), "sheet")


def test_past_its_limit_a_report_says_how_many_misses_it_leaves_out(
    run, missed, tmp_path, monkeypatch
):
    monkeypatch.setattr(gallery, "MOST_MISSES", 2)
    made = classguard.report(run, out=tmp_path / "r.html", **GOAL)
    (sheet,) = blocks(made, "sheet")
    assert [each.index for each in sheet.pictures] == sorted(missed, key=ODDS.__getitem__)[:2]
    assert f"The first 2 of {len(missed)} misses" in (tmp_path / "r.html").read_text("utf-8")


def test_without_a_goal_page_one_assumes_one_and_the_tables_keep_the_runs_rule(run):
    made = classguard.report(run)
    assert blocks(made, "lead")[0].text.startswith("To miss at most 2% of ill images")
    assert "No goal was given" in repr(made.sections[0])
    assert {row["rule"] for row in made.metrics} == {"search"}


def test_a_goal_out_of_reach_recommends_no_guard(run):
    page = classguard.report(run, miss="0.1%").sections[0]
    assert "No guard is recommended: the goal cannot be met" in repr(page)
    assert f"Without a guard, {MISSED_TODAY} of {ILL} ill images are missed" in repr(page)
    assert not {"ε", "≥"} & set(repr(page))
    assert "scope" not in [block.kind for block in page.blocks]


def test_a_threshold_report_explains_the_search_whose_table_it_holds(run):
    made = classguard.report(run, **GOAL)
    (reading,) = (each for each in made.sections if each.title == "How to read the tables")
    assert "Search rule: each condition at each ε" in [
        each.caption for each in blocks(made, "grid")
    ]
    for words in "P is the model", "a change no larger than ε", "is a witness":
        assert words in repr(reading)


def test_page_one_says_how_many_labels_were_changed(run, missed, tmp_path):
    changed = classguard.open_run(shutil.copy(run.path, tmp_path / "run"))
    changed.correct(missed[:2], "well")
    page = repr(classguard.report(changed, **GOAL).sections[0])
    assert "2 labels were corrected after the results were seen" in page
    assert f"count='{MISSED_TODAY - 2}', total='of {ILL - 2} ill'" in page


def test_the_summary_in_the_terminal_leads_with_counts(run):
    before_the_table = " ".join(repr(run).partition("Acc %")[0].split())
    assert f"{run.metrics(0.1).fn} of {ILL} ill images still missed" in before_the_table
    assert f"{run.rejected(0.1).sum()} of 400 go to review" in before_the_table


def test_the_checksum_is_that_of_the_file_as_it_ran(tmp_path):
    (code := tmp_path / "net.py").write_text("import toys\ndef build(): return toys.linear(2)")
    torch.save(MODEL.state_dict(), path := tmp_path / "secret.pt")
    checksum = hashlib.sha256(path.read_bytes()).hexdigest()
    run = classguard.protect(
        f"{code}:build", X[:8], 0, weights=path, search="none", mean=0, std=1, size=toys.SHAPE[1:]
    )
    path.write_text("replaced since")
    assert f"{checksum} secret.pt" in repr(classguard.report(run))
    assert "secret" not in repr(classguard.report(run, names=False))
