"""The linear Gaussian score from the covariance matrix alone, so that its cost does not grow with the rows."""

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.runtime.compilation import compiled
from causal_tasks.scores.linear_gaussian import LinearGaussian
from causal_tasks.scores.marginal_likelihood import POSSIBLE, PROMISING, FamilyScores
from causal_tasks.scores.regression.least_squares import LEAST_VARIANCE, evidence


class LinearScores(FamilyScores):
    """`FamilyScores` without curves or fitted noise. Categorical nodes are scored as there."""

    def __init__(self, dataset: Dataset, penalty: float = 1, weight: float = 1) -> None:
        super().__init__(dataset, flexible=False, penalty=penalty, weight=weight)

    def linear_gaussian(self) -> LinearGaussian | None:
        if self.features.codes:
            return None
        covariance, rows, worth = self.features.covariance, self.features.rows, self._weight * self.features.rows
        return LinearGaussian(covariance, rows, self._price, self._weight, 1, PROMISING / worth, POSSIBLE / worth)

    def _numeric_evidence(self, node: int, parents: int) -> float:
        given = np.array(self.features.straight(parents), np.intp)
        found = _evidence(self.features.covariance, given, self._starts[node], self.features.rows, self._price)
        return float(self._weight * found)

    def _strengths(self, node: int, parents: int) -> np.ndarray:
        if node in self.features.codes:
            return super()._strengths(node, parents)
        given = np.array(self.features.straight(parents), np.intp)
        squares = squared_partial_correlations(self.features.covariance, given, self._starts[node])
        return np.asarray(self._weight * self.features.rows * np.maximum.reduceat(squares, self._starts))


@compiled
def _projections(covariance: np.ndarray, given: np.ndarray, wanted: np.ndarray, pivots: np.ndarray) -> np.ndarray:
    """The `wanted` features in an orthonormal basis of the `given` ones, which are at `pivots` among them."""
    found = np.zeros((len(given), len(wanted)))
    for at in range(len(given)):
        for other in range(len(wanted)):
            found[at, other] = covariance[given[at], wanted[other]]
        for earlier in range(at):
            factor = found[earlier, pivots[at]]
            for other in range(len(wanted)):
                found[at, other] -= factor * found[earlier, other]
        left = found[at, pivots[at]]
        found[at] *= left**-0.5 if left > LEAST_VARIANCE else 0.0
    return found


@compiled
def _evidence(covariance: np.ndarray, given: np.ndarray, target: int, rows: int, price: float) -> float:
    explained = _projections(covariance, given, np.append(given, target), np.arange(len(given)))[:, -1]
    return float(evidence(covariance[target, target] - (explained**2).sum(), float(len(given)), rows, price))


@compiled
def squared_partial_correlations(covariance: np.ndarray, given: np.ndarray, target: int) -> np.ndarray:
    """Of the feature `target` with every feature, given some; 0 with those that the given ones determine."""
    found, squares = _projections(covariance, given, np.arange(len(covariance)), given), np.zeros(len(covariance))
    own = covariance[target, target] - (found[:, target] ** 2).sum()
    for other in range(len(covariance)):
        crossed, left = covariance[target, other], covariance[other, other]
        for at in range(len(given)):
            crossed -= found[at, target] * found[at, other]
            left -= found[at, other] ** 2
        if min(left, own) > 1e-12:
            squares[other] = min(crossed**2 / (left * own), 1.0)
    return squares
