"""From a matrix of edge probabilities, with causes in rows, to a graph."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import networkx as nx
import numpy as np

from causal_tasks.graphs.graph import UNDIRECTED, Graph, Pair
from causal_tasks.priors.constraints import Constraints

LEAST_LISTED = 1e-3


class PairMatrix(Mapping[Pair, float]):
    """A matrix by the names of its rows and columns, without an object for each of its entries."""

    def __init__(self, names: Sequence[str], matrix: np.ndarray) -> None:
        self.matrix, self._position = matrix, {name: at for at, name in enumerate(names)}

    def __getitem__(self, pair: Pair) -> float:
        return float(self.matrix[self._position[pair[0]], self._position[pair[1]]])

    def __iter__(self) -> Iterator[Pair]:
        return product(self._position, self._position)

    def __len__(self) -> int:
        return self.matrix.size


def likeliest_graph(
    names: Sequence[str],
    chances: np.ndarray,
    constraints: Constraints,
    threshold: float,
    feedback: np.ndarray | None = None,
) -> Graph:
    """Return the arrows of `choose_arrows` as a graph over these names."""
    arrows = choose_arrows(chances, constraints, threshold, feedback).edges
    return Graph(names, [(names[a], names[b]) for a, b in arrows])


def choose_arrows(
    chances: np.ndarray, constraints: Constraints, threshold: float, feedback: np.ndarray | None = None
) -> nx.DiGraph:
    """Join each pair that reaches `threshold`, in its likelier direction that closes no cycle, the surest first.

    The edges in `feedback` may close one. Where a pair has both there, each must reach `threshold` by itself.
    """
    graph = nx.empty_graph(len(chances), nx.DiGraph)
    feedback = np.zeros(chances.shape, bool) if feedback is None else feedback
    two_way = feedback & feedback.T
    joined = np.where(two_way, chances, chances + chances.T)
    possible = ((joined >= threshold - 1e-5) & (chances > 0) & ~constraints.forbidden) | constraints.required
    for a, b in np.argwhere(possible)[np.argsort(-(chances + constraints.required)[possible], kind="stable")].tolist():
        if two_way[a, b] or not (graph.has_edge(b, a) if feedback[a, b] else nx.has_path(graph, b, a)):
            graph.add_edge(a, b)
    return graph


def listed_probabilities(names: Sequence[str], chances: np.ndarray, graph: Graph) -> dict[Pair, float]:
    """Those of the graph's edges, and all others that are worth listing."""
    every = PairMatrix(names, chances)
    listed = {(names[a], names[b]): float(chances[a, b]) for a, b in np.argwhere(chances >= LEAST_LISTED).tolist()}
    return listed | {pair: every[pair] for pair in sorted(find_directions(graph))}


def find_directions(graph: Graph) -> set[Pair]:
    """Return each arrow, and both directions of each edge that has none."""
    reversals = {(b, a) for a, b, mark in graph.edges if mark == UNDIRECTED}
    return {edge[:2] for edge in graph.edges} | reversals
