"""The stars and notes on a run's images, which several windows may change at once."""

from typing import NamedTuple

from classguard.runs.store.database import RunDatabase


class Mark(NamedTuple):
    """What a person has said about an image."""

    flagged: bool = False
    note: str = ""

    def over(self, stored: "Mark", seen: "Mark") -> "Mark":
        """`stored`, with the changes that made this mark out of `seen`.

        A note that someone else has written meanwhile is kept, ahead of this one.
        """
        flagged = stored.flagged if self.flagged == seen.flagged else self.flagged
        if self.note == seen.note:
            return Mark(flagged, stored.note)
        theirs = "" if stored.note in (seen.note, self.note) else stored.note
        return Mark(flagged, " | ".join(filter(None, [theirs, self.note])))


UNMARKED = Mark()


class Marks(RunDatabase):
    def marks(self) -> dict[int, Mark]:
        rows = self.query("SELECT image, flagged, note FROM marks")
        return {index: Mark(bool(flagged), str(note)) for index, flagged, note in rows}

    def mark(self, index: int, mark: Mark, seen: Mark = UNMARKED) -> Mark:
        """Store what differs from `seen`, the mark that the user started from. Gives the result."""
        with self.changing() as database:
            database.execute("BEGIN IMMEDIATE")
            row = database.execute("SELECT flagged, note FROM marks WHERE image = ?", (index,))
            flagged, note = row.fetchone() or UNMARKED
            merged = mark.over(Mark(bool(flagged), str(note)), seen)
            database.execute("DELETE FROM marks WHERE image = ?", (index,))
            if any(merged):
                database.execute("INSERT INTO marks VALUES (?, ?, ?)", (index, *merged))
        return merged
