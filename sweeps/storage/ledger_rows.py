"""This module turns trials and outcomes into the ledger's JSON, and back."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

from causal_tasks.graphs.graph import Graph
from causal_tasks.records import Labels, Outcome, TrialRecord
from sweeps.spec.recipes import DataRecipe, PriorRecipe, Recipe
from sweeps.tasks.registry import find_trial_class
from sweeps.tasks.trial import Trial

# These fields of an outcome have columns, tables or files of their own.
_STORED_ELSEWHERE = ("status", "steps", "files", "transcript", "time_limit")
_CACHE_SIZE = 20_000
# This encoder writes each recipe as its key.
_TASK_ENCODER = json.JSONEncoder(default=attrgetter("key"))


def list_recipes(trial: Trial) -> list[Recipe]:
    """Return the recipes that a trial's row refers to."""
    return [value for value in trial.serialise().values() if isinstance(value, Recipe)]


def serialise_task(trial: Trial) -> str:
    """Return the JSON of what a trial does, with keys in place of its recipes."""
    return _TASK_ENCODER.encode(trial.serialise())


def serialise_outcome(outcome: Outcome) -> str:
    """Return the JSON of an outcome, without the fields that are stored elsewhere."""
    fields = {name: value for name, value in vars(outcome).items() if name not in _STORED_ELSEWHERE}
    if outcome.graph:
        fields["graph"] = _serialise_graph(outcome.graph)
    return json.dumps(fields)


def _serialise_graph(graph: Graph) -> dict[str, Any]:
    fields: dict[str, Any] = {"nodes": graph.nodes, "edges": graph.edges}
    if graph.declared_kind:
        fields["kind"] = graph.declared_kind
    return fields


class RowReader:
    """A `RowReader` turns the ledger's rows into trials and records.

    Rows share one object for each value that they repeat. Otherwise 100,000 records would take a gigabyte.

    Args:
        read_recipe: A function that returns a recipe's JSON, given its key.
        parse_json: A function that returns the value of a cell's JSON.
    """

    def __init__(self, read_recipe: Callable[[str], str], parse_json: Callable[[str], Any]) -> None:
        self._parse_json = parse_json
        self._read_data_recipe = lru_cache(_CACHE_SIZE)(lambda key: DataRecipe.model_validate_json(read_recipe(key)))
        self._read_prior_recipe = cache(lambda key: PriorRecipe.model_validate_json(read_recipe(key)))
        self._intern_graph = lru_cache(_CACHE_SIZE)(Graph)
        self._intern_tuple = lru_cache(_CACHE_SIZE)(tuple)
        self._interned_mappings: dict[str, dict[str, Any]] = {}

    def parse_record(
        self, key: str, labels: Labels | str, status: str, outcome: str | None, steps: Sequence[str]
    ) -> TrialRecord:
        """Return a trial's record, given its labels or their JSON, and the JSON of any outcome and of its steps."""
        fields: dict[str, Any] = self._parse_json(outcome or "{}")
        if fields:
            self._intern_outcome(fields)
        step_metrics = [self._parse_json(step) for step in steps]
        if isinstance(labels, str):
            labels = self._parse_labels(labels)
        return TrialRecord(key, labels, Outcome(status, steps=step_metrics, **fields))

    def parse_trial(self, key: str, labels: str, kind: str, task: str) -> Trial:
        """Return a trial of that kind, given the JSON of its labels and its task."""
        fields = self._parse_json(task)
        fields["key"] = key
        fields["labels"] = self._parse_labels(labels)
        fields["parameters"] = self._intern_mapping(fields["parameters"])
        fields["data"] = self._read_data_recipe(fields["data"])
        for name in ("prior", "expert"):
            if fields.get(name):
                fields[name] = self._read_prior_recipe(fields[name])
        return find_trial_class(kind).deserialise(fields)

    def _intern_outcome(self, fields: dict[str, Any]) -> None:
        """Replace the parsed fields of an outcome with shared objects."""
        if graph := fields.get("graph"):
            nodes = tuple(map(sys.intern, graph["nodes"]))
            edges = tuple(map(tuple, graph["edges"]))
            fields["graph"] = self._intern_graph(nodes, edges, kind=graph.get("kind"))
        fields["metrics"] = _intern_keys(fields["metrics"])
        fields["undefined"] = self._intern_mapping(fields["undefined"])
        fields["software"] = self._intern_mapping(fields["software"])
        if "scored" in fields:
            fields["scored"] = self._intern_tuple(tuple(fields["scored"]))
        reliability = tuple(map(tuple, fields.get("reliability", ())))
        fields["reliability"] = self._intern_tuple(reliability)

    def _parse_labels(self, text: str) -> Labels:
        fields = self._parse_json(text)
        fields["parameters"] = self._intern_mapping(fields["parameters"])
        return Labels(**fields)

    def _intern_mapping(self, values: Mapping[str, Any]) -> dict[str, Any]:
        text = repr(values)
        if text not in self._interned_mappings:
            if len(self._interned_mappings) >= _CACHE_SIZE:
                self._interned_mappings.clear()
            self._interned_mappings[text] = _intern_keys(values)
        return self._interned_mappings[text]


def _intern_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    return {sys.intern(name): value for name, value in values.items()}
