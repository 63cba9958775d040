"""A noise density for scoring new rows. Under a normal one, a single outlier would outweigh all the others."""

import math

import numpy as np

from causal_tasks.scores.regression.least_squares import LEAST_VARIANCE

_DEGREES_OF_FREEDOM = (4, 30)
_STEPS = 10
# Of the plain variance, so that tied values cannot shrink the scale to nothing.
_LEAST_SHARE = 1e-3


def mean_log_density(residuals: np.ndarray, errors: np.ndarray) -> float:
    """Of `errors`, under the Student's t that fits `residuals` best."""
    fits = [_fit(residuals, freedom) for freedom in _DEGREES_OF_FREEDOM]
    return _mean_log_density(errors, *max(fits, key=lambda fit: _mean_log_density(residuals, *fit)))


def _fit(residuals: np.ndarray, freedom: int) -> tuple[int, float, float]:
    """Its degrees of freedom, centre and squared scale, by reweighting."""
    centre, spread = 0.0, max(float(np.mean(residuals**2)), LEAST_VARIANCE)
    least = _LEAST_SHARE * spread
    for _ in range(_STEPS):
        weights = 1 / (freedom + (residuals - centre) ** 2 / spread)
        weights /= weights.sum()
        centre = float(weights @ residuals)
        spread = max(float(weights @ (residuals - centre) ** 2), least)
    return freedom, centre, spread


def _mean_log_density(values: np.ndarray, freedom: int, centre: float, spread: float) -> float:
    peak = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(math.pi * freedom * spread) / 2
    return peak - (freedom + 1) / 2 * float(np.mean(np.log1p((values - centre) ** 2 / (freedom * spread))))
