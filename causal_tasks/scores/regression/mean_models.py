"""This module fits a numeric node to its parents under the best of three forms of mean.

The mean is linear; or additive, with knots chosen in each parent; or a single-index model. Each form is a curve of a
weighted sum of features, and for the first two that curve is a straight line.
"""

import math

import numpy as np

from causal_tasks.runtime.compilation import compile_kernel
from causal_tasks.scores.regression.least_squares import (
    compute_evidence,
    compute_mean_product,
    compute_shape_evidence,
    compute_weighted_sum,
    select_features,
)
from causal_tasks.scores.regression.single_index import (
    fit_single_index,
    is_straight,
    make_straight_line,
    subtract_curve,
)

_LINEAR, _ADDITIVE, _SINGLE_INDEX = range(3)


@compile_kernel
def fit_best_mean(
    features: np.ndarray,
    covariance: np.ndarray,
    used: np.ndarray,
    linear_count: int,
    price: float,
    fits_curves: bool,
    fits_density: bool,
) -> tuple[float, float, np.ndarray, np.ndarray]:
    """Fit each form of mean, and return the one with the greatest evidence.

    Args:
        features: All features, one in each row.
        covariance: The covariance matrix of all features.
        used: The numbers of the parents' linear features, then of their hinges, and last of the node.
        linear_count: The number of the parents' linear features.
        price: The cost of a parameter, in nats.
        fits_curves: Whether to try the additive and single-index forms.
        fits_density: Whether to add what a free noise density gains over a normal one.

    Returns:
        The evidence, the residual variance, the weights of the features, and the curve of their weighted sum.
    """
    rows = features.shape[1]
    linear_used = used[: linear_count + 1].copy()
    linear_used[-1] = used[-1]
    linear_weights, parameters, _ = select_features(
        covariance, linear_used, linear_count, float(linear_count), rows, price
    )
    weights = linear_weights
    curve = make_straight_line()
    best_fit = (-math.inf, 1.0, weights, curve)
    last_form = _SINGLE_INDEX if fits_curves and linear_count else _LINEAR
    for form in range(last_form + 1):
        if form == _ADDITIVE:
            weights, parameters, _ = select_features(covariance, used, linear_count, float(linear_count), rows, price)
        elif form == _SINGLE_INDEX:
            weights, curve, parameters = fit_single_index(features, covariance, linear_used, linear_weights, price)
        # A form that found no bend is the linear one again.
        if form == _LINEAR or parameters > linear_count:
            residual = compute_residual(features, used, weights, curve)
            variance = compute_mean_product(residual, residual)
            log_evidence = compute_evidence(variance, parameters, rows, price)
            if fits_density:
                log_evidence += compute_shape_evidence(residual, price)
            if log_evidence > best_fit[0]:
                best_fit = (log_evidence, variance, weights, curve)
    return best_fit


@compile_kernel
def compute_residual(features: np.ndarray, used: np.ndarray, weights: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """Return the residual of a fit of `fit_best_mean`, on the data rows that `features` holds."""
    target = features[used[-1]]
    index = compute_weighted_sum(features, used, weights)
    if not is_straight(curve):
        return subtract_curve(target, index, curve)
    # The same memory holds the residual once the index has been read.
    residual = index
    for i in range(len(index)):
        residual[i] = target[i] - index[i]
    return residual
