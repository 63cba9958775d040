"""This module holds a test for tables that have both continuous and categorical columns."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from causal_tasks.data.dataset import compute_correlation_root
from causal_tasks.independence.base import IndependenceTest, Query
from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.kernels.byte_cache import ByteCache

_CACHE_BYTES = 16 * 2**20
_ROUNDING_ERROR = 1e-10
# A correlation of exactly 1 would make the statistic infinite.
_MAX_CORRELATION = 1 - 1e-15


class DegenerateGaussian(IndependenceTest):
    """This is the likelihood-ratio test of Andrews, Ramsey and Cooper (2019), with Bartlett's correction.

    A categorical column becomes indicators of its levels, and the test is of the canonical correlations that remain
    after regression on the conditioning columns. Like Fisher's z, it sees additive, linear effects only.

    Args:
        values: The data, rows by columns.
        categorical: The numbers of the columns that hold codes of levels.
    """

    def __init__(self, values: np.ndarray, categorical: Collection[int]) -> None:
        super().__init__(*values.shape)
        blocks = []
        for position, column in enumerate(values.T):
            if position in categorical:
                blocks.append(column[:, None] == np.unique(column)[1:])
            else:
                blocks.append(column[:, None])
        root = compute_correlation_root(np.hstack(blocks).astype(np.float64))
        block_ends = np.cumsum([block.shape[1] for block in blocks])
        self._blocks = np.split(root, block_ends[:-1], axis=1)
        self._bases = ByteCache(_CACHE_BYTES)
        self._answers: dict[Query, float] = {}

    def __getstate__(self) -> dict[str, object]:
        """Return the state to pickle: the results, without the bases that only speed up new ones."""
        return vars(self) | {"_bases": ByteCache(_CACHE_BYTES)}

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the exact log p-value of each query, computing it only the first time."""
        for query in queries:
            if query not in self._answers:
                self._answers[query] = self._compute_log_p(*query)
        return [self._answers[query] for query in queries]

    def _compute_log_p(self, x: int, y: int, given: tuple[int, ...]) -> float:
        # A search asks about many pairs under each conditioning set, so the bases are kept.
        given_basis = self._bases.get(given, lambda: self._find_given_basis(given))
        x_basis = self._bases.get((x, given), lambda: _find_residual_basis(self._blocks[x], given_basis))
        y_basis = self._bases.get((y, given), lambda: _find_residual_basis(self._blocks[y], given_basis))
        x_rank = x_basis.shape[1]
        y_rank = y_basis.shape[1]
        effective_rows = self.rows - given_basis.shape[1] - 1 - (x_rank + y_rank + 1) / 2
        if not x_basis.size or not y_basis.size or effective_rows <= 0:
            return 0.0
        correlations = np.minimum(np.linalg.svd(x_basis.T @ y_basis, compute_uv=False), _MAX_CORRELATION)
        statistic = -effective_rows * float(np.log1p(-(correlations**2)).sum())
        return compute_log_gamma_tail(x_rank * y_rank / 2, statistic / 2)

    def _find_given_basis(self, given: tuple[int, ...]) -> np.ndarray:
        no_columns = self._blocks[0][:, :0]
        return _find_basis(np.hstack([no_columns, *(self._blocks[column] for column in given)]))


def _find_basis(columns: np.ndarray) -> np.ndarray:
    """Return orthonormal columns with the same span."""
    directions, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, singular_values > _ROUNDING_ERROR]


def _find_residual_basis(columns: np.ndarray, given_basis: np.ndarray) -> np.ndarray:
    """Return an orthonormal basis of what remains of the columns after regression on `given_basis`."""
    return _find_basis(columns - given_basis @ (given_basis.T @ columns))
