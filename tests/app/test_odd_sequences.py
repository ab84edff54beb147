"""Runs that are chosen, closed or deleted while a job still needs them."""

import threading
from unittest.mock import Mock

from classguard_app.inspector import image_jobs
from classguard_app.model_loading import with_model
from classguard_app.run_files import discard_run


def test_a_trained_models_gain_is_measured_though_a_run_is_chosen_meanwhile(user):
    user.set_up(images=200, eps="0.01")
    page, training, session = user.window.train, user.window.training, user.session
    user.go_to(page)
    page.form.fields["epochs"].set_value("1")
    page.train.click()
    user.wait(page.compare.isEnabled)
    user.window.runner.changed.connect(
        lambda: len(session.runs) == 1 and session.pick(session.runs[0])
    )
    page.compare.click()
    user.wait(lambda: training.gain)
    assert len(session.runs) == 2


def test_nothing_starts_on_a_run_that_was_closed_while_its_model_loaded(user):
    user.set_up()
    user.run()
    run, then, said = user.session.current, Mock(), []
    run.loaded = None
    user.session.message.connect(said.append)
    with_model(user.session, then)
    user.session.close(run)
    user.wait(lambda: said[-2:] == ["Loading the model…", ""])
    then.assert_not_called()


def test_a_goal_is_not_given_up_while_the_run_goes_on(user):
    user.set_up("slow", images=4000)
    page = user.window.decide
    user.press(user.commands.run)
    user.wait(lambda: user.session.live and len(user.session.live.records))
    user.go_to(page)
    page.form.share.setValue(0.1)
    user.wait(lambda: page.answer.sentence.text() == "Too early to tell")
    assert not page.answer.offers[0].isVisible()
    user.press(user.commands.stop)
    user.wait(lambda: page.answer.sentence.text() == "This goal cannot be met")


def test_deleting_a_run_stops_the_work_on_its_image(user):
    began = threading.Event()

    def endless():
        began.set()
        while True:
            yield

    user.monkeypatch.setattr(image_jobs, "search_harder", lambda *_: endless)
    user.set_up()
    user.run()
    user.wait(user.commands.harder.isEnabled)
    user.commands.harder.trigger()
    user.wait(began.is_set)
    discard_run(user.session, run := user.session.current)
    user.wait(lambda: user.results.inspector.jobs.stop.isHidden() and not run.file.path.exists())
    assert not user.window.banner.isVisible()
