"""From a data source to its images."""

from pathlib import Path

import numpy as np
import torch

from classguard.data.arrays import ArrayImages, as_array
from classguard.data.datasets import DatasetImages
from classguard.data.image_files import FileImages, could_be_an_image, image_files, read_folder
from classguard.data.image_lists import read_list
from classguard.data.imageset import ImageSet
from classguard.data.labels import UNLABELLED, Labels
from classguard.data.numpy_files import read_npy, read_npz
from classguard.data.official import named_dataset, official_files
from classguard.data.settings import DataSettings
from classguard.errors import InputError, UnreadableError, blaming
from classguard.files import existing
from classguard_resources import DEMO

DEMO_DATA = "demo:fashion-mnist"


def load_images(settings: DataSettings, data: object = None) -> ImageSet:
    """The images that the settings name, or else those of `data`, an object from Python."""
    source = settings.data
    if data is not None:
        return _from_python(data, settings.white)
    if source.startswith("python:"):
        raise InputError("This run's data was a Python object; pass it to classguard.resume().")
    if source == DEMO_DATA:
        return read_npz(DEMO / "fashion-mnist.npz", DEMO_DATA)
    if not Path(source).exists() and (named := named_dataset(source)) is not None:
        return named
    path = existing(source, "data")
    suffix = path.suffix.lower()
    if settings.labels and suffix != ".npy":
        raise InputError("--labels goes with an .npy of images; give a CSV list as --data.")
    if (official := official_files(path)) is not None:
        return official
    if path.is_dir():
        return read_folder(path, settings.white)
    if suffix == ".npz":
        return read_npz(path, str(path), settings.white)
    if suffix == ".npy":
        return read_npy(path, settings)
    if suffix in (".csv", ".tsv", ".txt"):
        return read_list(path, settings)
    raise UnreadableError(
        f"'{path.name}' is not a dataset; give a folder, a CSV list, or an .npz or .npy file."
    )


def new_images(images: object, white: float | None) -> ImageSet:
    """Unlabelled ones, for a guard. How one is read never depends on the others of its batch."""
    if isinstance(images, str | Path):
        root = existing(images, "data")
        if not root.is_dir():
            return new_images([root], white)
        with blaming(f"The folder '{root}' cannot be listed", "check its permissions"):
            paths = list(image_files(root, wanted=could_be_an_image))
        if not paths:
            raise InputError(f"'{root}' holds no files; check the path.")
        return _unlabelled(root, paths, white)
    if (
        isinstance(images, list | tuple)
        and images
        and all(isinstance(each, str | Path) for each in images)
    ):
        paths = [str(Path(each).expanduser().absolute()) for each in images]
        return _unlabelled(Path(), paths, white)
    array = as_array(images)
    if array.dtype.kind in "iuf":
        deep = white or (65535 if array.dtype == np.uint16 else 255)
        white = 1 if array.dtype.kind == "f" else 255 if array.dtype == np.uint8 else deep
        if (array < -1e-4).any() or (array > white * (1 + 1e-4)).any():
            raise InputError(
                f"The pixels range from {np.nanmin(array):.4g} to {np.nanmax(array):.4g}; give "
                "floats in [0, 1] with no normalisation, or uint8."
            )
    return ArrayImages(lambda: array, white=white)


def _unlabelled(root: Path, paths: list[str], white: float | None) -> FileImages:
    return FileImages(root, paths, Labels(np.full(len(paths), UNLABELLED), None, False), white)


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
