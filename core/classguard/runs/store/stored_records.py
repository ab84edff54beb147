"""A run's records, from its tables or from the packed copy of them."""

import io
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from classguard.protection.records import NO_CLASS, Records, group_key, log_odds
from classguard.runs.store.database import RunDatabase
from classguard.runs.store.evidence import Fetch, read_by_hand, read_evidence

COLUMNS = tuple(each.name for each in fields(Records))


def read_records(file: RunDatabase) -> Records:
    """With the data's own labels."""
    current = "images = (SELECT count(*) FROM images)"
    packed = file.query(f"SELECT images, records FROM packed WHERE {current}")
    if not packed:
        return _from_tables(file)
    records = file.info.blank_records(packed[0][0])
    with file.reading(), np.load(io.BytesIO(packed[0][1])) as stored:
        for name in stored.keys() & COLUMNS:  # one that an older file lacks stays blank
            getattr(records, name)[...] = stored[name]
    if not file.info.search_version:  # format 1 did not pack these
        records.checksum[:] = file.numbers("images ORDER BY position", "checksum")[:, 0]
        records.odds[:] = log_odds(records.probability)
    read_by_hand(records, _fetcher(file, records))
    return records


def pack_records(file: RunDatabase) -> None:
    """Store the records so far as one blob, which reads twenty times as fast."""
    records, blob = _from_tables(file), io.BytesIO()
    np.savez_compressed(blob, **{name: getattr(records, name) for name in COLUMNS})
    with file.changing() as database:
        database.execute("DELETE FROM packed")
        database.execute("INSERT INTO packed VALUES (?, ?)", (len(records), blob.getvalue()))


def _from_tables(file: RunDatabase) -> Records:
    columns = "image", f"ifnull(label, {NO_CLASS})", "checksum"
    images = file.numbers("images ORDER BY position", *columns)
    records = file.info.blank_records(len(images))
    records.index[:], records.label[:], records.checksum[:] = images.T
    if file.info.search_version:
        features = dict(file.query("SELECT image, features FROM appearances"))
        blob = b"".join(features[index] for index in records.index.tolist())
        records.appearances[:] = np.frombuffer(blob, "<f4").reshape(records.appearances.shape)
    groups = dict(file.query("SELECT image, grouping FROM images WHERE grouping NOT NULL"))
    if groups:
        records.group[:] = [group_key(groups.get(index)) for index in records.index.tolist()]
    fetch = _fetcher(file, records)
    names = ["probability", "moved", *["odds", "confidence"] * bool(file.info.search_version)]
    at, (prediction, *numbers) = fetch("inputs", "prediction", *names)
    records.prediction[at] = np.nan_to_num(prediction, nan=NO_CLASS)
    for name, values in zip(names, numbers, strict=True):
        getattr(records, name)[at] = values
    if not file.info.search_version:
        records.odds[:] = log_odds(records.probability)
    if not file.info.settings.searching:
        file.info.settle_protected(records)
    read_evidence(file.info.settings, records, fetch)
    return records


def _fetcher(file: RunDatabase, records: Records) -> Fetch:
    row_of = np.full(records.index.max(initial=0) + 2, -1)
    row_of[records.index] = np.arange(len(records))

    def fetch(source: str, *columns: str) -> tuple[Any, NDArray[np.float64]]:
        table = file.numbers(source, "image", "attack", *columns)
        rows = row_of.take(table[:, 0].astype(int), mode="clip")
        rows, table = rows[rows >= 0], table[rows >= 0]  # drop images written since then
        return (rows, table[:, 1].astype(int)), table[:, 2:].T

    return fetch
