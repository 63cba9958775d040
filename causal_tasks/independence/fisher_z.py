"""Fisher's z-test of zero partial correlation, many tests at a time."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from causal_tasks.data.dataset import correlation_root, standardised
from causal_tasks.errors import InputError
from causal_tasks.independence.base import Candidates, IndependenceTest, Link, Query, Searched, Separation

# Below this share of unexplained variance, the correlation matrix has lost half its digits.
_NEARLY_COLLINEAR = 1e-8
_ROUNDING_ERROR = 1e-14
# With fewer columns a whole search takes less time than loading compiled code.
LEAST_COLUMNS_COMPILED = 16


class FisherZ(IndependenceTest):
    """z = atanh(r) * sqrt(rows - |given| - 3) for the partial correlation r. It sees linear dependence only."""

    batch_size = 2048

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(*values.shape)
        self._unit_columns = standardised(values) / np.sqrt(self.rows - 1)
        self._correlation = self._unit_columns.T @ self._unit_columns

    def log_p_values(self, queries: Sequence[Query], floor: float = -math.inf) -> list[float]:
        columns = np.array([(*given, x, y) for x, y, given in queries]).T
        freedom = self._freedom(len(columns) - 2)
        # Eliminating one conditioning column at a time leaves the 2 x 2 residual covariance of every query.
        blocks = self._correlation[columns[:, None], columns[None, :]]
        smallest = np.ones(len(queries))
        with np.errstate(all="ignore"):
            while len(blocks) > 2:
                smallest = np.minimum(smallest, blocks[0, 0])
                blocks = blocks[1:, 1:] - blocks[1:, :1] * (blocks[:1, 1:] / blocks[0, 0])
            partial = blocks[0, 1] / np.sqrt(blocks[0, 0] * blocks[1, 1])
        smallest = np.minimum(smallest, np.minimum(blocks[0, 0], blocks[1, 1]))
        for index in np.flatnonzero(~(smallest > _NEARLY_COLLINEAR)):
            partial[index] = self._by_regression(queries[index])
        log_p: list[float] = _log_p(partial, freedom).tolist()
        return log_p

    def search(self, candidates: Sequence[Candidates], size: int, log_alpha: float, union: bool) -> Searched | None:
        if self.columns < LEAST_COLUMNS_COMPILED or not size or self.rows - size - 3 < 1:
            return None
        from causal_tasks.independence.subset_search import SEPARATED, UNDECIDED, search_subsets

        if not (candidates := [each for each in candidates if len(each.columns) >= size and each.pairs]):
            return Searched({}, set(), 0)
        freedom, pairs = self._freedom(size), [pair for each in candidates for pair in each.pairs]
        lists = np.repeat(np.arange(len(candidates)), [len(each.pairs) for each in candidates])
        starts = np.cumsum([0, *(len(each.columns) for each in candidates)])
        columns = np.fromiter(chain.from_iterable(each.columns for each in candidates), np.int64)
        entries = np.column_stack([_as_array(pairs), lists])
        limits = math.tanh(ndtri_exp(log_alpha - math.log(2)) / math.sqrt(freedom)) ** 2, _NEARLY_COLLINEAR
        outcomes, first, partial, used, tests = search_subsets(
            self._correlation, entries, starts, columns, size, limits, union
        )
        undecided, found = {pairs[at] for at in np.flatnonzero(outcomes == UNDECIDED)}, dict[Link, Separation]()
        hits = np.flatnonzero(outcomes == SEPARATED)
        log_ps = _log_p(partial[hits], freedom).tolist()
        for at, given, log_p in zip(hits.tolist(), first[hits].tolist(), log_ps, strict=True):
            if (pair := pairs[at]) not in undecided and (pair not in found or tuple(given) < found[pair].given):
                found[pair] = Separation(tuple(given), log_p)
        rows, places = np.nonzero(used)
        members: dict[Link, set[int]] = defaultdict(set)
        for at, column in zip(rows.tolist(), columns[starts[lists[rows]] + places].tolist(), strict=True):
            members[pairs[at]].add(column)
        for pair in members.keys() - undecided:
            found[pair] = Separation(tuple(sorted(members[pair])), found[pair].log_p)
        return Searched(found, undecided, tests)

    def marginal_log_p_values(self, asked: np.ndarray) -> np.ndarray | None:
        return _log_p(self._correlation[asked], self._freedom(0))

    def _freedom(self, size: int) -> int:
        if self.rows - size - 3 < 1:
            raise InputError(f"{self.rows} rows are too few to condition on {size} columns. Set max_depth.")
        return self.rows - size - 3

    @cached_property
    def _root(self) -> np.ndarray:
        return correlation_root(self._unit_columns)

    def _by_regression(self, query: Query) -> float:
        x, y, given = query
        targets, regressors = self._root[:, [x, y]], self._root[:, list(given)]
        basis, sizes, _ = np.linalg.svd(regressors, full_matrices=False)
        basis = basis[:, sizes > _ROUNDING_ERROR]
        residuals = targets - basis @ (basis.T @ targets)
        lengths = np.linalg.norm(residuals, axis=0)
        # A column that the conditioning set determines is independent of everything.
        if lengths.min() < _ROUNDING_ERROR:
            return 0.0
        return float(residuals[:, 0] @ residuals[:, 1] / lengths.prod())


def _as_array(pairs: Iterable[Link]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(pairs), np.int64).reshape(-1, 2)


def _log_p(partial: np.ndarray, freedom: int) -> np.ndarray:
    z = np.arctanh(np.minimum(np.abs(partial), 1 - np.finfo(float).eps)) * np.sqrt(freedom)
    return np.asarray(np.minimum(np.log(2) + log_ndtr(-z), 0.0))
