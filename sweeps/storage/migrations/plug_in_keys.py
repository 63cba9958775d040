"""This module takes a ledger to format 11, in which a key holds the hash of a plug-in's syntax and not of its bytes.

A key does not show what went into it. So each plug-in is read from where its trials found it, without being run, and a
trial is copied to its new key only if those bytes give its old one. As in `trial_keys`, the original stays.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.methods.registry import find_method
from causal_tasks.plug_ins.hashing import hash_modules
from causal_tasks.plug_ins.sources import read_sources
from sweeps.spec.recipes import DataRecipe, compute_content_key
from sweeps.storage.migrations.trial_keys import copy_trials, make_configuration_key
from sweeps.storage.workspace import Workspace

# A plug-in's own version could be read only by running it, so each of these is tried.
_VERSIONS = range(21)
# A table's design added one of these to the version.
_DESIGN_VERSIONS: tuple[dict[str, int], ...] = ({}, {"time": 2}, {"gaps": 2}, {"time": 2, "gaps": 2})
_KEY_FORMAT = 1


class _Change(NamedTuple):
    """A `_Change` holds what stood in a key before this step, and what stands there after it."""

    old: Any
    new: Any


def migrate_to_format_11(database: sqlite3.Connection) -> bool:
    """Copy the trials of unchanged plug-ins to their new keys. Return False, since no secret was taken out."""
    _, _, path = database.execute("PRAGMA database_list").fetchone()
    workspace = Workspace(Path(path).parent) if path else None
    rows = database.execute(
        "SELECT key, kind, task FROM trials WHERE outcome IS NOT NULL AND json_valid(task) AND ("
        "json_extract(task, '$.method') LIKE '%:%' OR json_extract(task, '$.data') IN "
        "(SELECT key FROM recipes WHERE json_valid(content) AND json_extract(content, '$.source') IS NOT NULL))"
    ).fetchall()
    stored_keys = {key for key, _, _ in rows}
    finder = _KeyFinder(database)
    for kind, text in {(kind, text) for _, kind, text in rows}:
        # A trial that cannot be traced loses nothing: it keeps its key, and runs again under its new one.
        with suppress(OSError, ValueError, KeyError):
            task = json.loads(text)
            data = finder.change_data(task["data"])
            for keys in finder.list_keys(kind, task, data):
                if keys.old in stored_keys and keys.new != keys.old:
                    copy_trials(database, workspace, stored_keys, keys.old, keys.new, {**task, "data": data.new})
    return False


class _KeyFinder:
    """A `_KeyFinder` works out the old and the new keys of trials. It reads each plug-in and each recipe once."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._hash_plug_in = cache(_hash_plug_in)
        self._read_recipe = cache(self._parse_recipe)
        self._configurations: dict[str, list[_Change]] = {}

    def change_data(self, key: str) -> _Change:
        """Return the keys of a data recipe, and store the new recipe if its simulator is an unchanged plug-in."""
        recipe = self._read_recipe(key)
        if not recipe.source or not recipe.simulation:
            return _Change(key, key)
        hashes = self._hash_plug_in(recipe.simulation.mechanism, recipe.folder)
        if hashes.old != recipe.source:
            raise ValueError("The simulator has been edited.")
        changed = DataRecipe(
            **{name: getattr(recipe, name) for name in DataRecipe.model_fields} | {"source": hashes.new}
        )
        self._database.execute("INSERT OR IGNORE INTO recipes VALUES (?, ?)", (changed.key, changed.model_dump_json()))
        return _Change(key, changed.key)

    def list_keys(self, kind: str, task: dict[str, Any], data: _Change) -> Iterator[_Change]:
        """Yield each key that a trial may have had, with the key that then replaces it."""
        if kind == "fit":
            for version in _VERSIONS:
                parts = ("fit", version, _KEY_FORMAT, task["parameters"])
                yield _Change(*(compute_content_key(*parts, data_key, task["seed"]) for data_key in data))
            return
        recipe = self._read_recipe(data.old)
        identity = json.dumps([{**task, "data": None, "seed": None}, recipe.table is None])
        if identity not in self._configurations:
            self._configurations[identity] = [
                _Change(*(make_configuration_key(task, version) for version in versions))
                for versions in self._list_versions(task, recipe)
            ]
        # The seed is part of a key only where it can matter.
        for configuration, seed in product(self._configurations[identity], (task["seed"], None)):
            yield _Change(*(compute_content_key(*parts, seed) for parts in zip(configuration, data, strict=True)))

    def _list_versions(self, task: dict[str, Any], recipe: DataRecipe) -> Iterator[_Change]:
        """Yield each value that may have stood for the method's version, with the value that replaces it."""
        own_parts: dict[str, Any] = {}
        if ":" in task["method"]:
            hashes = self._hash_plug_in(task["method"], task.get("folder") or None)
            versions = [_Change(f"{number}-{hashes.old}", f"{number}-{hashes.new}") for number in _VERSIONS]
        else:
            method = find_method(task["method"])
            versions = [_Change(str(method.version), str(method.version))]
            graph = recipe.build_full_graph()
            # The simulator must not run here, so columns of noise stand in for its data.
            names = graph.nodes if graph else ()
            columns = Dataset(names, np.random.default_rng(0).normal(size=(len(names) + 10, len(names))))
            own_parts = dict(method.get_tags(method.parameters.model_validate(task["parameters"]), columns).versions)
        for version, design_parts in product(versions, _DESIGN_VERSIONS):
            parts = own_parts | design_parts
            yield _Change(*([text, parts] if parts else text for text in version))

    def _parse_recipe(self, key: str) -> DataRecipe:
        row = self._database.execute("SELECT content FROM recipes WHERE key = ?", (key,)).fetchone()
        return DataRecipe.model_validate_json(row[0] if row else "")


def _hash_plug_in(name: str, folder: str | None) -> _Change:
    """Return the hash of a plug-in's bytes and that of its syntax. Raise `KeyError` if its file is not found."""
    module = name.partition(":")[0]
    # The plug-in was looked for in the current folder after that of its spec.
    sources = read_sources(module, folder, {}) or read_sources(module, str(Path.cwd()), {})
    main = sources.pop(module).content
    return _Change(hash_modules(main, sources, normalise=bytes), hash_modules(main, sources))
