import dataclasses
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import classguard
import toys
from classguard import InputError, RunSettings
from classguard.models.readings import Readings
from classguard.protection.records import Records
from classguard.runs.events import Finished, Progress, Recorded, Started
from classguard.runs.store.pictures import View, decode_view, encode_view
from classguard.runs.store.runfile import RunFile
from classguard.runs.store.schema import connect

MODEL = toys.linear()
DATA = toys.labelled(MODEL, 60)
OPTIONS = {"protect": 0, "attack_eps": 0.01, "attack_steps": 3, "batch_size": 8}


def start(path, **changes):
    settings = RunSettings.parse({"model": "python:", "data": "python:", **OPTIONS, **changes})
    return classguard.run(settings, path, model=MODEL, data=DATA)


def stopped(path, **changes):
    with closing(start(path, **changes)) as events:
        next(event for event in events if isinstance(event, Progress) and event.done)
    return path


def assert_same(first, second, tolerance=0):
    for field in dataclasses.fields(Records):
        ours, theirs = getattr(first, field.name), getattr(second, field.name)
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance / 100, err_msg=field.name)


@pytest.mark.parametrize(
    "changes", [{}, {"search": "published", "eps": "0.01,0.1"}, {"protect": None}, {"cost": True}]
)
def test_the_file_holds_exactly_what_the_events_said(tmp_path, changes):
    events = list(start(tmp_path / "run", **changes))
    assert (type(events[1]), type(events[-1])) == (Started, Finished)
    told = Records.join([event.records for event in events if isinstance(event, Recorded)])
    assert sorted(told.index) == list(range(60)) != told.index.tolist()
    with RunFile(tmp_path / "run") as file:
        assert_same(file.records(), told)
        assert file.info == events[1].info
        with closing(sqlite3.connect(file.path)) as database, database:
            assert database.execute("DELETE FROM packed").rowcount == 1
        assert_same(file.records(), told)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    partial = classguard.open_run(stopped(tmp_path / "run", limit=50))
    assert 0 < len(partial.records) < 50
    assert "partial" in repr(partial)
    resumed = classguard.resume(tmp_path / "run", MODEL, DATA)
    unbroken = classguard.protect(MODEL, DATA, limit=50, **OPTIONS)
    assert resumed.complete
    assert_same(resumed.records, unbroken.records, 1e-3)


def test_a_run_is_resumed_in_its_own_frame_whatever_its_source_says_now(tmp_path, monkeypatch):
    size = DATA[0].shape[2:]
    larger = DATA[0].repeat(1, 1, 2, 2), DATA[1]
    given = {"model": "python:", "data": "python:", "size": tuple(size), "fit": "squash"}
    settings = RunSettings.parse(given | OPTIONS)
    with closing(classguard.run(settings, tmp_path / "run", model=MODEL, data=larger)) as events:
        next(event for event in events if isinstance(event, Recorded))
    own = Readings.network

    def nearest(*given):
        network = own(*given)
        frame = dataclasses.replace(network.frame, interpolation="nearest")
        return dataclasses.replace(network, frame=frame)

    monkeypatch.setattr(Readings, "network", nearest)
    assert classguard.resume(tmp_path / "run", MODEL, larger).complete


def test_a_run_is_not_resumed_on_other_weights_or_images(tmp_path):
    path = stopped(tmp_path / "run")
    before = path.read_bytes()
    with pytest.raises(InputError, match="weights"):
        classguard.resume(path, toys.linear(seed=9), DATA)
    with pytest.raises(InputError, match="changed"):
        classguard.resume(path, MODEL, (DATA[0].flip(3), DATA[1]))
    with pytest.raises(InputError, match="`eps` cannot change"):
        classguard.resume(path, MODEL, DATA, eps=0.1)
    assert path.read_bytes() == before


def test_changed_pixels_are_noticed_in_a_dataset_too(tmp_path):
    items = list(zip(*DATA, strict=True))
    settings = RunSettings.parse({"model": "python:", "data": "python:", **OPTIONS})
    with closing(classguard.run(settings, tmp_path / "run", model=MODEL, data=items)) as events:
        next(event for event in events if isinstance(event, Recorded))
    with pytest.raises(InputError, match=r"image \d+ has changed"):
        classguard.resume(tmp_path / "run", MODEL, [(x.flip(2), y) for x, y in items])


def test_a_run_has_one_writer_and_can_be_read_meanwhile(tmp_path):
    with closing(start(tmp_path / "run")) as events:
        first = next(event for event in events if isinstance(event, Recorded))
        with pytest.raises(InputError, match="another run"):
            classguard.resume(tmp_path / "run", MODEL, DATA)
        with pytest.raises(InputError, match="another run"):
            classguard.protect(MODEL, DATA, 0, out=tmp_path / "run", overwrite=True)
        assert len(classguard.open_run(tmp_path / "run").records) == len(first.records)


