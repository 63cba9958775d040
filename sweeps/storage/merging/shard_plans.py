"""This module keeps a sweep's whole plan in each shard, so that a merge of only some shards knows what it lacks.

The plan is compressed, since hundreds of shards may each hold it. It is unpacked only when a merge takes the sweep.
"""

import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sweeps.storage.ledger import Ledger
from sweeps.storage.ledger_rows import list_recipes, serialise_task
from sweeps.tasks.trial import Trial

# In a shard's workspace, this entry of a sweep's details holds the shard's number and the number of shards.
SHARD_DETAIL = "shard"


def save_shard_plan(ledger: Ledger, name: str, trials: Sequence[Trial], shard_numbers: Sequence[int]) -> None:
    """Store all the trials of a sweep that a shard has just registered, with the number of the shard that runs each."""
    recipes = {recipe.key: recipe for trial in trials for recipe in list_recipes(trial)}
    row = (
        name,
        _pack(zip((trial.key for trial in trials), shard_numbers, strict=True)),
        _pack((trial.kind, serialise_task(trial), json.dumps(vars(trial.labels))) for trial in trials),
        _pack((key, recipe.model_dump_json()) for key, recipe in recipes.items()),
    )
    with ledger.database as database:
        database.execute("REPLACE INTO shard_plans VALUES (?, ?, ?, ?)", row)


def has_shard_plan(ledger: Ledger, name: str) -> bool:
    """Return whether a ledger holds a sweep as one of its shards. It does not if the shard was killed as it started."""
    return ledger.database.execute("SELECT 1 FROM shard_plans WHERE sweep = ?", (name,)).fetchone() is not None


def read_shard_numbers(ledger: Ledger, name: str) -> dict[str, int]:
    """Return the number of the shard that runs each trial of the whole sweep, by key and in the spec's order."""
    (packed,) = ledger.database.execute("SELECT shards FROM shard_plans WHERE sweep = ?", (name,)).fetchone()
    return dict(_unpack(packed))


def copy_planned_trials(source: Ledger, name: str, target: Ledger) -> list[tuple[str, str]]:
    """Add the trials of a shard's whole sweep to a ledger, within its transaction. Return their keys and labels."""
    query = "SELECT trials, recipes FROM shard_plans WHERE sweep = ?"
    packed_trials, packed_recipes = source.database.execute(query, (name,)).fetchone()
    keys = read_shard_numbers(source, name)
    rows = [(key, *cells) for key, cells in zip(keys, _unpack(packed_trials), strict=True)]
    target.database.executemany("INSERT OR IGNORE INTO recipes VALUES (?, ?)", _unpack(packed_recipes))
    target.database.executemany("INSERT OR IGNORE INTO trials (key, kind, task, labels) VALUES (?, ?, ?, ?)", rows)
    return [(key, labels) for key, _, _, labels in rows]


def are_shard_plans_whole(ledger: Ledger) -> bool:
    """Return whether every plan in a ledger matches its checksums."""
    try:
        for cells in ledger.database.execute("SELECT shards, trials, recipes FROM shard_plans"):
            for packed in cells:
                zlib.decompress(packed)
    except (zlib.error, TypeError):
        return False
    return True


def _pack(rows: Iterable[Sequence[Any]]) -> bytes:
    compressor = zlib.compressobj()
    parts = [compressor.compress(f"{json.dumps(row)}\n".encode()) for row in rows]
    return b"".join([*parts, compressor.flush()])


def _unpack(packed: bytes) -> Iterator[Any]:
    return map(json.loads, zlib.decompress(packed).splitlines())
