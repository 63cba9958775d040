"""This module turns a matrix of edge probabilities into a graph. Rows are causes, and columns are effects."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import networkx as nx
import numpy as np

from causal_tasks.graphs.graph import UNDIRECTED, Graph, Pair
from causal_tasks.priors.constraints import Constraints

# A result lists a smaller probability only for an edge of its graph.
MIN_LISTED_PROBABILITY = 1e-3
# A probability that rounding has put this far below the threshold still reaches it.
_THRESHOLD_TOLERANCE = 1e-5


class PairMatrix(Mapping[Pair, float]):
    """A `PairMatrix` reads a square matrix by the names of its rows and columns, without an object for each entry."""

    def __init__(self, names: Sequence[str], matrix: np.ndarray) -> None:
        self.matrix = matrix
        self._positions = {name: position for position, name in enumerate(names)}

    def __getitem__(self, pair: Pair) -> float:
        return float(self.matrix[self._positions[pair[0]], self._positions[pair[1]]])

    def __iter__(self) -> Iterator[Pair]:
        return product(self._positions, self._positions)

    def __len__(self) -> int:
        return self.matrix.size


def build_likeliest_graph(
    names: Sequence[str],
    probabilities: np.ndarray,
    constraints: Constraints,
    threshold: float,
    feedback: np.ndarray | None = None,
) -> Graph:
    """Return the arrows of `choose_arrows` as a graph over these names."""
    arrows = choose_arrows(probabilities, constraints, threshold, feedback).edges
    return Graph(names, [(names[cause], names[effect]) for cause, effect in arrows])


def choose_arrows(
    probabilities: np.ndarray, constraints: Constraints, threshold: float, feedback: np.ndarray | None = None
) -> nx.DiGraph:
    """Join each pair that reaches `threshold`, in its likelier direction that closes no cycle.

    Required edges are added first, and the others follow from the likeliest down.

    Args:
        probabilities: The probability of each edge, with causes in rows and effects in columns.
        constraints: The required and the forbidden edges.
        threshold: The smallest sum of the probabilities of a pair's two directions that joins the pair.
        feedback: A mask of the edges that may close a cycle. If it holds both directions of a pair, each of them
            must reach `threshold` by itself, and both may be chosen.

    Returns:
        A graph whose nodes are the column numbers.
    """
    if feedback is None:
        feedback = np.zeros(probabilities.shape, bool)
    is_two_way = feedback & feedback.T
    pair_probabilities = np.where(is_two_way, probabilities, probabilities + probabilities.T)
    is_likely = (pair_probabilities >= threshold - _THRESHOLD_TOLERANCE) & (probabilities > 0)
    is_candidate = (is_likely & ~constraints.forbidden) | constraints.required
    priorities = (probabilities + constraints.required)[is_candidate]
    candidates = np.argwhere(is_candidate)[np.argsort(-priorities, kind="stable")]

    graph = nx.empty_graph(len(probabilities), nx.DiGraph)
    for cause, effect in candidates.tolist():
        if is_two_way[cause, effect]:
            is_blocked = False
        elif feedback[cause, effect]:
            is_blocked = graph.has_edge(effect, cause)
        else:
            is_blocked = nx.has_path(graph, effect, cause)
        if not is_blocked:
            graph.add_edge(cause, effect)
    return graph


def list_edge_probabilities(names: Sequence[str], probabilities: np.ndarray, graph: Graph) -> dict[Pair, float]:
    """Return, by (cause, effect), the probabilities of the graph's edges and all others that are not negligible."""
    listed = {
        (names[cause], names[effect]): float(probabilities[cause, effect])
        for cause, effect in np.argwhere(probabilities >= MIN_LISTED_PROBABILITY).tolist()
    }
    by_name = PairMatrix(names, probabilities)
    for pair in sorted(find_directions(graph)):
        listed[pair] = by_name[pair]
    return listed


def find_directions(graph: Graph) -> set[Pair]:
    """Return the (source, target) of each edge, and also the reverse of each undirected edge."""
    reversals = {(target, source) for source, target, mark in graph.edges if mark == UNDIRECTED}
    return {edge[:2] for edge in graph.edges} | reversals
