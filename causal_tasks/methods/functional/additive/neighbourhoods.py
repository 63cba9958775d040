"""This module holds CAM's preliminary neighbourhood selection, which finds each column's candidate parents."""

import numpy as np
from scipy.optimize import brentq

from causal_tasks.data.dataset import standardise
from causal_tasks.methods.functional.additive.splines import build_spline_basis

# These are the defaults of R's mboost, which CAM's authors use. The degrees of freedom include the constant.
_BOOSTING_STEPS = 100
_STEP_LENGTH = 0.1
_BASIS_SIZE = 24
_DEGREES_OF_FREEDOM = 4
# A candidate must be picked in more than 2% of the steps.
_MIN_PICKS = 3
_LOG_SMOOTHING_BOUNDS = (-60.0, 20.0)


def select_neighbourhoods(values: np.ndarray, allowed: np.ndarray, max_neighbours: int) -> np.ndarray:
    """Return a matrix that marks, in each column, the variables that boosting picks most often to predict it.

    Each step of boosting fits a stiff spline of every variable to the residuals, and adds a little of the best one.

    Args:
        values: The table, rows by columns.
        allowed: A matrix that marks the edges that may be selected, with causes in rows.
        max_neighbours: The most candidates for one column.
    """
    values = standardise(values)
    bases = [build_spline_basis(column, _BASIS_SIZE) for column in values.T]
    functions = np.hstack([basis.functions for basis in bases])
    owners = np.repeat(np.arange(len(bases)), [len(basis.roughness) for basis in bases])
    shrinkage = np.concatenate([_compute_shrinkage(basis.roughness) for basis in bases])
    # A spline lowers the sum of squares by this share of each squared projection.
    gain_shares = shrinkage * (2 - shrinkage)
    gram = functions.T @ functions

    selected = np.zeros(allowed.shape, bool)
    for effect, column in enumerate(values.T):
        projections = functions.T @ column
        picks = np.zeros(len(bases), int)
        for _ in range(_BOOSTING_STEPS):
            gains = np.bincount(owners, gain_shares * projections**2, len(bases)) * allowed[:, effect]
            if not gains.any():
                break
            best = gains.argmax()
            picks[best] += 1
            own = owners == best
            projections -= _STEP_LENGTH * (shrinkage[own] * projections[own]) @ gram[own]
        most_picked = np.argsort(-picks, kind="stable")[:max_neighbours]
        selected[most_picked, effect] = picks[most_picked] >= _MIN_PICKS
    return selected


def _compute_shrinkage(roughness: np.ndarray) -> np.ndarray:
    """Return the share of each basis function's projection that a spline with the set degrees of freedom keeps."""
    if len(roughness) < _DEGREES_OF_FREEDOM:
        return np.ones(len(roughness))

    def shrink(log_smoothing: float) -> np.ndarray:
        return np.asarray(1 / (1 + np.exp(log_smoothing) * roughness))

    def compute_excess_freedom(log_smoothing: float) -> float:
        shrinkage = shrink(log_smoothing)
        return float(1 + shrinkage @ (2 - shrinkage) - _DEGREES_OF_FREEDOM)

    return shrink(brentq(compute_excess_freedom, *_LOG_SMOOTHING_BOUNDS))
