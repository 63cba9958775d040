"""Random DAGs with an exact number of edges."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import stream


class RandomDag(Parameters):
    """A random causal order, then `edges` of its pairs chosen uniformly. Names say nothing about the order.

    With `kind: scale_free`, each node in turn joins earlier ones in proportion to the edges that those have.
    """

    nodes: int = Field(ge=2, le=2000)
    edges: int = Field(default=-1, ge=0, description="or give `degree`")
    degree: float | None = Field(default=None, ge=0, exclude=True, description="the mean number of edges at a node")
    kind: Literal["uniform", "scale_free"] = Field(default="uniform", exclude_if=lambda kind: kind == "uniform")
    feedback: float | None = Field(default=None, ge=0, le=1, description="the share of edges that also run backwards")

    @model_validator(mode="after")
    def _edges_fit(self) -> Self:
        if (self.degree is None) == (self.edges < 0):
            raise ValueError("give either 'edges' or 'degree'")
        if self.degree is not None:
            object.__setattr__(self, "edges", round(self.degree * self.nodes / 2))
            # A model that holds this one checks it again.
            object.__setattr__(self, "degree", None)
        most = self.nodes * (self.nodes - 1) // 2
        if self.edges > most:
            raise ValueError(f"a DAG of {self.nodes} nodes has at most {most} edges, got {self.edges}")
        return self

    def draw(self, seed: int) -> Graph:
        """Under one seed, a uniform graph with more edges contains the one with fewer."""
        names = [f"x{number + 1:0{len(str(self.nodes))}}" for number in range(self.nodes)]
        draw = random_arrows if self.kind == "uniform" else _preferential_arrows
        arrows = draw(names, self.edges, stream(seed, "random graph"))
        return Graph(names, [*arrows, *((b, a) for a, b in arrows[: round((self.feedback or 0) * len(arrows))])])


def random_arrows(names: Sequence[str], count: int, rng: np.random.Generator) -> list[Pair]:
    """The edges of a random DAG: `count` of them, or as many as fit."""
    order = [names[position] for position in rng.permutation(len(names))]
    earlier, later = np.triu_indices(len(names), k=1)
    return [(order[earlier[pair]], order[later[pair]]) for pair in rng.permutation(len(earlier))[:count]]


def _preferential_arrows(names: Sequence[str], count: int, rng: np.random.Generator) -> list[Pair]:
    """Barabási and Albert (1999), with the edges shared out evenly among the nodes as they come. Hubs are causes."""
    order, degrees = [names[position] for position in rng.permutation(len(names))], np.zeros(len(names))
    arrows: list[Pair] = []
    for node in range(1, len(names)):
        left = count - len(arrows)
        weights = degrees[:node] + 0.1
        for cause in rng.choice(node, min(-(-left // (len(names) - node)), node), False, weights / weights.sum()):
            arrows.append((order[cause], order[node]))
            degrees[[cause, node]] += 1
    return [arrows[at] for at in rng.permutation(len(arrows))]
