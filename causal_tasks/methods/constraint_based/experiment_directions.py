"""This module finds what experiments show of the direction between two adjacent variables.

A variable is given by its features, as an array of rows by features, and a set of rows by a boolean mask.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import centre_within_groups
from causal_tasks.data.preprocessing.ranks import rank_to_normal
from causal_tasks.independence.base import Link
from causal_tasks.priors.constraints import Arrow

# This is a Bayes factor of 20.
_MIN_LOG_BAYES_FACTOR = 3.0
_MIN_ROWS = 8
# This is added to every residual variance, so that an exact fit has a finite likelihood.
_VARIANCE_FLOOR = 1e-3


def find_experimental_directions(dataset: Dataset, links: Iterable[Link]) -> list[Arrow]:
    """Return the directions of the links that experiments on either end decide clearly, the clearest first.

    Setting a cause moves its effect. Setting an effect leaves its cause as it was, and cuts the two apart.
    """
    if dataset.design.intervened is None:
        return []
    experiments = _Experiments(dataset, dataset.design.intervened)
    log_factors = {(a, b): experiments.weigh(a, b) - experiments.weigh(b, a) for a, b in sorted(links)}
    decided = [pair for pair, log_factor in log_factors.items() if abs(log_factor) > _MIN_LOG_BAYES_FACTOR]
    decided.sort(key=lambda pair: -abs(log_factors[pair]))
    return [(a, b) if log_factors[a, b] > 0 else (b, a) for a, b in decided]


class _Experiments:
    """`_Experiments` holds each column's features, and which variables were set in each row."""

    def __init__(self, dataset: Dataset, intervened: np.ndarray) -> None:
        self._dataset = replace(dataset, values=centre_within_groups(dataset))
        self._intervened = intervened
        self._features = [
            _make_features(column, is_categorical=name in dataset.levels)
            for name, column in zip(dataset.names, self._dataset.values.T, strict=True)
        ]
        # The rows of one regime have the same variables set.
        self._regimes = np.unique(intervened, axis=0, return_inverse=True)[1].ravel()
        self._set_counts = intervened.sum(axis=1)

    def weigh(self, x: int, y: int) -> float:
        """Return the log Bayes factor for x causing y against the reverse, from the rows in which x was set."""
        is_usable = self._dataset.design.find_usable_rows(self._dataset.rows, (x, y), [y])
        is_observed = is_usable & ~self._intervened[:, x]
        is_set = is_usable & self._intervened[:, x]
        is_nothing_set = is_observed & (self._set_counts == 0)
        is_set_alone = is_set & (self._set_counts == 1)
        if min(is_nothing_set.sum(), is_set_alone.sum()) >= _MIN_ROWS:
            return _compute_log_bayes_factor(self._features[x], self._features[y], is_nothing_set, is_set_alone)
        if is_set.sum() < _MIN_ROWS:
            return 0.0

        # Other variables were set too, and a shift may be theirs.
        cause = _centre(self._features[x], self._regimes)
        effect = _centre(self._features[y], self._regimes)
        if is_observed.sum() >= _MIN_ROWS:
            return _compute_log_bayes_factor(cause, effect, is_observed, is_set)

        # There is nothing to compare with, but a dependence on a variable that was set is still its effect.
        nothing = cause[:, :0]
        gain = _compute_log_likelihood(effect, cause, is_set) - _compute_log_likelihood(effect, nothing, is_set)
        bic_penalty = cause.shape[1] * effect.shape[1] * math.log(is_set.sum()) / 2
        return max(gain - bic_penalty, 0)


def _make_features(column: np.ndarray, *, is_categorical: bool) -> np.ndarray:
    """Return the indicators of a categorical column's levels, or the normal scores of a numeric column."""
    if is_categorical:
        return np.asarray(column[:, None] == np.unique(column)[1:], dtype=float)
    return rank_to_normal(column)[:, None]


def _centre(features: np.ndarray, regimes: np.ndarray) -> np.ndarray:
    """Return the features less their mean in each regime."""
    sums = np.array([np.bincount(regimes, feature) for feature in features.T]).T
    means = sums / np.bincount(regimes)[:, None]
    return np.asarray(features - means[regimes])


def _compute_log_bayes_factor(x: np.ndarray, y: np.ndarray, is_observed: np.ndarray, is_set: np.ndarray) -> float:
    """Compare normal models of x causing y and of y causing x, over the rows in which x was observed or set.

    A confounder changes the regression of y on x once x is set. So that regression may be refitted, at BIC's penalty.
    """
    nothing = x[:, :0]
    is_either = is_observed | is_set
    parameter_count = y.shape[1] * (x.shape[1] + (y.shape[1] + 3) / 2)
    bic_penalty = parameter_count * math.log(is_set.sum()) / 2
    refitted = _compute_log_likelihood(y, x, is_observed) + _compute_log_likelihood(y, x, is_set) - bic_penalty
    pooled = _compute_log_likelihood(y, x, is_either)
    forwards = _compute_log_likelihood(x, nothing, is_observed) + max(pooled, refitted)
    return forwards - _compute_log_likelihood(y, nothing, is_either) - _compute_log_likelihood(x, y, is_observed)


def _compute_log_likelihood(target: np.ndarray, regressors: np.ndarray, rows: np.ndarray) -> float:
    """Return the normal log-likelihood of a linear regression in those rows, up to a constant for each row."""
    inputs = np.column_stack([np.ones(rows.sum()), regressors[rows]])
    residuals = target[rows] - inputs @ np.linalg.lstsq(inputs, target[rows])[0]
    covariance = residuals.T @ residuals / len(residuals) + _VARIANCE_FLOOR * np.eye(residuals.shape[1])
    _, log_determinant = np.linalg.slogdet(covariance)
    return float(-len(residuals) / 2 * log_determinant)
