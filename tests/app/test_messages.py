"""The window names a setting by the title of its field, never as a keyword or a flag."""

import re

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QLabel, QListWidget, QWidget

import deciding
from classguard.errors import InputError
from classguard_app.widgets.text import with_fields

FLAG = r"`|--[a-z]|'classguard [a-z]"


def texts(window):
    """Of every label and list, and the log."""
    found = [label.text() for label in window.findChildren(QLabel)]
    for view in window.findChildren(QListWidget):
        found += [view.item(row).text() for row in range(view.count())]
    return [*found, window.log.toPlainText()]


def assert_no_keyword_or_flag(window):
    assert [text for text in texts(window) if re.search(FLAG, text)] == []


def test_a_setting_is_named_by_its_field():
    message = "Give `eps` and `batch_size`, or add `force=True` or `search='published'`."
    assert with_fields(message) == (
        "Give “ε” and “Batch size”, or add “Ignore faults: Yes” or “Search: Published”."
    )


def test_a_goal_is_named_as_decide_names_it():
    assert with_fields("See `attacker` and `under`; `rule='best'` chooses.") == (
        "See “Any attack within” and “Cover these too”; “The cheapest rule” chooses."
    )


def test_no_tip_names_a_keyword(user):
    owners = [*user.window.findChildren(QWidget), *user.window.findChildren(QAction)]
    assert [each.toolTip() for each in owners if re.search(FLAG, each.toolTip())] == []


def test_the_banner_the_status_bar_and_the_log_name_fields(user):
    user.session.failed.emit(InputError("Lower `holdout`."))
    user.session.message.emit("Give `white`.")
    assert user.window.banner.message.text() == "Lower “Held-out images”."
    assert user.window.status.message.text() == "Give “Pixel value of white”."
    assert_no_keyword_or_flag(user.window)


def test_the_check_the_results_and_the_decide_tab_name_fields(user):
    user.set_up()
    window = user.window
    window.panel.set_values({"channel_order": "bgr", "force": "true", "search": "published"})
    user.wait(lambda: not window.preview.pending)
    user.run()
    user.wait(lambda: "“Ignore faults” overrode" in user.results.remarks.warnings.message.text())
    deciding.choose(user, deciding.decide(user).form.rule, "Search")
    user.wait(lambda: "“Search: Published”" in window.decide.answer.detail.text())
    assert_no_keyword_or_flag(window)


def test_a_training_that_cannot_start_names_the_field(user):
    user.set_up()
    page = user.window.train
    user.window.pages.switch_to(page)
    page.form.fields["holdout"].set_value("40")
    user.wait(lambda: "held-out" in page.estimate.text().lower())
    assert "“Held-out images”" in page.estimate.text()
    assert_no_keyword_or_flag(user.window)
