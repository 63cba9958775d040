"""This module scores a node by a Gaussian process on its parents (Friedman and Nachman, 2000)."""

import math
from collections.abc import Sequence

import numpy as np

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.independence.kernels.low_rank import factorise_gaussian_kernel
from causal_tasks.scores.penalised_score import FamilyFit, PenalisedScore

# This is the width of the Gaussian kernel for one standardised parent.
_KERNEL_WIDTH = 1.5
# The low-rank factor may miss this much of the kernel's trace for each row.
_TRACE_ERROR = 1e-4
# These ratios of the signal's variance to the noise's are tried.
_VARIANCE_RATIOS = np.geomspace(1e-3, 1e4, 57)[:, None]
# These floors on sums of squares keep the score finite for a constant column, and for a perfect fit.
_MIN_TOTAL_SQUARES = 1e-9
_MIN_RESIDUAL_SQUARES = 1e-12


class KernelScore(PenalisedScore):
    """A `KernelScore` is the marginal likelihood of a Gaussian process, which finds curves and interactions.

    The kernel is Gaussian plus linear, and is held as a low-rank factor, as KCI's kernels are. The likelihood is
    already marginal, but it is maximised over the ratio of signal to noise, so each parent counts as one parameter.
    """

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset.rows, len(dataset.names))
        self._values = standardise(dataset.values)

    def fit_family(self, node: int, parents: Sequence[int]) -> FamilyFit:
        """Return the log marginal likelihood at the best ratio of signal to noise."""
        rows = self.rows
        target = self._values[:, node]
        total_squares = max(float(target @ target), _MIN_TOTAL_SQUARES)
        if not parents:
            return FamilyFit(-rows / 2 * math.log(total_squares / rows), parameters=0)
        points = self._values[:, list(parents)] / math.sqrt(len(parents))
        factor = np.vstack([factorise_gaussian_kernel(points / _KERNEL_WIDTH, _TRACE_ERROR * rows).rows, points.T])
        eigenvalues, eigenvectors = np.linalg.eigh(factor @ factor.T)
        # These are the eigenvalues of I + ratio * kernel, with a row for each ratio.
        inflation = 1 + _VARIANCE_RATIOS * np.maximum(eigenvalues, 0)
        projections = eigenvectors.T @ (factor @ target)
        explained_squares = (_VARIANCE_RATIOS * projections**2 / inflation).sum(axis=1)
        residual_squares = np.maximum(total_squares - explained_squares, _MIN_RESIDUAL_SQUARES)
        log_likelihoods = -rows / 2 * np.log(residual_squares / rows) - np.log(inflation).sum(axis=1) / 2
        return FamilyFit(float(log_likelihoods.max()), len(parents))
