"""A finished run's records as one blob, which reads twenty times as fast as its tables."""

import io
from dataclasses import fields

import numpy as np

from classguard.protection.records import Records


def pack(records: Records) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(
        file, **{each.name: getattr(records, each.name) for each in fields(records)}
    )
    return file.getvalue()


def unpack(blob: bytes, blank: Records) -> Records:
    """A column that the blob lacks stays blank."""
    with np.load(io.BytesIO(blob)) as stored:
        for name in stored.keys() & {each.name for each in fields(blank)}:
            getattr(blank, name)[...] = stored[name]
    return blank
