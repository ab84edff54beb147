"""The Results page: its counts and filters, the selection, labels, and further work on a run."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QTabWidget

import classguard
import toys
from classguard.protection.groups import Group
from classguard.protection.search import nearest
from classguard.runs.store.runfile import Mark, RunFile
from classguard_app.model_loading import with_model
from driver import FACTORY, LEFT

Key, Held = Qt.Key, Qt.KeyboardModifier
MODEL = toys.linear()
FILES = (255 * toys.images(40)).round().byte()
X = FILES / 255
PREDICTED = MODEL(X).argmax(1).numpy()
LABELS = np.where(np.arange(40) % 4, PREDICTED, (PREDICTED + 1) % 4)
SITES = np.array(["north", "<b>south & co"] * 20)
EPS = 0.01


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A list of files. Its search overlooks the witnesses beyond ε/2."""
    folder, confirm = tmp_path_factory.mktemp("results"), nearest.confirm
    (folder / "net.py").write_text(FACTORY)
    with (folder / "list.csv").open("w", newline="") as file:
        write = csv.writer(file).writerow
        write(["path", "label", "site"])
        for index, image in enumerate(FILES):
            Image.fromarray(image.permute(1, 2, 0).numpy()).save(folder / f"{index}.png")
            write([f"{index}.png", toys.NAMES[LABELS[index]], SITES[index]])

    def overlooking(*arguments):
        found = confirm(*arguments)
        found.distance[found.distance > EPS / 2] = np.inf
        return found

    sources = f"{folder}/net.py:build", str(folder / "list.csv")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nearest, "confirm", overlooking)
        path = folder / "run.cgrun"
        classguard.protect(*sources, "ant", eps=EPS, class_names=toys.NAMES, out=path)
    return path


@pytest.fixture
def run(user, stored):
    user.monkeypatch.setattr("classguard_app.dialogs.ask_consent", lambda *_: True)
    user.window.open(Path(shutil.copy(stored, user.folder)))
    user.wait(lambda: user.session.current and user.results.grid.current is not None)
    return user.session.current


def where(mask):
    return set(np.flatnonzero(mask).tolist())


def held(run):
    distance = run.records.nearest[np.argsort(run.records.index), 0]
    return (distance > 0) & (distance <= EPS)


def show(user, view):
    user.results.tables.setCurrentWidget(view)
    user.wait(view.table.rowCount)
    return view.table


def click_tile(user, place, keys=Held.NoModifier):
    grid = user.results.grid
    centre = grid.visualRect(grid.thumbnails.at(place)).center()
    user.qtbot.mouseClick(grid.viewport(), LEFT, keys, centre)


def test_each_count_confusion_slice_and_disagreement_is_a_filter(user, run):
    results, figures, sent = user.results, user.results.figures, held(run)
    misses = (LABELS == 0) & (PREDICTED != 0)
    wanted = misses & ~sent, misses & sent, sent, (LABELS != 0) & (PREDICTED == 0)
    for tile, mask in zip(results.headline.tiles, wanted, strict=True):
        user.qtbot.mouseClick(tile, LEFT)
        assert (set(user.listed()), tile.count) == (where(mask), str(mask.sum()))

    user.click_item(table := show(user, figures.confusion), 2, 1 + 1)
    assert set(user.listed()) == where((LABELS == 2) & (PREDICTED == 1)) != set()
    assert table.item(2, 2).text() == str(len(user.listed()))

    table = show(user, figures.slices)
    line = [table.item(line, 0).text() for line in range(2)].index(SITES[1])
    user.click_item(table, line, 4)
    assert set(user.listed()) == where(sent & (SITES[1] == SITES)) != set()
    assert table.item(line, 4).text() == str(len(user.listed()))

    probability = MODEL(X).softmax(1)[:, 0].detach().numpy()
    likeliest = set(np.argsort(-probability * (PREDICTED != 0))[: sent.sum()].tolist())
    for column, images in ((3, likeliest - where(sent)), (4, where(sent) - likeliest)):
        user.click_item(show(user, figures.rules), 1, column)
        assert set(user.listed()) == images != set()
    user.qtbot.mouseClick(results.groups.narrowed, LEFT)
    assert len(user.listed()) == 40


