"""A trained model knows its training images by their content."""

import hashlib
import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import classguard
from classguard.data import fingerprints
from classguard.data.fingerprints import among, fingerprint, packed, unpacked
from classguard.runs.info import RunInfo
from classguard.runs.preflight import unseen
from classguard.runs.preflight.checking import check_run
from classguard.runs.preflight.planning import image_order
from classguard.runs.settings import RunSettings
from classguard.runs.setup.assembly import set_up
from classguard.runs.train import pipeline
from classguard.runs.train.settings import TrainSettings

PIXELS = np.random.default_rng(0).integers(256, size=(400, 6, 8, 3), dtype=np.uint8)
LABELS = np.arange(400) % 4
COUNT, HOLDOUT = 40, 8
QUICK = {"epochs": 1, "batch_size": 8, "precision": "float32", "augment": "none", "force": True}
ASIDE = set(np.flatnonzero(np.random.RandomState(0).permutation(COUNT) < HOLDOUT).tolist())
LEARNT = set(range(COUNT)) - ASIDE


def arrays(numbers):
    return PIXELS[list(numbers)], LABELS[list(numbers)]


def train(model, data, **settings):
    settings = QUICK | {"holdout": HOLDOUT} | ({} if model else {"arch": "small-cnn"}) | settings
    return classguard.train(model, data, "gaussian", **settings)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return train(
        None, arrays(range(COUNT)), out=tmp_path_factory.mktemp("m") / "m.safetensors"
    ).path


def planned(model, data, **settings):
    """The numbers of the images that a stored run would take, and its notes."""
    named = isinstance(data, str)
    sources = {"model": model, "data": data if named else "python:"}
    settings = RunSettings.parse(sources | {"protect": [0], "force": True} | settings)
    setup = set_up(settings, data=None if named else data)
    info = RunInfo.model_validate_json(check_run(settings, setup, known=()).info.model_dump_json())
    shown = [setup.reader.read(index).pixels for index in image_order(info, setup.reader)]
    numbers = [
        abs(PIXELS / 255 - each.transpose(1, 2, 0)).sum((1, 2, 3)).argmin() for each in shown
    ]
    return set(numbers), " ".join(info.notes)


def test_a_fingerprint_is_the_start_of_a_sha256_of_the_shape_and_the_levels():
    grey = np.array([[[0], [7], [255]]], np.uint8)
    text = b"".join(side.to_bytes(8, "little") for side in (1, 3, 1)) + bytes([0, 7, 255])
    wanted = int.from_bytes(hashlib.sha256(text).digest()[:6], "little")
    forms = grey, grey.repeat(3, 2), (grey / 255).astype(np.float32)
    assert set(map(fingerprint, forms)) == {wanted}


@given(st.lists(st.integers(-1, 2**48 - 1)), st.lists(st.integers(-1, 2**48 - 1)))
def test_stored_fingerprints_answer_as_a_set_does(stored, others):
    asked = np.array([*stored, *others], np.int64)
    found = among(asked, unpacked(packed(np.array(stored, np.int64))))
    assert found.tolist() == [each in set(stored) - {-1} for each in asked.tolist()]


@pytest.mark.parametrize(
    "numbers",
    [range(COUNT), range(COUNT + 1), range(1, COUNT), range(COUNT)[::-1], range(COUNT - 3, 300)],
    ids=["same", "added", "removed", "reordered", "mostly new"],
)
def test_a_run_takes_only_unseen_images(model, numbers):
    taken, notes = planned(model, arrays(numbers))
    assert taken == set(numbers) - LEARNT
    assert "`holdout=0` takes all" in notes


def test_neither_names_nor_labels_nor_the_container_matter(model, tmp_path):
    for number in range(COUNT):
        (folder := tmp_path / str((number + 1) % 4)).mkdir(exist_ok=True)
        Image.fromarray(PIXELS[number]).save(folder / f"{99 - number}.bmp")
    assert planned(model, str(tmp_path))[0] == ASIDE
    assert planned(model, PIXELS[: COUNT + 1] / 255)[0] == ASIDE | {COUNT}


def test_a_new_image_of_a_group_that_was_learnt_from_is_left_out(model):
    groups = [""] * (COUNT + 2)
    groups[min(LEARNT)] = groups[COUNT] = "patient"
    assert planned(model, (*arrays(range(COUNT + 2)), groups))[0] == ASIDE | {COUNT + 1}


def test_a_given_holdout_keeps_its_meaning_and_warns_of_training_images(model):
    for holdout, count in [(0, COUNT + 1), (20, 20)]:
        taken, notes = planned(model, arrays(range(COUNT + 1)), holdout=holdout)
        assert taken == set(np.flatnonzero(np.random.RandomState(0).permutation(COUNT + 1) < count))
        assert "flatter" in notes


def test_no_more_images_are_decoded_than_need_be(model, monkeypatch):
    decoded = []
    monkeypatch.setattr(fingerprints, "fingerprint", lambda x: decoded.append(x) or fingerprint(x))
    taken, _ = planned(model, arrays(range(400)), limit=20)
    assert (len(taken), taken & LEARNT, len(decoded)) == (20, set(), unseen.CHUNK)

    decoded.clear()
    monkeypatch.setattr(unseen, "SAMPLE_IMAGES", 128)
    monkeypatch.setattr(unseen, "SAMPLE_NUMBERS", 0)
    taken, notes = planned(model, arrays(range(COUNT, 400)))
    assert (len(taken), len(decoded), "`holdout`" in notes) == (400 - COUNT, 128, False)


def test_a_second_training_remembers_the_first_and_is_not_measured_on_its_images(model):
    numbers = range(20, 80)
    aside = set(np.array(numbers)[np.random.RandomState(0).permutation(60) < 20].tolist())
    assert aside & LEARNT
    second = train(model, arrays(numbers), holdout=20)
    assert second.plan.measured == len(aside - LEARNT)
    assert planned(second.path, arrays(numbers))[0] == aside - LEARNT
    assert planned(second.path, arrays(range(80)))[0] == (ASIDE - set(numbers) | aside) - LEARNT


def test_copies_of_a_held_out_image_are_not_learnt_from_even_after_a_stop(tmp_path):
    numbers = np.arange(COUNT) % 20
    np.savez(data := tmp_path / "d.npz", images=PIXELS[numbers], labels=LABELS[numbers])
    values = QUICK | {"data": data, "recipe": "gaussian", "arch": "small-cnn", "holdout": HOLDOUT}
    out = tmp_path / "m.safetensors"
    with closing(pipeline.train(TrainSettings.parse(values), out)) as events:
        next(each for each in events if isinstance(each, pipeline.Stepped))
    trained = classguard.resume_training(out)
    aside = numbers[list(ASIDE)]
    assert trained.plan.images == (~np.isin(numbers, aside)).sum() < COUNT - HOLDOUT
    assert planned(out, arrays(range(21)))[0] == {*aside, 20}


def test_a_file_of_format_1_knows_its_data_as_a_whole(model, tmp_path):
    with safe_open(model, "pt") as file:
        card = json.loads(file.metadata()["classguard"]) | {"format": 1}
    del card["learnt"]
    save_file(
        load_file(model), old := tmp_path / "old.safetensors", {"classguard": json.dumps(card)}
    )
    assert planned(old, arrays(range(COUNT)))[0] == ASIDE
    assert planned(old, arrays(range(COUNT + 1)))[0] == set(range(COUNT + 1))