def test_nothing_is_overwritten_unasked_or_by_a_run_that_fails_to_start(tmp_path):
    path, other = stopped(tmp_path / "run"), tmp_path / "thesis.tex"
    other.write_text("years of work")
    before = path.read_bytes()
    with pytest.raises(InputError, match="already exists"):
        classguard.protect(MODEL, DATA, 0, out=path)
    with pytest.raises(InputError, match="no class"):
        classguard.protect(MODEL, DATA, 9, out=path, overwrite=True)
    with pytest.raises(InputError, match="is a run"):
        classguard.open_run(path).export(metrics=path)
    with pytest.raises(InputError, match="not a run"):
        classguard.protect(MODEL, DATA, 0, out=other, overwrite=True)
    assert (path.read_bytes(), other.read_text()) == (before, "years of work")
    assert classguard.protect(MODEL, DATA, 1, out=path, overwrite=True).info.protected == (1,)


def test_newer_and_damaged_files_are_refused(tmp_path):
    path = stopped(tmp_path / "run")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:5000])
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 999")
    with pytest.raises(InputError, match="newer classguard"):
        classguard.open_run(path)
    with pytest.raises(InputError, match="damaged"):
        classguard.open_run(tmp_path / "cut")


def test_the_budget_keeps_protected_and_nearest_first_and_the_rest_are_found_again(tmp_path):
    x, labels = toys.labelled(MODEL, 2000)
    result = classguard.protect(MODEL, (x, labels), 0, storage=1)
    with RunFile(result.path) as file:
        kept = np.array([file.pictures(index, 0) is not None for index in range(2000)])
    with closing(sqlite3.connect(result.path)) as database:
        query = "SELECT total(length(clean)) + total(length(witness)) FROM pictures"
        assert 0.99e6 < database.execute(query).fetchone()[0] <= 1e6
    distance, others = result.distances(), (labels.numpy() != 0) & (result.distances() > 0)
    assert kept[labels == 0].all()
    assert distance[others & kept].max() <= distance[others & ~kept].min()
    result.export(witnesses=tmp_path / "w.npz")
    with np.load(tmp_path / "w.npz") as file:
        assert sorted(file["index"]) == np.flatnonzero(distance > 0).tolist()
        assert file["distance"] == pytest.approx(distance[file["index"]], rel=0.02)


@given(
    st.one_of(
        arrays(np.float32, (3, 2, 5), elements=st.floats(0, 1, width=32)),
        arrays(np.uint8, (3, 2, 5)).map(lambda levels: levels / np.float32(255)),
    )
)
def test_stored_pictures_are_exact(image):
    view = decode_view(encode_view(View(image, np.float32([1.5, -2]))), image.shape, 2)
    assert np.array_equal(view.image, image)
    assert view.logits.tolist() == [1.5, -2]


def test_a_format_1_run_opens_whole_and_resumes(tmp_path):
    stored = Path(__file__).parents[1] / "stored"
    path = shutil.copy(stored / "format-1.cgrun", tmp_path)
    result = classguard.open_run(path)
    result.export(metrics=tmp_path / "metrics.csv")
    then, now = (
        np.genfromtxt(file, delimiter=",", names=True)
        for file in (stored / "format-1-metrics.csv", tmp_path / "metrics.csv")
    )
    for name in then.dtype.names:
        np.testing.assert_allclose(now[name], then[name])
    row = int(np.flatnonzero(np.isfinite(result.distances(1)) & (result.distances(1) > 0))[0])
    pictures = result.pictures(result.index[row], attack=1)
    size = np.abs(pictures.witness.image - pictures.input.image).max()
    assert size == pytest.approx(result.distances(1)[row], rel=1e-4)
    assert not result.complete
    assert classguard.resume(path).complete
    with RunFile(path) as file:
        assert file.marks() == {4753: (True, "second opinion")}


def test_a_full_disk_stops_the_run_cleanly_and_it_resumes(tmp_path, monkeypatch):
    def cramped(path):
        database = connect(path)
        database.execute("PRAGMA max_page_count = 60")
        return database

    model, images, path = toys.linear(), toys.images(400), tmp_path / "run.cgrun"
    with monkeypatch.context() as patch:
        patch.setattr("classguard.runs.store.writer.connect", cramped)
        with pytest.raises(classguard.InputError, match=r"disk is full.*then resume"):
            classguard.protect(model, images, 0, batch_size=16, out=path)
    assert 0 < len(classguard.open_run(path).index) < 400
    whole = classguard.protect(model, images, 0, batch_size=16)
    assert classguard.resume(path, model, images).table() == whole.table()
