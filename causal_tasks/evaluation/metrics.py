"""Scores of a predicted graph against the truth."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gadjid
import numpy as np

from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.algorithms.arrow_weights import arrow_weights
from causal_tasks.graphs.algorithms.equivalence import cpdag, is_cpdag, is_pdag
from causal_tasks.graphs.conversion import GraphLike, reference_of
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph, Pair
from causal_tasks.graphs.reference import on_common_nodes

PARTIAL = "the truth is partial"

_SKELETON = ("skeleton_precision", "skeleton_recall", "skeleton_f1")
_DISTANCES = ("shd", "reversed_edges", "extra_edges", "missing_edges", "nhd", "bhd", "nhd_ratio")
_CPDAG = ("cpdag_precision", "cpdag_recall", "cpdag_f1", "cpdag_shd")
_ADJUSTMENT = ("parent_aid", "ancestor_aid", "oset_aid")
# How much of a directed edge a mark counts as, forwards and backwards.


@dataclass
class Scores:
    """Metrics by name, and the reason for each one that is absent. None is ever NaN."""

    values: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        self.undefined.update(dict.fromkeys(names, reason))

    def add_ratio(self, name: str, part: float, whole: float, reason_if_empty: str) -> None:
        if whole:
            self.values[name] = part / whole
        else:
            self.undefined[name] = reason_if_empty

    def add_overlap(self, prefix: str, predicted: Mapping[Any, float], true: Mapping[Any, float]) -> float:
        """Add precision, recall and F1 of two weighted sets, and return the weight they share."""
        shared = sum(min(weight, true.get(item, 0)) for item, weight in predicted.items())
        claimed, actual = sum(predicted.values()), sum(true.values())
        self.add_ratio(f"{prefix}precision", shared, claimed, "no edge that can be scored was predicted")
        self.add_ratio(f"{prefix}recall", shared, actual, "the truth has no edges")
        self.values[f"{prefix}f1"] = 2 * shared / (claimed + actual) if shared else 0.0
        return shared


def score(predicted: GraphLike, truth: GraphLike) -> Scores:
    """Every metric that these two graphs define.

    Args:
        predicted: The graph to judge, in any form that `read_graph` takes.
        truth: It may be partial or cyclic.

    Returns:
        `values` by metric, and in `undefined` the reason for each that is absent.

    Raises:
        InputError: If their nodes differ.

    Example:
        >>> truth = causal_tasks.Graph("xyz", [("x", "y"), ("y", "z")])
        >>> causal_tasks.score(causal_tasks.Graph("xyz", [("x", "y")]), truth).values["recall"]
        0.5
    """
    if not isinstance(predicted, Graph) or not isinstance(truth, Graph):
        predicted, truth = on_common_nodes(reference_of(predicted), reference_of(truth))
    if predicted.nodes != truth.nodes:
        differing = sorted(set(predicted.nodes).symmetric_difference(truth.nodes))
        raise InputError(f"Both graphs must have the same nodes, but only one has {quoted(differing)}.")
    scores = Scores()
    claimed, actual = scorable_weights(predicted, truth), arrow_weights(truth)
    shared = scores.add_overlap("", claimed, actual)
    scores.values.update(
        true_positives=shared,
        false_positives=sum(claimed.values()) - shared,
        false_negatives=sum(actual.values()) - shared,
        predicted_edges=len(predicted.edges),
        true_edges=len(truth.edges),
        undirected_edges=sum(edge.mark in (UNDIRECTED, OPEN) for edge in predicted.edges),
    )
    if truth.is_partial:
        scores.leave_out((*_SKELETON, *_DISTANCES, *_CPDAG, "sid", *_ADJUSTMENT), PARTIAL)
        return scores
    _add_distances(scores, predicted, truth)
    if any(edge.mark in (BIDIRECTED, PARTLY_DIRECTED, OPEN) for edge in truth.edges):
        scores.add_overlap("endpoint_", _endpoints(predicted), _endpoints(truth))
    unfit = [role for role, graph in (("the truth", truth), ("the prediction", predicted)) if not is_pdag(graph)]
    if unfit:
        scores.leave_out((*_CPDAG, "sid", *_ADJUSTMENT), f"{unfit[0]} has a cycle, or marks other than --> and ---")
    else:
        predicted_class, true_class = cpdag(predicted), cpdag(truth)
        scores.add_overlap("cpdag_", arrow_weights(predicted_class), arrow_weights(true_class))
        scores.values["cpdag_shd"] = _differing_pairs(_pair_states(predicted_class), _pair_states(true_class))
        _add_adjustment_distances(scores, predicted, truth)
    return scores


def scorable_weights(predicted: Graph, truth: Graph) -> dict[Pair, float]:
    """The predicted arrows about which the truth says something."""
    weights = arrow_weights(predicted)
    if truth.forbidden is None:
        return weights
    known = {*arrow_weights(truth), *truth.forbidden}
    return {pair: weight for pair, weight in weights.items() if pair in known}


def _endpoints(graph: Graph) -> dict[tuple[str, str, str], float]:
    """The mark at the second node of each edge, both ways. An undirected edge leaves its ends open, as circles do."""
    ends = ((a, b, (OPEN if mark == UNDIRECTED else mark).replace("<", ">")) for a, b, mark in graph.edges)
    return {end: 1 for a, b, mark in ends for end in ((b, a, mark[0]), (a, b, mark[2]))}


def _pair_states(graph: Graph) -> dict[Pair, tuple[float, float]]:
    """For each adjacent pair in name order, its arrow weight forwards and backwards."""
    weights = arrow_weights(graph)
    pairs = {(min(edge[:2]), max(edge[:2])) for edge in graph.edges}
    return {(a, b): (weights.get((a, b), 0), weights.get((b, a), 0)) for a, b in pairs}


def _differing_pairs(first: Mapping[Pair, object], second: Mapping[Pair, object]) -> int:
    return sum(first.get(pair) != second.get(pair) for pair in first.keys() | second.keys())


def _add_distances(scores: Scores, predicted: Graph, truth: Graph) -> None:
    claimed, actual = _pair_states(predicted), _pair_states(truth)
    scores.add_overlap("skeleton_", dict.fromkeys(claimed, 1), dict.fromkeys(actual, 1))
    wrong = scores.values["false_positives"] + scores.values["false_negatives"]
    stated = wrong + 2 * scores.values["true_positives"]
    scores.values.update(
        shd=_differing_pairs(claimed, actual),
        reversed_edges=sum({state, actual.get(pair)} == {(1, 0), (0, 1)} for pair, state in claimed.items()),
        extra_edges=len(claimed.keys() - actual.keys()),
        missing_edges=len(actual.keys() - claimed.keys()),
    )
    scores.add_ratio("nhd", wrong, len(truth.nodes) ** 2, "the graphs have no nodes")
    scores.add_ratio("bhd", stated, len(truth.nodes) ** 2, "the graphs have no nodes")
    scores.add_ratio("nhd_ratio", wrong, stated, "neither graph has edges")


def _add_adjustment_distances(scores: Scores, predicted: Graph, truth: Graph) -> None:
    """Counts of ordered pairs whose effect the prediction would get wrong (Henckel et al., 2024)."""
    for role, graph in (("the truth", truth), ("the prediction", predicted)):
        # gadjid takes any PDAG for a CPDAG, and then returns a meaningless number.
        if len(graph.nodes) < 2 or not (graph.is_dag or is_cpdag(graph)):
            scores.leave_out(("sid", *_ADJUSTMENT), f"{role} is neither a DAG nor a valid CPDAG")
            return
    has_sid = predicted.is_dag and truth.is_dag
    if not has_sid:
        scores.leave_out(["sid"], "SID is defined between DAGs; parent_aid extends it to CPDAGs")
    matrices = _gadjid_matrix(truth), _gadjid_matrix(predicted)
    for name in ("sid", *_ADJUSTMENT) if has_sid else _ADJUSTMENT:
        _, scores.values[name] = getattr(gadjid, name)(*matrices, edge_direction="from row to column")


def _gadjid_matrix(graph: Graph) -> np.ndarray:
    position = {name: i for i, name in enumerate(graph.nodes)}
    matrix = np.zeros((len(position), len(position)), np.int8)
    for source, target, mark in graph.edges:
        matrix[position[source], position[target]] = 1 if mark == DIRECTED else 2
    return matrix
