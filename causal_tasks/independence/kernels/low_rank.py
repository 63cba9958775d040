"""This module computes low-rank factors of centred Gaussian kernel matrices, without forming the matrices."""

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
# A tile of this shape fits in the processor's cache.
_TILE_HEIGHT = 256
_TILE_WIDTH = 1024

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


def factorise_gaussian_kernel(points: np.ndarray, allowed_error: float) -> Factor:
    """Factorise the centred matrix of exp(-|points[i] - points[j]|^2 / 2) by pivoted Cholesky.

    Args:
        points: An array with a row for each observation, already divided by the kernel's width.
        allowed_error: The trace that the factor may leave unexplained.
    """
    # This import loads Numba, which only the kernel tests and scores need.
    from causal_tasks.independence.kernels.pivoted_cholesky import add_single_pivots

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

    if rows.base is None:
        # A large factor owns its memory, so it is shrunk and centred in place.
        rows.resize((rank, size), refcheck=False)
        rows -= rows.mean(axis=1, keepdims=True)
    else:
        rows = rows[:rank] - rows[:rank].mean(axis=1, keepdims=True)
    return Factor(rows, error, is_capped)


def _allocate_rows(rank: int, size: int) -> np.ndarray:
    """Return uninitialised memory for a factor of at most that rank.

    Memory that is never written is never mapped. But mapping it is slow, so all small factors use the same buffer.
    """
    if rank * size > MAX_SMALL_FACTOR_VALUES:
        return np.empty((rank, size))
    if not hasattr(_reused_memory, "values"):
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


def compute_squared_hadamard_norm(first: Factor, second: Factor) -> float:
    """Return the sum over i and j of (A[i, j] B[i, j])^2, for the matrices that the two factors stand for.

    Only one tile of the upper triangle is formed at a time.
    """
    size = first.rows.shape[1]
    # Each matrix is scaled to a mean diagonal of 1, so that fourth powers stay within single precision.
    first_scale = float(first.diagonal.mean())
    second_scale = float(second.diagonal.mean())
    a = first.rows / np.float32(np.sqrt(first_scale))
    b = second.rows / np.float32(np.sqrt(second_scale))

    def sum_tile(strip: slice, columns: slice) -> float:
        tile = a[:, strip].T @ a[:, columns]
        tile *= b[:, strip].T @ b[:, columns]
        return float(np.vdot(tile, tile))

    total = 0.0
    for top in range(0, size, _TILE_HEIGHT):
        strip = slice(top, top + _TILE_HEIGHT)
        total += sum_tile(strip, strip)
        for start in range(top + _TILE_HEIGHT, size, _TILE_WIDTH):
            # A tile above the diagonal also stands for its mirror image.
            total += 2 * sum_tile(strip, slice(start, start + _TILE_WIDTH))
    return total * (first_scale * second_scale) ** 2
