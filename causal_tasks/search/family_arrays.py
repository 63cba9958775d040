"""This module holds the compiled side of a `FamilyTable`: its arrays, and the functions that read and extend them.

A family is a node with a set of parents, and is known by its row number in the table. A linear Gaussian score is
computed in compiled code. For any other score, compiled code calls back into Python, once for each family.
"""

import math
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
from numba import objmode

from causal_tasks.runtime.compilation import compile_in_place_kernel, compile_kernel, inline_kernel, to_index
from causal_tasks.scores.column_sets import make_mask
from causal_tasks.scores.linear_gaussian import score_linear_family, write_linear_candidates
from causal_tasks.scores.local_score import LinearGaussian, LocalScore

# These are the columns of `families`. The starts are positions in `lists`, and `CANDIDATE_START` is 0 until the
# candidates are known. `STRONG` counts the strong candidates, and `STRONG_AND_WEAK` counts all of them.
FIELD_COUNT = 7
KEY, NODE, PARENT_START, PARENT_COUNT, CANDIDATE_START, STRONG, STRONG_AND_WEAK = range(FIELD_COUNT)
# These are the entries of `usage`.
FAMILIES_USED, LISTS_USED, IS_FULL = range(3)


class FamilyArrays(NamedTuple):
    """A `FamilyArrays` holds the contents of a `FamilyTable`, in a form that compiled code can take.

    Args:
        families: A row of fields for each family.
        scores: Each family's score, which is NaN until it is needed.
        weighted_scores: Each family's score plus its edges' log weights. It is NaN until the present search visits it.
        lists: All the lists of parents, which are sorted, and of candidates, which have the best first, end to end.
        slots: An open-addressing hash table from keys to families, with -1 in the empty slots.
        usage: The number of families, the length of `lists` in use, and whether the table has run out of room.
        keys: A random number for each column as a parent, and then one for each as a node. A family's key is their XOR.
        linear: The score in linear Gaussian form. Its covariance matrix is empty if the score has no such form.
        scratch: Working memory for that form.
    """

    families: np.ndarray
    scores: np.ndarray
    weighted_scores: np.ndarray
    lists: np.ndarray
    slots: np.ndarray
    usage: np.ndarray
    keys: np.ndarray
    linear: LinearGaussian
    scratch: np.ndarray


# Calls back into Python find the running kernel's score and arrays here.
ACTIVE_TABLE: ContextVar[tuple[LocalScore, FamilyArrays]] = ContextVar("active_table")


@compile_in_place_kernel
def is_full(table: FamilyArrays) -> bool:
    """Return whether the table has run out of room. From then on nothing is added, and a kernel's results are void."""
    return bool(table.usage[IS_FULL])


@inline_kernel
def get_parents(table: FamilyArrays, family: int) -> np.ndarray:
    """Return a family's sorted parents."""
    start = table.families[family, PARENT_START]
    return table.lists[start : start + table.families[family, PARENT_COUNT]]


@compile_in_place_kernel
def is_among(columns: np.ndarray, column: int) -> bool:
    """Return whether an array holds a column."""
    for member in columns:  # noqa: SIM110 (Numba compiles no generators)
        if member == column:
            return True
    return False


@compile_in_place_kernel
def toggle_parent(table: FamilyArrays, family: int, column: int) -> int:
    """Return the family that has a column added to these parents, or taken from them if it is one already.

    That family joins the table if it is new. If there is no room, the table is marked full and `family` is returned.
    """
    key = table.families[family, KEY] ^ table.keys[column]
    slot = _find_slot(table, key)
    if table.slots[slot] >= 0:
        return to_index(table.slots[slot])
    new_family = table.usage[FAMILIES_USED]
    start = table.usage[LISTS_USED]
    parents = get_parents(table, family)
    if new_family == len(table.families) or not _check_room_for_list(table):
        table.usage[IS_FULL] = 1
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

    fields = table.families[new_family]
    fields[KEY] = key
    fields[NODE] = table.families[family, NODE]
    fields[PARENT_START] = start
    fields[PARENT_COUNT] = end - start
    table.slots[slot] = new_family
    table.usage[FAMILIES_USED] = new_family + 1
    table.usage[LISTS_USED] = end
    return new_family


