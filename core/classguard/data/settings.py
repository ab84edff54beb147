"""Which images to use, and what their labels mean."""

import math
import re
from typing import Annotated

from pydantic import BeforeValidator, Field

from classguard.errors import InputError
from classguard.imagenet import Preset
from classguard.options import AnyCase, ClassList, Options, Source, json_object


def _inline(typed: object) -> object:
    pairs = json_object(typed)
    return {str(label): to for label, to in pairs.items()} if isinstance(pairs, dict) else pairs


def _window(typed: object) -> object:
    words = re.split(r"[,;\s]+", typed.strip(" []()")) if isinstance(typed, str) else typed
    try:
        centre, width = (float(str(word).replace("−", "-")) for word in words)  # type: ignore[attr-defined]
    except (TypeError, ValueError):
        centre = width = math.nan
    if typed is not None and not (math.isfinite(centre) and 1 <= width < math.inf):
        raise InputError(f"'{typed}' is no window; give a centre and a width, such as 40,400.")
    return None if typed is None else (centre, width)


class DataSettings(Options):
    data: Source = Field(
        description="A folder of images or of class folders, a CSV list, an .npz or .npy file, "
        "a Parquet file or folder (or FOLDER:SPLIT), cifar10, cifar100, mnist, fashion-mnist or "
        "their official files, or demo:fashion-mnist."
    )
    labels: Source | None = Field(None, description="The .npy of labels for an .npy of images.")
    columns: str | None = Field(
        None,
        description="The CSV or Parquet columns for the image, the label and the group, between "
        "commas. Join several 0/1 label columns as A+B+C or A..C; 'unlabelled' reads no labels. "
        "[default: recognised]",
    )
    white: float | None = Field(
        None,
        gt=0,
        allow_inf_nan=False,
        description="The value of white in arrays and 16-bit files, such as 4095 for 12 bits.",
    )
    window: Annotated[tuple[float, float] | None, BeforeValidator(_window)] = Field(
        None,
        description="The centre and width of the window for DICOM files, such as 40,400. "
        "[default: each file's own]",
    )
    label_map: Annotated[Source | dict[str, int | str] | None, BeforeValidator(_inline)] = Field(
        None,
        description="Each label's class in the model: a CSV of two columns, or a JSON file or "
        "object.",
    )
    subset: ClassList = Field(
        None, description="Keep only these classes: their outputs, and their images."
    )
    preset: Annotated[Preset | None, AnyCase] = Field(
        None, description="One of the paper's ImageNet subsets, with its protected classes."
    )


class SampleSettings(Options):
    limit: int | None = Field(None, gt=0, description="Use a seeded sample of this many images.")
    holdout: int | None = Field(
        None,
        ge=0,
        description="Use only the images that a training with this `holdout` sets aside; 0 uses "
        "all. [default: those, if the model was trained on this data]",
    )
    stratify: bool | None = Field(
        None, description="Draw half of `limit` from the protected classes, and weight rates back."
    )
