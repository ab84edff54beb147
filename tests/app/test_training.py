import numpy as np
import pytest

import toys
from classguard.data.holdout import held_out
from driver import LEFT


def open_page(user, function="build", **fields):
    user.set_up(function, images=200)
    window, page = user.window, user.window.train
    user.click_tab(window.pages.tabBar(), window.pages.indexOf(page))
    for name, text in fields.items():
        page.form.fields[name].set_value(str(text))
    user.wait(lambda: "take about" in page.estimate.text())
    return page, window.training


@pytest.mark.parametrize("recipe", ["pgd", "stability", "bounds"])
def test_train_watch_and_compare_on_unseen_images(user, recipe):
    page, training = open_page(user, recipe=recipe, epochs=2)
    assert not page.use.isEnabled()
    user.qtbot.mouseClick(page.train, LEFT)
    user.wait(lambda: not training.active)
    assert training.trained, user.window.banner.message.text()
    steps, clean, robust = np.array(training.trained.history).T
    drawn = [trace.line.getData() for trace in page.plots.traces]
    np.testing.assert_allclose(drawn[0], [steps / steps[-1] * 2, 100 * clean])
    np.testing.assert_allclose(drawn[1][1], 100 * robust)
    assert page.plots.losses.line.getData()[1] == pytest.approx(training.trained.losses)
    user.qtbot.mouseClick(page.use, LEFT)
    user.wait(lambda: not user.window.runner.busy)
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
    user.click_tab(window.pages.tabBar(), window.pages.indexOf(page))
    user.wait(lambda: "start from scratch" in page.estimate.text())
    page.form.start.setCurrentIndex(1)
    page.form.fields["arch"].set_value("small-cnn")
    user.qtbot.mouseClick(page.train, LEFT)
    user.wait(page.use.isEnabled)
    user.qtbot.mouseClick(page.use, LEFT)
    user.wait(lambda: user.session.current and not window.runner.busy)
    assert user.session.current.info.class_names == tuple(toys.NAMES)
