"""The evidence for a continuous node's parents, under the best of three forms of mean.

Linear; additive, with knots chosen in each parent; and a ridge. Each is a curve of a weighted sum of features, which
for the first two is a straight line.
"""

import math

import numpy as np

from causal_tasks.runtime.compilation import compiled
from causal_tasks.scores.regression.least_squares import (
    evidence,
    mean_product,
    select,
    shape_evidence,
    weighted_sum,
)
from causal_tasks.scores.regression.single_index import fit_ridge, residual_and_slope, straight_line


@compiled
def fit_family(
    features: np.ndarray,
    covariance: np.ndarray,
    used: np.ndarray,
    linear: int,
    price: float,
    curved: bool,
    shaped: bool,
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    """The evidence, residual, weights and curve. `used` numbers `linear` features, then hinges, then the node."""
    rows, target, matrix = features.shape[1], features[used[-1]], np.empty((len(used), len(used)))
    for a in range(len(used)):
        for b in range(len(used)):
            matrix[a, b] = covariance[used[a], used[b]]
    start, parameters = select(matrix.copy(), linear, float(linear), rows, math.inf)
    weights, curve = start, straight_line()
    best = (-math.inf, target, weights, curve)
    for form in range(3 if curved and linear else 1):
        if form == 1:
            weights, parameters = select(matrix, linear, float(linear), rows, price)
        elif form == 2:
            weights, curve, parameters = fit_ridge(features, used[:linear], target, start, price)
        if not form or parameters > linear:
            residual = residual_and_slope(weighted_sum(features, used, weights), target, curve)[0]
            found = evidence(mean_product(residual, residual), parameters, rows, price)
            found += shape_evidence(residual, price) if shaped else 0.0
            if found > best[0]:
                best = (found, residual, weights, curve)
    return best
