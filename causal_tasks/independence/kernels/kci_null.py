"""This module computes KCI's statistic and its gamma null, from factors of the residual kernel matrices A and B.

The statistic is tr(AB). Its null has the mean tr(A∘B) and the variance 2‖A∘B‖².
"""

import numpy as np

from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.kernels.low_rank import Factor

# No sum of squared normal variables has a gamma approximation with a lower shape.
MIN_SHAPE = 0.5
# Past 1 + this / shape times its mean, a gamma distribution has a heavier tail than any of a greater shape.
_ORDERED_TAILS_FROM = 0.5
# A tile of this shape fits in the processor's cache.
_TILE_HEIGHT = 128
_TILE_WIDTH = 512
_NEGLIGIBLE_SHARE = 1e-6
# With more rows than this, the variance comes from products of principal components if they are few enough.
_MAX_ROWS_BY_TILES = 2000
# A product of two components is kept if its variance is at least this share of the first product's.
_MIN_PRODUCT_SHARE = 6e-4
_OBSERVATIONS_PER_BLOCK = 1024


def compute_statistic(a: Factor, b: Factor) -> float:
    """Return tr(AB) for the matrices that the two factors stand for."""
    # This import loads Numba.
    from causal_tasks.independence.kernels.thin_products import multiply_rows

    return sum_squares(multiply_rows(b.rows, a.rows))


def sum_squares(matrix: np.ndarray) -> float:
    """Return the sum of the squared entries, in double precision."""
    entries = matrix.astype(np.float64, copy=False).ravel()
    return float(entries @ entries)


def compute_log_p(statistic: float, mean: float, variance: float) -> float:
    """Return the statistic's log p-value under the gamma distribution with that mean and variance."""
    # A constant column leaves nothing to depend on.
    if variance <= 0:
        return 0.0
    return compute_log_gamma_tail(mean**2 / variance, statistic * mean / variance)


def bound_mean(a: Factor, b: Factor) -> float:
    """Return the null's mean, plus the most that the parts which the factors omit can add to it."""
    return float(a.diagonal @ b.diagonal) + a.error * b.max_diagonal + b.error * a.max_diagonal


def bound_log_p(statistic: float, max_mean: float, a: Factor, b: Factor) -> float:
    """Return an upper bound on log p, at a cost that is linear in the rows.

    B[i, j]² is at most B[i, i] B[j, j]. That bounds the variance from above, and so the null's shape from below.

    Args:
        statistic: The statistic, or a lower bound on it.
        max_mean: The null's mean, or an upper bound on it.
        a: The factor of A.
        b: The factor of B.
    """
    mean = float(a.diagonal @ b.diagonal)
    if not statistic > max_mean >= mean > 0:
        return 0.0
    shape = max(0.5 / sum_squares(_compute_weighted_gram(a.rows, b.diagonal / mean)), MIN_SHAPE)
    ratio = statistic / max_mean
    if ratio < 1 + _ORDERED_TAILS_FROM / shape:
        return 0.0
    return compute_log_gamma_tail(shape, shape * ratio)


def compute_squared_hadamard_norm(a: Factor, b: Factor) -> float:
    """Return ‖A∘B‖², which is the sum over i and j of (A[i, j] B[i, j])²."""
    # Each matrix is scaled to a mean diagonal of 1, so that fourth powers stay within single precision.
    a_scale = float(a.diagonal.mean())
    b_scale = float(b.diagonal.mean())
    a_rows = a.rows / np.float32(np.sqrt(a_scale))
    b_rows = b.rows / np.float32(np.sqrt(b_scale))
    total = None
    if a_rows.shape[1] > _MAX_ROWS_BY_TILES:
        total = _sum_by_components(a_rows, b_rows, a.diagonal / a_scale, b.diagonal / b_scale)
    if total is None:
        total = _sum_by_tiles(a_rows, _drop_negligible_components(b_rows))
    return total * (a_scale * b_scale) ** 2


def _drop_negligible_components(rows: np.ndarray) -> np.ndarray:
    """Return a factor of the same matrix with fewer rows, to within the rounding of single precision."""
    variances, axes = np.linalg.eigh(rows @ rows.T)
    return np.asarray(axes[:, variances > _NEGLIGIBLE_SHARE * variances[-1]].T @ rows)


def _sum_by_tiles(a: np.ndarray, b: np.ndarray) -> float:
    """Return ‖A∘B‖² by forming one tile of the upper triangle at a time. The cost is quadratic in the rows."""
    size = a.shape[1]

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
    return total


def _sum_by_components(a: np.ndarray, b: np.ndarray, a_diagonal: np.ndarray, b_diagonal: np.ndarray) -> float | None:
    """Return ‖A∘B‖² at a cost that is linear in the rows, or None if tiles would be faster.

    The products of each of A's principal components with each of B's are a factor of A∘B. A product adds about its
    squared variance to the norm, so the few large ones give nearly all of it. The many small ones matter on the
    diagonal of A∘B, which is therefore taken from the whole factors.
    """
    size = a.shape[1]
    a_shares, a_axes = _find_principal_axes(a, b_diagonal)
    b_shares, b_axes = _find_principal_axes(b, a_diagonal)
    # Each of B's components is paired with this many of A's first components.
    counts = (np.outer(b_shares, a_shares) >= _MIN_PRODUCT_SHARE).sum(axis=1)
    counts = counts[counts > 0]
    product_count = int(counts.sum())
    if product_count**2 > size * (len(a) + len(b)):
        return None

    gram = np.zeros((product_count, product_count), np.float32)
    kept_diagonal = np.empty(size)
    for start in range(0, size, _OBSERVATIONS_PER_BLOCK):
        span = slice(start, start + _OBSERVATIONS_PER_BLOCK)
        a_components = a_axes[: counts[0]] @ a[:, span]
        b_components = b_axes[: len(counts)] @ b[:, span]
        products = np.vstack([a_components[:count] * row for count, row in zip(counts, b_components, strict=True)])
        gram += products @ products.T
        kept_diagonal[span] = np.einsum("ij,ij->j", products, products)
    return sum_squares(gram) + sum_squares(a_diagonal * b_diagonal) - sum_squares(kept_diagonal)


def _find_principal_axes(rows: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each weighted principal component's variance as a share of the first's, and the axes, one to a row."""
    variances, axes = np.linalg.eigh(_compute_weighted_gram(rows, weights))
    return variances[::-1] / variances[-1], np.ascontiguousarray(axes.T[::-1])


def _compute_weighted_gram(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the products of the rows with each other, with a weight for each observation."""
    weighted = rows * np.sqrt(weights).astype(rows.dtype)
    return np.asarray(weighted @ weighted.T)
