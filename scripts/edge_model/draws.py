"""This module holds the random draws that the simulators share: weighted choices, masks, classes, names and DAGs."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from causal_tasks import Graph

Rng = np.random.Generator
Option = TypeVar("Option")


def choose(rng: Rng, weights: dict[Option, float]) -> Option:
    """Draw one key of a dictionary, with a probability in proportion to its value."""
    probabilities = np.array(list(weights.values())) / sum(weights.values())
    return list(weights)[rng.choice(len(weights), p=probabilities)]


def draw_subset(rng: Rng, probabilities: dict[str, float]) -> set[str]:
    """Return the keys of a dictionary that are drawn, each with its own probability."""
    return {name for name, probability in probabilities.items() if rng.random() < probability}


def draw_mask(rng: Rng, shape: int | tuple[int, ...], min_share: float, max_share: float) -> np.ndarray:
    """Draw a boolean array whose expected share of true entries is itself drawn from a range."""
    return rng.random(shape) < rng.uniform(min_share, max_share)


def draw_or_zero(rng: Rng, low: float, high: float, probability: float) -> float:
    """Draw a number from a range with this probability, and otherwise return 0."""
    value = rng.uniform(low, high)
    return value if rng.random() < probability else 0.0


def cut_into_classes(rng: Rng, column: np.ndarray, classes: int) -> np.ndarray:
    """Return the class of each value, numbered from 0, after cutting at random quantiles that are roughly even."""
    shares = rng.dirichlet(np.full(classes, 6))
    cuts = np.quantile(column, np.cumsum(shares)[:-1])
    return np.unique(np.digitize(column, cuts), return_inverse=True)[1]


def draw_names(rng: Rng, nodes: int) -> list[str]:
    """Draw names that say nothing of the causal order."""
    return [f"v{number}" for number in rng.choice(10**6, nodes, replace=False)]


def build_graph(names: list[str], edges: np.ndarray) -> Graph:
    """Return the graph of an adjacency matrix that has causes in rows."""
    return Graph(names, [(names[cause], names[effect]) for cause, effect in np.argwhere(edges)])


def build_adjacency(graph: Graph, names: Sequence[str]) -> np.ndarray:
    """Return the adjacency matrix of a graph's arrows, in the order of these names and with causes in rows."""
    arrows = set(graph.arrows)
    return np.array([[(cause, effect) in arrows for effect in names] for cause in names])


def draw_dag(rng: Rng, nodes: int, kind: str) -> np.ndarray:
    """Draw an upper triangular adjacency matrix for a kind of simulation.

    Its edges are spread uniformly, gather at hubs, join near neighbours in the order, or form a tree.
    """
    dense_weight = {"many faults": 0.14, "loose reference": 0.25}.get(kind, 0.05)
    edges_per_node = choose(rng, {rng.uniform(0.8, 2.2): 0.86, rng.uniform(2.2, 3.8): dense_weight, 0.3: 0.03})
    if kind == "sparse":
        uniforms = rng.random((nodes, nodes))
        mean_degree = max(rng.uniform(-0.8, 1.4), 0)
        return np.triu(uniforms < mean_degree / nodes, 1)

    earlier, later = np.triu_indices(nodes, 1)
    max_edges = round(len(earlier) * rng.uniform(0.5, 0.8))
    is_empty = rng.random() <= 0.015
    edge_count = 0 if is_empty else min(round(edges_per_node * nodes), max_edges)
    shape = choose(rng, {"uniform": 5, "hubs": 2.5, "near": 1.5, "tree": 1})
    if shape == "tree":
        return _draw_tree(rng, nodes)

    weights_by_shape = {
        "uniform": np.ones(len(earlier)),
        "hubs": rng.lognormal(size=nodes)[earlier] * rng.lognormal(0, 0.7, nodes)[later],
        "near": 1.0 / (later - earlier) ** 1.5,
    }
    weights = weights_by_shape[shape]
    chosen = rng.choice(len(earlier), edge_count, replace=False, p=weights / weights.sum())
    edges = np.zeros((nodes, nodes), bool)
    edges[earlier[chosen], later[chosen]] = True
    return edges


def _draw_tree(rng: Rng, nodes: int) -> np.ndarray:
    """Draw a tree whose edges all point away from its root, or all towards it."""
    edges = np.zeros((nodes, nodes), bool)
    for node in range(1, nodes):
        parent = max(node - rng.geometric(0.4), 0)
        edges[parent, node] = True
    if rng.random() < 0.5:
        return edges[::-1, ::-1].T.copy()
    return edges
