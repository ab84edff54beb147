"""The whole way through the window by Tab, the arrows, Space, Enter and typing."""

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QHeaderView,
    QLineEdit,
    QSlider,
    QTabBar,
    QWidget,
)

import toys
from classguard_app.decide.report_dialog import ReportDialog
from classguard_app.widgets.cards import CountTile
from deciding import answer_with, save_images

Key = Qt.Key
CONTROLS = QAbstractButton | QAbstractItemView | QAbstractSpinBox | QComboBox | QLineEdit
CONTROLS |= QSlider | QTabBar


def press(user, key):
    user.qtbot.keyClick(QApplication.focusWidget() or QApplication.activeWindow(), key)


def reach(user, widget):
    user.wait(lambda: widget.isVisible() and widget.isEnabled())
    widget.activateWindow()  # as a window manager would
    user.wait(widget.isActiveWindow)
    for _ in range(100):
        if widget.hasFocus():
            return
        press(user, Key.Key_Tab)
    raise AssertionError(f"Tab does not lead to {widget.accessibleName()}")


def use(user, widget, *keys):
    reach(user, widget)
    for key in keys or [Key.Key_Return]:
        press(user, key)


def has_other_keys(control):
    """It is a part of another control, one of a group that the arrows move in, or only a figure."""
    parent = control.parentWidget()
    if isinstance(parent, QLineEdit):  # a button that clears it, or that browses
        return (
            not control.defaultAction().text() or not control.defaultAction().shortcut().isEmpty()
        )
    if isinstance(control, QAbstractButton) and control.group():
        return not control.isChecked()
    if isinstance(control, CountTile):
        return not control.receivers("2clicked(bool)") + control.receivers("2clicked()")
    return isinstance(control, QHeaderView) or isinstance(parent, QAbstractSpinBox | QTabBar)


def go_round(user, window):
    """Tab stops once at every control, in sight and with a visible focus, and then starts over."""
    window.activateWindow()
    user.wait(window.isActiveWindow)
    stops = []
    press(user, Key.Key_Tab)
    while (stop := QApplication.focusWidget()) not in stops:
        stops.append(stop)
        name, focused = stop.accessibleName() or stop.text(), stop.grab().toImage()
        assert name
        assert not stop.visibleRegion().isEmpty(), name
        stop.clearFocus()
        assert stop.grab().toImage() != focused, name
        stop.setFocus(Qt.FocusReason.TabFocusReason)
        press(user, Key.Key_Tab)
    assert stop is stops[0]
    assert not [
        (type(each), each.accessibleName())
        for each in window.findChildren(QWidget)
        if isinstance(each, CONTROLS) and each.isVisible() and each.isEnabled()
        if each.window() is window and each not in stops and not has_other_keys(each)
    ]


def test_from_the_start_screen_to_a_guard_a_report_and_a_reviewed_folder(user):
    window, results, panel = user.window, user.results, user.window.panel
    go_round(user, window)
    use(user, window.welcome.buttons[1])
    data = toys.save_npz(user.folder / "data.npz", 120)
    for name, text in {"model": f"{user.folder}/net.py:build", "data": data}.items():
        reach(user, panel.fields[name])
        user.type(name, text)
    user.wait(lambda: not window.preview.pending)
    use(user, panel.classes.list, Key.Key_Space)
    for fold in panel.folds.values():
        use(user, fold.button)
    user.wait(lambda: not window.preview.pending)
    use(user, panel.camera, *[Key.Key_Down] * 4)
    assert panel.camera.visibleRegion().contains(panel.camera.rect().bottomLeft() - QPoint(-9, 9))
    go_round(user, window)
    use(user, window.top.run)
    user.wait(lambda: user.session.current and not window.runner.busy)

    use(user, results.headline.tiles[2])
    user.pane(2)
    go_round(user, window)
    x, witness = results.inspector.witness.panes[2:4]
    whole = witness.box.viewRect().width()
    use(user, x, Key.Key_Plus)
    assert witness.box.viewRect().width() < 0.9 * whole

    use(user, window.pages.bar, Key.Key_Right)
    answer_with(user, save=(guard := user.folder / "guard.json"))
    use(user, window.decide.save)
    user.wait(guard.exists)
    go_round(user, window)
    answer_with(user, save=(report := user.folder / "report.html"))
    use(user, window.decide.save, Key.Key_Backtab, Key.Key_Space)
    dialog = window.findChild(ReportDialog)
    user.wait(lambda: dialog.report)
    go_round(user, dialog)
    use(user, dialog.save)
    user.wait(report.exists)

    use(user, window.decide.review)
    go_round(user, window)
    review = window.review
    answer_with(user, folder=save_images(user.folder / "new", (255 * toys.images(12, 5)).byte()))
    use(user, review.start.folder)
    user.wait(lambda: review.desk and review.export.isEnabled() and review.bench.case.item)
    assert review.bench.grid.hasFocus()
    go_round(user, window)
    for _ in range(len(review.desk.verdicts)):
        use(user, review.bench.buttons[review.bench.accept])
    assert set(review.desk.verdicts) == {"accept"}
    answer_with(user, save=(decisions := user.folder / "decisions.csv"))
    use(user, review.export)
    user.wait(decisions.exists)

    use(user, window.pages.bar, Key.Key_Right)
    assert window.train.isVisible()
    go_round(user, window)
    assert not window.banner.isVisible()


def test_enter_gives_a_label_another_class(user):
    user.set_up()
    user.wait(lambda: not user.window.preview.pending)
    use(user, user.window.check.labels, Key.Key_Home, Key.Key_Right, Key.Key_Return)
    user.qtbot.keyClicks(QApplication.focusWidget(), "2\r")
    user.wait(user.window.panel.fields["label_map"].value)
    assert user.window.check.labels.state() != QAbstractItemView.State.EditingState
