"""Reading a run file, and adding to it by hand. It needs no model or data, and runs no code."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager

from classguard.errors import InputError
from classguard.protection.records import Records
from classguard.runs.store.corrections import Labels, read_corrections, write_corrections
from classguard.runs.store.later_evidence import LaterEvidence
from classguard.runs.store.marks import UNMARKED as UNMARKED
from classguard.runs.store.marks import Mark as Mark
from classguard.runs.store.marks import Marks
from classguard.runs.store.pictures import Pictures, decode_view
from classguard.runs.store.schema import HARDER, SEARCH
from classguard.runs.store.stored_records import pack_records, read_records

LONGEST_NAME = 200


class RunFile(Marks, LaterEvidence, AbstractContextManager["RunFile"]):
    def __exit__(self, *_: object) -> None:
        self.close()

    def records(self) -> Records:
        """Every committed record, in the order of the run, with its labels as corrected."""
        return read_records(self).corrected(self.corrections())

    def corrections(self) -> dict[int, int]:
        with self.reading():
            return read_corrections(self.info, self.query)

    def correct(self, labels: Labels) -> Labels:
        """Change all of these labels, or none. Passing the result back undoes it."""
        with self.changing() as database:
            return write_corrections(self.info, database, labels)

    def pack(self) -> None:
        pack_records(self)

    def forget(self, indices: Sequence[int]) -> None:
        """Drop the records of images that could not be read, so that they are examined again."""
        tables = [
            "images",
            "inputs",
            "evidence",
            *["appearances", "cells"] * bool(self.info.search_version),
        ]
        with self.changing() as database:
            database.execute("DELETE FROM packed")
            listed = "SELECT value FROM json_each(?)"
            for table in tables:
                database.execute(
                    f"DELETE FROM {table} WHERE image IN ({listed})", (json.dumps(indices),)
                )

    def paths(self) -> dict[int, str]:
        return dict(self.query("SELECT image, path FROM images"))

    def checksums(self) -> dict[int, int]:
        return dict(self.query("SELECT image, checksum FROM images"))

    def columns(self) -> dict[str, dict[int, str]]:
        """The further columns of the data's list, such as a site: each one's cells, by image."""
        rows = self.query("SELECT image, cells FROM cells") if self.info.columns else []
        with self.reading():
            cells = {index: json.loads(text) for index, text in rows}
            return {
                name: {index: str(row[place]) for index, row in cells.items()}
                for place, name in enumerate(self.info.columns)
            }

    def name(self) -> str:
        """What the user has called the run, if anything."""
        rows = self.query("SELECT value FROM meta WHERE key = 'name'")
        return str(rows[0][0]) if rows else ""

    def keep_name(self, name: str) -> str:
        """Gives the name as it is stored: on one line, without spare spaces."""
        if len(name := " ".join(name.split())) > LONGEST_NAME:
            raise InputError(f"A run's name may have {LONGEST_NAME} characters; shorten it.")
        with self.changing() as database:
            database.execute("REPLACE INTO meta VALUES ('name', ?)", (name,))
        return name

    def problems(self) -> dict[int, str]:
        """Why each unreadable image could not be read."""
        return dict(self.query("SELECT image, problem FROM images WHERE problem != ''"))

    def origin(self, index: int) -> tuple[str, str]:
        """One image's path, and why it could not be read, if so."""
        ((path, problem),) = self.query("SELECT path, problem FROM images WHERE image = ?", index)
        return path, problem

    def thumbnail(self, index: int) -> bytes | None:
        rows = self.query("SELECT picture FROM thumbnails WHERE image = ?", index)
        return rows[0][0] if rows else None

    def pictures(self, index: int, attack: int) -> Pictures | None:
        """None where they did not fit the storage budget, or the image could not be read."""
        rows = self.query(
            # An image that the attack left alone shares the pictures of the clean row.
            f"""SELECT clean, attacked, witness FROM inputs, pictures
               WHERE method IN ({SEARCH}, {HARDER}) AND inputs.image = ? AND inputs.attack = ?
               AND pictures.image = inputs.image AND pictures.attack = inputs.attack * (moved > 0)
               ORDER BY method DESC
            """,
            index,
            attack,
        )
        if not rows:
            return None
        with self.reading():
            clean, attacked, witness = (
                blob and decode_view(blob, self.info.shape, len(self.info.class_names))
                for blob in rows[0]
            )
        return Pictures(clean, attacked, witness)
