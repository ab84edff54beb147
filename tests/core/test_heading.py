"""The line that says what a run was about claims no more than the run has shown."""

import pytest

import classguard
import toys
from classguard.errors import counted
from classguard.reports.table import heading
from classguard.runs.store.runfile import RunFile


def stored(folder, **settings):
    model = toys.linear()
    classguard.protect(model, toys.labelled(model, 30), 0, out=folder / "run.cgrun", **settings)
    with RunFile(folder / "run.cgrun") as file:
        return file.info, file.records()


def test_a_handful_of_images_gives_no_accuracy(tmp_path):
    info, records = stored(tmp_path, search="none")
    assert "top-1 accuracy" in heading(info, records)
    assert "accuracy" not in heading(info, records.take(slice(29)))


@pytest.mark.parametrize(("search", "named"), [("none", False), ("nearest", True)])
def test_the_norm_is_named_only_where_something_is_measured_in_it(tmp_path, search, named):
    assert ("ℓ∞" in heading(*stored(tmp_path, search=search))) == named


def test_a_count_agrees_with_its_noun():
    assert [counted(n, "image") for n in (0, 1, 1200)] == ["0 images", "1 image", "1,200 images"]
    assert [counted(n, "class is", "classes are") for n in (1, 2)] == [
        "1 class is",
        "2 classes are",
    ]
