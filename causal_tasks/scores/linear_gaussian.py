"""The linear Gaussian score of numeric columns, in a form that a compiled search computes by itself."""

import math
from typing import NamedTuple

import numpy as np

from causal_tasks.runtime.compilation import compiled_in_place, index
from causal_tasks.scores.regression.least_squares import LEAST_VARIANCE


class LinearGaussian(NamedTuple):
    """BIC at `price` nats a parent, times `weight`. With `crowding` 1 it has AICc's factor, and with 0 not.

    A further parent is `promising`, or `possible`, above that squared partial correlation.
    """

    covariance: np.ndarray
    rows: float
    price: float
    weight: float
    crowding: float
    promising: float
    possible: float


@compiled_in_place
def linear_evidence(score: LinearGaussian, scratch: np.ndarray, node: int, parents: np.ndarray) -> float:
    """`scratch` holds the Cholesky factor of the parents, and then the node."""
    size, left = len(parents), 0.0
    for at in range(size + 1):
        row = score.covariance[node if at == size else index(parents[at])]
        left = row[node if at == size else index(parents[at])]
        for earlier in range(at):
            entry = row[parents[earlier]]
            for first in range(earlier):
                entry -= scratch[at, first] * scratch[earlier, first]
            scratch[at, earlier] = entry * scratch[earlier, earlier]
            left -= scratch[at, earlier] ** 2
        scratch[at, at] = left**-0.5 if left > LEAST_VARIANCE else 0.0
    factor = score.rows / max(score.rows - size - 2.0, 0.1) if score.crowding else 1.0
    return score.weight * (-0.5 * score.rows * math.log(max(left, LEAST_VARIANCE)) - score.price * size * factor)


@compiled_in_place
def linear_candidates(
    score: LinearGaussian, scratch: np.ndarray, node: int, parents: np.ndarray, into: np.ndarray
) -> tuple[int, int]:
    """Write the possible further parents, best first. Returns how many are promising, and how many there are."""
    size, variances, crossed = len(score.covariance), scratch[-1], scratch[-2]
    for other in range(size):
        variances[other], crossed[other] = score.covariance[other, other], score.covariance[node, other]
    for at in range(len(parents)):
        parent, row = parents[at], scratch[at]
        for other in range(size):
            row[other] = score.covariance[parent, other]
        for earlier in range(at):
            before, factor = scratch[earlier], scratch[earlier, parent]
            for other in range(size):
                row[other] -= factor * before[other]
        scale = row[parent] ** -0.5 if row[parent] > LEAST_VARIANCE else 0.0
        own = row[node] * scale
        for other in range(size):
            row[other] *= scale
            variances[other] -= row[other] * row[other]
            crossed[other] -= own * row[other]
    promising, possible, own = index(0), index(0), variances[node]
    for other in range(size):
        if other != node and min(own, variances[other]) > 1e-12:
            crossed[other] *= crossed[other] / (own * variances[other])
            if crossed[other] > score.possible:
                into[possible] = other
                possible += 1
                promising += crossed[other] > score.promising
    _sort_by(into[:possible], crossed)
    return promising, possible


@compiled_in_place
def _sort_by(columns: np.ndarray, strengths: np.ndarray) -> None:
    """Shell's sort, strongest first. Numba's own allocates, and takes seconds to compile."""
    gap = len(columns)
    while gap > 1:
        gap = gap // 3 + 1 if gap > 8 else 1
        for last in range(gap, len(columns)):
            column, at = columns[last], last
            while at >= gap and strengths[columns[at - gap]] < strengths[column]:
                columns[at] = columns[at - gap]
                at -= gap
            columns[at] = column
