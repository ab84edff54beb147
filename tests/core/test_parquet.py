"""Parquet files, laid out as Hugging Face's `datasets` 5.2 writes them."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from classguard import InputError
from classguard.data.loading import load_images
from classguard.data.settings import DataSettings
from classguard.data.sources.parquet_cells import Cells

PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 8, 3), np.uint8)
NAMES = {"names": ["mole", "cyst", "tumour"], "_type": "ClassLabel"}


def cell(pixels, path=None):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return {"bytes": file.getvalue(), "path": path}


def write(path, pixels=PIXELS, features=None, **columns):
    table = pa.table({"image": [cell(each) for each in pixels], **columns})
    metadata = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata(metadata), path, row_group_size=3)
    return path


def load(source, **settings):
    return load_images(DataSettings.parse({"data": source, **settings}))


def names(images):
    return [None if at < 0 else images.labels.classes[at] for at in images.all_labels()]


def test_shards_are_joined_and_labels_named(tmp_path):
    for number, labels in enumerate(([2, -1], [0, None])):
        path = tmp_path / f"data/test-0000{number}-of-00002.parquet"
        write(path, PIXELS[2 * number :][:2], {"label": NAMES}, label=labels, patient_id=[7, 8])
    Image.fromarray(PIXELS[0]).save(tmp_path / "banner.png")
    images = load(tmp_path)
    assert np.array_equal([images.pixels(index, 3) for index in range(4)], PIXELS)
    assert names(images) == ["tumour", None, "mole", None]
    assert images.groups.tolist() == list("7878")
    path.unlink()
    assert "Warning: The split has 2 shards, but 1" in " ".join(load(tmp_path).notes)
    assert load(tmp_path).digest() != images.digest()


@pytest.mark.parametrize(
    "layout", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet", "cells_{}.parquet"]
)
def test_the_test_split_is_preferred_and_then_validation(tmp_path, layout):
    for count, split in enumerate(("train", "valid", "test"), 1):
        file = write(tmp_path / layout.format(split), PIXELS[:count])
        assert len(load(tmp_path)) == len(load(file)) == count
    assert load(tmp_path).notes[0].startswith("The test split is read, and not train, validation")
    assert len(load(load(f"{tmp_path}:train").source)) == 1
    assert len(load(f"{tmp_path}:valid")) == len(load(f"{tmp_path}:validation")) == 2
    with pytest.raises(InputError, match="did you mean 'train'"):
        load(f"{tmp_path}:trian")


def test_what_cannot_be_told_is_asked(tmp_path):
    for config in "ab":
        features = {"fine_label": NAMES, "coarse_label": NAMES}
        path = tmp_path / f"{config}/test-00000-of-00001.parquet"
        write(path, features=features, fine_label=[0] * 4, coarse_label=[1] * 4)
    with pytest.raises(InputError, match="each of a, b"):
        load(tmp_path)
    with pytest.raises(InputError, match="fine_label, coarse_label; choose with `columns="):
        load(tmp_path / "a")
    assert names(load(tmp_path / "a", columns="image,coarse_label")) == ["cyst"] * 4
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short"):
        load(tmp_path / "b")


@pytest.mark.parametrize(
    ("feature", "rows"),
    [
        ({"feature": NAMES, "_type": "List"}, [[2, 0], [], None, [1]]),
        ([NAMES], [[0, 2], [], [-1], [1]]),
        ({}, [["mole", "tumour"], [], None, ["cyst"]]),
        ({}, [[1, 0, 1], [0, 0, 0], None, [0, 1, 0]]),
        ([{"names": ["no", "yes"]}], [[1, 0, 1], [0, 0, 0], None, [0, 1, 0]]),
    ],
)
def test_lists_of_labels(tmp_path, feature, rows):
    labels = load(write(tmp_path / "d.parquet", features={"labels": feature}, labels=rows)).labels
    found = [None if value < 0 else set(labels.findings()[value]) for value in labels.values]
    both, one = ({"mole", "tumour"}, {"cyst"}) if len(rows[0]) == 2 else ({"0", "2"}, {"1"})
    assert found == [both, set(), None, one]


def test_a_row_may_name_its_file_or_hold_nothing(tmp_path):
    Image.fromarray(PIXELS[1]).save(tmp_path / "b.png")
    cells = [cell(PIXELS[0], "/home/someone/a.png"), {"bytes": None, "path": "b.png"}, None]
    images = load(write(tmp_path / "d.parquet", image=cells))
    assert [images.path(index) for index in range(3)] == ["a.png", "b.png", ""]
    assert np.array_equal([images.pixels(index, 3) for index in range(2)], PIXELS[:2])
    with pytest.raises(ValueError, match="holds no image"):
        images.pixels(2, 3)


@given(
    contents=st.lists(st.none() | st.binary(min_size=1, max_size=40), min_size=1, max_size=30),
    rows=st.integers(1, 9),
    compression=st.sampled_from(["none", "snappy", "zstd"]),
    dictionary=st.booleans(),
    data=st.data(),
)
def test_cells_come_in_any_order_and_each_row_group_is_read_once(
    tmp_path, contents, rows, compression, dictionary, data
):
    path, table = tmp_path / "d.parquet", pa.table({"image": pa.array(contents, pa.binary())})
    pq.write_table(table, path, rows, compression=compression, use_dictionary=dictionary)
    cells, reads = Cells([(path, pq.read_metadata(path))], "image"), []
    find = cells._find
    cells._find = lambda *group: reads.append(group[2]) or find(*group)
    order = data.draw(st.permutations(2 * list(range(len(contents)))))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(cells.read, order)) == [contents[index] for index in order]
    assert sorted(reads) == list(range(-(-len(contents) // rows)))
