"""This module simulates experiments: it chooses which rows set which node, and to what values."""

from collections.abc import Sequence

import numpy as np

from causal_tasks.randomness import derive_rng, shuffle_by_seed

# An experiment raises a node's mean by this many of its standard deviations.
_SHIFT = 2


def assign_experiments(
    nodes: Sequence[str], share: float | None, targets: int | None, rows: int, seed: int
) -> dict[str, np.ndarray]:
    """Return for each target a mask of the rows in which it is set.

    Args:
        nodes: The nodes that may be set.
        share: The share of rows that are experiments. They are the last rows, in equal runs for the targets.
        targets: The number of nodes to set. None sets them all.
        rows: The number of rows.
        seed: The seed that chooses the targets and their order.
    """
    chosen = shuffle_by_seed(nodes, seed, "targets")[:targets]
    experiment_count = round((share or 0) * rows)
    # Each row gets the position of its target, or -1 if it is observational.
    observational = np.full(rows - experiment_count, -1)
    experimental = np.arange(experiment_count) * len(chosen) // max(experiment_count, 1)
    row_targets = np.append(observational, experimental)
    return {node: row_targets == position for position, node in enumerate(chosen) if position in row_targets}


def draw_intervention_values(natural: np.ndarray, seed: int, node: str) -> np.ndarray:
    """Draw a value for each row, independent of all else: normal, with the node's spread, and well above its mean."""
    scores = derive_rng(seed, "set values", node).normal(_SHIFT, 1, len(natural))
    return np.asarray(natural.mean() + natural.std() * scores)
