"""This module turns each column into a few features, so that a linear test also sees curves and categories."""

import numpy as np
from scipy.special import eval_legendre

from causal_tasks.data.dataset import Dataset, compute_mean_ranks, standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores

# A column is near normal if its values and its normal scores correlate at least this strongly.
_NEAR_NORMAL = 0.99
# Only this many levels of a categorical column get an indicator. The rarest ones are left together as the rest.
_MAX_INDICATORS = 11
# A feature is left out if the earlier ones explain all but this share of its variance.
_MIN_NEW_VARIANCE = 1e-4


def make_column_basis(dataset: Dataset, column: int, degree: int = 4) -> np.ndarray:
    """Return uncorrelated features of one column, each with mean 0 and variance 1 over the rows that have it.

    The first feature of a numeric column rises with the column, and the others are curves. The features of a
    categorical column span the indicators of its levels.

    Args:
        dataset: The table.
        column: The column's position.
        degree: The highest degree of the polynomials of a numeric column's ranks.

    Returns:
        An array of rows by features, with 0 in the gaps. It has no features if the column is constant.
    """
    is_present = dataset.design.find_usable_rows(dataset.rows, [column], ())
    values = dataset.values[is_present, column]
    if len(values) < 2:
        return np.zeros((dataset.rows, 0))
    is_categorical = dataset.names[column] in dataset.levels
    features = _make_indicators(values) if is_categorical else _make_curves(values, degree)
    features, _ = orthonormalise(standardise(features), _MIN_NEW_VARIANCE)
    basis = np.zeros((dataset.rows, features.shape[1]))
    basis[is_present] = features
    return basis


def _make_indicators(values: np.ndarray) -> np.ndarray:
    """Return an indicator for each of the commonest levels."""
    levels, counts = np.unique(values, return_counts=True)
    commonest = levels[np.argsort(-counts, kind="stable")[:_MAX_INDICATORS]]
    return np.equal.outer(values, commonest).astype(float)


def _make_curves(values: np.ndarray, degree: int) -> np.ndarray:
    """Return a feature that rises with the values, followed by Legendre polynomials of their ranks."""
    scaled = standardise(values)
    scores = compute_normal_scores(values)
    positions = 2 * (compute_mean_ranks(values) - 0.5) / len(values) - 1
    polynomials = [eval_legendre(power, positions) for power in range(2, degree + 1)]
    if np.mean(scaled * scores) >= _NEAR_NORMAL:
        # Ranks would only add noise, which matters where one column is nearly a sum of others.
        return np.column_stack([scaled, *polynomials])
    # An effect may follow a skewed column's own values, whose extremes the ranks hide.
    return np.column_stack([scores, *polynomials, scaled])


def orthonormalise(features: np.ndarray, min_variance: float) -> tuple[np.ndarray, list[int]]:
    """Apply Gram-Schmidt in the features' order, and leave out any feature that the earlier ones span.

    Args:
        features: An array of rows by features, each with mean 0.
        min_variance: The variance that a feature must have beyond the earlier ones in order to be kept.

    Returns:
        Uncorrelated features of variance 1, and the positions of the features that they came from.
    """
    basis = np.zeros((len(features), 0))
    positions = []
    for position, feature in enumerate(features.T):
        residual = feature - basis @ (basis.T @ feature) / len(feature)
        variance = np.mean(residual**2)
        if variance > min_variance:
            basis = np.column_stack([basis, residual / np.sqrt(variance)])
            positions.append(position)
    return basis, positions
