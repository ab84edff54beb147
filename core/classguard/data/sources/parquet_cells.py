"""Any cell of a Parquet column of encoded images, in any order."""

import mmap
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

BATCH = 8 << 20  # bytes that are unpacked at a time
GAP = 1 << 16  # the most bytes of page header that are expected between two cells
IN_PLACE, COPIED, EMPTY = range(3)


class Cells:
    """Parquet can only be read a row group at a time, so each is read once, to find its cells.

    An uncompressed cell is then read where it lies. Others are kept in a temporary file.
    """

    def __init__(self, shards: Sequence[tuple[Path, Any]], column: str) -> None:
        """`shards` are files with their metadata, and `column` is the path to the bytes."""
        self._column = column
        self._groups = [
            (path, metadata, number)
            for path, metadata in shards
            for number in range(metadata.num_row_groups)
        ]
        counts = (metadata.row_group(number).num_rows for _, metadata, number in self._groups)
        self._starts = [0, *accumulate(counts)]
        self._places: dict[int, NDArray[np.int64]] = {}  # for each row: where, offset, length
        self._finding, self._copying = threading.Lock(), threading.Lock()
        self._copies = tempfile.TemporaryFile()  # noqa: SIM115  (even a kill removes it)
        weakref.finalize(self, self._copies.close)

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, index: int) -> bytes | None:
        group = bisect_right(self._starts, index) - 1
        if group not in self._places:
            with self._finding:  # one group at a time keeps memory flat
                if group not in self._places:
                    self._places[group] = np.array(list(self._find(*self._groups[group])))
        where, offset, length = self._places[group][index - self._starts[group]].tolist()
        if where == EMPTY:
            return None
        if where == IN_PLACE:
            with self._groups[group][0].open("rb") as file:
                file.seek(offset)
                return file.read(length)
        with self._copying:
            self._copies.seek(offset)
            return self._copies.read(length)

    def _find(self, path: Path, metadata: Any, number: int) -> Iterator[tuple[int, int, int]]:
        from pyarrow.parquet import ParquetFile

        group = metadata.row_group(number)
        chunks = map(group.column, range(group.num_columns))
        chunk = next(each for each in chunks if each.path_in_schema == self._column)
        rows = max(1, min(1024, BATCH * group.num_rows // max(1, chunk.total_uncompressed_size)))
        at = chunk.dictionary_page_offset or chunk.data_page_offset
        with (
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole,
            ParquetFile(path, metadata=metadata, buffer_size=1 << 20, pre_buffer=False) as table,
        ):
            for batch in table.iter_batches(rows, [number], [self._column], use_threads=False):
                for cell in batch.column(0).to_pylist():
                    content = cell["bytes"] if isinstance(cell, dict) else cell
                    if not content:
                        yield EMPTY, 0, 0
                    elif (found := whole.find(content, at, at + len(content) + GAP)) >= 0:
                        at = found + len(content)
                        yield IN_PLACE, found, len(content)
                    else:
                        yield COPIED, self._copy(content), len(content)

    def _copy(self, content: bytes) -> int:
        with self._copying:
            offset = self._copies.seek(0, 2)
            self._copies.write(content)
        return offset
