"""This module gives new keys to the stored trials whose keys held a sentence about a part's version.

Each such trial is copied, and not renamed. Its sweep keeps the identifier that its user has seen, in reports and in
MLflow, until that sweep runs again and finds the copy.
"""

import json
import shutil
import sqlite3
from collections.abc import Container, Iterator
from itertools import combinations, product
from typing import Any

from causal_tasks.llm.prompts.topic import Consultation
from sweeps.spec.recipes import compute_content_key
from sweeps.storage.workspace import Workspace

# Each of these phrases stood for version 2 of the part that it maps to. They were joined in this order.
_PARTS = {
    " with its bias taken off": "test",
    " with a null for sparse tables": "test",
    " with counts": "counts",
    " chains in the draft": "chains",
    " without intervals": "counterfactuals",
}
_PHRASES_OF_TESTS = {
    "rcot": " with its bias taken off",
    "chisq": " with a null for sparse tables",
    "gsq": " with a null for sparse tables",
}
_PHRASES_OF_AGENTS = (" with counts", " chains in the draft")
# A key does not show the versions that went into it, so each that a release has had is tried.
_VERSIONS = (1, 2, 3)
_AGENT_VERSIONS = tuple(1000 * agent + 1 for agent in range(1, 6))
_KEY_FORMAT = 1


def copy_trials_to_new_keys(database: sqlite3.Connection, workspace: Workspace | None) -> None:
    """Store each affected trial under today's key too, with its steps and, given a workspace, its files."""
    rows = database.execute("SELECT key, kind, task FROM trials WHERE outcome IS NOT NULL AND json_valid(task)")
    tasks = {key: (kind, text) for key, kind, text in rows}
    # Trials that differ only in their labels have the same task, and so the same candidates.
    for kind, text in set(tasks.values()):
        task = json.loads(text)
        candidates = _list_fit_keys(task) if kind == "fit" else _list_discovery_keys(task)
        for old_key, new_key, new_task in candidates:
            copy_trials(database, workspace, tasks, old_key, new_key, new_task)


def copy_trials(
    database: sqlite3.Connection,
    workspace: Workspace | None,
    stored_keys: Container[str],
    first_old_key: str,
    first_new_key: str,
    task: dict[str, Any],
) -> None:
    """Copy a trial to a new key if it is stored, and likewise the trials that do the same work under other names."""
    old_key = first_old_key
    new_key = first_new_key
    # Those have keys that go by count, as in `make_distinct_key`.
    count = 1
    while old_key in stored_keys:
        _copy_trial(database, workspace, old_key, new_key, task)
        count += 1
        old_key = compute_content_key(first_old_key, count)
        new_key = compute_content_key(first_new_key, count)


def _list_fit_keys(task: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each key that this fit may have had, with the key and the task that then replace it."""
    old_parameters = task["parameters"]
    if "revision" not in old_parameters:
        return
    new_parameters = {name: value for name, value in old_parameters.items() if name != "revision"}
    new_parameters["versions"] = _read_versions(old_parameters["revision"])
    for version in _VERSIONS:
        yield (
            compute_content_key("fit", version, _KEY_FORMAT, old_parameters, task["data"], task["seed"]),
            compute_content_key("fit", version, _KEY_FORMAT, new_parameters, task["data"], task["seed"]),
            {**task, "parameters": new_parameters},
        )


def _list_discovery_keys(task: dict[str, Any]) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Yield each key that this trial may have had, with the key that then replaces it, and its task."""
    versions = _AGENT_VERSIONS if task["method"] == "cma" else _VERSIONS
    # The seed is part of a key only where it can matter.
    for phrases, version, seed in product(_list_phrases(task), versions, (task["seed"], None)):
        old_key = _make_discovery_key(task, f"{version}{phrases}", seed)
        new_key = _make_discovery_key(task, [str(version), _read_versions(phrases)], seed)
        yield old_key, new_key, task


def _list_phrases(task: dict[str, Any]) -> list[str]:
    """Return each text that may have followed the version in this trial's key."""
    if task["method"] == "cma":
        return ["".join(chosen) for size in (1, 2) for chosen in combinations(_PHRASES_OF_AGENTS, size)]
    test = str(task["parameters"].get("test"))
    return [_PHRASES_OF_TESTS[test]] if test in _PHRASES_OF_TESTS else []


def _read_versions(phrases: str) -> dict[str, int]:
    return {part: 2 for phrase, part in _PARTS.items() if phrase in phrases}


def _make_discovery_key(task: dict[str, Any], version: object, seed: int | None) -> str:
    return compute_content_key(make_configuration_key(task, version), task["data"], seed)


def make_configuration_key(task: dict[str, Any], version: object) -> str:
    """Return the part of a discovery trial's key that does not depend on its data or its seed."""
    settings = {name: value for name, value in task["parameters"].items() if value is not None}
    key = compute_content_key("discovery", _KEY_FORMAT, task["method"], version, settings, task.get("prior"))
    if task.get("consultation"):
        consultation = Consultation.model_validate(task["consultation"])
        key = compute_content_key(key, consultation.model_dump(mode="json", exclude_none=True))
    return key


def _copy_trial(
    database: sqlite3.Connection, workspace: Workspace | None, old_key: str, new_key: str, task: dict[str, Any]
) -> None:
    database.execute(
        "INSERT OR IGNORE INTO trials (key, kind, task, labels, status, time_limit, outcome, is_outdated) "
        "SELECT ?, kind, ?, labels, status, time_limit, outcome, is_outdated FROM trials WHERE key = ?",
        (new_key, json.dumps(task), old_key),
    )
    database.execute(
        "INSERT OR IGNORE INTO steps SELECT ?, step, metrics FROM steps WHERE trial = ?", (new_key, old_key)
    )
    if workspace is None:
        return
    if workspace.get_files_folder(old_key).exists():
        shutil.copytree(workspace.get_files_folder(old_key), workspace.get_files_folder(new_key), dirs_exist_ok=True)
    if transcript := workspace.read_transcript(old_key):
        workspace.save_transcript(new_key, transcript)
