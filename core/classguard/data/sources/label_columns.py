"""Labels from a table with one 0/1 column for each class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import nan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.data.labels import BLANKS, Labels, labels_from_marks, labels_from_names, plain
from classguard.errors import InputError, listing

MARKS = {
    **dict.fromkeys(BLANKS, nan),
    **dict.fromkeys(("true", "t", "yes", "y", "x", "✓", "present", "positive"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "absent", "negative"), 0.0),
    **dict.fromkeys(("-1", "?", "uncertain"), -1.0),
}
# The plain headings of columns that may hold only 0 and 1, and yet are not classes.
NOT_A_CLASS = re.compile(
    r"|unnamed.*|#|no|row|(.* )?(id|idx|index|number|sex|gender|k?fold|split|version)( \d+)?"
    r"|(sex|gender|split)( .*)?|(patient )?age( (approx|group|years))?|(sample )?weight"
    r"|follow ?up.*|visit|group|patient|subject|site|hospital|cent(er|re)|scanner|set|batch"
    r"|view( position)?|frontal.lateral|ap.pa|laterality"
    r"|(is )?(training|val|valid|validation|test|holdout)|is (train|male|female)"
)
# These are classes too, in Pascal VOC and CelebA, where they stand among the others.
SOMETIMES_A_CLASS = ("train", "male", "female")


def mark(cell: str) -> float | None:
    """1 for present, 0 for absent, -1 for uncertain, NaN for a blank, and None for the rest."""
    if (word := plain(cell)) in MARKS:
        return MARKS[word]
    try:
        number = float(unicodedata.normalize("NFKC", cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return number if number in (-1, 0, 1) else None


@dataclass(frozen=True)
class Column:
    heading: str
    cells: Sequence[str]

    @cached_property
    def _counts(self) -> Counter[str]:
        return Counter(self.cells)

    @cached_property
    def _marks(self) -> dict[str, float | None]:
        return {cell: mark(cell) for cell in self._counts}

    @cached_property
    def is_blank(self) -> bool:
        return len(self._counts) <= len(MARKS) and all(at is nan for at in self._marks.values())

    @cached_property
    def holds_marks(self) -> bool:
        """Whether most entries are marks. A slip in one must not hide a whole class."""
        common = {cell: mark(cell) for cell, _ in self._counts.most_common(len(MARKS))}
        marks = sum(self._counts[cell] for cell, at in common.items() if at not in (None, nan))
        blanks = sum(self._counts[cell] for cell, at in common.items() if at is nan)
        return 2 * marks > len(self.cells) - blanks

    @property
    def is_clean(self) -> bool:
        return self.holds_marks and None not in self._marks.values()

    def marks(self, files: Sequence[str]) -> NDArray[Any]:
        odd = next((cell for cell, at in self._marks.items() if at is None), None)
        if odd is not None:
            raise InputError(
                f"The column '{self.heading}' has '{odd}' for {files[self.cells.index(odd)]}, "
                "where a class's column holds 0 or 1; correct it, or name the label columns with "
                "`columns='PATH,A+B+C'`."
            )
        return np.fromiter(map(self._marks.__getitem__, self.cells), np.float16, len(self.cells))


def class_columns(columns: Mapping[int, Column]) -> list[int]:
    """The columns that stand for classes. A blank one does if it lies between two that do."""
    possible = {
        at: each for at, each in columns.items() if not NOT_A_CLASS.fullmatch(plain(each.heading))
    }
    sure = [
        at
        for at, each in possible.items()
        if each.holds_marks and plain(each.heading) not in SOMETIMES_A_CLASS
    ]
    return [
        at
        for at, each in possible.items()
        if sure and sure[0] <= at <= sure[-1] and (each.holds_marks or each.is_blank)
    ]


def labels_from_columns(columns: Sequence[Column], files: Sequence[str]) -> Labels:
    """From several columns, which each hold marks for one class, or else names of findings."""
    if not any(each.holds_marks for each in columns):
        rows = zip(*(each.cells for each in columns), strict=True)
        return labels_from_names(["|".join(filter(None, row)) for row in rows])
    headings = [each.heading for each in columns]
    if twice := [name for name, count in Counter(map(plain, headings)).items() if count > 1]:
        raise InputError(f"Several columns are headed {listing(twice)}; keep one of each.")
    return labels_from_marks(np.stack([each.marks(files) for each in columns], 1), headings)


def labels_from_own_column(
    column: Column, classes: Sequence[Column], files: Sequence[str]
) -> Labels:
    """From one 0/1 column, whose heading may name a class. `classes` are the table's columns."""
    among = column in classes and len(classes) > 2
    if column in classes and len(classes) == 2 and all(each.is_clean for each in classes):
        among = bool((classes[0].marks(files) + classes[1].marks(files) == 1).all())  # one-hot
    headings = tuple(each.heading for each in classes) if among else ()
    return replace(labels_from_names(column.cells), heading=column.heading, columns=headings)
