"""This module takes a ledger to format 9, in which every trial is stored as today's code would store it.

The names of methods below are facts about earlier releases, and must not follow later changes to the registry.
"""

import json
import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.io.yaml_files import parse_yaml
from sweeps.storage.migrations.asked_priors import retire_misread_priors
from sweeps.storage.migrations.trial_keys import copy_trials_to_new_keys
from sweeps.storage.workspace import Workspace

# A trial that was stored before one of these parameters existed behaved as it does with this value.
_EARLIER_BEHAVIOUR: dict[str, dict[str, Any]] = {
    "boss": {"reference": True},
    "calibrated": {"robust": False},
    "dag_gnn": {"patience": 0},
    "direct_lingam": {"reference": True},
    "fci": {"reference": True},
    "ges": {"reference": True},
}
# These parameters were stored as null where they were true.
_NULL_FOR_TRUE = ("detrend", "robust")
_ROLES = {
    "cma": "agent",
    "empty": "control",
    "prior_only": "prior_alone",
    "random": "control",
    "var_sort": "variance_control",
}
_BASELINES = {"cma": "calibrated", "pc_prior": "pc", "prior_average": "pc"}


def migrate_to_format_9(database: sqlite3.Connection) -> bool:
    """Rewrite the ledger's trials and sweeps. Return False, since no secret was taken out."""
    database.execute("ALTER TABLE trials ADD COLUMN is_outdated INTEGER NOT NULL DEFAULT 0")
    # A reader migrates a copy in memory, which has no path. It must leave the workspace's other files alone.
    _, _, path = database.execute("PRAGMA database_list").fetchone()
    workspace = Workspace(Path(path).parent) if path else None

    _add_tags_to_labels(database)
    _drop_invalid_probabilities(database)
    _record_tracking(database)
    if workspace:
        retire_misread_priors(database, workspace)
    database.execute("ALTER TABLE asked_priors DROP COLUMN is_checked")
    # The earlier keys are recognised from the parameters as they were stored, so those are completed last.
    copy_trials_to_new_keys(database, workspace)
    _complete_parameters(database)
    _drop_unused_fields(database)
    return False


def _add_tags_to_labels(database: sqlite3.Connection) -> None:
    """Copy into each trial's labels the tags that reports once derived from its method's name."""
    database.create_function("add_tags", 1, _add_tags)
    for table in ("trials", "sweep_trials"):
        database.execute(f"UPDATE {table} SET labels = add_tags(labels) WHERE json_valid(labels)")


def _add_tags(text: str) -> str:
    labels = json.loads(text)
    method = labels["method"]
    labels["role"] = _ROLES.get(method, "competitor")
    labels["baseline"] = _BASELINES.get(method, "")
    labels["keeps_prior_from"] = _find_kept_probability(method, labels["parameters"])
    return json.dumps(labels)


def _find_kept_probability(method: str, columns: dict[str, Any]) -> float | None:
    """Return the probability from which a trial always kept the prior's edges, or None if it never had to."""
    threshold: float = columns.get("method.prior_threshold", 0.5)
    if method == "prior_only":
        return threshold
    if method == "pc_prior" and columns.get("method.protect", True) and not columns.get("method.prune_fraction"):
        return threshold
    if method == "prior_average" and columns.get("method.prior_weight"):
        return float(columns["method.edge_threshold"] / columns["method.prior_weight"])
    return None


def _complete_parameters(database: sqlite3.Connection) -> None:
    """Give each stored trial the parameters under which today's method does what that trial did."""
    database.create_function("complete_parameters", 1, _complete_task)
    database.execute("UPDATE trials SET task = complete_parameters(task) WHERE kind = 'discovery' AND json_valid(task)")


def _complete_task(text: str) -> str:
    task = json.loads(text)
    parameters = {**_EARLIER_BEHAVIOUR.get(task["method"], {}), **task["parameters"]}
    # A user's own method is named `module:name`, and may mean something else by these parameters.
    if ":" not in task["method"]:
        for name in _NULL_FOR_TRUE:
            if name in parameters and parameters[name] is None:
                del parameters[name]
    return json.dumps({**task, "parameters": parameters})


def _drop_unused_fields(database: sqlite3.Connection) -> None:
    """Drop the empty `folder` and `prior` that early releases stored with fits and memorisation tests."""
    database.create_function("drop_empty_fields", 1, _drop_empty_fields)
    database.execute("UPDATE trials SET task = drop_empty_fields(task) WHERE kind != 'discovery' AND json_valid(task)")


def _drop_empty_fields(text: str) -> str:
    task = json.loads(text)
    return json.dumps({name: value for name, value in task.items() if value not in (None, "")})


def _drop_invalid_probabilities(database: sqlite3.Connection) -> None:
    """Keep only real edge probabilities. The first release stored whatever a user's own method returned."""
    query = "SELECT key, outcome FROM trials WHERE outcome IS NOT NULL AND kind = ?"
    for key, text in database.execute(query, ("discovery",)).fetchall():
        # A damaged row is reported when it is read.
        with suppress(ValueError):
            outcome = json.loads(text)
            if not outcome.get("graph") or not outcome.get("probabilities"):
                continue
            nodes = set(outcome["graph"]["nodes"])
            valid = [
                [cause, effect, probability]
                for cause, effect, probability in outcome["probabilities"]
                if cause != effect and {cause, effect} <= nodes and 0 <= probability <= 1
            ]
            if len(valid) < len(outcome["probabilities"]):
                cleaned = json.dumps({**outcome, "probabilities": valid})
                database.execute("UPDATE trials SET outcome = ? WHERE key = ?", (cleaned, key))


def _record_tracking(database: sqlite3.Connection) -> None:
    """Copy `tracking` into the details of each sweep that has it only in the text of its spec."""
    query = "SELECT name, spec FROM sweeps WHERE json_valid(details) AND json_extract(details, '$.tracking') IS NULL"
    for name, spec in database.execute(query).fetchall():
        tracking = "trials"
        with suppress(InputError):
            tracking = (parse_yaml(spec, name) or {}).get("tracking", tracking)
        update = "UPDATE sweeps SET details = json_set(details, '$.tracking', ?) WHERE name = ?"
        database.execute(update, (tracking, name))
