"""The check page and the form, on models whose files leave things open."""

import shlex

import numpy as np
import torch

import toys
from classguard.models.settings import DESCRIPTION
from classguard.settings_file import read_settings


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
    assert check.verdict.text() == "Fix these settings before running."
    assert check.flags.text() == "Under Advanced: Channel order, Force."
    panel.set_values({"force": "true"})
    settle(user)
    assert check.verdict.text() == "Forced to run, despite a fault."
    user.run()
    records = user.session.shown.records
    expected = toys.linear()(toys.images().flip(1)).argmax(1)[records.index]
    assert np.array_equal(records.prediction[:, 0], expected)
    assert "--force overrode" in user.results.headline.warnings.text()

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


def test_run_repeats_why_nothing_is_loaded(user):
    user.type("model", f"{user.folder}/net.py:build")
    user.type("data", toys.save_npz(user.folder / "data.npz"))
    user.type("mean", "0.5")
    settle(user)
    assert user.window.panel.status.text() == "Not loaded. Under Advanced: Mean, Std."
    user.press(user.commands.run)
    assert "--mean and --std go together" in user.window.banner.message.text()


def test_a_multi_label_model_offers_its_findings_only(user):
    export(user, torch.nn.Sigmoid())
    offered = user.window.panel.classes.list.model()
    assert list(offered.names) == toys.NAMES
    user.click_item(user.window.panel.classes.list, 1)
    user.run()
    user.session.pick(user.session.shown)
    assert user.session.shown.info.class_names[-1] == "other"
    assert list(offered.names) == toys.NAMES
    assert "top-1" not in user.results.headline.subject.text()


def test_sizes_that_suit_the_model_are_previewed_and_never_become_typed_ones(user):
    user.set_up()
    user.run()
    settle(user)
    shown, panel = user.session.shown, user.window.panel
    least = shown.info.added_sizes[0]
    titles = list(panel.eps_preview.pictures)
    assert (titles[1], titles[-1]) == (f"{255 * least:.3g}/255", "32/255")
    assert not user.window.outdated.isVisible()
    words = shlex.split(shown.info.settings.command_line())
    assert words[words.index("--protect") + 1] == "ant"
    user.session.pick(shown)
    assert panel.fields["eps"].value() is None
    assert not user.window.outdated.isVisible()
