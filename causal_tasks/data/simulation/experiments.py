"""Simulated experiments: which rows set which node, and to what."""

from collections.abc import Sequence

import numpy as np

from causal_tasks.randomness import shuffled, stream

# In the node's own standard deviations.
_SHIFT = 2


def set_rows(
    nodes: Sequence[str], share: float | None, targets: int | None, rows: int, seed: int
) -> dict[str, np.ndarray]:
    """By target, the rows in which it is set. They are the last `share` of the rows, in equal runs."""
    chosen, count = shuffled(nodes, seed, "targets")[:targets], round((share or 0) * rows)
    turns = np.append(np.full(rows - count, -1), np.arange(count) * len(chosen) // max(count, 1))
    return {node: turns == turn for turn, node in enumerate(chosen) if turn in turns}


def set_values(natural: np.ndarray, seed: int, node: str) -> np.ndarray:
    """A value for each row, independent of all else: normal, with the node's own spread, and well above its mean."""
    return np.asarray(natural.mean() + natural.std() * stream(seed, "set values", node).normal(_SHIFT, 1, len(natural)))
