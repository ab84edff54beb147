import re

import numpy as np
import pytest
from PySide6.QtWidgets import QLabel

import toys
from classguard.data.holdout import held_out
from classguard_app.train.page import SETTLE_MS, UNLOADED
from driver import LEFT


def open_page(user, function="build", **fields):
    user.set_up(function, images=200)
    window, page = user.window, user.window.train
    user.go_to(page)
    for name, text in fields.items():
        page.form.fields[name].set_value(str(text))
    user.wait(lambda: "take about" in page.estimate.text())
    return page, window.training


@pytest.mark.parametrize("recipe", ["pgd", "stability", "bounds"])
def test_train_watch_and_compare_on_unseen_images(user, recipe):
    page, training = open_page(user, recipe=recipe, epochs=2)
    assert not page.use.isVisible()
    user.qtbot.mouseClick(page.train, LEFT)
    user.wait(lambda: not training.active)
    assert training.trained, user.window.banner.message.text()
    steps, clean, robust = np.array(training.trained.history).T
    drawn = [trace.line.getData() for trace in page.plots.traces]
    np.testing.assert_allclose(drawn[0], [steps / steps[-1] * 2, 100 * clean])
    np.testing.assert_allclose(drawn[1][1], 100 * robust)
    assert page.plots.losses.line.getData()[1] == pytest.approx(training.trained.losses)
    user.wait(page.compare.isEnabled)
    assert re.match(
        r"Two runs take about \d+ (second|minute)s? on 20 images", page.comparing.text()
    )
    user.qtbot.mouseClick(page.compare, LEFT)
    user.wait(lambda: training.gain)
    before, after = user.session.side_by_side
    assert user.results.isVisible()
    assert after is user.session.current
    assert str(training.trained.path) in (after.info.settings.model, after.info.settings.denoiser)
    unseen = np.flatnonzero(held_out(after.setup().reader.images, 20)).tolist()
    assert sorted(before.records.index) == sorted(after.records.index) == unseen
    assert before.info.protected == after.info.protected == (0,)


def test_stop_keeps_a_checkpoint_and_resume_finishes_from_it(user):
    page, training = open_page(user, "slow", recipe="standard", epochs=40)
    user.qtbot.mouseClick(page.train, LEFT)
    user.wait(lambda: len(training.losses) > 20)
    user.press(user.commands.stop)
    user.wait(page.resume.isVisible)
    assert training.trained is None
    first = training.losses[:10]
    user.qtbot.mouseClick(page.resume, LEFT)
    user.wait(lambda: training.trained and not training.active)
    assert (training.losses[:10], len(training.losses)) == (first, 80)
    assert not page.resume.isVisible()


def test_with_no_model_the_page_says_so_and_can_start_from_scratch(user):
    window, page = user.window, user.window.train
    user.type("data", toys.save_npz(user.folder / "data.npz", 60))
    user.go_to(page)
    user.wait(lambda: "start from scratch" in page.estimate.text())
    page.form.start.setCurrentIndex(1)
    page.form.fields["arch"].set_value("small-cnn")
    user.qtbot.mouseClick(page.train, LEFT)
    user.wait(page.compare.isEnabled)
    user.qtbot.mouseClick(page.compare, LEFT)
    user.wait(lambda: user.session.current and not window.runner.busy)
    assert user.session.current.info.class_names == tuple(toys.NAMES)


def test_the_change_is_measured_at_the_users_sizes_and_the_form_keeps_them(user):
    user.type("eps", "0.004,0.01")
    page, training = open_page(user, epochs=1)
    assert not any("fewer" in each.text() for each in page.findChildren(QLabel))
    user.qtbot.mouseClick(page.train, LEFT)
    user.wait(page.compare.isEnabled)
    user.qtbot.mouseClick(page.compare, LEFT)
    user.wait(lambda: training.gain)
    user.go_to(page)
    runs = user.session.side_by_side
    assert [run.info.settings.epsilons for run in runs] == [(0.004, 0.01)] * 2

    def counts(records):
        unflagged, near = records.prediction[:, 0] != 0, records.nearest[:, 0] <= 0.01
        positive = records.label == 0
        groups = positive & unflagged & ~near, ~positive & ~unflagged, unflagged & near
        return [int(each.sum()) for each in groups]

    expected = [f"{a} → {b}" for a, b in zip(*(counts(run.records) for run in runs), strict=True)]
    assert [page.gain.cell(2, column).text() for column in (1, 2, 3)] == expected
    changes = [map(int, text.split(" → ")) for line in training.gain.rows for text in line[1:]]
    assert (page.use.property("look") == "primary") == all(now <= was for was, now in changes)

    user.qtbot.mouseClick(page.use, LEFT)
    user.wait(lambda: not user.window.preview.pending)
    settings = user.window.setup.queued().settings
    assert (settings.model, settings.eps) == (str(training.trained.path), (0.004, 0.01))
    assert settings.protect == ("ant",)
    assert (user.window.runner.busy, len(user.session.runs)) == (False, 2)
    assert user.window.check.estimate.isVisible()


def test_a_proposed_size_fills_in_adversarial_training(user):
    page, _ = open_page(user, recipe="gaussian")
    page.propose("0.5", "l2")
    settings = page.form.settings(user.window.panel.source_values())
    assert (settings.recipe, settings.eps, settings.norm) == ("pgd", 0.5, "l2")


def test_a_visit_opens_no_model_of_a_stored_run_until_asked(user):
    user.set_up()
    user.run()
    user.session.pick(user.session.current)
    page, estimates = user.window.train, []
    user.window.training.estimated.connect(estimates.append)
    user.go_to(page)
    user.qtbot.wait(2 * SETTLE_MS)
    assert (page.estimate.text(), estimates) == (UNLOADED, [])
    user.window.panel.set_values({"trust": "true"}, quietly=True)
    page.load.click()
    user.wait(lambda: estimates)
    assert not page.load.isVisible()
