"""From a data source to its images."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from classguard.data.imageset import ImageSet
from classguard.data.scaling import Scale
from classguard.data.settings import DataSettings
from classguard.data.sources.arrays import ArrayImages, as_array
from classguard.data.sources.datasets import DatasetImages
from classguard.data.sources.image_files import list_folder, passed_over, read_folder
from classguard.data.sources.image_lists import read_list
from classguard.data.sources.numpy_files import read_npy, read_npz
from classguard.data.sources.official import named_dataset, official_files
from classguard.data.sources.parquet import count_images, read_parquet
from classguard.errors import InputError, UnreadableError
from classguard.files import existing
from classguard_resources import DEMO

DEMO_DATA = "demo:fashion-mnist"


def load_images(settings: DataSettings, data: object = None) -> ImageSet:
    """The images that the settings name, or else those of `data`, an object from Python."""
    images = _opened(settings, data)
    images.settle()
    return images


def _opened(settings: DataSettings, data: object) -> ImageSet:
    source = settings.data
    if data is not None:
        return _from_python(data, settings.white)
    if source.startswith("python:"):
        raise InputError("This run's data was a Python object; pass it to classguard.resume().")
    if source == DEMO_DATA:
        return read_npz(DEMO / "fashion-mnist.npz", DEMO_DATA)
    if not Path(source).exists() and (named := named_dataset(source)) is not None:
        return named
    source, split = _with_split(source)
    path = existing(source, "data")
    suffix = path.suffix.lower()
    if settings.labels and suffix != ".npy":
        raise InputError("`labels` goes with an .npy of images; give a CSV list as `data`.")
    if (official := official_files(path)) is not None and not split:
        return official
    if path.is_dir():
        return _from_folder(path, split, settings)
    if suffix == ".parquet":
        return read_parquet(path, (), None, settings)
    if suffix == ".npz":
        return read_npz(path, str(path), settings.white)
    if suffix == ".npy":
        return read_npy(path, settings)
    if suffix in (".csv", ".tsv", ".txt"):
        return read_list(path, settings)
    raise UnreadableError(
        f"'{path.name}' is not a dataset; give a folder, a CSV list, or an .npz, .npy or "
        ".parquet file."
    )


def _with_split(source: str) -> tuple[str, str | None]:
    """The folder and the split of folder:split, unless a file has that whole name."""
    folder, _, split = source.rpartition(":")
    with suppress(OSError, RuntimeError):  # text that is no path
        if folder and not Path(source).expanduser().exists() and Path(folder).expanduser().is_dir():
            return folder, split
    return source, None


def _from_folder(root: Path, split: str | None, settings: DataSettings) -> ImageSet:
    """Parquet files are the dataset, unless they hold no more images than lie beside them."""
    files, others = list_folder(root)
    tables = [file for file in others if file.lower().endswith(".parquet")]
    if tables and (
        split or not files or sum(count_images(root / each) for each in tables) > len(files)
    ):
        images = read_parquet(root, tables, split, settings)
        images.notes += passed_over(sorted({*files, *others} - {*tables}))
        return images
    if split:
        raise InputError(f"'{root.name}' holds no Parquet files to split; give the split's folder.")
    return read_folder(root, files, others, Scale(settings.white, settings.window))


def _from_python(data: object, white: float | None) -> ImageSet:
    if isinstance(data, np.ndarray | torch.Tensor):
        data = data, None
    if isinstance(data, tuple) and len(data) in (2, 3) and not isinstance(data[0], tuple):
        images, labels, groups = as_array(data[0]), *(*data, None)[1:3]
        return ArrayImages(lambda: images, labels, groups, white=white)
    if isinstance(data, torch.utils.data.DataLoader):
        raise InputError("The data is a DataLoader; pass its .dataset instead.")
    if isinstance(data, torch.utils.data.IterableDataset):
        raise InputError("The data has no order to resume from; pass list(dataset) instead.")
    if hasattr(data, "__len__") and hasattr(data, "__getitem__") and len(data):
        return DatasetImages(data, white)
    raise InputError("The data holds no images; pass (images, labels) or a Dataset with a length.")
