"""This module holds Fisher's z-test of zero partial correlation, which makes many tests at a time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from causal_tasks.data.dataset import compute_correlation_root, standardise
from causal_tasks.errors import InputError
from causal_tasks.independence.base import Candidates, IndependenceTest, Link, Query, SearchOutcome, Separation

# Below this share of unexplained variance, the correlation matrix has lost half its digits.
_NEARLY_COLLINEAR = 1e-8
_ROUNDING_ERROR = 1e-14
# With fewer columns a whole search takes less time than loading compiled code.
MIN_COLUMNS_COMPILED = 16


class FisherZ(IndependenceTest):
    """Fisher's test compares z = atanh(r) * sqrt(rows - |given| - 3) with the normal distribution.

    Here r is the partial correlation, so the test sees linear dependence only.
    """

    batch_size = 2048

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(*values.shape)
        self._unit_columns = standardise(values) / np.sqrt(self.rows - 1)
        self._correlation = self._unit_columns.T @ self._unit_columns

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        """Return the exact log p-value of each query, from one vectorised elimination for all of them."""
        columns = np.array([(*given, x, y) for x, y, given in queries]).T
        freedom = self._count_freedom(len(columns) - 2)
        # Eliminating one conditioning column at a time leaves the 2 x 2 residual covariance of every query.
        blocks = self._correlation[columns[:, None], columns[None, :]]
        min_variances = np.ones(len(queries))
        with np.errstate(all="ignore"):
            while len(blocks) > 2:
                min_variances = np.minimum(min_variances, blocks[0, 0])
                blocks = blocks[1:, 1:] - blocks[1:, :1] * (blocks[:1, 1:] / blocks[0, 0])
            correlations = blocks[0, 1] / np.sqrt(blocks[0, 0] * blocks[1, 1])
        min_variances = np.minimum(min_variances, np.minimum(blocks[0, 0], blocks[1, 1]))
        # The negated comparison also catches NaN.
        for position in np.flatnonzero(~(min_variances > _NEARLY_COLLINEAR)):
            correlations[position] = self._correlate_residuals(queries[position])
        log_ps: list[float] = _convert_to_log_p(correlations, freedom).tolist()
        return log_ps

    def marginal_log_p_values(self, asked: np.ndarray) -> np.ndarray | None:
        """Return the unconditional log p-values of the marked pairs, straight from the correlation matrix."""
        return _convert_to_log_p(self._correlation[asked], self._count_freedom(0))

    def search(
        self, candidates: Sequence[Candidates], size: int, log_alpha: float, union: bool
    ) -> SearchOutcome | None:
        """Search for separating sets in compiled code, or return None where queries are the better way."""
        if not self._can_search(size):
            return None
        # This import loads Numba, which narrow tables never need.
        from causal_tasks.independence.subset_search import SEPARATED, UNDECIDED, pack_candidates, search_subsets

        pools = [pool for pool in candidates if len(pool.columns) >= size and pool.pairs]
        if not pools:
            return SearchOutcome({}, set(), 0)
        freedom = self._count_freedom(size)
        # A pair has an entry for each pool that it is searched in.
        pairs = [pair for pool in pools for pair in pool.pairs]
        subsets = search_subsets(
            self._correlation,
            pack_candidates(pools),
            size,
            max_squared_correlation=_compute_critical_correlation(log_alpha, freedom) ** 2,
            min_variance=_NEARLY_COLLINEAR,
            union=union,
        )
        undecided = {pairs[entry] for entry in np.flatnonzero(subsets.outcomes == UNDECIDED)}

        separations: dict[Link, Separation] = {}
        separated = np.flatnonzero(subsets.outcomes == SEPARATED)
        first_sets = map(tuple, subsets.first_sets[separated].tolist())
        log_ps = _convert_to_log_p(subsets.correlations[separated], freedom).tolist()
        for entry, given, log_p in zip(separated.tolist(), first_sets, log_ps, strict=True):
            pair = pairs[entry]
            if pair not in undecided and (pair not in separations or given < separations[pair].given):
                separations[pair] = Separation(given, log_p)

        unions: dict[Link, set[int]] = defaultdict(set)
        for entry, column in subsets.union_members:
            unions[pairs[entry]].add(column)
        for pair in unions.keys() - undecided:
            separations[pair] = Separation(tuple(sorted(unions[pair])), separations[pair].log_p)
        return SearchOutcome(separations, undecided, subsets.tests)

    def search_neighbours(
        self, is_adjacent: np.ndarray, is_tested: np.ndarray, size: int, log_alpha: float
    ) -> SearchOutcome | None:
        """Search a whole depth in compiled code, and make Python objects only for the pairs that are separated."""
        if not self._can_search(size):
            return None
        from causal_tasks.independence.subset_search import SEPARATED, UNDECIDED, pack_neighbours, search_subsets

        freedom = self._count_freedom(size)
        x, y = is_tested.nonzero()
        subsets = search_subsets(
            self._correlation,
            pack_neighbours(is_adjacent, x, y),
            size,
            max_squared_correlation=_compute_critical_correlation(log_alpha, freedom) ** 2,
            min_variance=_NEARLY_COLLINEAR,
            union=False,
        )
        if (subsets.outcomes == UNDECIDED).any():
            return None

        is_separated_at_x, is_separated_at_y = (subsets.outcomes == SEPARATED).reshape(2, -1)
        sets_at_x, sets_at_y = subsets.first_sets.reshape(2, -1, size)
        takes_y = is_separated_at_y & (~is_separated_at_x | _precedes(sets_at_y, sets_at_x))
        separated = np.flatnonzero(is_separated_at_x | is_separated_at_y)
        entries = separated + len(x) * takes_y[separated]
        pairs = zip(x[separated].tolist(), y[separated].tolist(), strict=True)
        first_sets = map(tuple, subsets.first_sets[entries].tolist())
        log_ps = _convert_to_log_p(subsets.correlations[entries], freedom).tolist()
        separations = dict(zip(pairs, map(Separation, first_sets, log_ps), strict=True))
        return SearchOutcome(separations, set(), subsets.tests)

    def _can_search(self, size: int) -> bool:
        """Return whether compiled code is the better way to try sets of this size."""
        return self.columns >= MIN_COLUMNS_COMPILED and size > 0 and self.rows - size - 3 >= 1

    def _count_freedom(self, size: int) -> int:
        """Return the degrees of freedom given `size` columns, or raise `InputError` if none are left."""
        freedom = self.rows - size - 3
        if freedom < 1:
            raise InputError(f"{self.rows} rows are too few to condition on {size} columns. Set max_depth.")
        return freedom

    @cached_property
    def _root(self) -> np.ndarray:
        return compute_correlation_root(self._unit_columns)

    def _correlate_residuals(self, query: Query) -> float:
        """Return the partial correlation by regression, which stays accurate where columns are nearly collinear."""
        x, y, given = query
        targets = self._root[:, [x, y]]
        regressors = self._root[:, list(given)]
        basis, singular_values, _ = np.linalg.svd(regressors, full_matrices=False)
        basis = basis[:, singular_values > _ROUNDING_ERROR]
        residuals = targets - basis @ (basis.T @ targets)
        lengths = np.linalg.norm(residuals, axis=0)
        # A column that the conditioning set determines is independent of everything.
        if lengths.min() < _ROUNDING_ERROR:
            return 0.0
        return float(residuals[:, 0] @ residuals[:, 1] / lengths.prod())


def _precedes(first_sets: np.ndarray, second_sets: np.ndarray) -> np.ndarray:
    """Return for each row whether the first set comes before the second in lexicographic order."""
    differences = first_sets - second_sets
    first_difference = (differences != 0).argmax(axis=1)
    return np.asarray(differences[np.arange(len(differences)), first_difference] < 0)


def _compute_critical_correlation(log_alpha: float, freedom: int) -> float:
    """Return the size of the partial correlation whose two-sided p-value is alpha."""
    return -math.tanh(ndtri_exp(log_alpha - math.log(2)) / math.sqrt(freedom))


def _convert_to_log_p(correlations: np.ndarray, freedom: int) -> np.ndarray:
    """Return the two-sided log p-values of partial correlations."""
    z = np.arctanh(np.minimum(np.abs(correlations), 1 - np.finfo(float).eps)) * np.sqrt(freedom)
    return np.asarray(np.minimum(np.log(2) + log_ndtr(-z), 0.0))
