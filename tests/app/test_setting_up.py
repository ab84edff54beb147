"""The check page and the form, on models whose files leave things open."""

import shlex

import numpy as np
import pytest
import torch
from PySide6.QtWidgets import QFileDialog, QLabel

import toys
from classguard.models import device_choice
from classguard.models.settings import DESCRIPTION
from classguard.runs.settings import RunSettings
from classguard.settings_file import read_settings
from classguard_app.setup.camera_picker import PICTURE
from driver import FACTORY, LEFT


def settle(user):
    user.wait(lambda: not user.window.preview.pending)


def remedy(user, caption):
    user.qtbot.mouseClick(user.window.check.findings.buttons[caption], LEFT)
    settle(user)


def shown(user):
    panel = user.window.panel
    user.go_to(user.window.setup)
    for fold in panel.folds.values():
        fold.unfold()
    return {name for name, field in panel.fields.items() if field.isVisible()}


def export(user, *layers):
    path = user.folder / "net.pt2"
    model, count = torch.nn.Sequential(*toys.linear(), *layers), torch.export.Dim("count")
    torch.export.save(
        torch.export.export(model, (toys.images(2),), dynamic_shapes=[{0: count}]), path
    )
    user.type("model", path)
    user.window.panel.set_values({"trust": "true"})
    user.type("data", toys.save_npz(user.folder / "data.npz"))
    settle(user)


def test_a_reading_is_chosen_run_undone_and_remembered(user):
    export(user)
    check, panel = user.window.check, user.window.panel
    user.click_item(panel.classes.list, 0)

    def names():
        return [check.readings.cell(line, 0).text() for line in range(check.readings.rowCount())]

    def choose(name):
        check.readings.cellActivated.emit(names().index(name), 0)
        settle(user)
        assert [check.readings.cell(line, 0).font().bold() for line in range(len(listed))] == [
            each == name for each in listed
        ]

    listed = names()
    choose("net.pt2, BGR, no normalisation")
    assert check.status.text() == "Fix these settings before running."
    assert list(check.findings.buttons) == ["Use Colour order: RGB", "Ignore this fault"]
    remedy(user, "Ignore this fault")
    assert check.status.text() == "Forced to run, despite a fault."
    user.run()
    records = user.session.current.records
    expected = toys.linear()(toys.images().flip(1)).argmax(1)[records.index]
    assert np.array_equal(records.prediction[:, 0], expected)
    assert "“Ignore faults” overrode" in user.results.remarks.warnings.message.text()

    choose("net.pt2, no normalisation")
    assert names() == listed
    for page, outdated in ((user.results, True), (user.window.setup, False)):
        user.window.pages.setCurrentWidget(page)
        assert user.window.outdated.isVisible() == outdated
    check.remember.click()
    user.wait(lambda: "Saved" in user.window.status.message.text())
    saved = read_settings(user.folder / "net.pt2.classguard.toml", DESCRIPTION)
    assert saved["channel_order"] == "rgb"

    user.type("model", f"{user.folder}/net.py:build")
    assert not any(panel.fields[name].value() for name in (*DESCRIPTION, "force"))


def test_another_set_of_weights_is_chosen_and_run(user):
    (user.folder / "net.py").write_text(FACTORY + "deep = toys.convolutional\n")
    user.set_up("deep")
    models = {"state_dict": toys.convolutional(), "state_dict_ema": toys.convolutional(seed=1)}
    torch.save({key: each.state_dict() for key, each in models.items()}, user.folder / "both.pt")
    user.type("weights", user.folder / "both.pt")
    settle(user)
    table = user.window.check.readings
    other = table.cell(1, 0).text().split(", ")[1].removeprefix("weights ")
    table.cellActivated.emit(1, 0)
    settle(user)
    user.window.panel.set_values({"force": "true"})
    user.run()
    records = user.session.current.records
    expected = models[other](toys.images()).argmax(1)[records.index]
    assert np.array_equal(records.prediction[:, 0], expected)


def test_run_repeats_why_nothing_is_loaded(user):
    user.type("model", f"{user.folder}/net.py:build")
    user.type("data", toys.save_npz(user.folder / "data.npz"))
    user.type("mean", "0.5")
    settle(user)
    assert not user.window.panel.fields["std"].isVisible()
    remedy(user, "Set “Normalisation std”…")
    assert user.window.panel.fields["std"].isVisible()
    assert user.window.focusWidget() is user.window.panel.fields["std"]
    user.press(user.commands.run)
    assert "“Normalisation std” go together" in user.window.banner.message.text()


def test_unlabelled_images_get_no_counts_and_no_empty_plot(user):
    user.set_up()
    np.savez(user.folder / "bare.npz", images=toys.images().numpy())
    user.type("data", user.folder / "bare.npz")
    settle(user)
    classes = user.window.panel.classes.list
    assert classes.model().index(0).data() == "0"
    user.click_item(classes, 0)
    user.run()
    assert user.results.plots.currentWidget() is user.results.figures.by_level


