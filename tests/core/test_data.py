import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import Subset, TensorDataset
from torchvision import transforms

import classguard
import toys
from classguard import InputError
from classguard.data.classes import Classes
from classguard.data.fitting import fitted
from classguard.frames import Frame

LEVELS = (255 * toys.images(12)).round().byte()
LABELS = torch.arange(12) % 4


def protect(data, protected=0, **settings):
    return classguard.protect(toys.linear(), data, protected, **settings)


def write_folders(root, names=toys.NAMES):
    for index, (image, label) in enumerate(zip(LEVELS, LABELS, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(
            root / names[label] / f"{index:02}.PNG"
        )
    return root


@pytest.mark.parametrize(
    "data",
    [
        (LEVELS, LABELS),
        (LEVELS.permute(0, 2, 3, 1).numpy(), LABELS.tolist()),
        (LEVELS.double(), LABELS[:, None]),
        (LEVELS.long(), torch.eye(4)[LABELS]),
        (LEVELS.numpy().astype(np.uint16) * 257, LABELS.float()),
        Subset(TensorDataset(LEVELS / 255, LABELS), range(12)),
        list(zip(LEVELS / 255, LABELS, strict=True)),
    ],
)
def test_every_layout_and_scale_gives_the_same_run(data):
    expected, result = protect((LEVELS / 255, LABELS)), protect(data)
    assert np.array_equal(result.labels, LABELS)
    assert result.distances() == pytest.approx(expected.distances(), rel=1e-3)


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ((torch.linspace(-2.4, 2.7, 288).view(2, *toys.SHAPE), [0, 1]), "from -2.4 to 2.7"),
        ((LEVELS, LABELS[:5]), "12 images but 5 labels"),
        ((LEVELS, LABELS + 1), "label 4"),
        ((LEVELS, LABELS / 2), "not classes"),
        ((LEVELS[:0], []), "no images"),
        ((LEVELS[:, :2], LABELS), "1 or 3 channels"),
        ((LEVELS[:, :, :5], LABELS), "3×5×8"),
    ],
)
def test_wrong_data_is_refused_with_its_cause(data, says):
    with pytest.raises(InputError, match=says):
        protect(data)


def test_folders_are_matched_to_the_models_names_not_by_position(tmp_path):
    names = ["Zebra crossing", "bee", "Yak", "ant"]
    write_folders(tmp_path, ["zebra_crossing", "BEE", "yak", "ant"])
    result = protect(tmp_path, "yak", class_names=names)
    result.export(samples=tmp_path / "s.csv")
    rows = np.genfromtxt(tmp_path / "s.csv", delimiter=",", names=True, dtype=None)
    assert [row["label"] for row in rows] == [int(row["path"][-6:-4]) % 4 for row in rows]
    assert result.info.protected == (2,)


def test_a_folder_that_only_wraps_the_class_folders_is_looked_through(tmp_path):
    (tmp_path / "Images/val").mkdir(parents=True)
    inner = protect(write_folders(tmp_path / "Images/val"))
    assert protect(tmp_path).labels.tolist() == inner.labels.tolist() == sorted([0, 1, 2, 3] * 3)


def test_numbered_folders_are_output_numbers(tmp_path):
    write_folders(tmp_path, ["0", "1", "2", "10"])
    result = classguard.protect(toys.linear(11), tmp_path, 10)
    assert sorted(set(result.labels)) == [0, 1, 2, 10]


def test_labels_that_the_model_does_not_know_are_counted_listed_and_unlabelled(tmp_path):
    result = protect(write_folders(tmp_path), class_names=["ant", "bee", "cat", "eel"])
    assert result.labels.tolist() == [0] * 3 + [1] * 3 + [2] * 3 + [-1] * 3
    assert any("3 images have" in note and "'dog'" in note for note in result.info.notes)
    with pytest.raises(InputError, match="do not match"):
        protect(tmp_path, class_names=["w", "x", "y", "z"])


def test_a_dataset_with_only_some_classes_is_never_matched_by_position(tmp_path):
    write_folders(tmp_path, ["dog", "bee", "dog", "bee"])
    with pytest.raises(InputError, match="`class_names`"):
        protect(tmp_path)
    assert set(protect(tmp_path, class_names=toys.NAMES).labels) == {1, 3}


