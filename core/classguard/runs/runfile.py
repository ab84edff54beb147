"""Reading a run file. It needs neither the model nor the data, and runs no code."""

import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from classguard.errors import blaming
from classguard.files import existing
from classguard.protection.records import NO_CLASS, Records, group_key
from classguard.runs.evidence import read_evidence
from classguard.runs.info import RunInfo
from classguard.runs.pictures import Pictures, decode_view
from classguard.runs.safekeeping import replacing_run, sole_writer
from classguard.runs.schema import SEARCH, connect


class RunFile:
    """Any thread may call. Each query is short, so that a run can go on writing meanwhile."""

    def __init__(self, path: str | Path) -> None:
        self.path = existing(path, "run")
        self._lock = threading.Lock()
        with self._reading():
            self._database = connect(self.path)
            ((text,),) = self._query("SELECT value FROM meta WHERE key = 'info'")
            self.info = RunInfo.model_validate_json(text)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def records(self) -> Records:
        """Every committed record, in the order of the run."""
        images = self._numbers("images ORDER BY position", "image", f"ifnull(label, {NO_CLASS})")
        records = self.info.blank_records(len(images))
        records.index[:], records.label[:] = images.T
        groups = dict(self._query("SELECT image, grouping FROM images WHERE grouping NOT NULL"))
        if groups:
            records.group[:] = [group_key(groups.get(index)) for index in records.index.tolist()]
        order = np.argsort(records.index)

        def keyed(source: str, *columns: str) -> tuple[Any, NDArray[np.float64]]:
            table = self._numbers(source, "image", "attack", *columns)
            table = table[np.isin(table[:, 0], records.index)]  # a live run has moved on since
            rows = order[np.searchsorted(records.index, table[:, 0], sorter=order)]
            return (rows, table[:, 1].astype(int)), table[:, 2:].T

        at, (prediction, probability, moved) = keyed("inputs", "prediction", "probability", "moved")
        records.prediction[at] = np.nan_to_num(prediction, nan=NO_CLASS)
        records.probability[at], records.moved[at] = probability, moved
        read_evidence(self.info, records, keyed)
        return records

    def paths(self) -> dict[int, str]:
        return dict(self._query("SELECT image, path FROM images"))

    def checksums(self) -> dict[int, int]:
        return dict(self._query("SELECT image, checksum FROM images"))

    def problems(self) -> dict[int, str]:
        """Why each unreadable image could not be read."""
        return dict(self._query("SELECT image, problem FROM images WHERE problem != ''"))

    def origin(self, index: int) -> tuple[str, str]:
        """One image's path, and why it could not be read, if so."""
        ((path, problem),) = self._query("SELECT path, problem FROM images WHERE image = ?", index)
        return path, problem

    def thumbnail(self, index: int) -> bytes | None:
        rows = self._query("SELECT picture FROM thumbnails WHERE image = ?", index)
        return rows[0][0] if rows else None

    def pictures(self, index: int, attack: int) -> Pictures | None:
        """None where they did not fit the storage budget, or the image could not be read."""
        rows = self._query(
            # An image that the attack left alone shares the pictures of the clean row.
            """SELECT clean, attacked, witness FROM inputs, pictures
               WHERE method = ? AND inputs.image = ? AND inputs.attack = ?
               AND pictures.image = inputs.image AND pictures.attack = inputs.attack * (moved > 0)
            """,
            SEARCH,
            index,
            attack,
        )
        if not rows:
            return None
        with self._reading():
            clean, attacked, witness = (
                blob and decode_view(blob, self.info.shape, len(self.info.class_names))
                for blob in rows[0]
            )
        return Pictures(clean, attacked, witness)

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, even while the run goes on."""
        if path.resolve() != self.path.resolve():
            with sole_writer(path), replacing_run(path) as copy, self._lock:
                self._database.backup(copy)

    def _reading(self) -> AbstractContextManager[None]:
        return blaming(f"'{self.path.name}' cannot be read as a run", "it may be damaged")

    def _query(self, sql: str, *arguments: int) -> list[Any]:
        with self._reading(), self._lock:
            return self._database.execute(sql, [int(each) for each in arguments]).fetchall()

    def _numbers(self, source: str, *columns: str) -> NDArray[np.float64]:
        """NULL becomes NaN."""
        rows = self._query(f"SELECT {', '.join(columns)} FROM {source}")
        return np.array(rows, np.float64).reshape(-1, len(columns))
