"""This module enters a sweep in the workspace, with what a report needs to say how the sweep came about."""

import json
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from causal_tasks.libraries import find_libraries
from causal_tasks.llm.gateway.cache import CACHE_FILE, ReplyCache
from cluster.software import read_versions
from dashboards.addresses import remove_credentials
from sweeps.spec.document import CATALOGUE_PREFIX
from sweeps.storage.inputs.snapshot import save_inputs
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.plug_ins import hash_path, list_plug_in_paths
from sweeps.tasks.trial import Trial


def register_sweep(plan: Plan, trials: Sequence[Trial], workspace: Workspace, ledger: Ledger, **details: Any) -> None:
    """Store a plan's spec, tables, modules and files, its git commit, and the versions of its software.

    Args:
        plan: The plan of the sweep.
        trials: The trials that the sweep starts with. A search starts with none, and adds them as it goes.
        workspace: The workspace, which the caller has locked.
        ledger: The workspace's ledger, open for writing.
        details: Further facts to store with the sweep, as values that JSON can hold.
    """
    for table_hash, table in plan.tables.items():
        workspace.save_table(table_hash, table)
    if (workspace.folder / CACHE_FILE).exists():
        # Opening the cache for writing migrates it, which erases any credentials that it holds.
        with ReplyCache(workspace.folder, write=True):
            pass
    settings = plan.spec.settings
    details |= {"tracking": settings.tracking, "software": _read_software_versions(plan), "files": _hash_files(plan)}
    if settings.leaderboard:
        details["leaderboard"] = True
    if plan.skipped:
        details["skipped"] = [vars(pair) for pair in plan.skipped]
    details |= save_inputs(plan, workspace)
    # LLMs that replace the spec's own are not in its text.
    if settings.llms != plan.spec.document.get("llms", {}):
        details["llms"] = json.loads(remove_credentials(json.dumps(settings.llms, default=str)))
    ledger.register(plan.name, plan.spec.text, details, trials)


def _hash_files(plan: Plan) -> dict[str, str]:
    """Hash the files that whoever repeats the sweep will need. The catalogue's are left out, since they are fetched."""
    paths = {name: path for name, path in plan.spec.files.items() if not name.startswith(CATALOGUE_PREFIX)}
    paths |= {path.name: path for path in list_plug_in_paths(plan.list_plug_ins())}
    return {name: hash_path(path) for name, path in paths.items() if path.exists()}


def _read_software_versions(plan: Plan) -> dict[str, str]:
    versions = dict(read_versions([library.name for library in find_libraries(plan.code)]))
    if plan.spec.settings.tune:
        versions["optuna"] = metadata.version("optuna")
    return versions
