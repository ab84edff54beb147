"""What surrounds the pages: the steps, the tour, the list of runs, and closing."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QColor
from PySide6.QtWidgets import QInputDialog, QMessageBox

import classguard
import toys
from classguard.errors import InputError
from classguard.protection.goals import Goal
from classguard.protection.groups import Group
from classguard.runs.events import Progress
from classguard.runs.store.runfile import Mark, RunFile
from classguard.runs.store.safekeeping import sole_writer
from classguard_app.run_files import mark_image
from classguard_app.shell.tour import STOPS
from classguard_app.widgets.theme import SCHEMES
from driver import LEFT


def open_stored(user, name, seed=0, images=24):
    path, data = user.folder / f"{name}.cgrun", toys.labelled(toys.linear(), images)
    classguard.protect(toys.linear(seed=seed), data, 0, search="none", force=True, out=path)
    user.window.open(path)
    user.wait(lambda: user.session.current and user.session.current.file.path == path)
    return path


def answer(user, title):
    """The next message boxes are answered by that button. Gives the list of what they say."""
    said = []

    def click(box):
        said.append(box.text() + box.detailedText())
        next(each for each in box.buttons() if each.text() == title).click()

    user.monkeypatch.setattr(QMessageBox, "exec", click)
    return said


def in_the_list(user, keys):
    chooser = user.window.chooser
    if not chooser.popup.isVisible():
        user.qtbot.mouseClick(chooser, LEFT)
    user.qtbot.keySequence(chooser.list, keys)


def test_keys_reach_every_step_that_has_something_to_show(user):
    window = user.window
    user.keys("Ctrl+1")
    user.keys("Ctrl+2")
    assert window.setup.isVisible()
    open_stored(user, "a")
    for place in reversed(range(window.pages.count())):
        user.keys(window.pages.commands[place].shortcut().toString())
        assert window.pages.currentIndex() == window.pages.bar.currentIndex() == place


def test_the_primary_action_of_results_leads_to_decide(user):
    open_stored(user, "a")
    window = user.window
    assert window.top.decide.isVisible()
    window.top.decide.click()
    assert window.decide.isVisible()
    assert not window.top.decide.isVisible()


def test_the_keys_for_an_image_do_nothing_while_it_is_out_of_sight(user):
    open_stored(user, "a")
    user.session.focus_on(group=Group.ALL)
    user.wait(user.commands.flag.isEnabled)
    for step, starred in (("Ctrl+4", 0), ("Ctrl+2", 1)):
        user.keys(step)
        user.wait(lambda: True)
        user.keys("Ctrl+B")
        assert len(user.session.current.marks) == starred


def test_no_key_of_the_window_has_two_meanings(user):
    actions = user.window.findChildren(QAction)
    keys = [
        each.shortcut().toString()
        for each in actions
        if each.shortcutContext() == Qt.ShortcutContext.WindowShortcut
    ]
    keys = [each for each in keys if each.startswith("Ctrl") and each != "Ctrl+Z"]
    assert len(keys) == len(set(keys)) > 15


def test_a_run_keeps_its_name(user):
    path = open_stored(user, "a")
    user.monkeypatch.setattr(QInputDialog, "getText", lambda *_, **__: ("<b>R&D", True))
    in_the_list(user, "F2")
    user.wait(lambda: user.window.chooser.text() == "A: <b>R&&D")
    assert user.window.welcome.recent.item(0).text().startswith("<b>R&D")
    with RunFile(path) as file:
        assert file.name() == "<b>R&D"


def test_a_run_is_deleted_only_on_confirmation_and_never_while_it_is_written(user):
    path, window = open_stored(user, "a"), user.window
    said = answer(user, "Cancel")
    in_the_list(user, "Shift+Del")
    assert str(path) in said[0]
    assert user.session.current is not None
    answer(user, "Delete")
    with sole_writer(path):
        in_the_list(user, "Shift+Del")
        user.wait(lambda: "being written" in window.banner.message.text() and user.session.current)
    in_the_list(user, "Shift+Del")
    user.wait(lambda: not path.exists() and not window.welcome.recent.count())
    assert window.welcome.isVisible()
    assert not window.pages.bar.isTabEnabled(window.pages.indexOf(user.results))
    user.set_up("slow", images=200, batch_size=8)
    user.press(user.commands.run)
    user.wait(lambda: user.session.live)
    assert not window.chooser.delete.isEnabled()


def test_notices_leave_half_of_results_to_the_images_and_the_table_whole(user):
    window, results = user.window, user.results
    for name in ("right", "wrong"):
        open_stored(user, name)
    user.session.compare(user.session.runs[0], True)
    window.panel.set_values({"limit": "7"})
    window.tour.go_to(0)
    user.wait(lambda: "No verdict" in window.comparison.message.text())
    results.remarks.warnings.say("A long warning. " * 20)
    user.qtbot.wait(20)  # for the layout
    assert all(each.isVisible() for each in (window.tour, window.outdated, window.comparison))
    whole = window.tour.geometry().united(window.pages.geometry())
    assert results.images.width() * results.images.height() >= whole.width() * whole.height() / 2
    table = results.table
    table.setFixedWidth(round(0.85 * table.sizeHint().width()))
    user.qtbot.wait(20)
    assert table.horizontalHeader().length() <= table.viewport().width()


def test_the_tour_gives_way_to_an_error_and_returns(user):
    window = user.window
    open_stored(user, "run")
    window.tour.go_to(0)
    user.session.failed.emit(InputError("No."))
    assert (window.banner.isVisible(), window.tour.isVisible()) == (True, False)
    window.banner.hide()
    assert window.tour.isVisible()
    open_stored(user, "other")  # which is not the demo, and so ends the tour
    user.session.failed.emit(InputError("No."))
    window.banner.hide()
    assert not window.tour.isVisible()


def test_two_ticked_runs_get_a_verdict_that_follows_the_goal(user):
    open_stored(user, "right", images=400)
    open_stored(user, "wrong", seed=1, images=400)
    user.session.aim(Goal(miss=0.1))
    in_the_list(user, "Up")
    in_the_list(user, "Space")
    message = user.window.comparison.message
    user.wait(lambda: message.text().startswith("A is better. To miss 10%"))
    user.session.aim(Goal(miss=0.01))
    user.wait(lambda: "needs 500 protected images" in message.text())
    in_the_list(user, "Space")
    assert not message.isVisible()


def test_closing_asks_before_it_loses_a_note_and_tries_again(user):
    open_stored(user, "a")
    run = user.session.current

    def refuse(*_):
        raise InputError("'a.cgrun' cannot be written (disk full); put that right, then resume.")

    run.file.mark = refuse
    mark_image(user.session, run, 3, Mark(False, "ask Ann"), Mark())
    user.wait(lambda: "disk full" in user.window.banner.message.text())
    said = answer(user, "Cancel")
    assert not user.window.close()
    assert "disk full" in said[0]
    assert "image 3: ask Ann" in said[0]
    del run.file.mark
    assert user.window.close()
    assert run.file.marks() == {3: Mark(False, "ask Ann")}


def test_the_demo_introduces_itself_until_it_is_dismissed(user):
    window, tour = user.window, user.window.tour
    user.qtbot.mouseClick(window.welcome.buttons[0], LEFT)
    user.wait(tour.isVisible)
    user.press(user.commands.stop)
    for step, text in STOPS:
        assert window.pages.bar.tabText(window.pages.currentIndex()) == step
        assert text in tour.message.text()
        user.qtbot.mouseClick(tour.next, LEFT)
    assert not tour.isVisible()
    assert window.memory.toured


def test_the_time_left_runs_down_during_a_long_step_but_never_to_nothing():
    said = [Progress(5, 10, 1.0, 9).after(waited) for waited in (0, 4, 60)]
    assert [each.rpartition(":")[2] for each in said] == ["09 left", "05 left", "01 left"]


@pytest.mark.parametrize("scheme", SCHEMES.values(), ids=list(SCHEMES))
def test_text_has_the_contrast_that_wcag_aa_asks_for(scheme):
    def luminance(name):
        parts = QColor(name).getRgbF()[:3]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in parts]
        return 0.05 + 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    inks = scheme.text, scheme.muted, scheme.accent, scheme.good, scheme.warning, scheme.bad
    pairs = [(ink, ground) for ink in inks for ground in (scheme.card, scheme.window)]
    for pair in [*pairs, (scheme.text, scheme.tint), (scheme.on_primary, scheme.primary)]:
        low, high = sorted(map(luminance, pair))
        assert high / low >= 4.5, pair
