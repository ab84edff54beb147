"""Reviewing a folder in the window."""

import shutil

import numpy as np
import torch

import classguard
import toys
from classguard.errors import InputError
from classguard.files import user_folder
from classguard.guard.review import Review
from classguard_app import dialogs
from deciding import answer_with, click, exported, review, save_images
from driver import User

EPS = 0.01
IMAGES = (255 * toys.images(40, 5)).byte()


def open_guard(user, function="build", images=80):
    """The witness rule at EPS. Returns the questions about trust that the user agrees to."""
    data, path = toys.save_npz(user.folder / "data.npz", images), user.folder / "guard.json"
    run = classguard.protect(f"{user.folder}/net.py:{function}", data, 0, eps=EPS)
    run.calibrate(eps=EPS, out=path)
    shutil.rmtree(user_folder("trusted"))
    asked = []
    user.monkeypatch.setattr(dialogs, "ask_consent", lambda _, error: not asked.append(error))
    user.go_to(user.window.review)
    answer_with(user, open=path)
    click(user, user.window.review.start.guard.browse)
    return asked


def key(user, name):
    user.wait(user.window.isActiveWindow)
    user.qtbot.keySequence(user.window.focusWidget(), name)


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


def test_one_key_decides_each_image_and_no_file_is_touched(user):
    asked, folder = open_guard(user), save_images(user.folder / "new", IMAGES)
    (folder / "<b>broken.png").write_text("no image")
    before, page = contents(folder), review(user, folder)
    assert len(asked) == 1
    model, x = toys.linear(), IMAGES / 255
    near = (toys.boundary_distances(model, x, "linf")[:, 0] <= EPS) & (
        model(x).argmax(1) != 0
    ).numpy()
    paths = [each.path for each in page.desk.standing.items]
    rejected = [each.path for each in page.desk.standing.items if each.reason == "rejected"]
    odd = {each.path for each in page.desk.standing.items if each.reason == "unfamiliar"}
    assert {f"{at:03}.png" for at in np.flatnonzero(near)} - odd == set(rejected)
    case = page.bench.case
    page.bench.grid.go_to(paths.index("<b>broken.png"))
    assert "could not be read" in case.reason.text()
    page.bench.grid.go_to(first := paths.index(rejected[0]))
    user.wait(lambda: case.witness.pixels is not None)
    assert model(torch.tensor(case.witness.pixels)[None]).argmax() == 0
    assert np.abs(case.witness.pixels - case.seen.pixels).max() <= EPS + 1e-6
    for name in ("F", "A", "F", "Ctrl+Z"):
        key(user, name)
    user.wait(lambda: page.desk.verdicts[first : first + 3] == ["protected", "accept", None])
    assert case.name.text() == paths[first + 2]
    assert page.waiting.count == str(len(paths) - 2)
    rows = exported(user)
    assert [rows[path]["final"] for path in paths[first : first + 3]] == [
        "protected",
        "accept",
        "review",
    ]
    assert len(rows) == 41
    assert contents(folder) == before


def test_a_stopped_review_goes_on_after_the_window_is_closed(user, qtbot, monkeypatch):
    open_guard(user, "slow", 40)
    folder, page = save_images(user.folder / "new", IMAGES), user.window.review
    review(user, folder)
    key(user, "F")
    decided = page.desk.standing.items[0].path
    save_images(folder / "more", (255 * toys.images(400, 6)).byte())
    click(user, page.go_on)
    user.wait(lambda: page.desk.standing.undecided)
    assert not page.task.stop.isVisible()
    click(user, user.window.top.stop)
    user.wait(lambda: page.go_on.isVisible() and "left" in page.go_on.text())
    assert not page.export.isEnabled()
    user.session.reader.shut_down()  # so that the next verdict is still unsaved at closing
    key(user, "A")
    user.window.close()
    shutil.rmtree(folder / "more")
    (user.folder / "guard.json").unlink()

    later = User(qtbot, user.folder, monkeypatch)
    later.go_to(page := later.window.review)
    click(later, page.start.go_on)
    later.wait(lambda: page.desk)
    assert page.desk.verdicts[:3] == ["protected", "accept", None]
    assert page.bench.grid.current == 2
    click(later, page.go_on)
    assert exported(later)[decided]["final"] == "protected"


def test_a_change_of_camera_raises_the_alarm(user):
    open_guard(user, images=600)
    page = review(user, save_images(user.folder / "same", IMAGES))
    assert not page.alarm.isVisible()
    assert page.drift.count == "Drift unknown"
    assert page.drift.caption.startswith("too few images")
    click(user, page.back)
    review(user, save_images(user.folder / "dark", (150 * toys.images(200, 6)).byte()))
    assert page.alarm.isVisible()
    assert page.alarm.message.text().startswith("Drift alarm")


def test_a_model_that_has_moved_can_be_found(user):
    open_guard(user)
    (user.folder / "elsewhere").mkdir()
    moved = shutil.move(user.folder / "net.py", user.folder / "elsewhere")
    page = user.window.review
    answer_with(user, folder=save_images(user.folder / "new", IMAGES))
    click(user, page.start.folder)
    user.monkeypatch.setattr(dialogs, "ask_model", lambda _: f"{moved}:build")
    click(user, page.task.locate)
    user.wait(lambda: page.desk and page.export.isEnabled())
    assert page.desk.summary.counts.total() == len(IMAGES)


def test_a_witness_that_was_not_kept_is_found_again(user):
    user.monkeypatch.setattr("classguard.guard.reviewing.STORAGE", 0)
    open_guard(user)
    case = review(user, save_images(user.folder / "new", IMAGES)).bench.case
    click(user, case.again)
    user.wait(lambda: case.witness.pixels is not None)
    assert toys.linear()(torch.tensor(case.witness.pixels)[None]).argmax() == 0


def test_a_verdict_that_cannot_be_saved_does_not_stay_in_sight(user):
    def refuse(*_):
        raise InputError("The disk is full.")

    open_guard(user)
    page = review(user, save_images(user.folder / "new", IMAGES))
    user.monkeypatch.setattr(Review, "decide", refuse)
    key(user, "A")
    user.wait(lambda: "disk is full" in user.window.banner.message.text())
    user.wait(lambda: not any(page.desk.verdicts))


def test_deleting_a_review_leaves_the_folder(user):
    open_guard(user)
    page = review(user, folder := save_images(user.folder / "new", IMAGES))
    click(user, page.back)
    user.monkeypatch.setattr("classguard_app.dialogs.confirm", lambda *_: True)
    click(user, page.start.delete)
    user.wait(lambda: not page.start.list.count())
    assert not list(user_folder("reviews").iterdir())
    assert len(list(folder.iterdir())) == len(IMAGES)
