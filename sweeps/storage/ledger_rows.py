"""Trials and outcomes as the ledger's JSON, and back."""

import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from operator import attrgetter
from typing import Any

from causal_tasks.graphs.graph import Graph
from causal_tasks.records import Labels, Outcome, TrialRecord
from sweeps.spec.recipes import DataRecipe, PriorRecipe, Recipe
from sweeps.tasks.registry import find_kind
from sweeps.tasks.trial import Trial

_KEPT_ELSEWHERE = ("status", "steps", "files", "transcript", "time_limit")
_RECENT = 20_000
_RECIPES_BY_KEY = json.JSONEncoder(default=attrgetter("key"))


def recipes_of(trial: Trial) -> Iterator[Recipe]:
    return (value for value in trial.stored().values() if isinstance(value, Recipe))


def task_json(trial: Trial) -> str:
    return _RECIPES_BY_KEY.encode(trial.stored())


def outcome_json(outcome: Outcome) -> str:
    stored = {name: value for name, value in vars(outcome).items() if name not in _KEPT_ELSEWHERE}
    return json.dumps({**stored, "graph": outcome.graph and _describe_graph(outcome.graph)})


def _describe_graph(graph: Graph) -> dict[str, Any]:
    kind = {"kind": graph.declared_kind} if graph.declared_kind else {}
    return {"nodes": graph.nodes, "edges": graph.edges, **kind}


class RowReader:
    """What many rows repeat is held once, or 100,000 records would take a gigabyte.

    Args:
        recipe: Gives a recipe's JSON by its key.
        parse: Gives the value of a cell's JSON.
    """

    def __init__(self, recipe: Callable[[str], str], parse: Callable[[str], Any]) -> None:
        self._parse = parse
        self._data = lru_cache(_RECENT)(lambda key: DataRecipe.model_validate_json(recipe(key)))
        self.prior = cache(lambda key: PriorRecipe.model_validate_json(recipe(key)))
        self._graph, self._tuple = lru_cache(_RECENT)(Graph), lru_cache(_RECENT)(tuple)
        self._seen: dict[str, Any] = {}

    def record(self, key: str, labels: str, status: str, outcome: str | None, steps: Sequence[str]) -> TrialRecord:
        stored: dict[str, Any] = self._parse(outcome or "{}")
        if graph := stored.get("graph"):
            nodes = tuple(map(sys.intern, graph["nodes"]))
            stored["graph"] = self._graph(nodes, tuple(map(tuple, graph["edges"])), kind=graph.get("kind"))
        if stored:
            stored["metrics"] = {sys.intern(name): value for name, value in stored["metrics"].items()}
            stored |= {name: self._shared(stored[name]) for name in ("undefined", "software")}
            stored |= {"scored": self._tuple(tuple(stored["scored"]))} if "scored" in stored else {}
            stored["reliability"] = self._tuple(tuple(map(tuple, stored.get("reliability", ()))))
        return TrialRecord(key, self._labels(labels), Outcome(status, steps=list(map(self._parse, steps)), **stored))

    def trial(self, key: str, labels: str, kind: str, task_text: str) -> Trial:
        task = self._parse(task_text)
        task["data"], task["prior"] = self._data(task["data"]), task.get("prior") and self.prior(task["prior"])
        task |= {"expert": self.prior(task["expert"])} if "expert" in task else {}
        known = {"key": key, "labels": self._labels(labels), "parameters": self._shared(task["parameters"])}
        return find_kind(kind).from_stored(task | known)

    def _labels(self, text: str) -> Labels:
        found = self._parse(text)
        return Labels(**found | {"parameters": self._shared(found["parameters"])})

    def _shared(self, values: Mapping[str, Any]) -> Any:
        if (text := repr(values)) not in self._seen:
            if len(self._seen) >= _RECENT:
                self._seen.clear()
            self._seen[text] = {sys.intern(name): value for name, value in values.items()}
        return self._seen[text]
