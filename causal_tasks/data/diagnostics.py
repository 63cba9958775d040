"""This module measures how easy, or how degenerate, a data set is, given the DAG behind it."""

import numpy as np

from causal_tasks.data.dataset import Dataset, compute_correlation_root
from causal_tasks.graphs.graph import Graph


def diagnose(dataset: Dataset, dag: Graph) -> dict[str, float]:
    """Return the diagnostics of a data set by name. A DAG without edges gets only the first.

    - `condition_number` is that of the correlation matrix.
    - `var_sortability` and `r2_sortability` are the shares of directed paths along which the variance, or the R² given
      all other columns, rises (Reisach et al., 2021 and 2023). 0.5 tells nothing of the causal order; 1 gives it away.
    - `weakest_edge` is the smallest absolute partial correlation of an edge, given its child's other parents.
    """
    position = {name: i for i, name in enumerate(dataset.names)}
    root = compute_correlation_root(dataset.values)
    _, singular_values, directions = np.linalg.svd(root, full_matrices=False)
    singular_values = np.maximum(singular_values, np.finfo(float).eps * singular_values[0])
    diagnostics = {"condition_number": float((singular_values[0] / singular_values[-1]) ** 2)}
    if not dag.edges:
        return diagnostics
    adjacency = np.zeros((len(position), len(position)))
    for cause, effect in dag.arrows:
        adjacency[position[cause], position[effect]] = 1
    paths = _count_path_lengths(adjacency)
    # R² is 1 - 1 / inflation, so they sort alike.
    inflation = ((directions / singular_values[:, None]) ** 2).sum(axis=0)
    diagnostics["var_sortability"] = _compute_sortability(paths, dataset.values.var(axis=0))
    diagnostics["r2_sortability"] = _compute_sortability(paths, inflation)
    diagnostics["weakest_edge"] = min(
        _measure_weakest_parent(root[:, [position[name] for name in (*parents, child)]])
        for child, parents in dag.parents().items()
        if parents
    )
    return diagnostics


def _count_path_lengths(adjacency: np.ndarray) -> np.ndarray:
    """Return a matrix whose entry [i, j] counts the different lengths of the directed paths from i to j."""
    counts = np.zeros_like(adjacency)
    reached = adjacency
    while reached.any():
        counts += reached
        reached = np.minimum(reached @ adjacency, 1)
    return counts


def _compute_sortability(paths: np.ndarray, scores: np.ndarray) -> float:
    ratio = scores[None, :] / scores[:, None]
    is_tie = np.abs(ratio - 1) < 1e-9
    rises = np.where(is_tie, 0.5, ratio > 1)
    return float((paths * rises).sum() / paths.sum())


def _measure_weakest_parent(family: np.ndarray) -> float:
    """Return the smallest absolute partial correlation of the last column with another, given the rest."""
    inverse = np.linalg.pinv(family, rcond=0)
    precision = inverse @ inverse.T
    partial_correlations = precision[-1, :-1] / np.sqrt(precision[-1, -1] * precision.diagonal()[:-1])
    return float(np.abs(partial_correlations).min())
