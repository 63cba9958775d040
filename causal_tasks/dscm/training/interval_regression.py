"""This module fits a line to a normal outcome of which each row shows only an interval, as a count does."""

import numpy as np
import torch
from torch import Tensor

from causal_tasks.dscm.mechanisms.inputs import SINGULAR_VALUE_CUTOFF
from causal_tasks.dscm.mechanisms.normal import OPEN_END, compute_log_density, compute_log_mass

_MAX_ITERATIONS = 500
_TOLERANCE = 1e-4
# Where the parents give the counts exactly, the likelihood would grow for ever as the spread shrank. So the spread
# stays above this share of the narrowest interval.
_MIN_RELATIVE_SPREAD = 0.01


def fit_interval_regression(inputs: np.ndarray, ends: np.ndarray, start: np.ndarray) -> tuple[float, np.ndarray, float]:
    """Find the maximum-likelihood line and spread by expectation-maximisation.

    Args:
        inputs: The predictors, as a matrix of features x rows.
        ends: A matrix of rows x 2, with each row's lower and upper end. Either may be infinite.
        start: A value within each row's interval, to which the first line is fitted.

    Returns:
        The intercept, the slopes and the standard deviation.
    """
    design = np.vstack([np.ones(len(start)), inputs]).T
    pseudo_inverse = np.linalg.pinv(design, rcond=SINGULAR_VALUE_CUTOFF)
    coefficients = pseudo_inverse @ start
    finite_widths = np.diff(ends)[np.isfinite(ends).all(axis=1)]
    min_spread = _MIN_RELATIVE_SPREAD * float(finite_widths.min() if len(finite_widths) else 1)
    spread = max(float((start - design @ coefficients).std()), min_spread)
    for _ in range(_MAX_ITERATIONS):
        means = design @ coefficients
        low, high = torch.tensor(np.clip((ends.T - means) / spread, -OPEN_END, OPEN_END))
        noise_means, noise_variances = compute_truncated_moments(low, high)
        expected = means + spread * noise_means
        coefficients = pseudo_inverse @ expected
        new_means = design @ coefficients
        variance = np.mean((expected - new_means) ** 2 + spread**2 * noise_variances)
        previous_spread = spread
        spread = max(float(np.sqrt(variance)), min_spread)
        change = max(abs(spread - previous_spread), np.abs(new_means - means).mean())
        if change < _TOLERANCE * spread:
            break
    return float(coefficients[0]), coefficients[1:], spread


def compute_truncated_moments(low: Tensor, high: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance of a standard normal that is truncated to each interval.

    Both are clamped to what the interval allows, because rounding can take them beyond it.
    """
    log_mass = compute_log_mass(low, high)
    density_low = (compute_log_density(low) - log_mass).exp()
    density_high = (compute_log_density(high) - log_mass).exp()
    means = density_low - density_high
    variances = 1 + low * density_low - high * density_high - means**2
    max_variances = ((high - low) ** 2 / 4).clamp(max=1)
    return means.clamp(low, high).numpy(), variances.clamp(min=0).minimum(max_variances).numpy()
