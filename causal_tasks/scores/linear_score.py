"""This module scores linear families from the covariance matrix alone, so the cost does not grow with the rows."""

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.runtime.compilation import compile_kernel
from causal_tasks.scores.local_score import STRONG_CHI_SQUARED, WEAK_CHI_SQUARED, LinearGaussian
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.regression.least_squares import MIN_PARTIAL_VARIANCE, MIN_VARIANCE, compute_evidence


class LinearScore(MarginalLikelihoodScore):
    """A `LinearScore` is a faster `MarginalLikelihoodScore` with straight lines and normal noise only.

    Categorical nodes are scored as in the base class, which also explains the arguments.
    """

    def __init__(self, dataset: Dataset, penalty: float = 1, weight: float = 1) -> None:
        super().__init__(dataset, flexible=False, penalty=penalty, weight=weight)

    def get_linear_gaussian(self) -> LinearGaussian | None:
        """Return the score in linear Gaussian form, or None if any column is categorical."""
        if self.features.codes:
            return None
        effective_rows = self._weight * self.features.rows
        return LinearGaussian(
            self.features.covariance,
            self.features.rows,
            self._price,
            self._weight,
            has_aicc_factor=True,
            strong_threshold=STRONG_CHI_SQUARED / effective_rows,
            weak_threshold=WEAK_CHI_SQUARED / effective_rows,
        )

    def _score_numeric_family(self, node: int, parents: int) -> float:
        features = self.features
        inputs = np.array(features.list_linear(parents), np.intp)
        target = self._first_features[node]
        log_evidence = _compute_linear_evidence(features.covariance, inputs, target, features.rows, self._price)
        return float(self._weight * log_evidence)

    def _compute_strengths(self, node: int, parents: int) -> np.ndarray:
        features = self.features
        if node in features.codes:
            return super()._compute_strengths(node, parents)
        inputs = np.array(features.list_linear(parents), np.intp)
        squares = compute_squared_partial_correlations(features.covariance, inputs, self._first_features[node])
        return np.asarray(self._weight * features.rows * np.maximum.reduceat(squares, self._first_features))


@compile_kernel
def compute_squared_partial_correlations(covariance: np.ndarray, given: np.ndarray, target: int) -> np.ndarray:
    """Return the squared partial correlation of the feature `target` with every feature.

    Args:
        covariance: The covariance matrix of the features.
        given: The features to condition on. The result is 0 for any feature that these determine.
        target: The feature whose correlations are wanted.
    """
    loadings = _project(covariance, given, np.arange(len(covariance)), given)
    squares = np.zeros(len(covariance))
    target_variance = covariance[target, target] - (loadings[:, target] ** 2).sum()
    for feature in range(len(covariance)):
        partial_covariance = covariance[target, feature]
        variance = covariance[feature, feature]
        for position in range(len(given)):
            partial_covariance -= loadings[position, target] * loadings[position, feature]
            variance -= loadings[position, feature] ** 2
        if min(variance, target_variance) > MIN_PARTIAL_VARIANCE:
            squares[feature] = min(partial_covariance**2 / (variance * target_variance), 1.0)
    return squares


@compile_kernel
def _compute_linear_evidence(covariance: np.ndarray, inputs: np.ndarray, target: int, rows: int, price: float) -> float:
    """Return the evidence for a linear regression of the feature `target` on the features `inputs`."""
    loadings = _project(covariance, inputs, np.append(inputs, target), np.arange(len(inputs)))[:, -1]
    residual_variance = covariance[target, target] - (loadings**2).sum()
    return float(compute_evidence(residual_variance, float(len(inputs)), rows, price))


@compile_kernel
def _project(covariance: np.ndarray, basis: np.ndarray, projected: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    """Return the coordinates of some features in an orthonormal basis of others, with a column for each.

    Args:
        covariance: The covariance matrix of all features.
        basis: The features that span the basis. One that those before it determine gives a row of zeros.
        projected: The features whose coordinates are wanted, which must include those of `basis`.
        pivots: The position in `projected` of each feature of `basis`.
    """
    loadings = np.zeros((len(basis), len(projected)))
    for row in range(len(basis)):
        for column in range(len(projected)):
            loadings[row, column] = covariance[basis[row], projected[column]]
        for earlier in range(row):
            factor = loadings[earlier, pivots[row]]
            for column in range(len(projected)):
                loadings[row, column] -= factor * loadings[earlier, column]
        variance = loadings[row, pivots[row]]
        loadings[row] *= variance**-0.5 if variance > MIN_VARIANCE else 0.0
    return loadings
