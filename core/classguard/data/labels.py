"""A dataset's own labels, from numbers or from names as people write them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.errors import InputError, listing

UNLABELLED = -1
BLANKS = ("", "?", "-", "-1", "na", "n/a", "nan", "null", "unlabelled", "unlabeled")
NO_FINDING = "no finding"  # the label of a row of zeros


@dataclass(frozen=True)
class Labels:
    """Each distinct combination of findings is one label, so an image has one number."""

    values: NDArray[np.int64] | None  # positions in `classes`; None if known only on reading
    classes: tuple[str, ...] | None = None  # without names, a value is a model output's index
    ordered: bool = True  # whether someone chose the order of `classes`, not merely the alphabet
    findings: tuple[str, ...] = ()  # what the labels combine, unless each stands for itself
    members: tuple[tuple[int, ...], ...] = ()  # by label, its positions in `findings`

    @property
    def multi_hot(self) -> bool:
        """Whether some image has several findings, or a row of zeros."""
        return any(len(each) != 1 for each in self.members)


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
    labels = Labels(values, tuple(classes) or None, ordered)
    return labels if ordered or not any("|" in name for name in classes) else _split(labels)


def _split(labels: Labels) -> Labels:
    parts = [[part.strip() for part in name.split("|")] for name in labels.classes or ()]
    findings = labels_from_names(list(chain(*parts))).classes or ()
    members = (set(labels_from_names(each, findings).values.tolist()) for each in parts)
    return replace(
        labels,
        findings=findings,
        members=tuple(tuple(sorted(each - {UNLABELLED})) for each in members),
    )


def labels_from_marks(marks: NDArray[np.bool_], findings: Sequence[str]) -> Labels:
    """`marks` has a row for each image, and a column for each finding."""
    rows, values = np.unique(marks, axis=0, return_inverse=True)
    members = tuple(tuple(np.flatnonzero(row).tolist()) for row in rows)
    names = tuple("|".join(findings[at] for at in each) or NO_FINDING for each in members)
    return Labels(values.ravel().astype(np.int64), names, True, tuple(findings), members)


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
    elif table.shape[1] > 1 and np.isin(table, (0, 1)).all():
        return labels_from_marks(table == 1, classes or [str(at) for at in range(table.shape[1])])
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
