"""A dataset's own labels, from numbers or from names as people write them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.errors import InputError, listing

UNLABELLED = -1
BLANKS = ("", "?", "-", "-1", "na", "n/a", "nan", "null", "unlabelled", "unlabeled")


@dataclass(frozen=True)
class Labels:
    values: NDArray[np.int64] | None  # positions in `classes`; None if known only on reading
    classes: tuple[str, ...] | None = None  # without names, a value is a model output's index
    ordered: bool = True  # whether someone chose the order of `classes`, not merely the alphabet


def plain(name: str) -> str:
    """A name without what does not matter: case, spacing, hyphens, underscores, a full stop."""
    words = re.sub(r"[\s_]+|(?<=\w)-", " ", unicodedata.normalize("NFKC", name))
    return words.strip().removesuffix(".").casefold()


def labels_from_names(names: Sequence[str], classes: Sequence[str] | None = None) -> Labels:
    """Without `classes`, they are the names that occur, sorted. A blank is no label."""
    spellings = {name: re.sub(r"^(\d+)\.0*$", r"\1", plain(name)) for name in dict.fromkeys(names)}
    ordered = bool(classes)
    if not classes:
        first = {key: name for name, key in reversed(spellings.items()) if key not in BLANKS}
        classes = sorted(key if key.isdecimal() else name.strip() for key, name in first.items())
    positions = {plain(name): place for place, name in enumerate(classes)}
    if unknown := [
        name for name, key in spellings.items() if key not in positions and key not in BLANKS
    ]:
        raise InputError(f"The labels {listing(unknown)} are not in 'classes'; add them.")
    numbers = {name: positions.get(key, UNLABELLED) for name, key in spellings.items()}
    values = np.array([numbers[name] for name in names], np.int64)
    return Labels(values, tuple(classes) or None, ordered)


def labels_from_array(given: NDArray[Any], count: int, classes: Sequence[str] | None) -> Labels:
    """Whole numbers, one-hot rows or names. A negative number or NaN is no label."""
    if len(given := np.atleast_1d(given)) != count:
        raise InputError(
            f"There are {count:,} images but {len(given):,} labels; give one for each."
        )
    table = given.reshape(count, -1)
    if table.shape[1] == 1 and table.dtype.kind in "US":
        return labels_from_names(table[:, 0].astype(str).tolist(), classes)
    if table.dtype.kind not in "biuf":
        raise InputError("The labels are not classes; give one whole number or name an image.")
    if table.shape[1] > 1 and np.isin(table, (0, 1)).all() and (table.sum(1) == 1).all():
        table = table.argmax(1)[:, None]
    values = np.nan_to_num(table.astype(float), nan=UNLABELLED)
    if table.shape[1] > 1 or (values % 1 != 0).any():
        raise InputError("The labels are not classes; give one whole number or name an image.")
    if classes and values.max() >= len(classes):
        raise InputError(
            f"There is a label {values.max():.0f} but only {len(classes)} class names; "
            "labels count from 0."
        )
    names = None if classes is None else tuple(classes)
    return Labels(np.maximum(values[:, 0], UNLABELLED).astype(np.int64), names)
