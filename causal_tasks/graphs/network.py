"""This module holds a Bayesian network's parameters, for discrete nodes and Gaussian ones that may depend on them."""

import math
from typing import Self

from pydantic import model_validator

from causal_tasks.graphs.graph import Graph
from causal_tasks.parameters import Parameters

# Published tables are rounded, so their rows may not sum to exactly 1.
_SUM_TOLERANCE = 0.02


class Regression(Parameters):
    """A `Regression` makes a node linear in its continuous parents, plus Gaussian noise of standard deviation `sd`."""

    intercept: float
    coefficients: dict[str, float]
    sd: float


class Node(Parameters):
    """A `Node` holds one distribution for each combination of the levels of its discrete parents.

    In the order of the combinations, the last parent varies fastest.

    Attributes:
        given: The discrete parents.
        levels: The values of a discrete node. A Gaussian node has none.
        probabilities: The table of a discrete node, with a row for each combination and a column for each level.
        regressions: The regression of a Gaussian node for each combination.
    """

    given: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    probabilities: tuple[tuple[float, ...], ...] = ()
    regressions: tuple[Regression, ...] = ()

    @property
    def continuous_parents(self) -> list[str]:
        """The continuous parents are the nodes that have a coefficient in any regression, sorted by name."""
        return sorted({parent for regression in self.regressions for parent in regression.coefficients})


class Network(Parameters):
    """A `Network` holds the conditional distribution of each node of a DAG."""

    nodes: dict[str, Node]

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        # This raises an error if there is a cycle or an unknown parent.
        self.to_graph().causal_order()
        for name, node in self.nodes.items():
            self._check_node(name, node)
        return self

    def _check_node(self, name: str, node: Node) -> None:
        if not all(self.nodes[parent].levels for parent in node.given):
            raise ValueError(f"{name!r} is given by a node that is not discrete")
        if any(self.nodes[parent].levels for parent in node.continuous_parents):
            raise ValueError(f"{name!r} has a coefficient for a discrete node")
        if len(set(node.levels)) < len(node.levels):
            raise ValueError(f"{name!r} has a level twice")
        combination_count = math.prod(len(self.nodes[parent].levels) for parent in node.given)
        if len(node.probabilities or node.regressions) != combination_count:
            raise ValueError(
                f"{name!r} needs {combination_count} distributions, one for each combination of its parents"
            )
        for row in node.probabilities:
            if len(row) != len(node.levels) or min(row) < 0 or abs(sum(row) - 1) > _SUM_TOLERANCE:
                raise ValueError(f"{name!r} needs {len(node.levels)} probabilities that sum to 1, got {list(row)}")
        if any(regression.sd < 0 for regression in node.regressions):
            raise ValueError(f"{name!r} has a negative sd")

    def to_graph(self) -> Graph:
        """Return the network's DAG."""
        edges = []
        for name, node in self.nodes.items():
            edges += [(parent, name) for parent in (*node.given, *node.continuous_parents)]
        return Graph(self.nodes, edges)
