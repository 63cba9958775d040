"""This module regresses one kernel matrix on another by kernel ridge regression, as KCI does with a conditioning set.

With K for the conditioning kernel, the residual of a target kernel T is R T R, where R = ridge (K + ridge I)^-1.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import dsymm, dtrmm
from scipy.linalg.lapack import dpotri, dtrtri

from causal_tasks.independence.kernels.low_rank import MAX_BLOCK_ROWS, Factor

# A factor of more values than this is not copied in single precision, which would take over 100 MB.
_MAX_COPIED_VALUES = 25_000_000


class RidgeRegression:
    """A `RidgeRegression` works on a low-rank factor of the conditioning kernel, by the Woodbury identity."""

    def __init__(self, kernel: Factor, ridge: float) -> None:
        self._kernel = kernel
        gram = kernel.rows @ kernel.rows.T
        lower = _factorise_with_ridge(gram, ridge)
        # Products with the inverse of the Cholesky factor are faster than solving, and as exact as is needed here.
        self._inverse = dtrtri(lower, lower=1, overwrite_c=1)[0] if len(gram) else gram
        self._can_copy = kernel.rows.size <= _MAX_COPIED_VALUES
        self.nbytes = kernel.nbytes + gram.nbytes
        if self._can_copy:
            self.nbytes += kernel.nbytes // 2

    @cached_property
    def _single_precision_basis(self) -> np.ndarray:
        return self._kernel.rows.astype(np.float32)

    def compute_residual(self, target: Factor) -> Factor:
        """Return the factor of the target's residual, in single precision, which is enough once the fit is out.

        If the target is in single precision, the fit may be taken out in single precision too.
        """
        # This import loads Numba.
        from causal_tasks.independence.kernels.thin_products import multiply_rows, subtract_combinations

        is_single_precision = target.rows.dtype == np.float32
        basis = self._single_precision_basis if is_single_precision and self._can_copy else self._kernel.rows
        residual = np.empty(target.rows.shape, np.float32)
        for start in range(0, len(residual), MAX_BLOCK_ROWS):
            span = slice(start, start + MAX_BLOCK_ROWS)
            block = target.rows[span].astype(basis.dtype, copy=False)
            weights = self._solve(multiply_rows(block, basis))
            residual[span] = subtract_combinations(block, weights.astype(basis.dtype, copy=False), basis)
        return Factor(residual, target.error, is_capped=target.is_capped or self._kernel.is_capped)

    def _solve(self, products: np.ndarray) -> np.ndarray:
        """Return the regression's weights from the targets' products with the basis. Each target has a row."""
        if not products.size:
            return products
        coordinates = dtrmm(1.0, self._inverse, products.T, lower=1, overwrite_b=1)
        return np.asarray(dtrmm(1.0, self._inverse, coordinates, lower=1, trans_a=1, overwrite_b=1).T)


class DenseRidgeRegression:
    """A `DenseRidgeRegression` forms the whole Gaussian kernel of some points.

    That is faster than a factor once the kernel's rank nears the number of points.
    """

    def __init__(self, points: np.ndarray, ridge: float) -> None:
        kernel = _compute_centred_kernel(points)
        lower = _factorise_with_ridge(kernel, ridge)
        self._inverse = dpotri(lower, lower=1, overwrite_c=1)[0]
        self._ridge = ridge
        self.nbytes = kernel.nbytes

    def compute_residual(self, target: Factor) -> Factor:
        """Return the factor of the target's residual, in single precision. The fit is always taken out in double."""
        rows = target.rows
        if len(rows):
            rows = dsymm(self._ridge, self._inverse, rows.T, lower=1).T
        return Factor(rows.astype(np.float32), target.error, target.is_capped)


def _compute_centred_kernel(points: np.ndarray) -> np.ndarray:
    """Return the centred matrix of exp(-|points[i] - points[j]|^2 / 2), without making a second one of its size."""
    half_norms = 0.5 * np.einsum("ij,ij->i", points, points)
    kernel: np.ndarray = points @ points.T
    kernel -= half_norms
    kernel -= half_norms[:, None]
    np.exp(kernel, out=kernel)
    means = kernel.mean(axis=0)
    kernel -= means
    kernel -= (means - means.mean())[:, None]
    return kernel


def _factorise_with_ridge(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """Return the lower Cholesky factor of `matrix + ridge * I`. The matrix is overwritten."""
    matrix.flat[:: len(matrix) + 1] += ridge
    return cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
