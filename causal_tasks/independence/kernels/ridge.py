"""This module regresses one kernel matrix on another by kernel ridge regression, as KCI does with a conditioning set.

With K for the conditioning kernel, the residual of a target kernel T is R T R, where R = ridge (K + ridge I)^-1.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import dsymm
from scipy.linalg.lapack import dpotri, dtrtri

from causal_tasks.independence.kernels.low_rank import MAX_BLOCK_ROWS, MAX_SMALL_FACTOR_VALUES, Factor


class RidgeRegression:
    """A `RidgeRegression` works on a low-rank factor of the conditioning kernel, by the Woodbury identity."""

    def __init__(self, kernel: Factor, ridge: float) -> None:
        self._kernel = kernel
        self._is_small = kernel.rows.size <= MAX_SMALL_FACTOR_VALUES
        gram = kernel.rows @ kernel.rows.T
        lower = _factorise_with_ridge(gram, ridge)
        # Products with the inverse of the Cholesky factor are faster than solving, and as exact as is needed here.
        self._inverse = dtrtri(lower, lower=1, overwrite_c=1)[0] if len(gram) else gram
        self.nbytes = kernel.nbytes + gram.nbytes
        if self._is_small:
            # This allows for the copy in single precision.
            self.nbytes += self.nbytes // 2

    @cached_property
    def _single_precision_basis(self) -> np.ndarray:
        return self._kernel.rows.astype(np.float32)

    def compute_residual(self, target: Factor, *, is_rough: bool = False) -> Factor:
        """Return the factor of the target's residual, in single precision, which is enough once the fit is out.

        Args:
            target: The factor of the kernel to regress.
            is_rough: Whether the fit may be taken out in single precision too, which leaves errors of about 1e-3.
        """
        basis = self._single_precision_basis if is_rough and self._is_small else self._kernel.rows
        residual = np.empty(target.rows.shape, np.float32)
        for start in range(0, len(residual), MAX_BLOCK_ROWS):
            span = slice(start, start + MAX_BLOCK_ROWS)
            block = target.rows[span].astype(basis.dtype, copy=False)
            weights = (block @ basis.T @ self._inverse.T @ self._inverse).astype(basis.dtype, copy=False)
            np.subtract(block, weights @ basis, out=residual[span], casting="same_kind")
        return Factor(residual, target.error, is_capped=target.is_capped or self._kernel.is_capped)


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

    def compute_residual(self, target: Factor, *, is_rough: bool = False) -> Factor:
        """Return the factor of the target's residual, in single precision. `is_rough` makes no difference here."""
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
