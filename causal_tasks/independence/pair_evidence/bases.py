"""This module turns each column into a few features, so that a linear test also sees curves and categories."""

from collections.abc import Sequence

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
    basis = np.zeros((dataset.rows, features.shape[1]), order="F")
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
        return np.array([scaled, *polynomials]).T
    # An effect may follow a skewed column's own values, whose extremes the ranks hide.
    return np.array([scores, *polynomials, scaled]).T


def stack_features(blocks: Sequence[np.ndarray], is_kept: np.ndarray | None = None) -> np.ndarray:
    """Join arrays of rows by features side by side, in the rows that a mask marks or else in all.

    Each feature of the result lies together in memory. On long tables that is several times faster to build and to use.
    """
    by_feature = np.empty((sum(block.shape[1] for block in blocks), len(blocks[0])))
    np.concatenate([block.T for block in blocks], out=by_feature)
    if is_kept is None or is_kept.all():
        return by_feature.T
    return by_feature.compress(is_kept, axis=1).T


def orthonormalise(features: np.ndarray, min_variance: float) -> tuple[np.ndarray, list[int]]:
    """Apply Gram-Schmidt in the features' order, and leave out any feature that the earlier ones span.

    Args:
        features: An array of rows by features, each with mean 0.
        min_variance: The variance that a feature must have beyond the earlier ones in order to be kept.

    Returns:
        Uncorrelated features of variance 1, and the positions of the features that they came from.
    """
    rows = len(features)
    # The features lie in rows here, which keeps each one together in memory.
    basis = np.empty(features.T.shape)
    positions: list[int] = []
    for position, feature in enumerate(np.ascontiguousarray(features.T)):
        earlier = basis[: len(positions)]
        residual = feature - (earlier @ feature / rows) @ earlier if positions else feature
        variance = residual @ residual / rows
        if variance > min_variance:
            basis[len(positions)] = residual / np.sqrt(variance)
            positions.append(position)
    return basis[: len(positions)].T, positions