def test_several_images_are_starred_noted_and_exported(user, run):
    results = user.results
    user.click_group(Group.ALL)
    click_tile(user, 1)
    for _ in range(2):
        user.qtbot.keyClick(results.grid, Key.Key_Right, Held.ShiftModifier)
    click_tile(user, 6, Held.ControlModifier)
    click_tile(user, 2, Held.ControlModifier)
    chosen = [user.listed()[place] for place in (1, 3, 6)]
    user.qtbot.keyClick(results.headline.slider, Key.Key_Home)
    user.keys("Ctrl+B")
    user.qtbot.keyClicks(results.marks.note, "blurred")
    folder = user.folder / "chosen"
    user.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(folder), ""))
    results.marks.export.trigger()
    user.wait(folder.exists)
    assert run.file.marks() == dict.fromkeys(chosen, Mark(True, "blurred"))
    with (folder / "images.csv").open() as file:
        rows = [(int(row["index"]), row["note"]) for row in csv.DictReader(file)]
    assert rows == [(index, "blurred") for index in sorted(chosen)]


def test_every_figure_follows_a_corrected_label_and_undo_brings_it_back(user, run):
    results, menu = user.results, user.results.marks.labels
    before, alarms = results.headline.text(), where((LABELS != 0) & (PREDICTED == 0))
    user.click_group(Group.FALSE_ALARM)
    user.qtbot.keyClick(results.grid, Key.Key_A, Held.ControlModifier)
    menu.aboutToShow.emit()
    next(each for each in menu.actions() if each.text() == "Label as ant").trigger()
    user.wait(lambda: not user.listed())
    assert f"of {(LABELS == 0).sum() + len(alarms)} ant images" in results.headline.text()
    assert results.table.item(0, 3).text() == "100.00"  # precision
    assert f"{len(alarms)} labels were corrected" in results.headline.subject.text()
    assert "(the data says bee)" in results.inspector.origin.text()
    user.keys("Ctrl+Z")
    user.wait(lambda: set(user.listed()) == alarms)
    assert (results.headline.text(), run.file.corrections()) == (before, {})
    user.keys("Ctrl+Shift+Z")
    user.wait(lambda: run.file.corrections() == dict.fromkeys(alarms, 0))


def test_the_inspector_maps_and_proves_an_image_and_shows_its_file(user, run):
    inspector, grid = user.results.inspector, user.results.grid
    distance = toys.boundary_distances(MODEL, X, "linf")[:, 0]
    index = int(np.where(PREDICTED == 0, 0, distance).argmax())
    assert distance[index] > EPS
    user.click_group(Group.ALL)
    grid.go_to(row := run.records.index.tolist().index(index))
    user.wait(inspector.jobs.prove.isEnabled)
    user.keys("Ctrl+Shift+E")
    user.wait(lambda: inspector.decision.text().startswith("Certified"))
    assert run.file.records().proved[row, 0] == EPS
    user.wait(lambda: "log-odds" in inspector.witness.where.caption.text())
    user.keys("Ctrl+I")
    user.wait(lambda: inspector.file.caption.text().startswith("6×8"))
    assert np.array_equal(inspector.file.image.image, FILES[index].permute(1, 2, 0))


def test_an_audit_shows_the_overlooked_witnesses_and_sharpening_finds_the_rest(user, run):
    user.monkeypatch.setattr("classguard.runs.audit.sources.STEPS", 5)
    user.monkeypatch.setattr("classguard.runs.audit.searches.APGD_STEPS", 5)
    user.monkeypatch.setattr("classguard.protection.search.masked.QUERIES", 20)
    panel, runner, before = user.results.audit, user.window.runner, where(held(run))
    with_model(user.session)
    user.wait(lambda: run.loaded)
    panel.sharpen.trigger()
    user.qtbot.mouseClick(user.window.top.stop, LEFT)
    assert not runner.busy
    panel.audit.trigger()
    user.wait(lambda: not runner.busy and panel.see.isVisible() and where(held(run)) > before)
    overlooked = where(held(run)) - before
    assert f"found a witness for {len(overlooked)} of" in panel.answer.text()
    user.qtbot.mouseClick(panel.see, LEFT)
    assert set(user.listed()) == overlooked
    distance = toys.boundary_distances(MODEL, X, "linf")[:, 0]
    assert (distance[list(overlooked)] <= EPS).all()
    panel.sharpen.trigger()
    user.wait(lambda: not runner.busy and run.records.thorough.any())
    assert panel.status.text().startswith(f"Searched thoroughly: {(PREDICTED != 0).sum()}.")


