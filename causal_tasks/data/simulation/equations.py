"""This module defines structural causal models with known equations, and so with known counterfactuals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from causal_tasks.data.checks import check_shape
from causal_tasks.data.dataset import Dataset
from causal_tasks.data.simulation.brain_images import SIDE
from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.randomness import derive_rng

# This is part of every such data set's key. Raise it whenever the same seed gives other rows.
EQUATIONS_VERSION = 1
_MAX_VALUES = 200_000_000


@dataclass(frozen=True)
class Equation:
    """An `Equation` says how one node follows from its parents and its noise.

    Attributes:
        description: The meaning of the node.
        parents: The node's parents, in the order in which `value` takes them.
        value: A function of standard normal noise and the parents' values. For an image it takes a random generator in
            place of the noise.
        levels: The names of the levels, if the node is categorical.
        is_image: Whether the node is an image.
    """

    description: str
    parents: tuple[str, ...]
    value: Callable[..., np.ndarray]
    levels: tuple[str, ...] = ()
    is_image: bool = False


@dataclass(frozen=True)
class Scm:
    """An `Scm` is a structural causal model.

    Attributes:
        summary: A phrase that describes the model in a list.
        domain: The subject that the variables belong to.
        equations: Each node's equation, in causal order.
    """

    summary: str
    domain: str
    equations: Mapping[str, Equation]

    def build_reference_graph(self, name: str) -> ReferenceGraph:
        """Return the model's graph under that name, with the descriptions of its nodes."""
        edges = [(parent, node) for node, equation in self.equations.items() for parent in equation.parents]
        descriptions = {node: equation.description for node, equation in self.equations.items()}
        return ReferenceGraph(Graph(self.equations, edges), name, descriptions=descriptions, domain=self.domain)

    def check_rows(self, rows: int) -> None:
        """Raise `InputError` if that many rows are too few to analyse, or too many to hold in memory."""
        check_shape(rows, len(self.equations))
        values_per_row = sum(SIDE**2 if equation.is_image else 1 for equation in self.equations.values())
        max_rows = _MAX_VALUES // values_per_row
        if rows > max_rows:
            raise InputError(f"This SCM gives at most {max_rows:,} rows, got {rows:,}.")

    def sample(self, rows: int, seed: int, do: Mapping[str, np.ndarray | float] | None = None) -> Dataset:
        """Draw a data set, with the nodes in `do` set to the given values.

        The noise depends on the seed alone, so the rows under `do` are the true counterfactuals of those without it.
        """
        values: dict[str, np.ndarray] = {}
        for node, equation in self.equations.items():
            rng = derive_rng(seed, "noise of an equation", node)
            noise = rng if equation.is_image else rng.normal(size=rows)
            natural = equation.value(noise, *(values[parent] for parent in equation.parents))
            values[node] = np.broadcast_to((do or {}).get(node, natural), natural.shape)
        images = {node: values.pop(node) for node, equation in self.equations.items() if equation.is_image}
        levels = {node: equation.levels for node, equation in self.equations.items() if equation.levels}
        return Dataset(tuple(values), np.column_stack(list(values.values())), levels, images)
