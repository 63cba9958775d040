"""This module finds a good order by moving one node at a time, and so finds the families worth averaging over.

As in FLOP (Wienöbst, Henckel and Weichwald, 2025), a move updates the parents that nodes already have.
"""

import numpy as np

from causal_tasks.runtime.progress import track
from causal_tasks.search.family_table import FamilyTable
from causal_tasks.search.order_moves import (
    FAMILIES,
    HARD_WEIGHT,
    MIN_GAIN,
    ORDER,
    PLACES,
    STATE_ROWS,
    EdgePrior,
    refit_places,
    reinsert_nodes,
    visit_neighbours,
)

# A climb stops after this many passes over the nodes, or once a pass gains fewer nats than this.
_MAX_PASSES = 30
_MIN_PASS_GAIN = 1
# An edge whose log weight is this far above the median is favoured: it is tried whatever the data suggest.
_FAVOURED_MARGIN = 1.5
# A pass reports its progress after this many nodes.
_NODES_PER_REPORT = 16


class OrderSearch:
    """An `OrderSearch` holds an order and a DAG that fits it, and improves both by local moves.

    It maximises the DAG's score plus the log weights of its edges.

    Args:
        table: The table of scores. A table serves one search at a time.
        weights: The log prior weights of the edges, with causes in rows.
        order: The order to start from.
        graph: The adjacency matrix to start from, as far as that order allows it.

    Attributes:
        state: The order and the families, as `order_moves` describes them. A caller may save a copy and restore it.
    """

    def __init__(self, table: FamilyTable, weights: np.ndarray, order: np.ndarray, graph: np.ndarray) -> None:
        self._table = table
        self._prior = _build_edge_prior(weights)
        self.state = np.zeros((STATE_ROWS, len(order)), np.int64)
        self.state[FAMILIES] = table.find_families(graph)
        table.arrays.weighted_scores[:] = np.nan
        self.reorder(order, start=0, stop=len(order))

    @property
    def order(self) -> np.ndarray:
        """This is a copy of the present order."""
        return self.state[ORDER].copy()

    @property
    def graph(self) -> np.ndarray:
        """This is the adjacency matrix of the present DAG, with causes in rows."""
        return self._table.build_graph(self.state[FAMILIES])

    @property
    def total_score(self) -> float:
        """This is the present DAG's score plus the log weights of its edges."""
        return float(self._table.arrays.weighted_scores[self.state[FAMILIES]].sum())

    def list_visited_families(self) -> np.ndarray:
        """Return every family that this search has scored."""
        return np.flatnonzero(~np.isnan(self._table.arrays.weighted_scores))

    def reorder(self, order: np.ndarray, start: int, stop: int) -> None:
        """Adopt an order that differs from the present one only from place `start` to before `stop`."""
        self.state[ORDER] = order
        self.state[PLACES] = np.argsort(order)
        self._table.run(refit_places, self.state, self._prior, int(start), int(stop))

    def reinsert(self, nodes: np.ndarray) -> float:
        """Move each of these nodes in turn to its best place, and return the gain."""
        return float(self._table.run(reinsert_nodes, self.state, self._prior, nodes))

    def climb(self, rng: np.random.Generator, nodes: np.ndarray, work: str = "Searching for a graph") -> None:
        """Reinsert these nodes, and then those whose edges that changes, until little is gained.

        `work` names the climb where its progress is shown.
        """
        for number in range(1, _MAX_PASSES + 1):
            old_graph = self.graph
            shuffled = rng.permutation(nodes)
            starts = track(f"{work}, pass {number}", range(0, len(nodes), _NODES_PER_REPORT))
            gain = sum(self.reinsert(shuffled[start : start + _NODES_PER_REPORT]) for start in starts)
            if gain < _MIN_PASS_GAIN:
                break
            nodes = self._find_changed_nodes(old_graph)

    def perturb(self, rng: np.random.Generator, node: int) -> None:
        """Reverse or shuffle a node and its neighbours, which no single move could do, and climb from there.

        The search returns to its old state if the result is worse.
        """
        old_score = self.total_score
        old_state = self.state.copy()
        old_graph = self.graph
        order = self.order
        is_neighbour = old_graph[node] | old_graph[:, node]
        places = np.flatnonzero(is_neighbour[order] | (order == node))
        new_places = places[::-1] if rng.random() < 0.5 else rng.permutation(places)
        order[places] = order[new_places]
        self.reorder(order, start=places[0], stop=places[-1] + 1)
        self.climb(rng, self._find_changed_nodes(old_graph))
        if self.total_score < old_score - MIN_GAIN:
            self.state = old_state

    def score_neighbours(self) -> None:
        """Score each present family with one more parent, with one fewer, and with one exchanged."""
        self._table.run(visit_neighbours, self.state, self._prior)

    def _find_changed_nodes(self, old_graph: np.ndarray) -> np.ndarray:
        """Return the ends of all the edges in which the present DAG differs from an earlier one."""
        has_changed = old_graph != self.graph
        return np.flatnonzero(has_changed.any(axis=0) | has_changed.any(axis=1))


def _build_edge_prior(weights: np.ndarray) -> EdgePrior:
    """Return the prior for log weights that have causes in rows."""
    size = len(weights)
    is_edge = ~np.eye(size, dtype=bool)
    is_unconstrained = (np.abs(weights) < HARD_WEIGHT) & is_edge
    median = np.median(weights[is_unconstrained]) if is_unconstrained.any() else 0
    is_favoured = (weights - median > _FAVOURED_MARGIN) & is_edge
    effects, causes = is_favoured.T.nonzero()
    return EdgePrior(
        weights=np.ascontiguousarray(weights.T, float),
        favoured=causes.astype(np.int32),
        favoured_starts=effects.searchsorted(np.arange(size + 1)),
    )
