"""From a data source to its images."""

import numpy as np
import torch

from classguard.data.arrays import ArrayImages, read_npz
from classguard.data.datasets import DatasetImages
from classguard.data.folders import FolderImages
from classguard.data.imageset import ImageSet
from classguard.data.settings import DataSettings
from classguard.errors import InputError
from classguard.files import existing
from classguard_resources import DEMO

DEMO_DATA = "demo:fashion-mnist"


def load_images(settings: DataSettings, data: object = None) -> ImageSet:
    """The images that the settings name, or else those of `data`, an object from Python."""
    if data is not None:
        return _from_python(data)
    if settings.data.startswith("python:"):
        raise InputError("This run's data was a Python object; pass it to classguard.resume().")
    if settings.data == DEMO_DATA:
        return read_npz(DEMO / "fashion-mnist.npz", DEMO_DATA)
    path = existing(settings.data, "data")
    if path.is_dir():
        return FolderImages(path)
    if path.suffix.lower() == ".npz":
        return read_npz(path, str(path))
    raise InputError(f"'{path.name}' is not a dataset; give an .npz file or a folder of classes.")


def _from_python(data: object) -> ImageSet:
    if isinstance(data, np.ndarray | torch.Tensor):
        return ArrayImages(data)
    if isinstance(data, tuple) and len(data) == 2 and not isinstance(data[0], tuple):
        return ArrayImages(*data)
    if isinstance(data, torch.utils.data.DataLoader):
        raise InputError("The data is a DataLoader; pass its .dataset instead.")
    if hasattr(data, "__len__") and hasattr(data, "__getitem__") and len(data):
        return DatasetImages(data)
    raise InputError("The data holds no images; pass (images, labels) or a Dataset with a length.")
