"""Every family ever trained in a workspace, on disk."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from causal_tasks.dscm.family import Fitted
from causal_tasks.dscm.storage.serialisation import fitted_bytes, fitted_from
from causal_tasks.io.database import StoreKind, open_database

# A released script never changes; add another.
MIGRATIONS = ("CREATE TABLE families (key TEXT PRIMARY KEY, fitted BLOB NOT NULL);",)
_KIND = StoreKind(
    "the store of trained families", "Delete it. That loses no result, only the time to train them again."
)


class FamilyStore(AbstractContextManager["FamilyStore"]):
    """The file `families.db` in a workspace's folder."""

    def __init__(self, folder: Path, write: bool = False) -> None:
        self._database = open_database(folder / "families.db", MIGRATIONS, write, _KIND)

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def __contains__(self, key: str) -> bool:
        return self._database.execute("SELECT 1 FROM families WHERE key = ?", (key,)).fetchone() is not None

    def __getitem__(self, key: str) -> Fitted:
        return fitted_from(self._database.execute("SELECT fitted FROM families WHERE key = ?", (key,)).fetchone()[0])

    def add(self, fitted: Mapping[str, Fitted]) -> None:
        with self._database as database:
            rows = ((key, fitted_bytes(each)) for key, each in fitted.items())
            database.executemany("INSERT OR IGNORE INTO families VALUES (?, ?)", rows)
