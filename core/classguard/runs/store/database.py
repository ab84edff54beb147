"""An open run file, which threads share."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.errors import blaming
from classguard.files import existing
from classguard.runs.info import RunInfo
from classguard.runs.store.safekeeping import check_destination, replacing_run, saving, sole_writer
from classguard.runs.store.schema import connect

CHUNK = 2048  # rows


class RunDatabase:
    """Any thread may call. Each query is short, so that a run can go on writing meanwhile."""

    def __init__(self, path: str | Path) -> None:
        self.path = existing(path, "run")
        self._lock = threading.Lock()
        with self.reading():
            self._database = connect(self.path)
            ((text,),) = self.query("SELECT value FROM meta WHERE key = 'info'")
            self.info = RunInfo.model_validate_json(text)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    @contextmanager
    def changing(self) -> Iterator[sqlite3.Connection]:
        """One transaction."""
        with saving(self.path), self._lock, self._database as database:
            yield database

    def reading(self) -> AbstractContextManager[None]:
        return blaming(f"'{self.path.name}' cannot be read as a run", "it may be damaged")

    def query(self, sql: str, *arguments: int) -> list[Any]:
        with self.reading(), self._lock:
            return self._database.execute(sql, [int(each) for each in arguments]).fetchall()

    def numbers(self, source: str, *columns: str) -> NDArray[np.float64]:
        """NULL becomes NaN."""
        parts = [np.empty(0)]
        with self.reading(), self._lock:
            cursor = self._database.execute(f"SELECT {', '.join(columns)} FROM {source}")
            while rows := cursor.fetchmany(CHUNK):  # in parts, so that other threads get their turn
                cells = chain.from_iterable(rows)
                parts.append(np.fromiter(cells, float, len(rows) * len(columns)))
        return np.concatenate(parts).reshape(-1, len(columns))

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, even while the run goes on."""
        if path.resolve() != self.path.resolve():
            check_destination(path, overwrite=True)
            with sole_writer(path), replacing_run(path) as copy, self._lock:
                self._database.backup(copy)
