"""This module scores a predicted graph against the true one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import gadjid
import numpy as np

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.algorithms.arrow_weights import compute_arrow_weights
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag, is_cpdag, is_pdag
from causal_tasks.graphs.conversion import GraphLike, read_reference_graph
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Graph, Pair
from causal_tasks.graphs.reference import align_graphs

# This is the reason given for each metric that a partial truth leaves undefined.
PARTIAL_TRUTH_REASON = "the truth is partial"

_SKELETON_METRICS = ("skeleton_precision", "skeleton_recall", "skeleton_f1")
_HAMMING_METRICS = ("shd", "reversed_edges", "extra_edges", "missing_edges", "nhd", "bhd", "nhd_ratio")
_CPDAG_METRICS = ("cpdag_precision", "cpdag_recall", "cpdag_f1", "cpdag_shd")
_ADJUSTMENT_METRICS = ("sid", "parent_aid", "ancestor_aid", "oset_aid")
# A directed edge has these arrow weights, forwards and backwards, in one direction and in the other.
_OPPOSITE_ARROWS = {(1, 0), (0, 1)}
_GADJID_DIRECTED = 1
_GADJID_UNDIRECTED = 2
# A score reads the two graphs and their classes several times, and many trials in a row have the same truth.
_CACHED_GRAPHS = 6


@dataclass
class Scores:
    """`Scores` holds metrics by name in `values`, and the reason for each absent one in `undefined`. None is NaN."""

    values: dict[str, float] = field(default_factory=dict)
    undefined: dict[str, str] = field(default_factory=dict)

    def leave_out(self, names: Iterable[str], reason: str) -> None:
        """Record that these metrics are undefined, and why."""
        self.undefined.update(dict.fromkeys(names, reason))

    def add_ratio(self, name: str, part: float, whole: float, reason_if_empty: str) -> None:
        """Add the metric `part / whole`, or record that it is undefined if `whole` is 0."""
        if whole:
            self.values[name] = part / whole
        else:
            self.undefined[name] = reason_if_empty

    def add_overlap(self, prefix: str, predicted: Mapping[Any, float], true: Mapping[Any, float]) -> float:
        """Add the precision, recall and F1 of two weighted sets under a prefix, and return the weight they share."""
        shared = sum(min(weight, true.get(item, 0)) for item, weight in predicted.items())
        predicted_total = sum(predicted.values())
        true_total = sum(true.values())
        self.add_ratio(f"{prefix}precision", shared, predicted_total, "no edge that can be scored was predicted")
        self.add_ratio(f"{prefix}recall", shared, true_total, "the truth has no edges")
        self.values[f"{prefix}f1"] = 2 * shared / (predicted_total + true_total) if shared else 0.0
        return shared


def score(predicted: GraphLike, truth: GraphLike) -> Scores:
    """Compute every metric that a predicted graph and a true graph define.

    Args:
        predicted: The graph to score, in any form that `read_graph` takes.
        truth: The true graph, which may be partial or cyclic.

    Returns:
        An object with each metric in `values`, and the reason for each absent metric in `undefined`.

    Raises:
        InputError: If the two graphs have different nodes.

    Example:
        >>> truth = causal_tasks.Graph("xyz", [("x", "y"), ("y", "z")])
        >>> causal_tasks.score(causal_tasks.Graph("xyz", [("x", "y")]), truth).values["recall"]
        0.5
    """
    if not isinstance(predicted, Graph) or not isinstance(truth, Graph):
        predicted, truth = align_graphs(read_reference_graph(predicted), read_reference_graph(truth))
    if predicted.nodes != truth.nodes:
        differing = sorted(set(predicted.nodes).symmetric_difference(truth.nodes))
        raise InputError(f"Both graphs must have the same nodes, but only one has {quote_names(differing)}.")
    scores = Scores()
    _add_arrow_scores(scores, predicted, truth)
    if truth.is_partial:
        scores.leave_out(
            (*_SKELETON_METRICS, *_HAMMING_METRICS, *_CPDAG_METRICS, *_ADJUSTMENT_METRICS), PARTIAL_TRUTH_REASON
        )
        return scores
    _add_skeleton_and_hamming_scores(scores, predicted, truth)
    if any(edge.mark in (BIDIRECTED, PARTLY_DIRECTED, OPEN) for edge in truth.edges):
        scores.add_overlap("endpoint_", _collect_endpoints(predicted), _collect_endpoints(truth))
    for role, graph in (("the truth", truth), ("the prediction", predicted)):
        if not is_pdag(graph):
            reason = f"{role} has a cycle, or marks other than --> and ---"
            scores.leave_out((*_CPDAG_METRICS, *_ADJUSTMENT_METRICS), reason)
            return scores
    _add_cpdag_scores(scores, _find_class(predicted).cpdag, _find_class(truth).cpdag)
    _add_adjustment_distances(scores, predicted, truth)
    return scores


def compute_scorable_weights(predicted: Graph, truth: Graph) -> Mapping[Pair, float]:
    """Return the weights of the predicted arrows about which the truth says something."""
    weights = _describe_edges(predicted).weights
    if truth.forbidden is None:
        return weights
    settled_pairs = {*_describe_edges(truth).weights, *truth.forbidden}
    return {pair: weight for pair, weight in weights.items() if pair in settled_pairs}


def _add_arrow_scores(scores: Scores, predicted: Graph, truth: Graph) -> None:
    predicted_weights = compute_scorable_weights(predicted, truth)
    true_weights = _describe_edges(truth).weights
    shared = scores.add_overlap("", predicted_weights, true_weights)
    scores.values.update(
        true_positives=shared,
        false_positives=sum(predicted_weights.values()) - shared,
        false_negatives=sum(true_weights.values()) - shared,
        predicted_edges=len(predicted.edges),
        true_edges=len(truth.edges),
        undirected_edges=sum(edge.mark in (UNDIRECTED, OPEN) for edge in predicted.edges),
    )


def _add_skeleton_and_hamming_scores(scores: Scores, predicted: Graph, truth: Graph) -> None:
    """Add the skeleton's scores and the Hamming distances. The arrow scores must be there already."""
    predicted_pairs = _describe_edges(predicted).pair_states
    true_pairs = _describe_edges(truth).pair_states
    scores.add_overlap("skeleton_", dict.fromkeys(predicted_pairs, 1), dict.fromkeys(true_pairs, 1))
    reversed_edges = sum({state, true_pairs.get(pair)} == _OPPOSITE_ARROWS for pair, state in predicted_pairs.items())
    scores.values.update(
        shd=_count_differing_pairs(predicted_pairs, true_pairs),
        reversed_edges=reversed_edges,
        extra_edges=len(predicted_pairs.keys() - true_pairs.keys()),
        missing_edges=len(true_pairs.keys() - predicted_pairs.keys()),
    )
    wrong_arrows = scores.values["false_positives"] + scores.values["false_negatives"]
    all_arrows = wrong_arrows + 2 * scores.values["true_positives"]
    matrix_size = len(truth.nodes) ** 2
    scores.add_ratio("nhd", wrong_arrows, matrix_size, "the graphs have no nodes")
    scores.add_ratio("bhd", all_arrows, matrix_size, "the graphs have no nodes")
    scores.add_ratio("nhd_ratio", wrong_arrows, all_arrows, "neither graph has edges")


