"""Lists, arrays and official datasets on disk."""

import gzip
import hashlib
import io
import json
import pickle
import struct
import zipfile

import numpy as np
import pytest
from PIL import Image
from torchvision import datasets

from classguard import InputError
from classguard.data.classes import read_classes
from classguard.data.fitting import fitted
from classguard.data.loading import load_images
from classguard.data.settings import DataSettings
from classguard.data.sources import numpy_files
from classguard.errors import UnreadableError
from classguard.frames import Frame

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 32, 32, 3), np.uint8)
LABELS = [3, 0, 1, 3, 2]


def load(source, **settings):
    return load_images(DataSettings.parse({"data": source, **settings}))


def assert_holds(images, pixels=PIXELS):
    assert images.all_labels().tolist() == LABELS
    assert np.array_equal([images.pixels(index, None) for index in range(5)], pixels)


@pytest.fixture
def listed(tmp_path):
    (tmp_path / "scans").mkdir()
    for name in ("a", "b é", "c"):
        Image.new("L", (4, 4)).save(tmp_path / f"scans/{name}.png")

    def read(text, **settings):
        (tmp_path / "list.csv").write_bytes(text.encode())
        return load(tmp_path / "list.csv", **settings)

    return read


CLEAN = "path,label,group\nscans/a.png,mole,p1\nscans/b é.png,tumour,p1\nscans/c.png,,p2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;\r\n",
        "sep=\t\n" + CLEAN.replace(",", "\t"),
        "Clinic export, March\nFile,list.csv\n\n" + CLEAN.replace(",", ", "),
        CLEAN.replace("path,label,group", "File Name ,DIAGNOSIS,Patient_ID").replace(",,", ",N/A,"),
        CLEAN.replace("é", "e\u0301").replace("/", "\\"),
        CLEAN.partition("\n")[2],
        "lesion_id,image_id,dx,age\np1,a,mole,3\np1,b é,tumour,4\n\np2,c,,5\np1,a,Mole,3\n",
    ],
)
def test_a_list_is_read_however_it_was_saved(listed, text):
    images = listed(text)
    assert [images.path(index) for index in range(len(images))] == [
        *("scans/a.png", "scans/b é.png", "scans/c.png")
    ]
    assert (images.labels.classes, images.all_labels().tolist()) == (("mole", "tumour"), [0, 1, -1])
    assert images.groups.tolist() == ["p1", "p1", "p2"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("image,target,diagnosis\na,0,mole\n", "target, diagnosis"),
        ("path,label\nscans/a.png,mole\nscans/a.png,tumour\n", "two different labels"),
        ("path,label\nnowhere/a.png,mole\n", "nowhere/a.png"),
        ("path,label\n", "lists no images"),
        ("photo,kind\na,mole\n", "`columns`"),
    ],
)
def test_an_ambiguous_list_is_refused_with_the_cause(listed, text, says):
    with pytest.raises(InputError, match=says):
        listed(text)


