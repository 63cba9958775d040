"""This module draws rows from a Bayesian network by ancestral sampling."""

from collections.abc import Mapping

import numpy as np

from causal_tasks.data.simulation.experiments import draw_intervention_values
from causal_tasks.graphs.network import Network, Node
from causal_tasks.randomness import derive_rng


def sample_network(network: Network, rows: int, seed: int, is_set: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return a column for each node. That of a discrete node holds positions in its levels.

    Args:
        network: The network with its parameters.
        rows: The number of rows to draw.
        seed: The seed of all draws.
        is_set: For each target of an experiment, a mask of the rows in which it is set. There, the levels of a
            discrete node are equally likely.
    """
    columns: dict[str, np.ndarray] = {}
    for name in network.to_graph().causal_order():
        node = network.nodes[name]
        rng = derive_rng(seed, "noise", name)
        # A configuration numbers a combination of the discrete parents' levels.
        configurations = np.zeros(rows, int)
        for parent in node.given:
            configurations = configurations * len(network.nodes[parent].levels) + columns[parent]
        if node.levels:
            column = _sample_discrete(node, configurations, rng)
        else:
            column = _sample_gaussian(node, configurations, columns, rng)
        if name in is_set:
            if node.levels:
                set_values = derive_rng(seed, "set levels", name).integers(len(node.levels), size=rows)
            else:
                set_values = draw_intervention_values(column, seed, name)
            column = np.where(is_set[name], set_values, column)
        columns[name] = column
    return columns


def _sample_discrete(node: Node, configurations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    cumulative = np.cumsum(node.probabilities, axis=1)
    cumulative /= cumulative[:, -1:]
    uniform = rng.random(len(configurations))
    return np.asarray((uniform[:, None] >= cumulative[configurations]).sum(axis=1))


def _sample_gaussian(
    node: Node, configurations: np.ndarray, columns: Mapping[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    intercepts, sds = np.array([(regression.intercept, regression.sd) for regression in node.regressions]).T
    column = intercepts[configurations] + sds[configurations] * rng.normal(size=len(configurations))
    for parent in node.continuous_parents:
        slopes = np.array([regression.coefficients.get(parent, 0.0) for regression in node.regressions])
        column += slopes[configurations] * columns[parent]
    return np.asarray(column)