def test_a_label_map_can_merge_drop_and_rename(tmp_path):
    write_folders(tmp_path / "images")
    (tmp_path / "map.csv").write_text("Label;Class\nANT;z\nbee;3\n\ncat;\ndog;w\n")
    options = {"class_names": list("wxyz"), "label_map": tmp_path / "map.csv"}
    assert protect(tmp_path / "images", **options).labels[::3].tolist() == [3, 3, -1, 0]


def test_unlabelled_images_get_decisions_and_no_label_metrics(tmp_path):
    result = protect(write_folders(tmp_path) / "bee")
    row = result.metrics("32/255")
    assert row.rejection_rate == result.rejected("32/255").mean() > 0
    assert row.recall is row.accuracy is None
    assert "Rec" not in repr(result)


def test_an_unreadable_image_is_held_back_and_stray_files_are_ignored(tmp_path):
    write_folders(tmp_path)
    (tmp_path / "ant/broken.png").write_bytes(b"not a picture")
    for stray in ("ant/.DS_Store", "ant/._00.png", "ant/Thumbs.db"):
        (tmp_path / stray).write_bytes(b"")
    result = protect(tmp_path, eps=1e-5, attack_eps=0.01)
    assert result.info.total == 13
    for attack in (0, 1):
        assert np.flatnonzero(result.rejected(1e-5, attack)).tolist() == [3]
        row = result.metrics(1e-5, attack)
        assert (row.inconclusive, row.true_rejections, row.rejection_rate) == (1, 0, 1 / 13)


def test_images_of_another_size_need_a_visible_choice(tmp_path):
    write_folders(tmp_path)
    Image.new("L", (20, 9)).save(tmp_path / "ant/large.png")
    assert "squashed to 6×8" in protect(tmp_path, size="6x8").info.notes[0]
    with pytest.raises(InputError, match=r"`fit` \(squash or crop or pad\)"):
        classguard.protect(toys.linear(), [Image.effect_noise((20, 9), 60)], 0, size="6x8")
    assert protect(tmp_path, size="6x8", fit="squash").metrics(0.1).inconclusive == 0


@given(st.integers(20, 90), st.integers(20, 90), st.sampled_from(["bilinear", "bicubic"]))
def test_cropping_equals_torchvisions(height, width, method):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    resize = transforms.Resize(37, transforms.InterpolationMode(method))
    expected = transforms.ToTensor()(transforms.CenterCrop(32)(resize(Image.fromarray(pixels))))
    assert np.array_equal(fitted(pixels, Frame(3, (32, 32), "crop", (37, 37), method)), expected)


def test_padding_keeps_the_whole_image():
    padded = fitted(np.full((10, 20, 1), 255, np.uint8), Frame(1, (8, 8), "pad"))
    assert padded[0].mean(1).tolist() == [0, 0, 1, 1, 1, 1, 0, 0]


def test_sixteen_bit_grey_is_scaled_and_not_clipped(tmp_path):
    Image.fromarray(np.array([[0, 300, 65535]], np.uint16)).save(tmp_path / "deep.png")
    assert toys.decode(tmp_path / "deep.png", 3).ravel() == pytest.approx([0, 300 / 65535, 1])


def test_classes_are_found_by_name_alias_or_index():
    classes = Classes(("tench, fish", "Big cat", "crane", "crane"), ((), ("n01",), (), ()))
    assert classes.select(["tench, fish"]) == (0,)
    assert classes.select(["big_cat, 3"]) == classes.select(["N01", 3]) == (1, 3)
    for wanted, says in (
        ("crane", "2, 3"),
        ("big cut", "Big cat"),
        ("4", "0 to 3"),
        (-1, "0 to 3"),
    ):
        with pytest.raises(InputError, match=says):
            classes.select([wanted])


def test_a_dataset_label_past_the_models_outputs_is_a_mistake_in_a_subset_too():
    with pytest.raises(InputError, match="has a label 6"):
        protect(TensorDataset(toys.images(12), 3 * LABELS), subset=[0, 1])
