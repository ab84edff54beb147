"""The demo's images and a published model, in the formats that people bring. Each is made once."""

import csv
import io
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pydicom
import tifffile
import torch
from PIL import Image
from reference import load

from classguard_resources import DEMO

SCRATCH = tempfile.TemporaryDirectory()
LARGE = 2500, 3000  # width and height, as of a chest radiograph


def _place(name):
    (path := Path(SCRATCH.name, name)).parent.mkdir(parents=True, exist_ok=True)
    return path


def _demo(count):
    """Pictures with their class names. After the first 10,000 they come again, mirrored."""
    with np.load(DEMO / "fashion-mnist.npz") as demo:
        images, names = demo["images"].squeeze(), demo["classes"][demo["labels"]].tolist()
    images = np.concatenate([images, images[..., ::-1]])[:count]
    return zip(map(Image.fromarray, images), 2 * names, strict=False)


def _large(count):
    """With 12 bits and some noise, so that they compress as little as real ones."""
    noise = np.random.default_rng(0).integers(16, size=LARGE[::-1], dtype=np.uint16)
    for picture, name in _demo(count):
        yield 16 * np.asarray(picture.resize(LARGE), np.uint16) + noise, name


def _listed(folder, names, suffix):
    with (path := _place(f"{folder}.csv")).open("w", newline="") as file:
        (writer := csv.writer(file)).writerow(["path", "label", "patient", "site"])
        writer.writerows(
            [f"{folder}/{at}{suffix}", name, at // 4, at % 7] for at, name in enumerate(names)
        )
    return path


@cache
def pngs(count):
    """A list with patients and sites. Its images are in the folder of the same name."""
    for at, (picture, _) in enumerate(demo := list(_demo(count))):
        picture.save(_place(f"png{count}/{at}.png"))
    return _listed(f"png{count}", [name for _, name in demo], ".png")


@cache
def parquet(count):
    rows = []
    for at, (picture, name) in enumerate(_demo(count)):
        picture.save(file := io.BytesIO(), "PNG")
        rows.append({"image": {"bytes": file.getvalue(), "path": f"{at}.png"}, "label": name})
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := _place(f"{count}.parquet"))
    return path


@cache
def dicom(count):
    for at, (values, _) in enumerate(_large(count)):
        data = pydicom.Dataset()
        data.SOPClassUID, data.PatientID = pydicom.uid.ComputedRadiographyImageStorage, str(at // 2)
        data.set_pixel_data(values, "MONOCHROME2", 12)
        data.WindowCenter, data.WindowWidth = 2048, 4096
        data.save_as(_place(f"dicom{count}/{at}.dcm"), enforce_file_format=True)
    return _listed(f"dicom{count}", [name for _, name in _demo(count)], ".dcm")


@cache
def tiff(count):
    for at, (values, _) in enumerate(_large(count)):
        tifffile.imwrite(_place(f"tiff{count}/{at}.tif"), 16 * values)
    return _listed(f"tiff{count}", [name for _, name in _demo(count)], ".tif")


@cache
def onnx(_count):
    """`resnet20_pgd`, as PyTorch exports it by default."""
    path = _place("resnet20.onnx")
    torch.onnx.export(load("resnet20_pgd").cpu(), (torch.rand(1, 3, 32, 32),), path, verbose=False)
    return path
