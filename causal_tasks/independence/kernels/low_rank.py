"""This module computes low-rank factors of centred Gaussian kernel matrices, without forming the matrices."""

import math
import threading
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri

# This bounds a factor at 400 MB, which allows any rank up to 7,000 rows, and rank 5,000 at 10,000 rows.
MAX_FACTOR_VALUES = 50_000_000
# A factor of up to this many values is built in reused memory, and is cheap to copy.
MAX_SMALL_FACTOR_VALUES = 4_000_000
# A factor's rows are processed in blocks of at most this many.
MAX_BLOCK_ROWS = 256

_MIN_BLOCK_ROWS = 32
# A factor with more values has outgrown the processor's cache, and its further pivots come a block at a time.
_MAX_UNBLOCKED_VALUES = 130_000
# Pivots below this share of the mean remainder wait for a later block: they add little and ill-condition the triangle.
_MIN_RELATIVE_PIVOT = 0.1

_reused_memory = threading.local()


@dataclass(frozen=True)
class Factor:
    """A `Factor` approximates a kernel matrix by `rows.T @ rows`.

    Args:
        rows: An array with a row for each rank and a column for each observation.
        error: A bound on the trace of the positive semi-definite remainder that the approximation omits.
        is_capped: Whether the memory bound stopped the factor short of the tolerance asked for.
    """

    rows: np.ndarray
    error: float
    is_capped: bool

    @property
    def nbytes(self) -> int:
        """This is the memory that the factor takes, in bytes."""
        return self.rows.nbytes

    @cached_property
    def squared_norm(self) -> float:
        """This is the squared Frobenius norm of the kernel matrix."""
        return float(np.square(self.rows @ self.rows.T).sum())

    @cached_property
    def diagonal(self) -> np.ndarray:
        """This is the diagonal of the kernel matrix."""
        return np.einsum("ij,ij->j", self.rows, self.rows).astype(np.float64)

    @cached_property
    def max_diagonal(self) -> float:
        """This is the largest entry on the diagonal of the kernel matrix."""
        return float(self.diagonal.max())

    @cached_property
    def trace(self) -> float:
        """This is the trace of the kernel matrix."""
        return float(self.diagonal.sum())


def factorise_gaussian_kernel(points: np.ndarray, allowed_error: float, *, is_single_precision: bool = False) -> Factor:
    """Factorise the centred matrix of exp(-|points[i] - points[j]|^2 / 2) by pivoted Cholesky.

    Args:
        points: An array with a row for each observation, already divided by the kernel's width.
        allowed_error: The trace that the factor may leave unexplained.
        is_single_precision: Whether to round the finished factor to single precision.
    """
    # This import loads Numba, which only the kernel tests and scores need.
    from causal_tasks.independence.kernels.pivoted_cholesky import add_single_pivots, centre_rows

    size = len(points)
    max_rank = min(size, MAX_FACTOR_VALUES // size)
    rows = _allocate_rows(max_rank, size)
    remainder = np.ones(size)
    max_unblocked_rank = min(max(_MAX_UNBLOCKED_VALUES // size, 1), max_rank)
    coordinates = np.ascontiguousarray(points.T)
    rank = add_single_pivots(
        coordinates, rows[:max_unblocked_rank], remainder, float(allowed_error), _MIN_RELATIVE_PIVOT
    )
    if rank == max_unblocked_rank:
        rank = _add_pivot_blocks(points, rows, remainder, rank, allowed_error)
    error = float(remainder.sum())
    is_capped = error > allowed_error and rank == max_rank < size

    precision = np.dtype(np.float32 if is_single_precision else np.float64)
    if rows.base is not None:
        centred = np.empty((rank, size), precision)
        centre_rows(rows[:rank], centred)
        return Factor(centred, error, is_capped)

    # A large factor owns its memory, so it is centred into the front of that, and the rest is given back.
    centre_rows(rows[:rank], _view_front(rows, rank, precision))
    rows.resize((math.ceil(rank * precision.itemsize / rows.itemsize), size), refcheck=False)
    return Factor(_view_front(rows, rank, precision), error, is_capped)


def _view_front(memory: np.ndarray, rank: int, precision: np.dtype) -> np.ndarray:
    """Return the start of a matrix's memory as `rank` rows of the same length, in that precision."""
    return np.ndarray((rank, memory.shape[1]), precision, buffer=memory)


def _allocate_rows(rank: int, size: int) -> np.ndarray:
    """Return uninitialised memory for a factor of at most that rank.

    Memory that is never written is never mapped. But mapping it is slow, so all small factors use the same buffer.
    """
    if rank * size > MAX_SMALL_FACTOR_VALUES:
        return np.empty((rank, size))
    if not hasattr(_reused_memory, "values"):
        # Once glibc has seen so large a block freed, it reuses the memory of temporary arrays and stops remapping it.
        np.empty(MAX_SMALL_FACTOR_VALUES)
        _reused_memory.values = np.empty(MAX_SMALL_FACTOR_VALUES)
    return np.reshape(_reused_memory.values[: rank * size], (rank, size))


def _add_pivot_blocks(
    points: np.ndarray, rows: np.ndarray, remainder: np.ndarray, rank: int, allowed_error: float
) -> int:
    """Extend the factor in `rows` from `rank` on, update the diagonal `remainder`, and return the new rank.

    Pivots come a block at a time, so that the work is matrix products. The candidates are spread evenly over the
    remaining diagonal mass: the largest entries would all be neighbours, and one pivot would serve them all.
    """
    max_rank, size = rows.shape
    # With these two matrices, `left[i] @ right[:, j]` is -|points[i] - points[j]|^2 / 2.
    half_norms = -0.5 * np.einsum("ij,ij->i", points, points)[:, None]
    ones = np.ones((size, 1))
    left = np.hstack([points, half_norms, ones])
    right = np.ascontiguousarray(np.hstack([points, ones, half_norms]).T)

    error = float(remainder.sum())
    while error > allowed_error and rank < max_rank:
        count = min(max(_MIN_BLOCK_ROWS, rank // 2), MAX_BLOCK_ROWS, max_rank - rank)
        quantiles = (np.arange(count) + 0.5) * (error / count)
        candidates = np.unique(np.searchsorted(np.cumsum(remainder), quantiles))
        explained = rows[:rank, candidates]
        block = np.exp(left[candidates] @ right[:, candidates]) - explained.T @ explained
        triangle, order, accepted, _ = dpstrf(block, lower=1, tol=_MIN_RELATIVE_PIVOT * error / size)
        if accepted == 0:
            break
        # LAPACK counts from 1.
        chosen = order[:accepted] - 1
        unexplained = left[candidates[chosen]] @ right
        np.exp(unexplained, out=unexplained)
        if rank:
            unexplained -= explained[:, chosen].T @ rows[:rank]
        inverse, _ = dtrtri(np.tril(triangle[:accepted, :accepted]), lower=1)
        new_rows = np.matmul(inverse, unexplained, out=rows[rank : rank + accepted])
        remainder -= np.einsum("ij,ij->j", new_rows, new_rows)
        np.maximum(remainder, 0, out=remainder)
        rank += accepted
        error = float(remainder.sum())
    return rank
