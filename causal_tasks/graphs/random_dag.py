"""Random DAGs with an exact number of edges."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.parameters import Parameters
from causal_tasks.randomness import stream


class RandomDag(Parameters):
    """A random causal order, then `edges` of its pairs chosen uniformly. Names say nothing about the order."""

    nodes: int = Field(ge=2, le=2000)
    edges: int = Field(ge=0)
    feedback: float | None = Field(default=None, ge=0, le=1, description="the share of edges that also run backwards")

    @model_validator(mode="after")
    def _edges_fit(self) -> Self:
        most = self.nodes * (self.nodes - 1) // 2
        if self.edges > most:
            raise ValueError(f"a DAG of {self.nodes} nodes has at most {most} edges, got {self.edges}")
        return self

    def draw(self, seed: int) -> Graph:
        """Under one seed, a graph with more edges contains the one with fewer."""
        names = [f"x{number + 1:0{len(str(self.nodes))}}" for number in range(self.nodes)]
        arrows = random_arrows(names, self.edges, stream(seed, "random graph"))
        return Graph(names, [*arrows, *((b, a) for a, b in arrows[: round((self.feedback or 0) * len(arrows))])])


def random_arrows(names: Sequence[str], count: int, rng: np.random.Generator) -> list[Pair]:
    """The edges of a random DAG: `count` of them, or as many as fit."""
    order = [names[position] for position in rng.permutation(len(names))]
    earlier, later = np.triu_indices(len(names), k=1)
    return [(order[earlier[pair]], order[later[pair]]) for pair in rng.permutation(len(earlier))[:count]]
