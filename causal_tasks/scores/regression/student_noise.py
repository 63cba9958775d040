"""This module scores new rows under Student's t noise. Under normal noise, one outlier would outweigh all the rest."""

import math
from typing import NamedTuple

import numpy as np

from causal_tasks.scores.regression.least_squares import MIN_VARIANCE

# One fit has heavy tails, and the other is nearly normal.
_DEGREES_OF_FREEDOM = (4, 30)
_REWEIGHTING_STEPS = 10
# The squared scale stays above this share of the plain variance, so that tied values cannot shrink it to nothing.
_MIN_VARIANCE_SHARE = 1e-3


class _StudentT(NamedTuple):
    """A `_StudentT` is a Student's t distribution with a location and a scale."""

    degrees_of_freedom: int
    centre: float
    squared_scale: float

    def average_log_density(self, values: np.ndarray) -> float:
        """Return the mean log density of some values."""
        degrees, centre, squared_scale = self
        log_gamma_ratio = math.lgamma((degrees + 1) / 2) - math.lgamma(degrees / 2)
        log_peak = log_gamma_ratio - math.log(math.pi * degrees * squared_scale) / 2
        squared_distances = (values - centre) ** 2 / (degrees * squared_scale)
        return log_peak - (degrees + 1) / 2 * float(np.mean(np.log1p(squared_distances)))


def compute_mean_log_density(residuals: np.ndarray, errors: np.ndarray) -> float:
    """Return the mean log density of `errors` under the Student's t that fits `residuals` best."""
    fits = [_fit_student_t(residuals, degrees) for degrees in _DEGREES_OF_FREEDOM]
    best_fit = max(fits, key=lambda fit: fit.average_log_density(residuals))
    return best_fit.average_log_density(errors)


def _fit_student_t(residuals: np.ndarray, degrees_of_freedom: int) -> _StudentT:
    """Fit the centre and the scale by iterative reweighting."""
    centre = 0.0
    squared_scale = max(float(np.mean(residuals**2)), MIN_VARIANCE)
    min_squared_scale = _MIN_VARIANCE_SHARE * squared_scale
    for _ in range(_REWEIGHTING_STEPS):
        weights = 1 / (degrees_of_freedom + (residuals - centre) ** 2 / squared_scale)
        weights /= weights.sum()
        centre = float(weights @ residuals)
        squared_scale = max(float(weights @ (residuals - centre) ** 2), min_squared_scale)
    return _StudentT(degrees_of_freedom, centre, squared_scale)
