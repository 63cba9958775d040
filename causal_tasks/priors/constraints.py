"""Required and forbidden edges, as the methods that take no other prior use them."""

import hashlib
from collections.abc import Sequence
from functools import cached_property

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import shortest_path

from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import BIDIRECTED, OPEN, UNDIRECTED, Graph, Pair
from causal_tasks.priors.prior import Prior


class Constraints:
    """`required` and `forbidden` are matrices over `names`, with causes in rows."""

    def __init__(self, prior: Prior | None, names: Sequence[str]) -> None:
        self.names, position = names, {name: at for at, name in enumerate(names)}
        self.required, self.forbidden = np.zeros((2, len(names), len(names)), bool)
        for cause, effect, _, constraint in prior.beliefs if prior else ():
            if constraint:
                (self.required if constraint == "required" else self.forbidden)[position[cause], position[effect]] = (
                    True
                )

    def __bool__(self) -> bool:
        return bool(self.required.any() or self.forbidden.any())

    @cached_property
    def allowed(self) -> np.ndarray:
        """The edges that a DAG may have: not forbidden, and closing no cycle of required ones."""
        return np.asarray(~self.forbidden & ~reachable(self.required).T)

    def label(self) -> str:
        """Tells these from other constraints on the same names, for work that is shared."""
        return hashlib.sha256(self.required.tobytes() + self.forbidden.tobytes()).hexdigest()[:12] if self else ""

    def pairs(self, edges: np.ndarray) -> list[Pair]:
        """A matrix's edges by name."""
        return [(self.names[a], self.names[b]) for a, b in np.argwhere(edges)]

    def precedence(self) -> np.ndarray:
        """Which must come before which: a required cause, or one that can reach the other but not be reached by it."""
        reached = reachable(self.allowed)
        # In a series required edges may form a cycle, and those give no order.
        return np.asarray(self.required & self.allowed | reached & ~reached.T)

    def ordered(self, preferred: Sequence[int]) -> list[int]:
        """The columns in an order as near to `preferred` as `precedence` lets it be."""
        place = np.argsort(preferred)
        return list(nx.lexicographical_topological_sort(nx.DiGraph(self.precedence()), key=place.__getitem__))

    def class_of(self, dag: Graph) -> Graph:
        """The equivalence class of a DAG that obeys the constraints, with the directions that they decide."""
        position = {name: at for at, name in enumerate(self.names)}
        arrows = {(position[cause], position[effect]) for cause, effect in dag.arrows}
        orientation = Orientation(len(position), arrows)
        for a, middle, b in orientation.unshielded_triples():
            for end in (a, b) if (a, middle) in arrows and (b, middle) in arrows else ():
                orientation.direct(end, middle)
        for cause, effect in sorted(arrows):
            if not self.allowed[effect, cause]:
                orientation.direct(cause, effect)
        orientation.propagate()
        return orientation.graph(self.names)

    def broken_by(self, graph: Graph) -> list[Pair]:
        """The required edges that it lacks, and the forbidden ones that it has or leaves possible."""
        possible = {edge[:2] for edge in graph.edges if edge.mark != BIDIRECTED}
        possible |= {(b, a) for a, b, mark in graph.edges if mark in (UNDIRECTED, OPEN)}
        lacking = set(self.pairs(self.required)).difference(graph.arrows)
        return sorted(lacking | possible.intersection(self.pairs(self.forbidden)))


def reachable(edges: np.ndarray) -> np.ndarray:
    """Whether a directed path, perhaps empty, leads from each row's node to each column's."""
    return np.asarray(np.isfinite(shortest_path(edges * 1.0, unweighted=True)))


def check_required_edges(prior: Prior) -> None:
    """Raise `InputError` if they form a cycle."""
    required = prior.constrained("required")
    try:
        Graph({name for pair in required for name in pair}, required).causal_order()
    except InputError as error:
        raise InputError(f"No DAG has all of the prior's required edges. {error} Relax one of them.") from None
