"""This module computes a `LinearGaussian` score inside a compiled search, without allocating any memory."""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_in_place_kernel, to_index
from causal_tasks.scores.local_score import LinearGaussian
from causal_tasks.scores.regression.least_squares import MIN_PARTIAL_VARIANCE, MIN_SPARE_ROWS, MIN_VARIANCE

# Shell's sort goes straight to its last pass from a gap this small.
_MAX_LAST_GAP = 8


@compile_in_place_kernel
def score_linear_family(score: LinearGaussian, scratch: np.ndarray, node: int, parents: np.ndarray) -> float:
    """Return the score of a node given an array of parents.

    `scratch` receives the Cholesky factor of the parents and then the node, with reciprocals on its diagonal.
    """
    size = len(parents)
    variance = 0.0
    for position in range(size + 1):
        column = node if position == size else to_index(parents[position])
        covariances = score.covariance[column]
        variance = covariances[column]
        for earlier in range(position):
            entry = covariances[parents[earlier]]
            for inner in range(earlier):
                entry -= scratch[position, inner] * scratch[earlier, inner]
            scratch[position, earlier] = entry * scratch[earlier, earlier]
            variance -= scratch[position, earlier] ** 2
        scratch[position, position] = variance**-0.5 if variance > MIN_VARIANCE else 0.0
    factor = score.rows / max(score.rows - size - 2.0, MIN_SPARE_ROWS) if score.has_aicc_factor else 1.0
    return score.weight * (-0.5 * score.rows * math.log(max(variance, MIN_VARIANCE)) - score.price * size * factor)


@compile_in_place_kernel
def write_linear_candidates(
    score: LinearGaussian, scratch: np.ndarray, node: int, parents: np.ndarray, candidates: np.ndarray
) -> tuple[int, int]:
    """Write a family's strong and weak candidates at the start of `candidates`, best first.

    `scratch` needs a row for each parent and two more.

    Returns:
        The number of strong candidates, and the number of all candidates.
    """
    size = len(score.covariance)
    # These hold each column's variance, and its covariance with the node, given the parents taken so far.
    variances = scratch[-1]
    covariances = scratch[-2]
    for column in range(size):
        variances[column] = score.covariance[column, column]
        covariances[column] = score.covariance[node, column]
    for position in range(len(parents)):
        parent = parents[position]
        row = scratch[position]
        for column in range(size):
            row[column] = score.covariance[parent, column]
        for earlier in range(position):
            earlier_row = scratch[earlier]
            factor = scratch[earlier, parent]
            for column in range(size):
                row[column] -= factor * earlier_row[column]
        scale = row[parent] ** -0.5 if row[parent] > MIN_VARIANCE else 0.0
        node_loading = row[node] * scale
        for column in range(size):
            row[column] *= scale
            variances[column] -= row[column] * row[column]
            covariances[column] -= node_loading * row[column]

    # The covariances become squared partial correlations in place.
    strong_count = to_index(0)
    count = to_index(0)
    node_variance = variances[node]
    for column in range(size):
        if column != node and min(node_variance, variances[column]) > MIN_PARTIAL_VARIANCE:
            covariances[column] *= covariances[column] / (node_variance * variances[column])
            if covariances[column] > score.weak_threshold:
                candidates[count] = column
                count += 1
                if covariances[column] > score.strong_threshold:
                    strong_count += 1
    _sort_by_strength(candidates[:count], covariances)
    return strong_count, count


@compile_in_place_kernel
def _sort_by_strength(columns: np.ndarray, strengths: np.ndarray) -> None:
    """Sort columns in place by Shell's sort, strongest first. Numba's sort allocates, and takes seconds to compile."""
    gap = len(columns)
    while gap > 1:
        gap = gap // 3 + 1 if gap > _MAX_LAST_GAP else 1
        for last in range(gap, len(columns)):
            column = columns[last]
            position = last
            while position >= gap and strengths[columns[position - gap]] < strengths[column]:
                columns[position] = columns[position - gap]
                position -= gap
            columns[position] = column
