"""This module holds the hard part of a prior: the edges that a graph must have, and those that it must not."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import shortest_path

from causal_tasks.errors import InputError
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.graphs.graph import BIDIRECTED, OPEN, UNDIRECTED, Graph, Pair
from causal_tasks.independence.base import Link
from causal_tasks.priors.prior import Prior

# An arrow holds the column numbers of a cause and of its effect.
Arrow = tuple[int, int]

_LABEL_DIGITS = 12


class Constraints:
    """`Constraints` holds a prior's required and forbidden edges. It is false if there are none.

    Args:
        prior: The prior, whose probabilities are ignored. None gives no constraints.
        names: The variables, in the order of the matrices' rows and columns.

    Attributes:
        required: A boolean matrix of the required edges, with causes in rows and effects in columns.
        forbidden: A boolean matrix of the forbidden edges, laid out in the same way.
    """

    def __init__(self, prior: Prior | None, names: Sequence[str]) -> None:
        self.names = names
        self.required = np.zeros((len(names), len(names)), bool)
        self.forbidden = np.zeros((len(names), len(names)), bool)
        if prior is None:
            return
        positions = {name: position for position, name in enumerate(names)}
        for belief in prior.beliefs:
            if belief.constraint == "required":
                self.required[positions[belief.cause], positions[belief.effect]] = True
            elif belief.constraint == "forbidden":
                self.forbidden[positions[belief.cause], positions[belief.effect]] = True

    def __bool__(self) -> bool:
        return bool(self.required.any() or self.forbidden.any())

    @cached_property
    def allowed(self) -> np.ndarray:
        """This matrix marks the edges that a DAG may have: those neither forbidden nor against a required path."""
        return np.asarray(~self.forbidden & ~find_reachable(self.required).T)

    @cached_property
    def required_arrows(self) -> list[Arrow]:
        """These are the required edges, sorted. Searches direct them in this order."""
        return _list_entries(self.required)

    @cached_property
    def forbidden_arrows(self) -> list[Arrow]:
        """These are the forbidden edges, sorted."""
        return _list_entries(self.forbidden)

    @cached_property
    def required_links(self) -> frozenset[Link]:
        """These are the pairs that must be adjacent, because an edge is required in one direction or the other."""
        return frozenset(_list_entries(np.triu(self.required | self.required.T)))

    @cached_property
    def forbidden_links(self) -> frozenset[Link]:
        """These are the pairs whose edge is forbidden in both directions."""
        return frozenset(_list_entries(np.triu(self.forbidden & self.forbidden.T, 1)))

    def replace_required(self, arrows: Iterable[Arrow]) -> "Constraints":
        """Return new constraints that require only these edges, and forbid the same ones as before."""
        replaced = Constraints(None, self.names)
        replaced.forbidden[:] = self.forbidden
        for cause, effect in arrows:
            replaced.required[cause, effect] = True
        return replaced

    def compute_label(self) -> str:
        """Return a hash that tells these constraints from others on the same names, or "" if there are none.

        It goes into the names of work that several runs share.
        """
        if not self:
            return ""
        return hashlib.sha256(self.required.tobytes() + self.forbidden.tobytes()).hexdigest()[:_LABEL_DIGITS]

    def name_edges(self, edges: np.ndarray) -> list[Pair]:
        """Return the edges of a matrix, which has causes in rows, as pairs of names."""
        return [(self.names[cause], self.names[effect]) for cause, effect in np.argwhere(edges)]

    def find_precedence(self) -> np.ndarray:
        """Return a matrix that marks where the row's variable must come before the column's in a causal order.

        That is so if it is a required cause of the other, or if allowed edges lead from it to the other but not back.
        """
        is_reachable = find_reachable(self.allowed)
        # In a series required edges may form a cycle, and those give no order.
        is_required_cause = self.required & self.allowed
        return np.asarray(is_required_cause | (is_reachable & ~is_reachable.T))

    def sort_columns(self, preferred: Sequence[int]) -> list[int]:
        """Return the column numbers in an order that is as near to `preferred` as `find_precedence` allows."""
        ranks = np.argsort(preferred)
        precedence = nx.DiGraph(self.find_precedence())
        return list(nx.lexicographical_topological_sort(precedence, key=lambda column: ranks[column]))

    def find_equivalence_class(self, dag: Graph) -> Graph:
        """Return the equivalence class of a DAG that obeys the constraints, with the directions that they decide."""
        positions = {name: position for position, name in enumerate(self.names)}
        arrows = {(positions[cause], positions[effect]) for cause, effect in dag.arrows}
        orientation = Orientation(len(positions), arrows)
        for a, middle, b in orientation.find_unshielded_triples():
            if (a, middle) in arrows and (b, middle) in arrows:
                orientation.direct(a, middle)
                orientation.direct(b, middle)
        for cause, effect in sorted(arrows):
            if not self.allowed[effect, cause]:
                orientation.direct(cause, effect)
        orientation.propagate()
        return orientation.to_graph(self.names)

    def find_violations(self, graph: Graph) -> list[Pair]:
        """Return the required edges that the graph lacks, and the forbidden ones that it has or leaves possible."""
        possible = {(a, b) for a, b, mark in graph.edges if mark != BIDIRECTED}
        possible |= {(b, a) for a, b, mark in graph.edges if mark in (UNDIRECTED, OPEN)}
        missing = set(self.name_edges(self.required)).difference(graph.arrows)
        return sorted(missing | possible.intersection(self.name_edges(self.forbidden)))


def _list_entries(matrix: np.ndarray) -> list[tuple[int, int]]:
    """Return the row and the column of each true entry, sorted."""
    return [(row, column) for row, column in np.argwhere(matrix).tolist()]


def find_reachable(edges: np.ndarray) -> np.ndarray:
    """Return a matrix that marks where a directed path, perhaps empty, leads from the row's node to the column's."""
    return np.asarray(np.isfinite(shortest_path(edges.astype(float), unweighted=True)))


def check_required_edges(prior: Prior) -> None:
    """Raise `InputError` if the prior's required edges form a cycle."""
    required = prior.constrained("required")
    names = {name for pair in required for name in pair}
    try:
        Graph(names, required).causal_order()
    except InputError as error:
        raise InputError(f"No DAG has all of the prior's required edges. {error} Relax one of them.") from None
