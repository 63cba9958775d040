"""This module holds the HSIC test of two columns (Gretton et al., 2008), at a cost that is linear in the rows."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.kernels.low_rank import factorise_gaussian_kernel

# The kernel's width comes from this many quantiles, so that it does not depend on the order of the rows.
_WIDTH_QUANTILES = 100
_ALLOWED_ERROR_PER_ROW = 1e-7


class ColumnKernel(NamedTuple):
    """A `ColumnKernel` holds what the test needs of one column's centred Gaussian kernel matrix.

    Args:
        factor: An array for which `factor.T @ factor` is that matrix.
        mean_diagonal: The unbiased mean of the matrix's diagonal.
        mean_square: The mean square of the entries off the diagonal.
    """

    factor: np.ndarray
    mean_diagonal: float
    mean_square: float


def make_column_kernel(column: np.ndarray) -> ColumnKernel:
    """Factorise the Gaussian kernel of an array with one column. The width follows the median heuristic."""
    rows = len(column)
    factor = factorise_gaussian_kernel(column / _choose_width(column), _ALLOWED_ERROR_PER_ROW * rows).rows
    diagonal = np.square(factor).sum(axis=0)
    off_diagonal_squares = np.square(factor @ factor.T).sum() - diagonal @ diagonal
    return ColumnKernel(factor, float(diagonal.sum()) / (rows - 1), float(off_diagonal_squares) / (rows * (rows - 1)))


def compute_hsic(first: ColumnKernel, second: ColumnKernel, rows: int) -> tuple[float, float]:
    """Return the statistic, which is HSIC times the number of rows, and its p-value under a gamma distribution."""
    statistic = float(np.square(first.factor @ second.factor.T).sum()) / rows
    mean = first.mean_diagonal * second.mean_diagonal
    finite_sample_factor = rows * (rows - 4) * (rows - 5) / ((rows - 1) * (rows - 2) * (rows - 3) or 1)
    variance = 2 * finite_sample_factor * first.mean_square * second.mean_square
    if mean <= 0 or variance <= 0:
        # A constant column leaves nothing to depend on.
        return statistic, 1.0
    return statistic, math.exp(compute_log_gamma_tail(mean**2 / variance, statistic * mean / variance))


def _choose_width(column: np.ndarray) -> float:
    """Return the median distance between unequal values, divided by the square root of 2."""
    shares = (np.arange(_WIDTH_QUANTILES) + 0.5) / _WIDTH_QUANTILES
    distances = pdist(np.quantile(column, shares, method="nearest")[:, None])
    if not distances.any():
        return float(np.ptp(column)) or 1.0
    return float(np.median(distances[distances > 0])) / math.sqrt(2)
