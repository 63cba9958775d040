"""This module says how two outcomes of one trial differ in their results."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from causal_tasks.graphs.graph import Graph
from causal_tasks.records import Outcome

_WORK_METRICS = (
    "shared_work",
    "llm_cache_hits",
    "peak_memory_gb",
    "program_memory_gb",
    "families_trained",
    "families_reused",
)
_MAX_EDGES_NAMED = 3


def list_differences(first: Outcome, second: Outcome) -> list[str]:
    """Return a sentence for each way in which the results of two outcomes differ, in any digit.

    How the work was done is no difference: times, memory, shared work, cache hits, software, notes and the wording of
    an error. Neither is a metric that only one of the two was asked for.

    Args:
        first: An outcome, whose values the sentences give first.
        second: Another outcome of the same trial.

    Returns:
        The sentences, or an empty list if the results are the same.
    """
    if first.status != second.status:
        return [f"The status is {first.status} in one and {second.status} in the other."]
    if first.status != "ok":
        return []
    has_same_scores = set(first.scored) == set(second.scored)
    differences = _compare_graphs(first.graph, second.graph)
    differences += _compare_probabilities(first, second)
    differences += _compare_metrics(first.metrics, second.metrics, needs_all=has_same_scores)
    differences += _compare_steps(first.steps, second.steps)
    if not _is_same(first.disagreements, second.disagreements):
        differences.append("The disagreements between the prior and the data differ.")
    # Early releases stored no evidence.
    if first.evidence and second.evidence and not _is_same(first.evidence, second.evidence):
        differences.append("The evidence for the edges differs.")
    return differences


def is_about_the_work(metric: str) -> bool:
    """Return whether a metric tells how the work was done, so that it may change while the result does not."""
    return metric in _WORK_METRICS or metric.endswith("seconds")


def _compare_graphs(first: Graph | None, second: Graph | None) -> list[str]:
    if first == second:
        return []
    if first is None or second is None:
        return ["Only one has a graph."]
    if first.nodes != second.nodes:
        return ["The graphs have different nodes."]
    edges = sorted(set(first.edges) ^ set(second.edges))
    names = [f"{edge.source} {edge.mark} {edge.target}" for edge in edges]
    if len(names) > _MAX_EDGES_NAMED + 1:
        names[_MAX_EDGES_NAMED:] = [f"and {len(names) - _MAX_EDGES_NAMED} more"]
    return [f"Only one of the graphs has {', '.join(names)}."]


def _compare_probabilities(first: Outcome, second: Outcome) -> list[str]:
    ones = first.index_probabilities()
    others = second.index_probabilities()
    if ones == others:
        return []
    if ones is None or others is None:
        return ["Only one has edge probabilities."]
    cause, effect = min(pair for pair in ones.keys() | others.keys() if ones.get(pair) != others.get(pair))
    values = _format_values(ones.get((cause, effect)), others.get((cause, effect)))
    return [f"The edge probabilities differ: that of {cause} --> {effect} is {values}."]


def _compare_metrics(first: Mapping[str, float], second: Mapping[str, float], needs_all: bool) -> list[str]:
    """Return a sentence for each metric that differs. With `needs_all`, one that either side lacks differs too."""
    names = first.keys() | second.keys() if needs_all else first.keys() & second.keys()
    return [
        f"The metric {name} is {_format_values(first.get(name), second.get(name))}."
        for name in sorted(names)
        if not is_about_the_work(name) and not _is_same_number(first.get(name), second.get(name))
    ]


def _compare_steps(first: Sequence[Mapping[str, float]], second: Sequence[Mapping[str, float]]) -> list[str]:
    if len(first) != len(second):
        return [f"The number of steps is {_format_values(len(first), len(second))}."]
    for number, (one, other) in enumerate(zip(first, second, strict=True)):
        if _compare_metrics(one, other, needs_all=False):
            return [f"The steps differ, first at step {number}."]
    return []


def _is_same_number(first: float | None, second: float | None) -> bool:
    are_both_nan = first != first and second != second
    return first == second or are_both_nan


def _is_same(first: Sequence[Sequence[Any]], second: Sequence[Sequence[Any]]) -> bool:
    """Compare rows as the ledger stores them, since a stored outcome has lists where a new one has tuples."""
    return json.dumps(first) == json.dumps(second)


def _format_values(first: float | None, second: float | None) -> str:
    one, other = ("missing" if value is None else str(value) for value in (first, second))
    return f"{one} in one and {other} in the other"
