"""Entering a sweep in the workspace, with what a report needs to say how it came about."""

import json
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from causal_tasks.libraries import find_libraries
from causal_tasks.llm.gateway.cache import CACHE_FILE, ReplyCache
from cluster.software import read_versions
from dashboards.addresses import remove_credentials
from sweeps.spec.document import CATALOGUE_PREFIX
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import Plan
from sweeps.tasks.plug_ins import content_hash, plug_in_paths
from sweeps.tasks.trial import Trial


def register(plan: Plan, trials: Sequence[Trial], workspace: Workspace, ledger: Ledger, **details: Any) -> None:
    for name, table in plan.tables.items():
        workspace.keep_table(name, table)
    # A cache of an earlier format may hold credentials, and opening it for writing erases them.
    if (workspace.folder / CACHE_FILE).exists():
        ReplyCache(workspace.folder, write=True).__exit__()
    spec = plan.spec
    own_methods = {path.name: path for path in plug_in_paths(plan.plug_ins())}
    # Whoever repeats the sweep needs the user's own files, but the catalogue's are fetched.
    own_files = {name: path for name, path in spec.files.items() if not name.startswith(CATALOGUE_PREFIX)}
    files = {name: content_hash(path) for name, path in (own_files | own_methods).items() if path.exists()}
    libraries = [library.name for library in find_libraries(plan.code)]
    software = read_versions(libraries) | ({"optuna": metadata.version("optuna")} if spec.settings.tune else {})
    details |= {"tracking": spec.settings.tracking, "software": software, "files": files}
    if spec.settings.llms != spec.document.get("llms", {}):
        details["llms"] = json.loads(remove_credentials(json.dumps(spec.settings.llms, default=str)))
    ledger.register(plan.name, spec.text, details, trials)
