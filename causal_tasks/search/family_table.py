"""The families that searches over orders have met, in arrays that compiled code can read and add to.

A family is a node with a set of parents, and goes by its row in the table. A linear Gaussian score is computed here.
For any other, compiled code calls back into Python, once for each family.
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np
from numba import objmode

from causal_tasks.runtime.compilation import compiled, compiled_in_place, index, inlined
from causal_tasks.scores.linear_gaussian import LinearGaussian, linear_candidates, linear_evidence
from causal_tasks.scores.marginal_likelihood import LocalScores

# A family's fields: its hash, node, and where its sorted parents lie in `lists`; then where its candidates for one
# more parent lie, best first, with how many are promising and how many possible. `RANKED` is 0 until they are known.
KEY, NODE, START, SIZE, RANKED, PROMISING, POSSIBLE = range(7)
_FAMILIES, _LISTED, _IS_FULL = range(3)
_FIRST_CAPACITY, _LISTED_A_FAMILY = 1024, 8
_running: ContextVar["FamilyTable"] = ContextVar("running")


class Arrays(NamedTuple):
    """`evidence` is NaN until it is needed, and `values` until the present search has met the family."""

    families: np.ndarray
    evidence: np.ndarray
    values: np.ndarray
    lists: np.ndarray
    slots: np.ndarray
    counts: np.ndarray
    keys: np.ndarray
    linear: LinearGaussian
    scratch: np.ndarray


class FamilyTable:
    """Each node without parents has the node's own number."""

    def __init__(self, scores: LocalScores) -> None:
        self.scores, size = scores, scores.columns
        linear = scores.linear_gaussian() or LinearGaussian(np.zeros((0, 0)), 0, 0, 0, 0, 0, 0)
        linear = LinearGaussian(np.ascontiguousarray(linear.covariance), *map(float, linear[1:]))
        keys = np.random.default_rng(0).integers(2**62, size=2 * size)
        families = np.zeros((size, 7), np.int64)
        families[:, KEY], families[:, NODE] = keys[size:], np.arange(size)
        unknown, nothing, counts = np.full(size, np.nan), np.zeros(1, np.int32), np.array([size, 1, 0])
        scratch = np.zeros((size + 3, size + 1))
        self.arrays = Arrays(families, unknown, unknown, nothing, nothing, counts, keys, linear, scratch)
        self._grow(max(_FIRST_CAPACITY, 64 * size), 0)
        self.run(_score_each, np.arange(size))

    def run(self, kernel: Callable[..., Any], state: np.ndarray, *arguments: Any) -> Any:
        """Call `kernel(arrays, state, ...)`. If the table fills, it grows, and the call starts over from that state."""
        token, before = _running.set(self), state.copy()
        try:
            while True:
                found = kernel(self.arrays, state, *arguments)
                if not self.arrays.counts[_IS_FULL]:
                    return found
                self._grow(*(3 * self.arrays.counts[:2]))
                state[:] = before
        finally:
            _running.reset(token)

    def numbers(self, graph: np.ndarray) -> np.ndarray:
        """Each node's family in an adjacency matrix, with causes in rows."""
        self.run(_add_edges, found := np.arange(len(graph)), np.ascontiguousarray(np.argwhere(graph)))
        return found

    def parents(self, families: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All their parents, end to end, and for each the position of its family among those given."""
        starts, sizes = self.arrays.families[families, START], self.arrays.families[families, SIZE]
        owners = np.repeat(np.arange(len(families)), sizes)
        return self.arrays.lists[(starts - sizes.cumsum() + sizes)[owners] + np.arange(len(owners))].astype(int), owners

    def graph(self, families: np.ndarray) -> np.ndarray:
        """The reverse of `numbers`."""
        graph = np.zeros((len(families), len(families)), bool)
        graph[self.parents(families)] = True
        return graph

    def _grow(self, families: int, listed: int) -> None:
        old = self.arrays
        rows = 1 << (int(max(families, len(old.families))) - 1).bit_length()
        listed = max(listed, len(old.lists), _LISTED_A_FAMILY * rows) + 2 * len(old.keys)
        self.arrays = old._replace(
            families=np.pad(old.families, ((0, rows - len(old.families)), (0, 0))),
            evidence=np.pad(old.evidence, (0, rows - len(old.evidence)), constant_values=np.nan),
            values=np.pad(old.values, (0, rows - len(old.values)), constant_values=np.nan),
            lists=np.pad(old.lists, (0, listed - len(old.lists))),
            slots=np.full(2 * rows, -1, np.int32),
        )
        old.counts[_IS_FULL] = 0
        _fill_slots(self.arrays)


@compiled_in_place
def is_full(table: Arrays) -> bool:
    """From then on nothing is added, and a kernel's results count for nothing."""
    return bool(table.counts[_IS_FULL])


@inlined
def parents_of(table: Arrays, family: int) -> np.ndarray:
    start = table.families[family, START]
    return table.lists[start : start + table.families[family, SIZE]]


@compiled_in_place
def is_among(columns: np.ndarray, column: int) -> bool:
    for each in columns:  # noqa: SIM110 (Numba compiles no generators)
        if each == column:
            return True
    return False


@compiled_in_place
def toggled(table: Arrays, family: int, column: int) -> int:
    """The family with that parent added, or taken away."""
    key = table.families[family, KEY] ^ table.keys[column]
    slot = _slot(table, key)
    if table.slots[slot] >= 0:
        return index(table.slots[slot])
    new, start, parents = table.counts[_FAMILIES], table.counts[_LISTED], parents_of(table, family)
    if new == len(table.families) or not _has_room(table):
        table.counts[_IS_FULL] = 1
        return family
    end = start
    for parent in parents:
        if parent < column:
            table.lists[end] = parent
            end += 1
    if not is_among(parents, column):
        table.lists[end] = column
        end += 1
    for parent in parents:
        if parent > column:
            table.lists[end] = parent
            end += 1
    row = table.families[new]
    row[KEY], row[NODE], row[START], row[SIZE] = key, table.families[family, NODE], start, end - start
    table.slots[slot], table.counts[_FAMILIES], table.counts[_LISTED] = new, new + 1, end
    return new


@compiled_in_place
def evidence_of(table: Arrays, family: int) -> float:
    if math.isnan(table.evidence[family]):
        node, parents, linear = table.families[family, NODE], parents_of(table, family), table.linear
        if len(linear.covariance):
            table.evidence[family] = linear_evidence(linear, table.scratch, node, parents)
        else:
            table.evidence[family] = _evidence_from_python(family)
    return table.evidence[family]


@inlined
def candidates_of(table: Arrays, family: int, kind: int) -> np.ndarray:
    """The columns that are `PROMISING`, or `POSSIBLE`, as one more parent, best first."""
    start = _ranked(table, family)
    return table.lists[start : start + table.families[family, kind]]


@compiled_in_place
def _ranked(table: Arrays, family: int) -> int:
    row = table.families[family]
    if not row[RANKED] and _has_room(table):
        start, parents = table.counts[_LISTED], parents_of(table, family)
        into = table.lists[start:]
        if len(table.linear.covariance):
            counts = linear_candidates(table.linear, table.scratch, row[NODE], parents, into)
        else:
            counts = _candidates_from_python(family, start)
        row[RANKED], row[PROMISING], row[POSSIBLE] = start, counts[0], counts[1]
        table.counts[_LISTED] += counts[1]
    return row[RANKED]


@compiled_in_place
def _has_room(table: Arrays) -> bool:
    if table.counts[_LISTED] + len(table.keys) > len(table.lists):
        table.counts[_IS_FULL] = 1
    return not table.counts[_IS_FULL]


@compiled_in_place
def _slot(table: Arrays, key: int) -> int:
    """A key is the XOR of random numbers of 62 bits. Among a million families, two share one once in 10^7 tables."""
    slot = key & len(table.slots) - 1
    while table.slots[slot] >= 0 and table.families[table.slots[slot], KEY] != key:
        slot = slot + 1 & len(table.slots) - 1
    return slot


@compiled_in_place
def _fill_slots(table: Arrays) -> None:
    for family in range(table.counts[_FAMILIES]):
        table.slots[_slot(table, table.families[family, KEY])] = family


@compiled_in_place
def _score_each(table: Arrays, families: np.ndarray) -> None:
    for family in families:
        evidence_of(table, family)


@compiled_in_place
def _add_edges(table: Arrays, families: np.ndarray, edges: np.ndarray) -> None:
    for edge in range(len(edges)):
        families[edges[edge, 1]] = toggled(table, families[edges[edge, 1]], index(edges[edge, 0]))


@compiled
def _evidence_from_python(family: int) -> float:
    """Only numbers cross over: a part of an array whose references are not counted would arrive as garbage."""
    with objmode(found="float64"):
        found = _evidence(family)
    return found  # noqa: RET504 (Numba cannot return from that block)


@compiled
def _candidates_from_python(family: int, start: int) -> tuple[int, int]:
    with objmode(promising="int64", possible="int64"):
        promising, possible = _candidates(family, start)
    return promising, possible


def _evidence(family: int) -> float:
    return float(_running.get().scores.of(*_node_and_mask(family)))


def _candidates(family: int, start: int) -> tuple[int, int]:
    table, asked = _running.get(), _node_and_mask(family)
    promising, possible = (table.scores.promising(*asked, faintly) for faintly in (False, True))
    table.arrays.lists[start : start + len(possible)] = possible
    return len(promising), len(possible)


def _node_and_mask(family: int) -> tuple[int, int]:
    arrays = _running.get().arrays
    node, start, size = arrays.families[family, NODE : SIZE + 1].tolist()
    return node, sum(1 << parent for parent in arrays.lists[start : start + size].tolist())
