"""This module regresses terms out of columns. The terms are sparse, as a panel has thousands of a few rows each."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

# A ridge lets terms repeat each other, as the levels of units and of times do.
_RIDGE = 1e-9
# Solving again for the residuals takes out the bias of the ridge.
_REFINEMENTS = 3


def make_indicators(labels: np.ndarray, values: np.ndarray | None = None) -> sparse.csr_array:
    """Return a term for each label, which is 1, or the row's value, in the rows that have that label."""
    codes = np.unique(labels, return_inverse=True)[1]
    entries = np.ones(len(labels)) if values is None else values
    return sparse.csr_array((entries, (np.arange(len(labels)), codes)))


class Residualiser:
    """This least-squares regression on a constant and some blocks of terms is factorised once, for any columns.

    Args:
        rows: The number of rows.
        blocks: Matrices of rows by terms, sparse or dense.

    Attributes:
        count: The number of terms that are not all zeros, with the constant.
    """

    def __init__(self, rows: int, blocks: Iterable[sparse.csr_array | np.ndarray] = ()) -> None:
        matrix = sparse.hstack([sparse.csr_array(block) for block in (np.ones((rows, 1)), *blocks)], format="csc")
        norms = np.sqrt(matrix.multiply(matrix).sum(axis=0))
        used = np.flatnonzero(norms)
        self._matrix = (matrix[:, used] @ sparse.diags_array(1 / norms[used])).tocsr()
        self.count = len(used)
        gram = self._matrix.T @ self._matrix + _RIDGE * sparse.eye_array(self.count)
        self._solver = splu(gram.tocsc(), permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0)

    def remove(self, values: np.ndarray) -> np.ndarray:
        """Return the residuals of a column, or of each of several."""
        residuals = values - values.mean(axis=0)
        if self.count > 1:
            for _ in range(_REFINEMENTS):
                residuals = residuals - self._matrix @ self._solver.solve(self._matrix.T @ residuals)
        return np.asarray(residuals)
