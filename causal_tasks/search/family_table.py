"""This module holds the cache of families through which compiled searches over orders use a `LocalScore`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, to_index
from causal_tasks.scores.local_score import LinearGaussian, LocalScore
from causal_tasks.search.family_arrays import (
    ACTIVE_TABLE,
    FAMILIES_USED,
    FIELD_COUNT,
    IS_FULL,
    KEY,
    LISTS_USED,
    NODE,
    PARENT_COUNT,
    PARENT_START,
    FamilyArrays,
    fill_slots,
    get_score,
    toggle_parent,
)

# A new table has room for at least this many families, in all and for each node.
_FIRST_CAPACITY = 1024
_FIRST_CAPACITY_PER_NODE = 64
# The lists of parents and candidates get at least this many entries for each family.
_LIST_ENTRIES_PER_FAMILY = 8
# A full table grows to at least this multiple of what it holds.
_GROWTH_FACTOR = 3


class FamilyTable:
    """A `FamilyTable` remembers the score and the candidates of every family that a search has met.

    A family is a node with a set of parents, and is known by its row number. The family of a node without parents has
    the node's own number. Compiled code works on the table through the functions of `family_arrays`.

    Attributes:
        score: The score that fills the table.
        arrays: The contents, which are replaced whenever the table grows.
    """

    def __init__(self, score: LocalScore) -> None:
        self.score = score
        size = score.columns
        keys = np.random.default_rng(0).integers(2**62, size=2 * size)
        families = np.zeros((size, FIELD_COUNT), np.int64)
        families[:, KEY] = keys[size:]
        families[:, NODE] = np.arange(size)
        self.arrays = FamilyArrays(
            families=families,
            scores=np.full(size, np.nan),
            weighted_scores=np.full(size, np.nan),
            lists=np.zeros(1, np.int32),
            slots=np.zeros(1, np.int32),
            # The first entry of `lists` stays unused, so that a start of 0 can mean that a list is unknown.
            usage=np.array([size, 1, 0]),
            keys=keys,
            linear=_normalise_types(score.get_linear_gaussian()),
            scratch=np.zeros((size + 3, size + 1)),
        )
        self._grow(min_families=max(_FIRST_CAPACITY, _FIRST_CAPACITY_PER_NODE * size), min_list_entries=0)
        self.run(_score_families, np.arange(size))

    def run(self, kernel: Callable[..., Any], state: np.ndarray, *arguments: Any) -> Any:
        """Return the result of `kernel(arrays, state, *arguments)`.

        A kernel cannot allocate. If it fills the table, the table grows, `state` is restored, and the call starts over.
        """
        first_state = state.copy()
        while True:
            token = ACTIVE_TABLE.set((self.score, self.arrays))
            try:
                result = kernel(self.arrays, state, *arguments)
            finally:
                ACTIVE_TABLE.reset(token)
            usage = self.arrays.usage
            if not usage[IS_FULL]:
                return result
            self._grow(_GROWTH_FACTOR * usage[FAMILIES_USED], _GROWTH_FACTOR * usage[LISTS_USED])
            state[:] = first_state

    def find_families(self, graph: np.ndarray) -> np.ndarray:
        """Return each node's family in an adjacency matrix that has causes in rows."""
        families = np.arange(len(graph))
        self.run(_add_edges, families, np.ascontiguousarray(np.argwhere(graph)))
        return families

    def build_graph(self, families: np.ndarray) -> np.ndarray:
        """Return the adjacency matrix, with causes in rows, in which each node has the family at its position."""
        graph = np.zeros((len(families), len(families)), bool)
        parents, nodes = self.list_parents(families)
        graph[parents, nodes] = True
        return graph

    def list_parents(self, families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the parents of some families end to end, and for each parent its family's position in `families`."""
        starts = self.arrays.families[families, PARENT_START]
        counts = self.arrays.families[families, PARENT_COUNT]
        owners = np.repeat(np.arange(len(families)), counts)
        starts_in_result = counts.cumsum() - counts
        positions = (starts - starts_in_result)[owners] + np.arange(len(owners))
        return self.arrays.lists[positions].astype(int), owners

    def _grow(self, min_families: int, min_list_entries: int) -> None:
        """Enlarge the arrays. The number of families is rounded up to a power of two, as the hash table needs."""
        old = self.arrays
        capacity = 1 << (int(max(min_families, len(old.families))) - 1).bit_length()
        new_rows = capacity - len(old.families)
        list_entries = max(min_list_entries, len(old.lists), _LIST_ENTRIES_PER_FAMILY * capacity) + 2 * len(old.keys)
        self.arrays = old._replace(
            families=np.pad(old.families, ((0, new_rows), (0, 0))),
            scores=np.pad(old.scores, (0, new_rows), constant_values=np.nan),
            weighted_scores=np.pad(old.weighted_scores, (0, new_rows), constant_values=np.nan),
            lists=np.pad(old.lists, (0, list_entries - len(old.lists))),
            slots=np.full(2 * capacity, -1, np.int32),
        )
        self.arrays.usage[IS_FULL] = 0
        fill_slots(self.arrays)


def _normalise_types(linear: LinearGaussian | None) -> LinearGaussian:
    """Give every score's linear form the same types, so that kernels compile once. None becomes an empty form."""
    if linear is None:
        linear = LinearGaussian(
            np.zeros((0, 0)), rows=0, price=0, weight=0, has_aicc_factor=False, strong_threshold=0, weak_threshold=0
        )
    return LinearGaussian(
        np.ascontiguousarray(linear.covariance),
        float(linear.rows),
        float(linear.price),
        float(linear.weight),
        bool(linear.has_aicc_factor),
        float(linear.strong_threshold),
        float(linear.weak_threshold),
    )


@compile_in_place_kernel
def _score_families(table: FamilyArrays, families: np.ndarray) -> None:
    for family in families:
        get_score(table, family)


@compile_in_place_kernel
def _add_edges(table: FamilyArrays, families: np.ndarray, edges: np.ndarray) -> None:
    """Add each row of `edges`, which is a cause and an effect, to the effect's entry in `families`."""
    for edge in range(len(edges)):
        cause = to_index(edges[edge, 0])
        effect = edges[edge, 1]
        families[effect] = toggle_parent(table, families[effect], cause)
