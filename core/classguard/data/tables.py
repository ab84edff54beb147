"""CSV files, whichever separator they were saved with."""

import csv
from collections.abc import Iterator
from pathlib import Path

from classguard.files import read_lines, reading

LARGEST = 500 * 10**6  # bytes
SEPARATORS = ",;\t|"


def read_rows(path: Path) -> Iterator[list[str]]:
    """The rows that hold anything, with their cells stripped."""
    lines = [line for line in read_lines(path, LARGEST) if not line.lower().startswith("sep=")]

    def rows(lines: list[str], separator: str) -> Iterator[list[str]]:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            if any(cells := [cell.strip() for cell in row]):
                yield cells

    def fit(separator: str) -> tuple[int, bool, int]:
        """Most rows split alike. csv.Sniffer is thrown by a title above the table."""
        widths = [len(row) for row in rows(lines[:200], separator) if len(row) > 1]
        count, width = max(((widths.count(each), each) for each in set(widths)), default=(0, 0))
        return count, separator != "|", width  # bars also stand between an image's findings

    with reading(path, "a CSV file", "check its quotes"):
        yield from rows(lines, max(SEPARATORS, key=fit))
