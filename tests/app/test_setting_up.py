"""The check page and the form, on models whose files leave things open."""

import shlex

import numpy as np
import torch

import toys
from classguard.models.settings import DESCRIPTION
from classguard.settings_file import read_settings
from driver import FACTORY


def settle(user):
    user.wait(lambda: not user.window.preview.pending)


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
    assert check.where.text() == "Under Advanced: Channel order, Force."
    panel.set_values({"force": "true"})
    settle(user)
    assert check.status.text() == "Forced to run, despite a fault."
    user.run()
    records = user.session.current.records
    expected = toys.linear()(toys.images().flip(1)).argmax(1)[records.index]
    assert np.array_equal(records.prediction[:, 0], expected)
    assert "“Force” overrode" in user.results.headline.warnings.text()

    choose("net.pt2, no normalisation")
    assert names() == listed
    for page, outdated in ((user.results, True), (check, False)):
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
    assert user.window.panel.status.text() == "Not loaded. Under Advanced: Mean, Std."
    user.press(user.commands.run)
    assert "“Mean” and “Std” go together" in user.window.banner.message.text()


def test_unlabelled_images_get_no_counts_and_no_empty_plot(user):
    user.set_up()
    np.savez(user.folder / "bare.npz", images=toys.images().numpy())
    user.type("data", user.folder / "bare.npz")
    settle(user)
    classes = user.window.panel.classes.list
    assert classes.model().index(0).data() == "0"
    user.click_item(classes, 0)
    user.run()
    assert user.results.plots.currentWidget() is user.results.by_level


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
