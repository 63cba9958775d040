"""This module averages over large graphs, by Gibbs sampling of orders over the families that a search has visited."""

from collections.abc import Sequence
from copy import copy

import networkx as nx
import numpy as np

from causal_tasks.scores.local_score import LocalScore
from causal_tasks.search.family_arrays import KEY, NODE
from causal_tasks.search.family_pool import SCRATCH_ROWS, build_pool, draw_families, redraw_places, weigh_families
from causal_tasks.search.family_table import FamilyTable
from causal_tasks.search.order_moves import ORDER, PLACES
from causal_tasks.search.order_search import OrderSearch

# On a larger graph a few perturbations mend too small a part to matter, and moving half the nodes mixes as well.
_MAX_SMALL_GRAPH = 40
_PERTURBATIONS = 2
# The draws that choose families stay this far from 0 and 1, so that rounding never leaves a node without one.
_UNIFORM_MARGIN = 1e-9


class OrderSampler:
    """An `OrderSampler` draws graphs from the posterior, restricted to a pool of likely families.

    `explore` adds families to the pool, and must come before the first `step`. All matrices have causes in rows.

    Args:
        scores: The score of the families.
        order: The order to start from, which must respect any required edges.
    """

    def __init__(self, scores: LocalScore, order: Sequence[int]) -> None:
        self._table = FamilyTable(scores)
        self._order = np.array(order)
        self._graph = np.zeros((len(order), len(order)), bool)
        self._pooled_families = np.arange(0)

    def fork(self, required: np.ndarray | None = None, scores: LocalScore | None = None) -> "OrderSampler":
        """Return a sampler that goes on from here and leaves this one as it is. The new one must `explore` first.

        Args:
            required: A matrix of the edges that the new sampler's order must respect.
            scores: Another score for the new sampler, which then keeps the graph but not the pool.
        """
        sampler = copy(self)
        if required is not None and required.any():
            places = np.argsort(self._order).tolist()
            order = nx.lexicographical_topological_sort(nx.DiGraph(required), key=places.__getitem__)
            sampler._order = np.array(list(order))
        if scores is not None:
            sampler._table = FamilyTable(scores)
            sampler._pooled_families = np.arange(0)
        return sampler

    def explore(self, weights: np.ndarray, rng: np.random.Generator, work: str = "Searching for graphs") -> None:
        """Search on from the last graph drawn, under these log weights of edges, and pool the families visited.

        `work` names the search where its progress is shown.
        """
        size = len(self._order)
        search = OrderSearch(self._table, weights, self._order, self._graph)
        search.climb(rng, np.arange(size), work)
        if size <= _MAX_SMALL_GRAPH:
            for node in rng.integers(size, size=_PERTURBATIONS).tolist():
                search.perturb(rng, node)
        search.score_neighbours()
        self._order = search.order

        # The families without parents are always pooled, so that every order allows some graph.
        with_repeats = np.concatenate([np.arange(size), self._pooled_families, search.list_visited_families()])
        families = np.flatnonzero(np.bincount(with_repeats))
        # They are sorted by node and then by key, because a family's number depends on what the table served before.
        sort_keys = self._table.arrays.families[families][:, [KEY, NODE]].T
        self._pooled_families = families[np.lexsort(sort_keys)]
        self._pool = build_pool(self._table, self._pooled_families)

    def step(self, weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Redraw the places of the nodes in the order, under these log weights of edges.

        Returns:
            A graph drawn given the new order, and each edge's probability given that order.
        """
        size = len(self._order)
        pool = self._pool
        state = np.array([self._order, np.argsort(self._order)])
        log_weights = np.empty(len(pool.nodes))
        late_parents = np.empty(len(pool.nodes), np.int32)
        weigh_families(pool, np.ascontiguousarray(weights, float), state[PLACES], log_weights, late_parents)

        moving_nodes = rng.permutation(size)
        if size > _MAX_SMALL_GRAPH:
            moving_nodes = moving_nodes[: size // 2]
        scratch = np.empty((SCRATCH_ROWS, size))
        redraw_places(pool, state, log_weights, late_parents, moving_nodes, rng.random(size), scratch)
        self._order = state[ORDER]

        self._graph = np.zeros((size, size), bool)
        probabilities = np.zeros((size, size))
        uniforms = rng.uniform(_UNIFORM_MARGIN, 1 - _UNIFORM_MARGIN, size)
        draw_families(pool, log_weights, late_parents, uniforms, self._graph, probabilities)
        return self._graph, probabilities