def test_columns_can_be_named(listed):
    images = listed("kind,photo,target\nmole,a,1.0\ntumour,c,0\n", columns="Photo,target")
    assert (images.labels.classes, images.all_labels().tolist()) == (("0", "1"), [1, 0])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("n.txt", "\ufeffcat \r\n\r\nhot dog\r\n"),
        ("n.txt", "Label\ncat\nhot dog"),
        ("n.txt", "1: hot dog\n0: cat\n"),
        ("n.txt", "n02121808 cat, true cat\nn07697537 hot dog\n"),
        ("n.tsv", "index\twnid\tname\n0\tn02121808\tcat\n1\tn07697537\thot dog\n"),
        ("n.json", '["cat", "hot dog"]'),
        ("n.json", '{"1": ["n07697537", "hot dog"], "0": ["n02121808", "cat"]}'),
    ],
)
def test_class_names_are_read_however_they_were_listed(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_classes(str(tmp_path / name)).names == ("cat", "hot dog")


@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_files(tmp_path, order):
    np.save(tmp_path / "x.npy", np.asarray(PIXELS, order=order))
    np.save(tmp_path / "y.npy", LABELS)
    assert_holds(load(tmp_path / "x.npy", labels=tmp_path / "y.npy"))


def test_a_large_npz_is_read_from_disk_and_equals_a_small_one(tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "d.npz", x_test=PIXELS, y_test=LABELS, groups=[1, 1, 2, 2, 3])
    small = load(tmp_path / "d.npz")
    monkeypatch.setattr(numpy_files, "LARGEST_IN_MEMORY", 0)
    large = load(tmp_path / "d.npz")
    assert_holds(large)
    assert large.digest() == small.digest()
    assert large.groups.tolist() == list("11223")


def test_twelve_bit_data_can_be_given_its_own_white(tmp_path):
    Image.fromarray(np.array([[0, 819, 4095]], np.uint16)).save(tmp_path / "deep.tif")
    assert load(tmp_path, white=4095).pixels(0, 1).ravel() == pytest.approx([0, 0.2, 1])
    with pytest.raises(InputError, match="`white`"):
        load(tmp_path, white=1023).pixels(0, 1)


@pytest.mark.parametrize("channels", [1, 3])
def test_a_folder_of_mixed_modes_loads_upright(tmp_path, channels):
    picture = Image.new("RGB", (48, 32))
    picture.paste("white", (32, 0, 48, 16))
    for mode in ("L", "P", "RGBA", "LA", "1"):
        picture.convert(mode).save(tmp_path / f"{mode}.png")
    picture.convert("CMYK").save(tmp_path / "cmyk.jpg")
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    picture.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif)
    images, expected = load(tmp_path), np.asarray(picture)[..., 0] / 255
    assert len(images) == 7
    for index in range(7):
        pixels = fitted(images.pixels(index, channels), Frame(channels))
        assert pixels.shape == (channels, 32, 48)
        assert np.abs(pixels - expected).max() < 0.05


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_mnist_files(tmp_path, suffix):
    folder, grey = tmp_path / "fashion", PIXELS[:, :28, :28, :1]
    folder.mkdir()
    parts = {
        "images-idx3": struct.pack(">4I", 2051, 5, 28, 28) + grey.tobytes(),
        "labels-idx1": struct.pack(">2I", 2049, 5) + bytes(LABELS),
    }
    for name, content in parts.items():
        packed = gzip.compress(content) if suffix else content
        (folder / f"t10k-{name}-ubyte{suffix}").write_bytes(packed)
    assert_holds(load(folder), grey)
    assert load(folder / f"t10k-images-idx3-ubyte{suffix}").labels.classes[3] == "Dress"


@pytest.mark.parametrize("kind", [datasets.CIFAR10, datasets.CIFAR100])
def test_cifar_pickles_open_only_with_the_official_checksums(tmp_path, monkeypatch, kind):
    folder = tmp_path / kind.base_folder
    folder.mkdir()

    def write(name, content):
        (folder / name).write_bytes(pickle.dumps(content))
        return hashlib.md5((folder / name).read_bytes()).hexdigest()

    batch = {"data": PIXELS.transpose(0, 3, 1, 2).reshape(5, -1), "labels": LABELS}
    name = kind.test_list[0][0]
    sums = write(name, batch), write(kind.meta["filename"], {kind.meta["key"]: list("abcd")})
    with pytest.raises(UnreadableError):
        load(tmp_path)
    monkeypatch.setattr(kind, "train_list", [])
    monkeypatch.setattr(kind, "test_list", [[name, sums[0]]])
    monkeypatch.setitem(kind.meta, "md5", sums[1])
    for source in (tmp_path, folder, folder / name):
        assert_holds(load(source))
    assert load(folder).labels.classes == tuple("abcd")


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def claiming_a_terabyte():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("images.npy", saved(np.save, PIXELS))
        archive.filelist[0].file_size = 10**12
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("d.npz", saved(np.savez, images=PIXELS)[:3000], "cut short"),
        ("d.npy", saved(np.save, PIXELS)[:3000], "cut short"),
        ("d.npz", saved(np.savez, weights=PIXELS), "named 'images'"),
        ("d.npz", saved(np.savez, images=PIXELS, labels=np.array(LABELS, object)), "object"),
        ("d.npz", claiming_a_terabyte(), "limit of 200.0 GB"),
        ("d.npy", b"path,label", "magic string"),
        ("d.csv", saved(np.save, PIXELS), "UTF-8"),
        ("d.csv", b"", "is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_whole_dataset_gets_its_own_message(tmp_path, name, content, says):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnreadableError, match=says):
        load(tmp_path / name)


@pytest.mark.parametrize("names", [("label", "bottle"), ("2 wheels", "1 wheel")])
def test_a_json_list_of_class_names_has_no_heading_and_no_numbering(tmp_path, names):
    (tmp_path / "n.json").write_text(json.dumps(names))
    assert read_classes(str(tmp_path / "n.json")).names == names


def test_an_empty_list_of_classes_is_as_none(tmp_path):
    np.savez(tmp_path / "d.npz", images=PIXELS, labels=list("babab"), classes=[])
    assert load(tmp_path / "d.npz").labels.classes == ("a", "b")
