"""This module draws random DAGs with an exact number of edges."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import derive_rng

# In a scale-free graph, this is added to each degree, so that a node without edges can still be chosen.
_DEGREE_OFFSET = 0.1


class RandomDag(Parameters):
    """A random DAG has a random causal order, and `edges` of its pairs chosen uniformly. Names do not show the order.

    That is the Erdős-Rényi model G(n, m), so `kind: erdos_renyi` is another name for the default, `uniform`.
    With `kind: scale_free`, each node in turn joins earlier ones in proportion to their degrees.
    """

    nodes: int = Field(ge=2, le=2000)
    edges: int = Field(default=-1, ge=0, description="or give `degree`")
    degree: float | None = Field(default=None, ge=0, exclude=True, description="the mean number of edges at a node")
    kind: Literal["uniform", "erdos_renyi", "scale_free"] = Field(
        default="uniform", exclude_if=lambda kind: kind == "uniform"
    )
    feedback: float | None = Field(default=None, ge=0, le=1, description="the share of edges that also run backwards")

    @field_validator("kind")
    @classmethod
    def _resolve_kind(cls, kind: str) -> str:
        """Give the same graphs the same key, by whichever name they were asked for."""
        return "uniform" if kind == "erdos_renyi" else kind

    @model_validator(mode="after")
    def _resolve_edge_count(self) -> Self:
        has_edges = self.edges >= 0
        has_degree = self.degree is not None
        if has_edges == has_degree:
            raise ValueError("give either 'edges' or 'degree'")
        if self.degree is not None:
            object.__setattr__(self, "edges", round(self.degree * self.nodes / 2))
            # A model that holds this one validates it again, and must not find both settings.
            object.__setattr__(self, "degree", None)
        max_edges = self.nodes * (self.nodes - 1) // 2
        if self.edges > max_edges:
            raise ValueError(f"a DAG of {self.nodes} nodes has at most {max_edges} edges, got {self.edges}")
        return self

    def draw(self, seed: int) -> Graph:
        """Draw the graph. Under one seed, a uniform graph with more edges contains the one with fewer."""
        digits = len(str(self.nodes))
        names = [f"x{number:0{digits}}" for number in range(1, self.nodes + 1)]
        draw_arrows = draw_random_arrows if self.kind == "uniform" else _draw_scale_free_arrows
        arrows = draw_arrows(names, self.edges, derive_rng(seed, "random graph"))
        feedback_count = round((self.feedback or 0) * len(arrows))
        feedback_arrows = [(effect, cause) for cause, effect in arrows[:feedback_count]]
        return Graph(names, arrows + feedback_arrows)


def draw_random_arrows(names: Sequence[str], count: int, rng: np.random.Generator) -> list[Pair]:
    """Return `count` edges, or as many as fit, chosen uniformly among the pairs of a random causal order."""
    order = [names[position] for position in rng.permutation(len(names))]
    earlier, later = np.triu_indices(len(names), k=1)
    chosen_pairs = rng.permutation(len(earlier))[:count]
    return [(order[earlier[pair]], order[later[pair]]) for pair in chosen_pairs]


def _draw_scale_free_arrows(names: Sequence[str], count: int, rng: np.random.Generator) -> list[Pair]:
    """Return edges drawn by preferential attachment (Barabási and Albert, 1999), in a random order.

    The edges are shared out evenly among the nodes as they arrive. Each points to the newer node, so hubs are causes.
    """
    order = [names[position] for position in rng.permutation(len(names))]
    degrees = np.zeros(len(names))
    arrows: list[Pair] = []
    for node in range(1, len(names)):
        edges_left = count - len(arrows)
        nodes_left = len(names) - node
        parent_count = min(math.ceil(edges_left / nodes_left), node)
        weights = degrees[:node] + _DEGREE_OFFSET
        for cause in rng.choice(node, size=parent_count, replace=False, p=weights / weights.sum()):
            arrows.append((order[cause], order[node]))
            degrees[[cause, node]] += 1
    return [arrows[position] for position in rng.permutation(len(arrows))]
