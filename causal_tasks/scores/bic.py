"""This module holds the BIC of linear Gaussian models, for numeric columns and for mixed ones."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from causal_tasks.data.dataset import Dataset, compute_correlation_root, standardise
from causal_tasks.scores.local_score import LinearGaussian
from causal_tasks.scores.penalised_score import FamilyFit, PenalisedScore

# A smaller standard deviation of a standardised residual is only rounding error.
_MIN_DEVIATION = 1e-10
# This is added to each variance. It keeps the score finite where a resample has left a column constant.
_JITTER = 1e-14


class DegenerateGaussianScore(PenalisedScore):
    """This is the degenerate Gaussian score of Andrews, Ramsey and Cooper (2019).

    It is the BIC of a linear Gaussian model in which a category stands as the indicators of all its levels but the
    first. A family with more such variables than the data have rows scores minus infinity.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset.rows, len(dataset.names))
        self._embedding = _Embedding(dataset)

    def fit_family(self, node: int, parents: Sequence[int]) -> FamilyFit:
        """Regress the node's variables on those of its parents, by a QR decomposition."""
        blocks = self._embedding.blocks
        variables = np.hstack([blocks[column] for column in (*parents, node)])
        # The diagonal of R has each variable's standard deviation given those before it.
        deviations = np.abs(np.diagonal(np.linalg.qr(variables, mode="r")))
        if len(deviations) < variables.shape[1]:
            return FamilyFit(-math.inf, 0)
        node_width = blocks[node].shape[1]
        parent_width = variables.shape[1] - node_width
        log_deviations = np.log(np.maximum(deviations[parent_width:], _MIN_DEVIATION))
        return FamilyFit(-self.rows * float(log_deviations.sum()), node_width * parent_width)


class BicScore(DegenerateGaussianScore):
    """A `BicScore` is the linear Gaussian BIC of numeric columns, which a compiled search can compute by itself.

    Attributes:
        covariance: The covariance matrix of the standardised columns.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self.covariance = np.cov(standardise(dataset.values).T, ddof=0) + _JITTER * np.eye(self.columns)

    def get_linear_gaussian(self) -> LinearGaussian:
        """Return the score in linear Gaussian form."""
        # A further parent pays its price exactly if its squared partial correlation is above this.
        threshold = -math.expm1(-2 * self._price / self.rows)
        return LinearGaussian(
            self.covariance,
            self.rows,
            self._price,
            weight=1,
            has_aicc_factor=False,
            strong_threshold=threshold,
            weak_threshold=threshold,
        )


class _Embedding:
    """An `_Embedding` turns columns into numeric variables on first use, once for all the copies of a score."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """This list holds, for each column, its variables' part of the root of their common correlation matrix."""
        variables = []
        for name, column in zip(self._dataset.names, self._dataset.values.T, strict=True):
            if name in self._dataset.levels:
                variables.append(column[:, None] == np.unique(column)[1:])
            else:
                variables.append(column[:, None])
        root = compute_correlation_root(np.hstack(variables).astype(np.float64))
        block_ends = np.cumsum([block.shape[1] for block in variables])
        return np.split(root, block_ends[:-1], axis=1)
