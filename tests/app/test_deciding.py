"""From a run to a guard and a report, in the window."""

import shutil
import threading
from unittest.mock import Mock

import numpy as np
import onnxruntime
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog

import classguard
import toys
from classguard.protection.groups import Group
from classguard_app import dialogs
from classguard_app.decide.report_dialog import ReportDialog
from classguard_app.model_loading import with_model
from deciding import (
    answer_with,
    choose,
    click,
    decide,
    enter,
    open_report,
    save_guard,
    save_images,
    wait_long,
)
from driver import FACTORY


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A run with about 100 protected images."""
    folder = tmp_path_factory.mktemp("deciding")
    (folder / "net.py").write_text(FACTORY)
    data, out = toys.save_npz(folder / "data.npz", 400), folder / "run.cgrun"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("classguard.files.user_data_path", lambda name, **_: folder / name)
        classguard.protect(
            f"{folder}/net.py:build", data, 0, eps="0.01,0.1", shift="noise:3", out=out
        )
    return out


def open_run(user, path):
    user.monkeypatch.setattr(dialogs, "ask_consent", lambda *_: True)
    user.window.open(path)
    user.wait(lambda: user.session.current and user.session.current.file.path == path)


@pytest.fixture
def page(user, stored):
    open_run(user, stored)
    return decide(user)


def result(user):
    return classguard.open_run(user.session.current.file.path)


def test_the_first_goal_is_met_and_the_saved_guard_is_the_librarys(user, page):
    assert page.form.share.value() == 5
    page.form.under.setCurrentRow(0)
    user.qtbot.keyClick(page.form.under, Qt.Key.Key_Space)
    for name, text in {"volume": 2000, "prevalence": 2, "present": 0.3, "confidence": 90}.items():
        enter(user, getattr(page.form, name), text)
    goal = {"volume": 2000, "prevalence": "2%", "present": 0.3, "confidence": "90%"}
    expected = result(user).calibrate(miss="5%", rule="best", under="noise:3", **goal)
    saved = classguard.Guard.load(save_guard(user), trust=True)
    assert saved.calibration == expected.chosen
    assert f"({2000 * expected.chosen.load.value:,.0f} a day)" in page.answer.sentence.text()
    assert "Noise 3" in page.answer.covers.text()
    assert "attacker" in page.answer.excludes.text()


def test_a_goal_out_of_reach_offers_the_nearest(user, page):
    enter(user, page.form.share, 1)
    user.wait(lambda: "at least 299" in page.answer.detail.text())
    assert not page.save.isEnabled()
    protected = np.count_nonzero(user.session.current.records.label == 0)
    least = np.ceil(1000 * (1 - 0.05 ** (1 / protected))) / 10
    assert page.answer.offers[0].text() == f"Miss at most {least:g}%"
    click(user, page.answer.offers[0])
    user.wait(page.save.isEnabled)
    assert page.advice.chosen.goal.miss == pytest.approx(least / 100)


def test_a_line_of_the_price_list_shows_its_images(user, page):
    price, run = page.advice.prices[1], user.session.current
    assert page.details.prices.item(2, 0).text() == "Noise 3"
    user.click_item(page.details.prices, 2)
    user.wait(user.results.isVisible)
    assert (run.rule.name, run.attacks[run.attack]) == (price.guard.rule, "Noise 3")
    assert (run.level, run.filter.group) == (price.guard.level(run.rule), Group.HELD)
    advice = page.advice
    assert decide(user).advice is advice
    click(user, page.answer.tiles["today"])
    records = run.records
    missed = records.index[(records.label == 0) & (records.prediction[:, 0] != 0)]
    user.wait(lambda: user.results.isVisible() and sorted(user.listed()) == sorted(missed))
    assert page.answer.tiles["today"].count == str(len(missed)) != "0"


def test_slices_come_worst_first_and_lead_to_their_images(user):
    images, labels = toys.labelled(toys.linear(), 240)
    save_images(user.folder / "images", (255 * images).round().byte())
    sites = ["<b>south" if at % 5 else "north" for at in range(240)]  # every fifth is mislabelled
    rows = [f"images/{at:03}.png,{labels[at]},{site}" for at, site in enumerate(sites)]
    (user.folder / "list.csv").write_text("\n".join(["path,label,site", *rows]))
    out = user.folder / "run.cgrun"
    classguard.protect(toys.linear(), user.folder / "list.csv", 0, eps=0.01, out=out)
    open_run(user, out)
    page = decide(user)
    choose(user, page.form.kind, "The slider")
    user.wait(lambda: page.advice and page.advice.chosen.goal.fixed)
    user.click_tab(page.details.tabs, 2)
    user.wait(lambda: page.details.found)
    assert [page.details.slices.item(at, 0).text() for at in (0, 1)] == ["north", "<b>south"]
    page.report.trigger()
    dialog = user.window.findChild(ReportDialog)
    user.wait(lambda: dialog.report)
    assert not any("your column" in line for line in dialog.report.contents)
    dialog.slices.click()
    user.wait(lambda: dialog.report)
    assert any("your column" in line for line in dialog.report.contents)
    dialog.reject()
    user.click_item(page.details.slices, 0)
    user.wait(lambda: user.results.isVisible() and user.listed())
    assert {sites[each] for each in user.listed()} == {"north"}


def test_an_attacker_can_be_stopped_and_an_unaffordable_one_leads_to_train(user, page):
    user.qtbot.keyClick(page.form.attacked, Qt.Key.Key_Space)
    enter(user, page.form.attacker, "16/255")
    page.task.changed.connect(page.task.stop.click, Qt.ConnectionType.SingleShotConnection)
    user.monkeypatch.setattr(page.task, "start", Mock(wraps=page.task.start))
    click(user, page.work)
    user.wait(lambda: page.task.start.called)
    user.wait(page.work.isVisible)
    assert page.advice is None
    assert not user.window.runner.busy
    click(user, page.work)
    user.wait(lambda: page.advice)
    assert page.answer.sentence.text().startswith("No rule is affordable")
    guard = classguard.Guard.load(save_guard(user), trust=True)
    assert guard.calibration.goal.attacker == 16 / 255
    assert guard.info.settings.threshold is not None
    dialog = open_report(user)
    assert "No rule is affordable" in str(dialog.report)
    dialog.reject()
    click(user, page.answer.train)
    assert user.window.train.isVisible()
    assert user.window.train.form.fields["eps"].value() == "16/255"


def test_a_guard_is_gathered_exported_and_scored(user, page):
    deployment, folder, notice = page.deployment, user.folder, page.deployment.task.notice.message
    enter(user, page.form.share, 20)  # at 5%, this guard accepts no image
    choose(user, page.form.rule, "Probability")
    user.wait(deployment.export_onnx.isEnabled)
    with_model(user.session)
    user.wait(lambda: user.session.current.loaded)
    answer_with(user, save=folder / "gathered")
    deployment.gather.trigger()
    user.wait(lambda: notice.text().startswith("Gathered"))
    guard = classguard.Guard.load(shutil.move(folder / "gathered", folder / "moved"), trust=True)
    answer_with(user, save=folder / "guard")
    deployment.export_onnx.trigger()
    wait_long(user, lambda: not deployment.task.active)
    assert "200 of 200 images" in notice.text()
    images = (255 * toys.images(60, 7)).byte()
    session = onnxruntime.InferenceSession(folder / "guard.onnx")
    (review,) = session.run(["review"], {"images": (images / 255).numpy()})
    decided = guard(images)
    assert review.tolist() == decided.review.tolist()
    assert 0 < review.sum() < 60
    # Labelled protected, every image that the guard accepts is a miss.
    save_images(folder / "labelled/ant", images[decided.status == "below_threshold"])
    save_images(folder / "labelled/bee", images[decided.review])
    answer_with(user, folder=folder / "labelled")
    deployment.score.trigger()
    click(user, deployment.scoring.folder)
    user.wait(lambda: "is refuted" in deployment.scoring.verdict.message.text())
    assert deployment.scoring.missed.count == str(sum(decided.status == "below_threshold"))
    assert deployment.scoring.load.count == str(review.sum())


def test_the_sliders_level_is_a_guard_with_no_promise(user, page):
    choose(user, page.form.kind, "The slider")
    user.wait(lambda: page.advice and page.advice.chosen.eps == user.session.current.level)
    assert "no promise" in page.answer.covers.text()
    user.go_to(user.results)
    user.session.select(0.02)
    assert not page.save.isEnabled()
    assert decide(user).advice.chosen.eps == 0.02


def test_the_report_dialog_says_what_will_leave_the_machine(user, stored):
    open_run(user, stored)
    dialog = open_report(user)
    assert "Pictures of" in dialog.contents.text()
    user.qtbot.keyClick(dialog.parts["pictures"], Qt.Key.Key_Space)
    user.wait(lambda: dialog.report)
    assert "Pictures" not in dialog.contents.text()
    answer_with(user, save=user.folder / "report")
    click(user, dialog.save)
    user.wait((user.folder / "report.html").exists)
    text = (user.folder / "report.html").read_text("utf-8")
    assert f"at most {decide(user).form.share.text()} of protected images" in text
    assert "image/png" not in text


def test_advice_that_comes_late_is_not_offered_for_another_run(user, stored):
    for path in (stored, shutil.copy(stored, user.folder / "copy.cgrun")):
        open_run(user, path)
    page, session = user.window.decide, user.session
    page.form.kind.setCurrentIndex(page.form.kind.findData("level"))
    held, let_go, drained = threading.Event(), threading.Event(), []
    session.reader.call(lambda: (held.set(), let_go.wait(30)), lambda _: None, session.report)
    user.wait(held.is_set)
    user.go_to(page)
    user.window.pages.setCurrentWidget(user.results)
    session.pick(session.runs[0])
    session.reader.submit((each for each in ()), drained.append, drained.append, urgent=False)
    let_go.set()
    user.wait(lambda: drained)
    assert page.advice is None
    assert not page.save.isEnabled()


def test_a_report_does_not_replace_its_own_run(user, stored):
    open_run(user, stored)
    (copy := user.folder / "run.html").write_bytes(
        run := user.session.current.file.path.read_bytes()
    )
    failures = []
    user.session.failed.connect(failures.append)
    dialog = open_report(user)
    answer_with(user, save=copy)
    dialog.accept()
    assert "is a run or one of its sources" in str(failures[0])
    assert copy.read_bytes() == run


def test_adding_a_reports_suffix_overwrites_nothing_unasked(user, stored):
    open_run(user, stored)
    (earlier := user.folder / "report.html").write_text("earlier")
    answers, offered = [user.folder / "report", user.folder / "other.html"], []

    def ask(_parent, _title, name):
        offered.append(name)
        return str(answers.pop(0)), ""

    user.monkeypatch.setattr(QFileDialog, "getSaveFileName", ask)
    dialog = open_report(user)
    dialog.accept()
    user.wait(lambda: user.window.status.message.text().startswith("Wrote"))
    assert earlier.read_text() == "earlier"
    assert offered == ["report.html", str(earlier)]
    assert (user.folder / "other.html").exists()


def test_a_report_that_is_named_as_a_pdf_is_one(user, stored):
    open_run(user, stored)
    answer_with(user, save=(path := user.folder / "report.PDF"))
    open_report(user).accept()
    user.wait(lambda: user.window.status.message.text().startswith("Wrote"))
    assert path.read_bytes().startswith(b"%PDF")