@compile_in_place_kernel
def get_score(table: FamilyArrays, family: int) -> float:
    """Return a family's score, which is computed on first use."""
    if math.isnan(table.scores[family]):
        node = table.families[family, NODE]
        parents = get_parents(table, family)
        if len(table.linear.covariance):
            table.scores[family] = score_linear_family(table.linear, table.scratch, node, parents)
        else:
            table.scores[family] = _call_python_for_score(family)
    return table.scores[family]


@inline_kernel
def get_candidates(table: FamilyArrays, family: int, kind: int) -> np.ndarray:
    """Return a family's candidates for a further parent, best first. `kind` is `STRONG` or `STRONG_AND_WEAK`."""
    start = _locate_candidates(table, family)
    return table.lists[start : start + table.families[family, kind]]


@compile_in_place_kernel
def fill_slots(table: FamilyArrays) -> None:
    """Enter every family in an empty hash table."""
    for family in range(table.usage[FAMILIES_USED]):
        table.slots[_find_slot(table, table.families[family, KEY])] = family


@compile_in_place_kernel
def _locate_candidates(table: FamilyArrays, family: int) -> int:
    """Return where a family's candidates start in `lists`. They are written there on first use."""
    fields = table.families[family]
    if not fields[CANDIDATE_START] and _check_room_for_list(table):
        start = table.usage[LISTS_USED]
        parents = get_parents(table, family)
        free_space = table.lists[start:]
        if len(table.linear.covariance):
            counts = write_linear_candidates(table.linear, table.scratch, fields[NODE], parents, free_space)
        else:
            counts = _call_python_for_candidates(family, start)
        strong_count, count = counts
        fields[CANDIDATE_START] = start
        fields[STRONG] = strong_count
        fields[STRONG_AND_WEAK] = count
        table.usage[LISTS_USED] += count
    return fields[CANDIDATE_START]


@compile_in_place_kernel
def _check_room_for_list(table: FamilyArrays) -> bool:
    """Mark the table full unless one more list of any length fits. Return whether it still has room."""
    if table.usage[LISTS_USED] + len(table.keys) > len(table.lists):
        table.usage[IS_FULL] = 1
    return not table.usage[IS_FULL]


@compile_in_place_kernel
def _find_slot(table: FamilyArrays, key: int) -> int:
    """Return the slot of the family with this key, or the empty slot in which it belongs.

    Only keys are compared. They have 62 random bits, so among a million families two share one once in 10^7 tables.
    """
    # The number of slots is a power of two.
    slot_mask = len(table.slots) - 1
    slot = key & slot_mask
    while table.slots[slot] >= 0 and table.families[table.slots[slot], KEY] != key:
        slot = (slot + 1) & slot_mask
    return slot


@compile_kernel
def _call_python_for_score(family: int) -> float:
    """Return a family's score from Python.

    Only numbers cross over, because a part of an array whose references are not counted would arrive as garbage.
    """
    with objmode(score="float64"):
        score = _score_in_python(family)
    return score  # noqa: RET504 (Numba cannot return from that block)


@compile_kernel
def _call_python_for_candidates(family: int, start: int) -> tuple[int, int]:
    with objmode(strong_count="int64", count="int64"):
        strong_count, count = _write_candidates_in_python(family, start)
    return strong_count, count


def _score_in_python(family: int) -> float:
    score, table = ACTIVE_TABLE.get()
    node, parents = _read_family(table, family)
    return float(score.score_family(node, parents))


def _write_candidates_in_python(family: int, start: int) -> tuple[int, int]:
    """Write a family's candidates into `lists` from `start`. Return the number of strong ones, and of all."""
    score, table = ACTIVE_TABLE.get()
    node, parents = _read_family(table, family)
    strong = score.find_candidates(node, parents)
    strong_and_weak = score.find_candidates(node, parents, include_weak=True)
    table.lists[start : start + len(strong_and_weak)] = strong_and_weak
    return len(strong), len(strong_and_weak)


def _read_family(table: FamilyArrays, family: int) -> tuple[int, int]:
    """Return a family's node, and the bit mask of its parents."""
    node, start, count = table.families[family, NODE : PARENT_COUNT + 1].tolist()
    return node, make_mask(table.lists[start : start + count].tolist())
