"""This module finds the workspaces that a merge is given, and checks all of them before anything is merged."""

import re
import zipfile
from collections.abc import Sequence
from pathlib import Path

from causal_tasks.dscm.storage.family_store import FamilyStore
from causal_tasks.errors import InputError
from causal_tasks.io.database import Database
from causal_tasks.llm.gateway.cache import CACHE_FILE, ReplyCache
from sweeps.storage.ledger import Ledger
from sweeps.storage.merging.shard_plans import are_shard_plans_whole, has_shard_plan, read_shard_numbers
from sweeps.storage.merging.snapshot import open_snapshot
from sweeps.storage.workspace import Workspace

# SQLite does not notice damage within a cell, so these columns are parsed.
_JSON_COLUMNS = {
    "sweeps": ("details",),
    "recipes": ("content",),
    "trials": ("task", "labels", "outcome"),
    "steps": ("metrics",),
    "asked_priors": ("prior", "metrics"),
    "sweep_trials": ("labels",),
}
_CONTENT_KEY = re.compile(r"[0-9a-f]+")


def find_sources(folders: Sequence[str | Path], target: Workspace) -> list[Workspace]:
    """Return each workspace that these folders stand for once, leaving out the target itself.

    A workspace stands for itself and for the shards that were started in it. No folders stand for the target's shards.

    Raises:
        InputError: If a folder is no workspace, or there is nothing to merge.
    """
    sources: dict[Path, Workspace] = {}
    for folder in folders or [target.folder]:
        named = Workspace(Path(folder).expanduser().absolute())
        found = [named] if _has_content(named) else []
        found += named.list_shards()
        if folders and not found:
            raise InputError(_describe_missing(named))
        sources |= {workspace.folder.resolve(): workspace for workspace in found}
    sources.pop(target.folder.resolve(), None)
    if sources:
        return list(sources.values())
    if folders:
        raise InputError(f"{target.folder} cannot be merged into itself. Name another --workspace to merge it into.")
    raise InputError(f"The workspace {target.folder} has no shards. Name the workspaces to merge into it.")


def check_source(source: Workspace) -> None:
    """Raise `InputError` if a workspace is in use, is damaged, or is from a later release."""
    if source.has_writer():
        raise InputError(f"A sweep is still running in {source.folder}. Wait for it, or leave that folder out.")
    with open_snapshot(source) as snapshot:
        _check_ledger(snapshot.ledger, source)
        with ReplyCache(snapshot.folder, write=True) as cache, FamilyStore(snapshot.folder):
            _parse_columns(cache.database, "replies", ("request", "reply"))
    for path in source.list_table_paths():
        if not zipfile.is_zipfile(path):
            raise InputError(f"{path} is damaged. Copy it again, or move it aside.")


def _has_content(workspace: Workspace) -> bool:
    return workspace.ledger_path.is_file() or (workspace.folder / CACHE_FILE).is_file()


def _describe_missing(named: Workspace) -> str:
    if not named.folder.is_dir():
        return f"There is no folder {named.folder}."
    inner_ledgers = sorted(named.folder.glob(f"*/{named.ledger_path.name}"))
    hint = f" Its folders are, such as {inner_ledgers[0].parent}." if inner_ledgers else ""
    return f"{named.folder} is not a workspace, since it has no {named.ledger_path.name}.{hint}"


def _check_ledger(ledger: Ledger, source: Workspace) -> None:
    for table, columns in _JSON_COLUMNS.items():
        _parse_columns(ledger.database, table, columns)
    if not are_shard_plans_whole(ledger) or not _has_only_content_keys(ledger):
        raise InputError(f"{source.ledger_path} is damaged (a row cannot be read). Copy it again, or move it aside.")


def _has_only_content_keys(ledger: Ledger) -> bool:
    """Return whether every key is a hash. Keys name files too, so any other could lead out of the workspace."""
    keys = [key for (key,) in ledger.database.execute("SELECT key FROM trials UNION ALL SELECT key FROM asked_priors")]
    for name in ledger.list_sweep_names():
        if has_shard_plan(ledger, name):
            keys += read_shard_numbers(ledger, name)
    return all(isinstance(key, str) and _CONTENT_KEY.fullmatch(key) for key in keys)


def _parse_columns(database: Database, table: str, columns: Sequence[str]) -> None:
    """Raise `InputError` if a cell of these columns is neither empty nor JSON."""
    for column in columns:
        # SQLite's own check is far quicker, but it also refuses NaN, which Python writes and reads.
        query = f"SELECT {column} FROM {table} WHERE {column} IS NOT NULL AND NOT json_valid({column})"
        for (text,) in database.execute(query):
            database.parse_json(text)
