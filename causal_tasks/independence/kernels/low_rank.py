"""Low-rank factors of centred Gaussian kernel matrices, which are formed whole only where that is small and faster."""

import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.blas import dsymm
from scipy.linalg.lapack import dpotri, dpstrf, dtrtri

# Bounds a factor at 400 MB: any rank up to 7,000 rows, and rank 5,000 at 10,000 rows.
MAX_FACTOR_VALUES = 50_000_000

_MOST_VALUES_UNBLOCKED, _MOST_VALUES_REUSED = 130_000, 4_000_000
_reused = threading.local()
_SMALLEST_BLOCK = 32
_LARGEST_BLOCK = 256
# Pivots far below the mean remainder wait for a later block: they add little and ill-condition the triangle.
_SMALLEST_PIVOT = 0.1


@dataclass(frozen=True)
class Factor:
    """`rows.T @ rows` is a kernel matrix less a positive semi-definite remainder of trace at most `error`.

    `capped` says that the memory bound stopped it short of the tolerance asked for.
    """

    rows: np.ndarray
    error: float
    capped: bool

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    @cached_property
    def squared_norm(self) -> float:
        """Of the matrix."""
        return float(np.square(self.rows @ self.rows.T).sum())

    @cached_property
    def diagonal(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.rows, self.rows).astype(np.float64)


