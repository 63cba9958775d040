"""This module divides the missing cells of each row into blocks, which are independent given the observed cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.dscm.structure.description import Node


class Blocks(NamedTuple):
    """`Blocks` hold one entry for each block of missing cells. The masks are of blocks by nodes, in causal order.

    Attributes:
        rows: The row that each block is in.
        is_missing: The block's own cells.
        is_evidence: The observed cells whose likelihood depends on them.
    """

    rows: np.ndarray
    is_missing: np.ndarray
    is_evidence: np.ndarray

    def take(self, positions: np.ndarray) -> "Blocks":
        """Return the blocks at these positions."""
        return Blocks(*(part[positions] for part in self))


def find_blocks(chains: Sequence[Sequence[Node]], gaps: np.ndarray) -> Blocks:
    """Return the blocks of a mask of gaps, which is of rows by nodes in the order of `chains`.

    Two missing cells are in one block if they meet in a family or a chain, directly or through other missing cells.
    Inferring each block alone keeps the problems small, however many cells a row lacks.
    """
    scopes = _find_scopes(chains)
    patterns, pattern_numbers = np.unique(gaps, axis=0, return_inverse=True)
    parts = []
    for number, pattern in enumerate(patterns):
        rows = np.flatnonzero(pattern_numbers.ravel() == number)
        for is_missing in _divide_pattern(scopes, pattern):
            is_evidence = scopes[:, is_missing].any(axis=1) & ~pattern
            parts.append(Blocks(rows, np.tile(is_missing, (len(rows), 1)), np.tile(is_evidence, (len(rows), 1))))
    return Blocks(*map(np.concatenate, zip(*parts, strict=True)))


def _find_scopes(chains: Sequence[Sequence[Node]]) -> np.ndarray:
    """Return a mask whose row for a node marks the members of its chain, itself included, and all their parents."""
    names = [node.name for chain in chains for node in chain]
    scopes = []
    for chain in chains:
        involved = [name for node in chain for name in (node.name, *node.parents)]
        scopes += [np.isin(names, involved)] * len(chain)
    return np.array(scopes)


def _divide_pattern(scopes: np.ndarray, pattern: np.ndarray) -> list[np.ndarray]:
    """Return a mask for each block of one row's gaps."""
    labels = np.arange(len(pattern))
    for is_joined in scopes & pattern:
        if is_joined.sum() > 1:
            labels[np.isin(labels, labels[is_joined])] = labels[is_joined].min()
    return [labels == label for label in np.unique(labels[pattern])]
