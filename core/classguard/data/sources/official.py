"""CIFAR-10, CIFAR-100, MNIST and Fashion-MNIST in their official files, through torchvision."""

import gzip
import tempfile
from pathlib import Path
from typing import Any

from classguard.data.sources.arrays import ArrayImages, as_array
from classguard.errors import blaming
from classguard.files import check_size, reading, user_folder

NAMES = {name.lower(): name for name in ("CIFAR10", "CIFAR100", "MNIST", "FashionMNIST")}
CIFAR_FOLDERS = {"cifar-10-batches-py": "CIFAR10", "cifar-100-python": "CIFAR100"}
CIFAR_ARCHIVES = {"cifar-10-python.tar.gz": "CIFAR10", "cifar-100-python.tar.gz": "CIFAR100"}
LARGEST_IDX = 10**9  # bytes, unpacked


def named_dataset(source: str) -> ArrayImages | None:
    """`cifar10` for the test split, `cifar10:train` for the other. It is downloaded once."""
    name, _, split = source.lower().replace("-", "").replace("_", "").partition(":")
    if name not in NAMES or split not in ("", "test", "train"):
        return None
    with blaming(f"{NAMES[name]} could not be fetched", "check the network, or give its files"):
        dataset = _dataset(NAMES[name])(user_folder("datasets"), split == "train", download=True)
    return _images(dataset, source)


def official_files(path: Path) -> ArrayImages | None:
    """The test split that `path` is, or holds; or the split of an MNIST images file."""
    if "images-idx3-ubyte" in path.name.replace(".", "-"):
        return _idx(path, path)
    if path.name in CIFAR_ARCHIVES:
        kind = _dataset(CIFAR_ARCHIVES[path.name])
        with reading(path, "the official archive"), tempfile.TemporaryDirectory() as root:
            from torchvision.datasets.utils import check_integrity, extract_archive

            if not check_integrity(path, kind.tgz_md5):
                raise ValueError("its checksum is wrong")
            extract_archive(path, root)
            return _images(kind(root, train=False), str(path))
    for folder in (path, path.parent, *(path / name for name in CIFAR_FOLDERS)):
        if folder.name in CIFAR_FOLDERS and folder.is_dir():
            # These are pickles. torchvision opens them only if their checksums are the official.
            with reading(folder, "the official files", "they may be incomplete"):
                train = path.name == "train" or path.name.startswith("data_batch")
                kind = _dataset(CIFAR_FOLDERS[folder.name])
                return _images(kind(folder.parent, train), str(path))
    for pattern in ("t10k-images*", "raw/t10k-images*"):
        if path.is_dir() and (files := sorted(filter(Path.is_file, path.glob(pattern)))):
            return _idx(files[0], path)
    return None


def _dataset(name: str) -> Any:
    from torchvision import datasets

    return getattr(datasets, name)


def _images(dataset: Any, source: str) -> ArrayImages:
    names = None if type(dataset).__name__ == "MNIST" else dataset.classes
    return ArrayImages(lambda: as_array(dataset.data), dataset.targets, None, names, source)


def _idx(images: Path, source: Path) -> ArrayImages:
    from torchvision.datasets import mnist

    def read(file: Path) -> Any:
        with reading(file, "an MNIST file"), tempfile.TemporaryDirectory() as folder:
            if file.suffix.lower() != ".gz":
                check_size(file, file.stat().st_size, LARGEST_IDX)
                return mnist.read_sn3_pascalvincent_tensor(str(file)).numpy()
            with gzip.open(file) as packed:
                (unpacked := Path(folder, file.stem)).write_bytes(packed.read(LARGEST_IDX + 1))
            return read(unpacked)

    pixels = read(images)
    labels = images.with_name(images.name.replace("images", "labels").replace("idx3", "idx1"))
    # The two datasets share their file names. Without names, a label is an output's number.
    names = mnist.FashionMNIST.classes if "fashion" in str(images.parent).lower() else None
    return ArrayImages(lambda: pixels, read(labels), None, names, str(source))