def test_the_newest_run_is_scrolled_into_view(user):
    user.set_up(images=8, eps="0.01")
    for _ in range(6):
        user.run()
    runs = user.window.run_list
    assert runs.viewport().rect().contains(runs.visualItemRect(runs.cell(5, 0)))


def test_a_multi_label_model_offers_its_findings_only(user):
    export(user, torch.nn.Sigmoid())
    offered = user.window.panel.classes.list.model()
    assert list(offered.names) == toys.NAMES
    user.click_item(user.window.panel.classes.list, 1)
    user.run()
    user.session.pick(user.session.current)
    assert user.session.current.info.class_names[-1] == "other"
    assert list(offered.names) == toys.NAMES
    assert "top-1" not in user.results.headline.subject.text()


def test_sizes_that_suit_the_model_are_previewed_and_never_become_typed_ones(user):
    user.set_up()
    user.run()
    settle(user)
    run, panel = user.session.current, user.window.panel
    least = run.info.added_epsilons[0]
    user.wait(lambda: f"{255 * least:.3g}/255" in list(panel.eps_preview.pictures)[1:2])
    assert list(panel.eps_preview.pictures)[-1] == "32/255"
    assert not user.window.outdated.isVisible()
    words = shlex.split(run.info.settings.command_line())
    assert words[words.index("--protect") + 1] == "ant"
    user.session.pick(run)
    assert panel.fields["eps"].value() is None
    assert not user.window.outdated.isVisible()


def test_the_form_has_every_setting_and_shows_those_that_apply(user):
    panel = user.window.panel
    assert {*panel.fields, "protect"} == RunSettings.model_fields.keys()
    assert not shown(user) & {"size", "mean", "white", "columns"}
    user.set_up()
    usual = shown(user)
    assert {"limit", "size", "views", "search", "weights", "subset", "white"} <= usual
    assert not usual & {"window", "labels", "columns", "arch", "preset", "force"}
    for texts, added in (
        ({"limit": "20"}, {"stratify"}),
        ({"method": "branch"}, {"budget", "rule"}),
        ({"attack": "square"}, {"attack_goal", "attack_eps", "attack_norm", "attack_steps"}),
        ({"attack": "auto"}, {"attack_goal", "attack_eps", "attack_norm"}),
    ):
        panel.set_values(texts)
        assert shown(user) - usual == added
        panel.set_values(dict.fromkeys(texts))
    panel.set_values({"search": "none"})
    assert usual - shown(user) == {"eps", "norm", "cost"}
    np.savez(user.folder / "bytes.npz", images=(255 * toys.images()).byte().numpy())
    user.type("data", user.folder / "bytes.npz")
    settle(user)
    assert "white" not in shown(user)


def test_a_hidden_field_does_not_reach_the_run(user):
    user.set_up()
    user.window.panel.set_values({"method": "branch", "budget": "5"})
    assert user.window.setup.queued().settings.budget == 5
    user.window.panel.set_values({"method": "alpha-crown"})
    assert user.window.setup.queued().settings.budget is None


def test_views_are_ticked_while_classes_are_protected(user):
    user.set_up()
    assert user.window.setup.queued().settings.views
    user.window.panel.any_change.click()
    assert not user.window.setup.queued().settings.views


def test_camera_changes_are_picked_from_pictures_of_the_users_image(user):
    user.set_up()
    shown(user)
    camera = user.window.panel.camera
    user.wait(lambda: camera.cells["dark:5"].data(PICTURE))
    seen = user.window.check.crop.fitted.pixels[0, 0, 0]
    assert camera.cells["dark:5"].data(PICTURE).pixelColor(0, 0).red() == round(255 * 0.2 * seen)
    for name in ("dark:5", "blur:2", "jpeg:1", "jpeg:1"):
        user.click_item(camera, camera.cells[name].row(), camera.cells[name].column())
    assert user.window.setup.queued().settings.shift == ("blur:2", "dark:5")


@pytest.mark.parametrize("named", [True, False])
def test_labels_in_another_order_than_the_outputs_are_mended_with_one_click(user, named):
    user.set_up()
    images, names = toys.images(200), {"classes": toys.NAMES} if named else {}
    labels = (toys.linear()(images).argmax(1) + 1) % 4
    np.savez(user.folder / "turned.npz", images=images.numpy(), labels=labels.numpy(), **names)
    user.type("data", user.folder / "turned.npz")
    settle(user)
    remedy(user, "Put the classes in that order")
    findings = [each.text for each in user.window.check.findings.findings]
    assert any("accuracy is 100%" in text for text in findings), findings
    if named:  # output 0 fires on the images of label 1, and so takes its name
        assert user.window.panel.classes.list.model().names[0] == toys.NAMES[1]