class _EquivalenceClass(NamedTuple):
    """This holds a PDAG's CPDAG, and whether the PDAG is itself a DAG or a valid CPDAG."""

    cpdag: Graph
    is_valid: bool


@lru_cache(maxsize=_CACHED_GRAPHS)
def _find_class(graph: Graph) -> _EquivalenceClass:
    if not graph.is_dag and is_cpdag(graph):
        return _EquivalenceClass(graph, is_valid=True)
    return _EquivalenceClass(compute_cpdag(graph), is_valid=graph.is_dag)


def _add_cpdag_scores(scores: Scores, predicted: Graph, truth: Graph) -> None:
    predicted_edges = _describe_edges(predicted)
    true_edges = _describe_edges(truth)
    scores.add_overlap("cpdag_", predicted_edges.weights, true_edges.weights)
    scores.values["cpdag_shd"] = _count_differing_pairs(predicted_edges.pair_states, true_edges.pair_states)


def _add_adjustment_distances(scores: Scores, predicted: Graph, truth: Graph) -> None:
    """Count the ordered pairs whose effect the prediction would get wrong (Henckel et al., 2024)."""
    for role, graph in (("the truth", truth), ("the prediction", predicted)):
        # gadjid takes any PDAG for a CPDAG, and then returns a meaningless number.
        if len(graph.nodes) < 2 or not _find_class(graph).is_valid:
            scores.leave_out(_ADJUSTMENT_METRICS, f"{role} is neither a DAG nor a valid CPDAG")
            return
    names = list(_ADJUSTMENT_METRICS)
    if not (predicted.is_dag and truth.is_dag):
        scores.leave_out(["sid"], "SID is defined between DAGs; parent_aid extends it to CPDAGs")
        names.remove("sid")
    true_matrix = _build_gadjid_matrix(truth)
    predicted_matrix = _build_gadjid_matrix(predicted)
    for name in names:
        compute_distance = getattr(gadjid, name)
        _, mistakes = compute_distance(true_matrix, predicted_matrix, edge_direction="from row to column")
        scores.values[name] = mistakes


def _collect_endpoints(graph: Graph) -> dict[tuple[str, str, str], float]:
    """Give weight 1 to (other node, node, mark at the node) for both ends of each edge.

    An undirected edge leaves its ends open, as circles do.
    """
    endpoints: dict[tuple[str, str, str], float] = {}
    for source, target, mark in graph.edges:
        symbols = OPEN if mark == UNDIRECTED else mark.replace("<", ">")
        endpoints[target, source, symbols[0]] = 1
        endpoints[source, target, symbols[2]] = 1
    return endpoints


class _Edges(NamedTuple):
    """This holds a graph's edges in the two forms that the scores compare.

    Attributes:
        weights: The weight of each arrow.
        pair_states: The arrow weights, forwards and backwards, of each adjacent pair in the order of its names.
    """

    weights: Mapping[Pair, float]
    pair_states: Mapping[Pair, tuple[float, float]]


@lru_cache(maxsize=_CACHED_GRAPHS)
def _describe_edges(graph: Graph) -> _Edges:
    weights = compute_arrow_weights(graph)
    pairs = {(a, b) if a < b else (b, a) for a, b, _ in graph.edges}
    return _Edges(weights, {(a, b): (weights.get((a, b), 0), weights.get((b, a), 0)) for a, b in pairs})


def _count_differing_pairs(first: Mapping[Pair, object], second: Mapping[Pair, object]) -> int:
    return sum(first.get(pair) != second.get(pair) for pair in first.keys() | second.keys())


def _build_gadjid_matrix(graph: Graph) -> np.ndarray:
    """Return the adjacency matrix in gadjid's codes, with sources as rows and targets as columns."""
    positions = {name: position for position, name in enumerate(graph.nodes)}
    matrix = np.zeros((len(positions), len(positions)), np.int8)
    for source, target, mark in graph.edges:
        matrix[positions[source], positions[target]] = _GADJID_DIRECTED if mark == DIRECTED else _GADJID_UNDIRECTED
    return matrix
