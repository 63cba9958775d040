"""This module removes chosen results from a sweep, so that its next run computes them anew."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from causal_tasks.errors import InputError
from causal_tasks.records import PENDING, TrialRecord
from dashboards.mlflow.mirror import Mirror
from dashboards.mlflow.store import Tracking
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging.shard_plans import SHARD_DETAIL
from sweeps.storage.selection import Conditions, select_records
from sweeps.storage.workspace import Workspace


@dataclass(frozen=True)
class Forgotten:
    """`Forgotten` says what was removed from a sweep, or would be.

    Attributes:
        records: The results that were removed.
        remaining_count: The number of results that the sweep still has.
        shared_counts: For each other sweep that still shows some of those results, their number.
        is_shard: Whether the workspace holds only a shard of the sweep.
    """

    records: Sequence[TrialRecord]
    remaining_count: int
    shared_counts: Counter[str]
    is_shard: bool


def forget_results(name: str, conditions: Conditions, workspace: Workspace, *, dry_run: bool = False) -> Forgotten:
    """Remove the results that meet all the conditions from a sweep, and from the shards in its workspace.

    A result that another sweep shares stays readable there, until a run of either sweep computes it anew. LLM replies,
    LLM priors and trained families always stay. MLflow is left to the caller.

    Args:
        name: The name of the sweep.
        conditions: What a result must have in order to be removed. Without any, all results are.
        workspace: The workspace that holds the sweep.
        dry_run: Whether only to say what would be removed.

    Raises:
        InputError: If the sweep or a column is unknown, nothing matches, the sweep is a search, or the workspace or
            one of its shards is in use. Nothing has been removed then.
    """
    if dry_run or not workspace.ledger_path.exists():
        # Without a ledger this raises the error for an unknown sweep, and creates no workspace.
        with Ledger(workspace) as ledger:
            forgotten, _ = _select(name, conditions, ledger)
            return forgotten
    with workspace.lock_for_writing(), Ledger(workspace, write=True) as ledger:
        forgotten, keys = _select(name, conditions, ledger)
        shards = workspace.list_shards()
        for shard in shards:
            if shard.has_writer():
                raise InputError(f"A shard is still running in {shard.folder}. Wait for it, or stop it.")
        # The shards come first, because the next merge would bring back whatever they still hold.
        for shard in shards:
            with shard.lock_for_writing(), Ledger(shard, write=True) as shard_ledger:
                with shard_ledger.database:
                    _clear_outcomes(shard_ledger, keys)
                _delete_files(shard, keys)
        _delete_files(workspace, _remove_from_sweep(name, keys, ledger))
    return forgotten


def withdraw_report(name: str, workspace: Workspace) -> bool:
    """Delete MLflow's copy of a sweep's report, which shows the old results. Return whether none is left."""
    with Ledger(workspace) as ledger:
        mirror = Mirror(Tracking.from_folder(workspace.folder), name, ledger.predates_marks(name))
    mirror.keep_only("report", set)
    mirror.close()
    mirror.start()
    mirror.wait(None)
    return not mirror.status.backlog


def _select(name: str, conditions: Conditions, ledger: Ledger) -> tuple[Forgotten, set[str]]:
    """Return what would be forgotten, and the keys of the rows to remove. Those include matches that have not run."""
    _, details = ledger.read_spec(name)
    if "objectives" in details or ledger.read_tuning_runs(name):
        raise InputError(
            f"{name!r} is a search, whose later steps rest on its earlier results, so none can be removed. "
            "To search afresh, use another --workspace."
        )
    records = ledger.read_records(name)
    finished = [record for record in records if record.outcome.status != PENDING]
    if not finished:
        raise InputError(f"The sweep {name!r} has no results.")
    keys = {record.key for record in select_records(records, conditions)}
    chosen = [record for record in finished if record.key in keys]
    if not chosen:
        raise InputError(f"The trials of {name!r} that meet the conditions have no results, so nothing was removed.")
    chosen_keys = {record.key for record in chosen}
    shared_counts = Counter(sweep for sweep, key in _list_other_rows(name, ledger) if key in chosen_keys)
    return Forgotten(chosen, len(finished) - len(chosen), shared_counts, SHARD_DETAIL in details), keys


def _list_other_rows(name: str, ledger: Ledger) -> list[tuple[str, str]]:
    """Return the sweep and the key of each trial that another sweep lists."""
    query = "SELECT DISTINCT sweep, trial FROM sweep_trials WHERE sweep != ?"
    return ledger.database.execute(query, (name,)).fetchall()


def _remove_from_sweep(name: str, keys: set[str], ledger: Ledger) -> set[str]:
    """Remove trials from a sweep in one transaction, and return the keys of those whose outcomes are gone."""
    shared_keys = keys & {key for _, key in _list_other_rows(name, ledger)}
    rows = ledger.database.execute("SELECT position, trial FROM sweep_trials WHERE sweep = ?", (name,))
    removed_rows = [(name, position) for position, key in rows if key in keys]
    with ledger.database as database:
        database.executemany("DELETE FROM sweep_trials WHERE sweep = ? AND position = ?", removed_rows)
        database.executemany("UPDATE trials SET is_outdated = 1 WHERE key = ?", ((key,) for key in shared_keys))
        _clear_outcomes(ledger, keys - shared_keys)
    return keys - shared_keys


def _clear_outcomes(ledger: Ledger, keys: Iterable[str]) -> None:
    """Make trials pending again, within the caller's transaction."""
    rows = [(key,) for key in keys]
    update = f"UPDATE trials SET status = '{PENDING}', time_limit = NULL, outcome = NULL, is_outdated = 0 WHERE key = ?"
    ledger.database.executemany(update, rows)
    ledger.database.executemany("DELETE FROM steps WHERE trial = ?", rows)


def _delete_files(workspace: Workspace, keys: Iterable[str]) -> None:
    for key in keys:
        workspace.delete_files(key)
