"""This module holds the kernels that KCI uses on one array, with causal-learn's default widths and ridge."""

import math
from bisect import bisect_right

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.independence.kernels.byte_cache import ByteCache, RepeatCache
from causal_tasks.independence.kernels.low_rank import Factor, factorise_gaussian_kernel

RIDGE = 1e-3
# The conditioning columns enter the joint kernel at this share of their scale.
JOINT_SCALE = 0.5
# This is the trace error per row that the factor of one column's kernel may leave.
SINGLE_COLUMN_ERROR = 1e-11

_COLUMN_CACHE_BYTES = 64 * 2**20
_SET_CACHE_BYTES = 64 * 2**20
# The kernel widths are for fewer than 200 rows, for fewer than 1,200, and for more.
_ROW_THRESHOLDS = (200, 1200)
_MARGINAL_WIDTHS = (0.8, 0.5, 0.3)
_CONDITIONAL_WIDTHS = (1.2, 0.7, 0.4)


class KciKernels:
    """`KciKernels` give the points of each kernel, standardised and divided by its width.

    Attributes:
        rows: The number of observations.
        column_cache: The factors of single columns.
        set_cache: The regressions and residuals that the tests given one conditioning set share.
    """

    def __init__(self, values: np.ndarray) -> None:
        self.rows = len(values)
        self.column_cache = ByteCache(_COLUMN_CACHE_BYTES)
        self.set_cache = RepeatCache(_SET_CACHE_BYTES)
        self._columns = np.ascontiguousarray(standardise(values).T)

    def __getstate__(self) -> dict[str, object]:
        """Return the state to pickle, with empty caches."""
        return vars(self) | {"column_cache": ByteCache(_COLUMN_CACHE_BYTES), "set_cache": RepeatCache(_SET_CACHE_BYTES)}

    def factorise_column(self, column: int, depth: int) -> Factor:
        """Return the factor of one column's kernel, at the width for a test given `depth` columns."""

        def factorise() -> Factor:
            points = self._columns[[column]].T / self._choose_width(depth)
            return factorise_gaussian_kernel(points, SINGLE_COLUMN_ERROR * self.rows)

        return self.column_cache.get(("factor", column, depth), factorise)

    def make_conditioning_points(self, given: tuple[int, ...]) -> np.ndarray:
        """Return the points of the conditioning set's kernel, one to a row."""
        return self._columns[list(given)].T / self._choose_width(len(given))

    def make_joint_points(self, x: int, given: tuple[int, ...]) -> np.ndarray:
        """Return the points of the joint kernel, in which the conditioning columns join `x`."""
        coordinates = self._columns[[x, *given]]
        coordinates[1:] *= JOINT_SCALE
        return coordinates.T / self._choose_width(len(given))

    def _choose_width(self, depth: int) -> float:
        """Return the kernel width for a test given `depth` columns."""
        size_class = bisect_right(_ROW_THRESHOLDS, self.rows)
        if depth:
            return _CONDITIONAL_WIDTHS[size_class] * math.sqrt(depth)
        return _MARGINAL_WIDTHS[size_class]
