"""Adding to a run what was found after it: nearer witnesses, proofs and audits."""

from collections.abc import Mapping, Sequence

from classguard.protection.records import Records
from classguard.runs.store.database import RunDatabase
from classguard.runs.store.evidence import thorough_rows
from classguard.runs.store.pictures import Pictures
from classguard.runs.store.schema import BRANCH, HARDER, SEARCH


class LaterEvidence(RunDatabase):
    def audit(self) -> str | None:
        """The stored audit, as JSON."""
        rows = self.query("SELECT value FROM meta WHERE key = 'audit'")
        return rows[0][0] if rows else None

    def keep_audit(self, text: str) -> None:
        with self.changing() as database:
            database.execute("REPLACE INTO meta VALUES ('audit', ?)", (text,))

    def keep_nearer(
        self, index: int, attacks: Sequence[int], distance: float, pictures: Pictures
    ) -> None:
        """A witness from a search by hand, for `attacks` that all showed the model one image."""
        blobs = pictures.encoded()
        with self.changing() as database:
            database.executemany(
                "REPLACE INTO evidence VALUES (?, ?, ?, 0, 'witness', ?, NULL, NULL, NULL, NULL)",
                [(HARDER, index, attack, distance) for attack in attacks],
            )
            # It lies outside the storage budget: no search on demand would find it again.
            row = HARDER, index, min(attacks), *blobs
            database.execute("REPLACE INTO pictures VALUES (?, ?, ?, -1, 0, ?, ?, ?)", row)

    def keep_proof(self, index: int, attacks: Sequence[int], radius: float) -> None:
        """A radius proved by hand, for `attacks` that all showed the model one image."""
        with self.changing() as database:
            database.executemany(
                "INSERT INTO evidence (method, image, attack, eps, outcome, size) "
                "VALUES (?, ?, ?, 0, 'certified', ?) "
                "ON CONFLICT (method, image, attack, eps) "
                "DO UPDATE SET size = max(size, excluded.size)",
                [(BRANCH, index, attack, radius) for attack in attacks],
            )

    def keep_thorough(self, records: Records, pictures: Mapping[tuple[int, int], Pictures]) -> None:
        """A thorough search of some images. `pictures` are by image index and attack."""
        with self.changing() as database:
            rows = thorough_rows(self.info.settings, records)
            database.executemany(f"REPLACE INTO evidence VALUES ({','.join('?' * 10)})", rows)
            for key, each in pictures.items():
                blobs = each.encoded()
                database.execute(
                    "UPDATE pictures SET bytes = ?, clean = ?, attacked = ?, witness = ? "
                    f"WHERE method = {SEARCH} AND image = ? AND attack = ?",
                    (sum(len(blob) for blob in blobs if blob), *blobs, *map(int, key)),
                )
            if self.info.settings.costed:  # its worst points are packed
                database.execute("DELETE FROM packed")
