"""This module keeps every family that was ever trained in a workspace on disk."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from causal_tasks.dscm.family import FittedMechanism
from causal_tasks.dscm.storage.serialisation import deserialise_mechanism, serialise_mechanism
from causal_tasks.io.database import StoreKind, open_database

# A released migration never changes. Add another one instead.
MIGRATIONS = ("CREATE TABLE families (key TEXT PRIMARY KEY, fitted BLOB NOT NULL);",)
FAMILIES_FILE = "families.db"
_KIND = StoreKind(
    "the store of trained families", "Delete it. That loses no result, only the time to train them again."
)


class FamilyStore(AbstractContextManager["FamilyStore"]):
    """A `FamilyStore` maps families' keys to their mechanisms, in the file `families.db` of a workspace's folder."""

    def __init__(self, folder: Path, write: bool = False) -> None:
        self._database = open_database(folder / FAMILIES_FILE, MIGRATIONS, write, _KIND)

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def __contains__(self, key: str) -> bool:
        return self._database.execute("SELECT 1 FROM families WHERE key = ?", (key,)).fetchone() is not None

    def __getitem__(self, key: str) -> FittedMechanism:
        row = self._database.execute("SELECT fitted FROM families WHERE key = ?", (key,)).fetchone()
        return deserialise_mechanism(row[0])

    def add(self, fitted: Mapping[str, FittedMechanism]) -> None:
        """Store mechanisms under their families' keys, in one transaction. A key that is there keeps its mechanism."""
        with self._database as database:
            rows = ((key, serialise_mechanism(mechanism)) for key, mechanism in fitted.items())
            database.executemany("INSERT OR IGNORE INTO families VALUES (?, ?)", rows)

    def add_from(self, other: "FamilyStore") -> None:
        """Store the mechanisms that only another store has, in one transaction."""
        with self._database as database:
            rows = other._database.execute("SELECT key, fitted FROM families")
            database.executemany("INSERT OR IGNORE INTO families VALUES (?, ?)", rows)