def test_a_failed_load_lists_no_classes_and_the_ticks_return_with_the_model(user):
    user.set_up()
    classes = user.window.panel.classes
    user.type("mean", "0.5")
    settle(user)
    assert classes.list.model().rowCount() == 0
    assert user.window.check.status.text() == "This cannot be loaded yet."
    user.window.panel.set_values({"mean": None})
    settle(user)
    assert classes.chosen() == (0,)


def test_choosing_another_run_drops_what_was_said_of_the_last_model(user):
    user.set_up(images=8)
    user.run()
    user.set_up("slow", images=12)
    panel, check = user.window.panel, user.window.check
    assert "12 images" in panel.status.text()
    user.session.pick(user.session.current)
    user.go_to(user.window.setup)
    assert (panel.status.text(), check.findings.findings) == ("", [])
    assert not check.crop.isVisible()
    assert not panel.eps_preview.isVisible()
    user.monkeypatch.setattr("classguard_app.dialogs.ask_consent", lambda *_: True)
    user.qtbot.mouseClick(check.load, LEFT)
    settle(user)
    assert panel.status.text().startswith("net.py:build")


def test_a_saved_any_change_is_ticked_again(user):
    user.set_up()
    box, path = user.window.panel.any_change, user.folder / "settings.toml"
    box.click()
    user.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
    user.commands.save_settings.trigger()
    box.click()
    user.monkeypatch.setattr("classguard_app.dialogs.ask_consent", lambda *_: True)
    user.window.open(path)
    settle(user)
    assert user.window.setup.queued().settings.job == "reject"


def test_settings_that_cannot_run_are_explained_before_run_is_pressed(user):
    user.set_up()
    user.window.panel.set_values({"attack": "adaptive", "search": "none"})
    settle(user)
    assert user.window.check.status.text() == "Fix these settings before running."
    remedy(user, "Use the usual search")
    assert user.window.check.status.text().startswith("Ready to run")


def test_an_unused_gpu_is_reported_with_the_doctor_at_hand(user):
    unused = device_choice.UnusedGpu("Big GPU", "its driver is old", "update it")
    choice = device_choice.DeviceChoice(torch.device("cpu"), "", unused)
    user.monkeypatch.setattr(device_choice, "_automatic", lambda: choice)
    user.set_up()
    findings = user.window.check.findings
    assert findings.findings[0].text == unused.sentence()
    assert "Test this computer…" in findings.buttons


def test_masked_gradients_are_explained_and_the_search_can_be_left_out(user):
    rounded = """
class Rounded(torch.nn.Module):
    def forward(self, images):
        return (8 * images).round() / 8
def rounding():
    return torch.nn.Sequential(Rounded(), toys.linear())
"""
    (user.folder / "net.py").write_text(FACTORY + rounded)
    user.set_up("rounding")
    settle(user)
    assert "straight through" in user.window.check.findings.findings[0].text
    remedy(user, "Leave out the search")
    assert user.window.check.status.text() == "Ready to run."
    assert not user.window.setup.queued().settings.searching


def test_a_long_run_can_be_tried_on_fewer_images(user):
    user.monkeypatch.setattr("classguard.reports.setup_report.LONG", 0)
    user.set_up(images=201)
    settle(user)
    remedy(user, "Try 200 images first")
    assert user.window.setup.queued().settings.limit == 200


def test_labels_that_match_no_class_are_matched_by_keyboard(user):
    images, labels = toys.labelled(toys.linear(), 40)
    data, names = user.folder / "french.npz", user.folder / "names.txt"
    french = ["fourmi", "abeille", "chat", "chien"]
    np.savez(data, images=images.numpy(), labels=labels.numpy(), classes=french)
    names.write_text("\n".join(toys.NAMES))
    user.go_to(user.window.setup)
    user.type("model", f"{user.folder}/net.py:build")
    user.type("data", data)
    user.window.panel.set_values({"class_names": str(names)})
    settle(user)
    matcher = user.window.check.matcher
    assert matcher.isVisible()
    assert not matcher.use.isEnabled()
    (title,) = [each for each in matcher.findChildren(QLabel) if each.text() == "abeille"]
    user.wait(lambda: title.width() >= title.fontMetrics().horizontalAdvance("abeille"))
    assert title.geometry().right() < matcher.boxes["abeille"].x()
    for label, name in zip(french, toys.NAMES, strict=True):
        user.qtbot.keyClicks(matcher.boxes[label], name)
    user.qtbot.keyClick(matcher.use, " ")
    settle(user)
    assert not matcher.isVisible()
    user.click_item(user.window.panel.classes.list, 0)
    user.run()
    records = user.session.current.records
    assert records.label.tolist() == labels[records.index].tolist()


def test_the_check_does_not_say_ready_while_the_run_loads(user):
    user.set_up()
    settle(user)
    status = user.window.check.status
    before = status.text()
    user.press(user.commands.run)
    assert status.text().startswith("Running")
    user.press(user.commands.stop)
    user.wait(lambda: status.text() == before)
