"""This module tests whether the products of two variables' residuals have mean 0."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from causal_tasks.independence.gamma_tail import compute_log_gamma_tail

# Smaller eigenvalues, relative to the largest, and smaller spreads are rounding errors.
_RANK_TOLERANCE = 1e-10
_MIN_SPREAD = 1e-9
# Where single products are mostly tied, the sum of two estimates of their variance is divided by this.
TIED_VARIANCE_DIVISOR = 1.5
# About this many products of indicators are held at a time.
_BLOCK_PRODUCTS = 1 << 20


class Residuals:
    """`Residuals` holds what a regression leaves of one part of a variable, with what all its tests need.

    Args:
        values: A row of residuals, with mean 0, for each feature of the part.

    Attributes:
        values: Those rows that the regression did not explain entirely.
        square_sums: The sum of each such row's squares.
    """

    def __init__(self, values: np.ndarray) -> None:
        square_sums = np.einsum("fr,fr->f", values, values)
        varies = square_sums > _MIN_SPREAD**2 * values.shape[1]
        self.values = values if varies.all() else values[varies]
        self.square_sums = square_sums[varies]

    @cached_property
    def gram(self) -> np.ndarray:
        """This matrix holds the products of the rows with each other."""
        return np.asarray(self.values @ self.values.T)

    @cached_property
    def whitening(self) -> np.ndarray:
        """This matrix turns the rows into orthonormal ones that span the same space."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.gram)
        is_kept = eigenvalues > _RANK_TOLERANCE * eigenvalues[-1]
        return np.asarray((eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T)


def score_products(first: Residuals, second: Residuals, rank: int, is_serial: bool) -> tuple[float, float]:
    """Return the log p-value of a score test on the residuals' products, and their largest canonical correlation.

    Args:
        first: The residuals of one variable.
        second: Those of the other.
        rank: The degrees of freedom that the straight regression used.
        is_serial: Whether the rows follow each other in time.
    """
    product_count = len(first.values) * len(second.values)
    if not product_count:
        return 0.0, 0.0
    rows = first.values.shape[1]
    score = _score_one_product if product_count == 1 else _score_many_products
    statistic, correlation = score(first, second)
    statistic *= (rows - rank) / rows
    if is_serial:
        statistic /= _measure_serial_inflation(first, second)
    return compute_log_gamma_tail(product_count / 2, statistic / 2), correlation


def _score_one_product(first: Residuals, second: Residuals) -> tuple[float, float]:
    """Return the score statistic and the signed correlation of two single rows of residuals."""
    products = first.values[0] * second.values[0]
    rows = len(products)
    score = float(products.sum())
    variance = float(products @ products)
    square_sums = float(first.square_sums[0] * second.square_sums[0])
    # Rare levels make products that are almost all alike, whose own variance would be far too small. It is then
    # blended with the variance that independent residuals would give.
    products.sort()
    distinct_count = 1 + np.count_nonzero(products[1:] != products[:-1])
    if distinct_count < rows / 2:
        variance = (variance + square_sums / rows) / TIED_VARIANCE_DIVISOR
    return score**2 / variance, score / math.sqrt(square_sums)


def _score_many_products(first: Residuals, second: Residuals) -> tuple[float, float]:
    """Return the score statistic and the largest canonical correlation, where a category has several indicators."""
    scores = first.values @ second.values.T
    correlation = np.linalg.norm(first.whitening @ scores @ second.whitening.T, 2)
    own_covariance = sum(products @ products.T for products in _iterate_products(first.values, second.values))
    # As for a single product of rare levels, the products' own covariance alone could be far too small.
    independent_covariance = np.kron(first.gram, second.gram) / first.values.shape[1]
    eigenvalues, eigenvectors = np.linalg.eigh((own_covariance + independent_covariance) / 2)
    is_kept = eigenvalues > _RANK_TOLERANCE * eigenvalues[-1]
    coordinates = scores.ravel() @ eigenvectors
    return float((coordinates[is_kept] ** 2 / eigenvalues[is_kept]).sum()), float(correlation)


def _iterate_products(first: np.ndarray, second: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the product of each row of `first` with each row of `second`, for one block of the table at a time."""
    product_count = len(first) * len(second)
    block_rows = math.ceil(_BLOCK_PRODUCTS / product_count)
    for start in range(0, first.shape[1], block_rows):
        block = slice(start, start + block_rows)
        yield (first[:, None, block] * second[:, block]).reshape(product_count, -1)


def _measure_serial_inflation(first: Residuals, second: Residuals) -> float:
    """Return the factor, at least 1, by which autocorrelation raises the variance of a sum (Newey and West, 1987).

    Their weighted sum of autocovariances equals the mean square of moving sums, which take one pass over the rows.
    """
    width = math.isqrt(first.values.shape[1])
    variance = 0.0
    long_run_variance = 0.0
    for residuals in first.values:
        products = residuals * second.values
        products -= products.mean(axis=1, keepdims=True)
        variance += float(np.vdot(products, products))
        totals = products.cumsum(axis=1)
        # The windows at either end reach beyond the series.
        for sums in (totals[:, :width], totals[:, width:] - totals[:, :-width], totals[:, -1:] - totals[:, -width:]):
            long_run_variance += float(np.vdot(sums, sums)) / width
    return max(long_run_variance / variance, 1.0) if variance else 1.0
