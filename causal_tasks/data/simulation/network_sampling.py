"""Ancestral sampling from a Bayesian network."""

from collections.abc import Mapping

import numpy as np

from causal_tasks.data.simulation.experiments import set_values
from causal_tasks.graphs.network import Network
from causal_tasks.randomness import stream


def sample_columns(
    network: Network, rows: int, seed: int, is_set: Mapping[str, np.ndarray] | None = None
) -> dict[str, np.ndarray]:
    """A column per node. A discrete one holds positions in its levels, which are equally likely where it `is_set`."""
    columns: dict[str, np.ndarray] = {}
    for name in network.graph().causal_order():
        node, rng = network.nodes[name], stream(seed, "noise", name)
        case = np.zeros(rows, int)
        for parent in node.given:
            case = case * len(network.nodes[parent].levels) + columns[parent]
        if node.levels:
            cumulative = np.cumsum(node.probabilities, axis=1)
            cumulative /= cumulative[:, -1:]
            columns[name] = (rng.random(rows)[:, None] >= cumulative[case]).sum(axis=1)
        else:
            intercepts, sds = np.array([(each.intercept, each.sd) for each in node.regressions]).T
            columns[name] = intercepts[case] + sds[case] * rng.normal(size=rows)
            for parent in node.continuous_parents:
                slopes = np.array([each.coefficients.get(parent, 0.0) for each in node.regressions])
                columns[name] += slopes[case] * columns[parent]
        if is_set and name in is_set:
            levels = stream(seed, "set levels", name).integers(len(node.levels) or 1, size=rows)
            columns[name] = np.where(
                is_set[name], levels if node.levels else set_values(columns[name], seed, name), columns[name]
            )
    return columns
