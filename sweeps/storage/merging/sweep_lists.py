"""This module moves sweeps from one ledger to another. A sweep is a spec, and the list of the trials that it gives.

Results belong to trials and not to sweeps, so whatever is decided here, none is lost.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from causal_tasks.records import PENDING
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging.shard_plans import SHARD_DETAIL, copy_planned_trials, has_shard_plan, read_shard_numbers
from sweeps.storage.merging.snapshot import Snapshot
from sweeps.storage.workspace import Workspace

_ROWS_QUERY = "SELECT trial, labels FROM sweep_trials WHERE sweep = ? ORDER BY position"


@dataclass(frozen=True)
class _StoredSweep:
    """A `_StoredSweep` is a sweep as one ledger has it. For a shard it is the whole sweep, and not only the share."""

    ledger: Ledger
    name: str
    spec: str
    planned: float
    details: dict[str, Any]
    keys: list[str]

    @property
    def is_shard(self) -> bool:
        """This is true if the ledger ran only a share of the sweep."""
        return has_shard_plan(self.ledger, self.name)

    @property
    def is_search(self) -> bool:
        """This is true for a search for the best settings, and for its final test."""
        has_tuning_runs = self.ledger.database.execute("SELECT 1 FROM tuning_runs WHERE sweep = ?", (self.name,))
        return "/" in self.name or "objectives" in self.details or bool(has_tuning_runs.fetchone())


@dataclass
class MergedSweeps:
    """`MergedSweeps` say what became of the sweeps of the sources.

    Attributes:
        shards_by_sweep: For each sweep of the target that a source has too, the shard `K/N` that runs each trial, by
            key. That is empty for a sweep that was not run in shards.
        renamed: For the new name of each sweep whose own name was taken, that own name.
        notes: Sentences for the user.
    """

    shards_by_sweep: dict[str, dict[str, str]] = field(default_factory=dict)
    renamed: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def list_unfinished_shards(self, name: str, ledger: Ledger) -> list[str]:
        """Return each shard of a sweep, as `K/N`, of which the target lacks some outcomes."""
        query = "SELECT key FROM sweep_trials JOIN trials ON trial = key WHERE sweep = ? AND status = ?"
        shards = self.shards_by_sweep[name]
        unfinished = {shards[key] for (key,) in ledger.database.execute(query, (name, PENDING)) if key in shards}
        return sorted(unfinished, key=lambda shard: (len(shard), shard))


def merge_sweeps(workspace: Workspace, ledger: Ledger, source: Snapshot, merged: MergedSweeps) -> None:
    """Give the target the sweeps of a source, within a transaction of its ledger. It must have their trials already.

    If both have a sweep of one name, the target ends with whichever holds all the trials of the other. If neither
    does, the source's gets another name. A shard that was started in the target is different: it counts as a run
    there, so the spec that was planned last is the sweep's.
    """
    is_own_shard = source.original.folder.resolve().parent == workspace.shards_folder.resolve()
    sweeps = [_read_sweep(source.ledger, name) for name in source.ledger.list_sweep_names()]
    # A shard that was killed before it stored its plan knows too little of its sweep.
    sweeps = [sweep for sweep in sweeps if sweep.is_shard or SHARD_DETAIL not in sweep.details]
    # A search and its final test keep one name between them, so they are placed together.
    for whole_name in dict.fromkeys(sweep.name.partition("/")[0] for sweep in sweeps):
        parts = [sweep for sweep in sweeps if sweep.name.partition("/")[0] == whole_name]
        if is_own_shard and parts[0].is_shard:
            _merge_own_shard(ledger, parts[0], merged)
            continue
        new_name = next(name for name in _iterate_names(whole_name) if _can_join(ledger, name, parts))
        if new_name != whole_name:
            merged.renamed[new_name] = whole_name
        for part in parts:
            _join(ledger, _rename(part, new_name), part, merged)


def _read_sweep(ledger: Ledger, name: str) -> _StoredSweep:
    spec, details = ledger.read_spec(name)
    (planned,) = ledger.database.execute("SELECT planned FROM sweeps WHERE name = ?", (name,)).fetchone()
    if has_shard_plan(ledger, name):
        keys = list(read_shard_numbers(ledger, name))
    else:
        keys = [key for key, _ in ledger.database.execute(_ROWS_QUERY, (name,))]
    return _StoredSweep(ledger, name, spec, planned, details, keys)


def _find_sweep(ledger: Ledger, name: str) -> _StoredSweep | None:
    return _read_sweep(ledger, name) if name in ledger.list_sweep_names() else None


def _iterate_names(name: str) -> Iterator[str]:
    yield name
    for number in count(2):
        yield f"{name}-{number}"


def _rename(part: _StoredSweep, whole_name: str) -> str:
    _, slash, part_name = part.name.partition("/")
    return whole_name + slash + part_name


def _can_join(ledger: Ledger, whole_name: str, parts: list[_StoredSweep]) -> bool:
    """Return whether the target's sweep of that name, if it has one, and the source's are one experiment."""
    for theirs in parts:
        ours = _find_sweep(ledger, _rename(theirs, whole_name))
        if ours is None:
            continue
        has_nested_trials = set(ours.keys) <= set(theirs.keys) or set(ours.keys) >= set(theirs.keys)
        if ours.is_search != theirs.is_search or not has_nested_trials:
            return False
    return True


def _join(ledger: Ledger, name: str, theirs: _StoredSweep, merged: MergedSweeps) -> None:
    ours = _find_sweep(ledger, name)
    if ours is None:
        _store_sweep(ledger, name, theirs)
    elif set(ours.keys) < set(theirs.keys):
        _replace_sweep(ledger, ours, theirs, merged)
    elif ours.is_shard:
        # A shard's workspace that is merged into shows the whole sweep from then on.
        _store_sweep(ledger, name, ours)
    _note_shards(name, theirs, merged)


def _merge_own_shard(ledger: Ledger, theirs: _StoredSweep, merged: MergedSweeps) -> None:
    ours = _find_sweep(ledger, theirs.name)
    if ours is None:
        _store_sweep(ledger, theirs.name, theirs)
    elif theirs.planned > ours.planned:
        _replace_sweep(ledger, ours, theirs, merged)
    elif ours.is_shard:
        _store_sweep(ledger, ours.name, ours)
    elif theirs.spec != ours.spec and not set(theirs.keys) <= set(ours.keys):
        merged.notes.append(
            f"Some shards ran an earlier spec of {ours.name!r}. Their results are stored, and the sweep shows those "
            "that its latest spec has."
        )
    _note_shards(theirs.name, theirs, merged)


def _replace_sweep(ledger: Ledger, ours: _StoredSweep, theirs: _StoredSweep, merged: MergedSweeps) -> None:
    _store_sweep(ledger, ours.name, theirs)
    if set(ours.keys) != set(theirs.keys):
        merged.notes.append(
            f"The sweep {ours.name!r} now has the {len(theirs.keys):,} trials of the merged spec, in place of "
            f"{len(ours.keys):,}. All results are kept."
        )


def _store_sweep(ledger: Ledger, name: str, sweep: _StoredSweep) -> None:
    """Make a sweep, with all its trials, the target's sweep of that name."""
    read = sweep.ledger.database.execute
    if sweep.is_shard:
        rows = copy_planned_trials(sweep.ledger, sweep.name, ledger)
    else:
        rows = read(_ROWS_QUERY, (sweep.name,)).fetchall()
    tuning_query = "SELECT identity, content FROM tuning_runs WHERE sweep = ? ORDER BY rowid"
    tuning_runs = read(tuning_query, (sweep.name,)).fetchall()
    details = {key: value for key, value in sweep.details.items() if key != SHARD_DETAIL}

    database = ledger.database
    database.execute("REPLACE INTO sweeps VALUES (?, ?, ?, ?)", (name, sweep.spec, sweep.planned, json.dumps(details)))
    for table in ("sweep_trials", "shard_plans", "tuning_runs"):
        database.execute(f"DELETE FROM {table} WHERE sweep = ?", (name,))
    numbered_rows = ((name, position, *row) for position, row in enumerate(rows))
    database.executemany("INSERT INTO sweep_trials VALUES (?, ?, ?, ?)", numbered_rows)
    database.executemany("INSERT INTO tuning_runs VALUES (?, ?, ?)", ((name, *run) for run in tuning_runs))


def _note_shards(name: str, theirs: _StoredSweep, merged: MergedSweeps) -> None:
    """Record that the target's sweep of that name was merged, and which shard runs each of its trials."""
    shards = merged.shards_by_sweep.setdefault(name, {})
    if theirs.is_shard:
        _, shard_count = theirs.details[SHARD_DETAIL]
        for key, number in read_shard_numbers(theirs.ledger, theirs.name).items():
            shards[key] = f"{number}/{shard_count}"
