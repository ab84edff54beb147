"""A dataset's own labels, from numbers or from names as people write them."""

import re
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.data.combinations import split_labels
from classguard.errors import InputError, counted, listing

UNLABELLED = -1
BLANKS = ("", "?", "-", "-1", "na", "n/a", "nan", "null", "unlabelled", "unlabeled")
NO_FINDING = "no finding"  # the label of a row of zeros
HEALTHY = (NO_FINDING, "no findings", "normal", "none", "healthy")
NOT_CLASSES = "The labels are not classes; give each image a whole number, a name or a 0/1 row."


@dataclass(frozen=True)
class Labels:
    """Each distinct combination of findings is one label, so an image has one number."""

    values: NDArray[np.int64] | None  # positions in `classes`; None if known only on reading
    classes: tuple[str, ...] | None = None  # without names, a value is a model output's index
    ordered: bool = True  # whether someone chose the order of `classes`, not merely the alphabet
    columns: tuple[str, ...] = ()  # the source's 0/1 columns, one for each class
    marked: tuple[tuple[str, ...], ...] = ()  # by label, those of them that hold a 1
    heading: str = ""  # of the one 0/1 column that was read; it may name a class
    passed_over: tuple[str, ...] = ()  # the headings of columns that were taken not to be classes
    note: str = ""  # how unclear entries were read

    def findings(
        self, whole: Container[str] = (), known: Container[str] = ()
    ) -> Sequence[tuple[str, ...]]:
        """By label. A name in `whole` is never split; one in `known` may be part of another."""
        if self.marked:
            return self.marked
        names = self.classes or ()
        alone = {spelling(name): name for name in names}
        lists = split_labels(
            names,
            lambda name: name in whole or plain(name) in (*BLANKS, *HEALTHY),
            lambda part: part in whole or part in known or spelling(part) in alone,
        )
        return [
            parts
            if parts == (name,)
            else tuple(dict.fromkeys(alone.setdefault(spelling(at), _tidy(at)) for at in parts))
            for name, parts in zip(names, lists, strict=True)
        ]

    def listed(self, findings: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
        """Each of the findings once, in the order that a model's outputs would have."""
        if self.marked:
            return self.columns
        if all(parts == (name,) for name, parts in zip(self.classes or (), findings, strict=True)):
            return self.classes or ()
        names = dict.fromkeys(chain(*findings))
        by_hand = self.ordered and not all(name.isdecimal() for name in names)
        return tuple(names if by_hand else sorted(names))

    @cached_property
    def multi_hot(self) -> bool:
        """Whether some image has several findings, or a row of zeros."""
        return any(len(each) != 1 for each in self.findings())


def plain(name: str) -> str:
    """A name without what does not matter: case, spacing, hyphens, underscores, a full stop."""
    words = re.sub(r"[\s_]+|(?<=\w)-", " ", unicodedata.normalize("NFKC", name))
    return words.strip().removesuffix(".").casefold()


def spelling(name: str) -> str:
    """A plain name, in which 1.0 is 1."""
    return re.sub(r"^(\d+)\.0*$", r"\1", plain(name))


def _tidy(name: str) -> str:
    return key if (key := spelling(name)).isdecimal() else name.strip()


def labels_from_names(names: Sequence[str], classes: Sequence[str] | None = None) -> Labels:
    """Without `classes`, they are the names that occur, sorted. A blank is no label."""
    spellings = {name: spelling(name) for name in dict.fromkeys(names)}
    given = {plain(name) for name in classes or ()}
    first = {key: name for name, key in reversed(spellings.items()) if key not in BLANKS}
    added = sorted(_tidy(name) for key, name in first.items() if key not in given)
    every = (*(classes or ()), *added)
    positions = {plain(name): place for place, name in enumerate(every)}
    numbers = {name: positions.get(key, UNLABELLED) for name, key in spellings.items()}
    values = np.array([numbers[name] for name in names], np.int64)
    labels = Labels(values, every or None, bool(given))
    if given and added:
        parts = dict.fromkeys(chain(*labels.findings(classes or ())))
        if unknown := [part for part in parts if plain(part) not in given]:
            raise InputError(f"The labels {listing(unknown)} are not in 'classes'; add them.")
    return labels


def labels_from_marks(marks: NDArray[Any], columns: Sequence[str]) -> Labels:
    """`marks` is images × columns: 1 is present, 0 absent, -1 uncertain and NaN not mentioned.

    An uncertain finding counts as present, as in CheXpert's "U-Ones" (Irvin et al. 2019). Leaving
    such images out, or counting them as negatives, would hide the cases that are hardest to catch.
    """
    blank, uncertain = np.isnan(marks), marks == -1
    present, labelled, notes = marks == 1, ~(blank.all(1) | uncertain.all(1)), []
    if present.any() and uncertain.any() and (present | uncertain).all():
        labelled[:] = True
        notes.append("The labels hold only 1 and -1, so -1 is read as absent.")
        uncertain[:] = False
    gaps = blank[:, ~blank.all(0)].any(1) & labelled
    if gaps.any() and blank[labelled][:, ~blank.all(0)].sum() >= (marks == 0).sum():
        notes.append("A finding that is left blank counts as absent.")
    elif gaps.any():  # a table that writes out its zeros leaves blank what is not known
        labelled &= ~gaps
        notes.append(f"A blank among the labels leaves {counted(gaps.sum(), 'image')} unlabelled.")
    if count := int(uncertain[labelled].any(1).sum()):
        present |= uncertain
        notes.append(f"An uncertain finding (-1) counts as present, in {counted(count, 'image')}.")
    # Sorted as bytes, the inverted bits put the first column's label first.
    packed = np.ascontiguousarray(np.packbits(~present[labelled], axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    values = np.full(len(marks), UNLABELLED, np.int64)
    values[labelled] = places
    marked = tuple(
        tuple(columns[at] for at in np.flatnonzero(row).tolist())
        for row in present[labelled][first]
    )
    if not marked:
        return Labels(values)
    names = tuple("|".join(each) or NO_FINDING for each in marked)
    return Labels(values, names, True, tuple(columns), marked, note=" ".join(notes))


def labels_from_array(given: NDArray[Any], count: int, classes: Sequence[str] | None) -> Labels:
    """Whole numbers, one-hot or multi-hot rows, or names. A negative number or NaN is no label."""
    if len(given := np.atleast_1d(given)) != count:
        raise InputError(
            f"There are {count:,} images but {len(given):,} labels; give one for each."
        )
    table = given.reshape(count, -1)
    width = table.shape[1]
    if width == 1 and table.dtype.kind in "US":
        return labels_from_names(table[:, 0].astype(str).tolist(), classes)
    if table.dtype.kind not in "biuf" or not width:
        raise InputError(NOT_CLASSES)
    if width > 1 and np.isin(table, (0, 1)).all() and (table.sum(1) == 1).all():
        table = table.argmax(1)[:, None]
    elif width > 1 and (np.isin(table, (-1, 0, 1)) | np.isnan(table)).all():
        if classes and len(classes) != width:
            raise InputError(
                f"The labels have {width} columns but there are {len(classes)} class names; "
                "give one name for each."
            )
        return labels_from_marks(table, classes or [str(at) for at in range(width)])
    values = np.nan_to_num(table.astype(float), nan=UNLABELLED)
    if table.shape[1] > 1 or (values % 1 != 0).any():
        raise InputError(NOT_CLASSES)
    if classes and values.max() >= len(classes):
        raise InputError(
            f"There is a label {values.max():.0f} but only {len(classes)} class names; "
            "labels count from 0."
        )
    names = None if classes is None else tuple(classes)
    return Labels(np.maximum(values[:, 0], UNLABELLED).astype(np.int64), names)
