"""Writing a run file: one transaction for each block of images."""

import math
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from classguard.protection.records import NO_CLASS
from classguard.runs.evidence import Row, evidence_rows, method_rows
from classguard.runs.examining import Examined
from classguard.runs.info import RunInfo
from classguard.runs.pictures import thumbnail
from classguard.runs.safekeeping import replacing_run, saving
from classguard.runs.schema import SCHEMA, SEARCH, connect


def create(path: Path, info: RunInfo) -> None:
    """Put a run with no records at `path`, all at once."""
    attacks = [
        (row, attack.name, attack.norm, attack.eps, attack.goal, attack.steps)
        for row, attack in enumerate(info.settings.attacks)
    ]
    with replacing_run(path) as database:
        database.executescript(SCHEMA)
        _insert(database, "meta", [("info", info.model_dump_json())])
        _insert(database, "methods", method_rows(info))
        _insert(database, "attacks", attacks)


class RunWriter:
    """Use it inside `sole_writer`."""

    def __init__(self, path: Path, info: RunInfo) -> None:
        self._path, self._info = path, info
        self._database = connect(path)
        (self._written,) = self._database.execute("SELECT count(*) FROM images").fetchone()
        (self._bytes,) = self._database.execute("SELECT total(bytes) FROM pictures").fetchone()
        self._cutoff = math.inf  # pictures of this rank or above would be dropped again at once

    def close(self) -> None:
        self._database.close()

    def commit(self, block: Examined) -> None:
        tables = {
            "images": self._images(block),
            "thumbnails": (
                (sample.index, thumbnail(sample.pixels))
                for sample in block.samples
                if sample.pixels is not None
            ),
            "inputs": self._inputs(block),
            "evidence": evidence_rows(self._info, block.records),
        }
        with saving(self._path), self._database:
            for table, rows in tables.items():
                _insert(self._database, table, rows)
            self._keep_pictures(block)
        self._written += len(block.samples)

    def _images(self, block: Examined) -> Iterator[Row]:
        for position, each in enumerate(block.samples, self._written):
            yield (
                each.index,
                position,
                each.path,
                _class(each.label),
                each.group or None,
                each.checksum,
                each.problem,
            )

    def _inputs(self, block: Examined) -> Iterator[Row]:
        records = block.records
        for row, attack in np.ndindex(records.prediction.shape):
            at = row, attack
            yield (
                block.samples[row].index,
                attack,
                _class(records.prediction.item(at)),
                records.probability[at],
                records.moved[at],
            )

    def _keep_pictures(self, block: Examined) -> None:
        """Stay within the budget, keeping the truly protected images first and then the nearest."""
        records, rule = block.records, self._info.search_rule
        nearness = np.where(records.nearest > 0, np.minimum(records.nearest / rule.sizes[-1], 1), 1)
        ranks = nearness + 2 * ~rule.positive(records)
        for (row, attack), pictures in block.pictures.items():
            if ranks[row, attack] < self._cutoff:
                blobs = pictures.encoded()
                size = sum(len(blob) for blob in blobs if blob)
                key = SEARCH, block.samples[row].index, attack
                _insert(self._database, "pictures", [(*key, ranks[row, attack], size, *blobs)])
                self._bytes += size
        while self._bytes > self._info.settings.storage * 1e6:
            rowid, self._cutoff, size = self._database.execute(
                "SELECT rowid, rank, bytes FROM pictures ORDER BY rank DESC LIMIT 1"
            ).fetchone()
            self._database.execute("DELETE FROM pictures WHERE rowid = ?", (rowid,))
            self._bytes -= size


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[Row]) -> None:
    if values := list(rows):
        database.executemany(
            f"INSERT INTO {table} VALUES ({','.join('?' * len(values[0]))})", values
        )


def _class(output: int) -> int | None:
    return None if output == NO_CLASS else int(output)