def gaussian_factor(points: np.ndarray, allowed_error: float) -> Factor:
    """Factor the centred matrix of exp(-|points[i] - points[j]|^2 / 2) by pivoted Cholesky.

    Once the factor outgrows the cache, pivots come a block at a time, so that the work is matrix products. The
    candidates are spread evenly over the remaining diagonal mass: the largest entries would all be neighbours, and one
    pivot would serve them all.
    """
    from causal_tasks.independence.kernels.pivoted_cholesky import first_pivots

    n = len(points)
    max_rank = min(n, MAX_FACTOR_VALUES // n)
    rows, remainder = _room_for(max_rank, n), np.ones(n)
    single = rows[: max(_MOST_VALUES_UNBLOCKED // n, 1)]
    rank = first_pivots(np.ascontiguousarray(points.T), single, remainder, float(allowed_error), _SMALLEST_PIVOT)
    if rank == len(single):
        half_norms, ones = -0.5 * np.einsum("ij,ij->i", points, points)[:, None], np.ones((n, 1))
        left = np.hstack([points, half_norms, ones])
        right = np.ascontiguousarray(np.hstack([points, ones, half_norms]).T)
    while (error := float(remainder.sum())) > allowed_error and len(single) <= rank < max_rank:
        count = min(max(_SMALLEST_BLOCK, rank // 2), _LARGEST_BLOCK, max_rank - rank)
        candidates = np.unique(np.searchsorted(np.cumsum(remainder), (np.arange(count) + 0.5) * (error / count)))
        known = rows[:rank, candidates]
        block = np.exp(left[candidates] @ right[:, candidates]) - known.T @ known
        triangle, order, accepted, _ = dpstrf(block, lower=1, tol=_SMALLEST_PIVOT * error / n)
        if accepted == 0:
            break
        chosen = order[:accepted] - 1
        unexplained = left[candidates[chosen]] @ right
        np.exp(unexplained, out=unexplained)
        if rank:
            unexplained -= known[:, chosen].T @ rows[:rank]
        inverse, _ = dtrtri(np.tril(triangle[:accepted, :accepted]), lower=1)
        new = np.matmul(inverse, unexplained, out=rows[rank : rank + accepted])
        remainder -= np.einsum("ij,ij->j", new, new)
        np.maximum(remainder, 0, out=remainder)
        rank += accepted
    if rows.base is None:
        del single
        rows.resize((rank, n), refcheck=False)
    rows = np.subtract(rows[:rank], rows[:rank].mean(axis=1, keepdims=True), out=rows if rows.base is None else None)
    return Factor(rows, error, capped=error > allowed_error and rank == max_rank < n)


def _room_for(rank: int, n: int) -> np.ndarray:
    """Memory that is never written is never mapped. But mapping it is slow, so small factors all use the same."""
    if rank * n > _MOST_VALUES_REUSED:
        return np.empty((rank, n))
    if not hasattr(_reused, "values"):
        _reused.values = np.empty(_MOST_VALUES_REUSED)
    return np.reshape(_reused.values[: rank * n], (rank, n))


class RidgeRegression:
    """Kernel ridge regression on one factored kernel K, by the Woodbury identity."""

    def __init__(self, kernel: Factor, ridge: float) -> None:
        self._kernel = kernel
        gram = kernel.rows @ kernel.rows.T
        gram.flat[:: len(gram) + 1] += ridge
        # Products with the inverse of the Cholesky factor are faster than solving, and as exact as is needed here.
        lower = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        self._inverse = dtrtri(lower, lower=1, overwrite_c=1)[0] if len(gram) else gram
        self.nbytes = (kernel.nbytes + gram.nbytes) * (3 if self._is_small else 2) // 2

    @property
    def _is_small(self) -> bool:
        return self._kernel.rows.size <= _MOST_VALUES_REUSED

    @cached_property
    def _rough_basis(self) -> np.ndarray:
        return self._kernel.rows.astype(np.float32)

    def residual(self, target: Factor, roughly: bool = False) -> Factor:
        """The factor of R T R, where R = ridge (K + ridge I)^-1. Single precision is enough once the fit is out.

        `roughly` takes the fit out in single precision too, which leaves errors of about 1e-3 in all.
        """
        basis = self._rough_basis if roughly and self._is_small else self._kernel.rows
        residual = np.empty(target.rows.shape, np.float32)
        for start in range(0, len(residual), _LARGEST_BLOCK):
            block = target.rows[start : start + _LARGEST_BLOCK].astype(basis.dtype, copy=False)
            weights = (block @ basis.T @ self._inverse.T @ self._inverse).astype(basis.dtype, copy=False)
            np.subtract(block, weights @ basis, out=residual[start : start + _LARGEST_BLOCK], casting="same_kind")
        return Factor(residual, target.error, target.capped or self._kernel.capped)


class DenseRidgeRegression:
    """The same, on the whole Gaussian kernel of some points. That is faster once its rank nears their number."""

    def __init__(self, points: np.ndarray, ridge: float) -> None:
        half_norms = 0.5 * np.einsum("ij,ij->i", points, points)
        kernel = points @ points.T
        kernel -= half_norms
        kernel -= half_norms[:, None]
        np.exp(kernel, out=kernel)
        means = kernel.mean(axis=0)
        kernel -= means
        kernel -= (means - means.mean())[:, None]
        kernel.flat[:: len(kernel) + 1] += ridge
        lower = cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        self._inverse, self._ridge, self.nbytes = dpotri(lower, lower=1, overwrite_c=1)[0], ridge, kernel.nbytes

    def residual(self, target: Factor, roughly: bool = False) -> Factor:
        """As `RidgeRegression.residual`."""
        rows = dsymm(self._ridge, self._inverse, target.rows.T, lower=1).T if len(target.rows) else target.rows
        return Factor(rows.astype(np.float32), target.error, target.capped)


def squared_norm_of_hadamard_product(first: Factor, second: Factor) -> float:
    """The sum over i, j of (A[i, j] B[i, j])^2, from cache-sized tiles of the upper triangle."""
    height, width = 256, 1024
    n = first.rows.shape[1]
    # Scaled to a mean diagonal of 1, so that fourth powers stay within single precision.
    scales = [float(factor.diagonal.mean()) for factor in (first, second)]
    a, b = first.rows / np.float32(np.sqrt(scales[0])), second.rows / np.float32(np.sqrt(scales[1]))
    total = 0.0
    for top in range(0, n, height):
        strip = slice(top, top + height)
        for columns in [strip, *(slice(start, start + width) for start in range(top + height, n, width))]:
            tile = a[:, strip].T @ a[:, columns]
            tile *= b[:, strip].T @ b[:, columns]
            total += (1 if columns is strip else 2) * float(np.vdot(tile, tile))
    return total * (scales[0] * scales[1]) ** 2
