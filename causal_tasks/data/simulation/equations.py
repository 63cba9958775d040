"""A structural causal model whose equations, and so whose counterfactuals, are known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from causal_tasks.data.checks import check_shape
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.simulation.brain_images import SIDE
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.randomness import stream

# Part of every such data set's key: raise it whenever the same seed gives other rows.
EQUATIONS_VERSION = 1
_MOST_VALUES = 200_000_000


@dataclass(frozen=True)
class Equation:
    """`value` takes standard normal noise and the parents' values. An image's takes a generator for the noise."""

    description: str
    parents: tuple[str, ...]
    value: Callable[..., np.ndarray]
    levels: tuple[str, ...] = ()
    is_image: bool = False


@dataclass(frozen=True)
class Scm:
    """`equations` are in causal order."""

    summary: str
    domain: str
    equations: Mapping[str, Equation]

    def reference(self, name: str) -> ReferenceGraph:
        edges = [(parent, node) for node, equation in self.equations.items() for parent in equation.parents]
        descriptions = {node: equation.description for node, equation in self.equations.items()}
        return ReferenceGraph(Graph(self.equations, edges), name, descriptions=descriptions, domain=self.domain)

    def check_rows(self, rows: int) -> None:
        check_shape(rows, len(self.equations))
        most = _MOST_VALUES // sum(SIDE**2 if equation.is_image else 1 for equation in self.equations.values())
        if rows > most:
            raise InputError(f"This SCM gives at most {most:,} rows, got {rows:,}.")

    def sample(self, rows: int, seed: int, do: Mapping[str, np.ndarray | float] | None = None) -> Dataset:
        """The noise depends on the seed alone, so with `do` these are the same rows' true counterfactuals."""
        values: dict[str, np.ndarray] = {}
        for node, equation in self.equations.items():
            rng = stream(seed, "noise of an equation", node)
            noise = rng if equation.is_image else rng.normal(size=rows)
            natural = equation.value(noise, *(values[parent] for parent in equation.parents))
            values[node] = np.broadcast_to((do or {}).get(node, natural), natural.shape)
        images = {node: values.pop(node) for node, equation in self.equations.items() if equation.is_image}
        levels = {node: equation.levels for node, equation in self.equations.items() if equation.levels}
        return Dataset(tuple(values), np.column_stack(list(values.values())), levels, images)