@pytest.mark.parametrize("size", [(1280, 720), (2560, 1440)])
def test_images_get_half_of_the_page_and_either_view_can_fill_it(user, run, size):
    results = user.results
    user.window.resize(*size)
    user.wait(lambda: results.width() > size[0] - 50)

    def share(widget):
        return widget.width() * widget.height() / (results.width() * results.height())

    assert share(results.images) >= 0.5
    table = results.table
    assert not table.verticalScrollBar().maximum() + table.horizontalScrollBar().maximum()
    assert table.viewport().height() <= (table.rowCount() + 1) * table.rowHeight(0) + 2
    plot = results.figures.trade_off
    left = plot.getAxis("left")
    ticks = left.tickValues(*plot.viewRange()[1], left.height())[:2]
    assert max(max(values, default=0) for _, values in ticks) == pytest.approx(100)
    for keys, view in (("Ctrl+G", results.browser), ("Ctrl+Shift+G", results.inspector)):
        user.keys(keys)
        user.wait(lambda view=view: share(view) > 0.7)
    user.keys("Esc")
    user.wait(results.figures.isVisible)


def test_the_strip_gives_the_tables_share_of_certified_images(user):
    path = user.folder / "run.cgrun"
    classguard.protect(MODEL, toys.labelled(MODEL), 0, eps=EPS, method="crown", out=path)
    user.window.open(path)
    user.wait(lambda: user.results.table.rowCount())
    x = toys.images()
    outside = (MODEL(x).argmax(1) != 0).numpy()
    with RunFile(path) as file:
        certified = (file.records().radius[:, 0] >= EPS).sum() / 40
    texts = user.results.headline.strip.key.texts
    assert (texts[0], texts[3]) == (
        f"{certified:.1%} certified",
        f"{1 - outside.mean():.1%} flagged",
    )
    assert user.results.table.item(1, 7).text() == f"{100 * certified:.2f}" != "0.00"


def test_the_adaptive_attack_has_a_table_that_leads_to_its_images(user):
    user.set_up(images=80, eps="0.004")
    user.window.panel.set_values({"attack": "adaptive", "attack_steps": "10"})
    user.run()
    user.click_tab(user.results.tables.tabBar(), 2)
    table, run = user.results.figures.evasions.table, user.session.current
    assert [table.item(line, 1).text() for line in range(3)] == ["below", "at", "above"]
    user.click_item(table, 2, 3)
    assert (run.attacks[run.attack], run.filter.group) == (
        "Adaptive ℓ∞ 2.04/255",
        Group.MISSED,
    )
    hidden = np.count_nonzero(run.records.prediction[user.results.grid.thumbnails.rows, 0] == 0)
    assert table.item(2, 3).text().startswith(f"{hidden} of")
    assert hidden


def test_the_slider_moves_the_threshold_and_every_view_follows(user):
    user.set_up(eps="0.004,0.01")
    user.run()
    run, results = user.session.current, user.results
    headline, records = results.headline, run.records
    user.qtbot.keyClick(headline.rule, Qt.Key.Key_Down)
    user.wait(lambda: headline.level_text.text().startswith("P ≥"))
    headline.slider.setValue(run.drawn.curve.levels.tolist().index(run.rule.scale.level(0.3)))
    assert headline.level_text.text() == "P ≥ 0.3"
    held = np.flatnonzero((records.prediction[:, 0] != 0) & (records.probability[:, 0] >= 0.3))
    user.wait(lambda: results.grid.thumbnails.rows.tolist() == held.tolist() != [])
    assert f"{len(held)} of {len(records)} go to review" in headline.text()
    for tabs in results.findChildren(QTabWidget):
        for place in range(tabs.count()):
            tabs.setCurrentIndex(place)
            user.wait(lambda: not user.session.redraws.waiting)
    assert results.table.horizontalHeaderItem(1).text() == "P"
    user.qtbot.keyClick(headline.rule, Qt.Key.Key_Up)
    user.wait(lambda: headline.level_text.text().startswith("ε ="))
    assert run.level == 0.01
