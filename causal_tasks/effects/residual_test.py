"""The generalised covariance measure (Shah and Peters, 2020), with curves of either variable.

It keeps its level if either regression is good, and under uneven noise, where Fisher's z and KCI do not.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.data.design.groups import with_group_column, within_groups
from causal_tasks.independence.gamma_tail import log_gamma_tail
from causal_tasks.randomness import stream

_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
_ROWS_A_FEATURE, _MOST_FEATURES, _MOST_CELLS, _MOST_GROUPS = 8, 120, 80, 50
_PENALTIES = np.geomspace(1e-6, 1e3, 19)
_SPARE_ROWS = 10
# Of the test's level: for the straight parts of both variables, and for the curve of either.
_SHARES = (0.6, 0.2, 0.2)


class Dependence(NamedTuple):
    """`size` is the correlation of the residuals: signed, but for categories and curves."""

    log_p: float
    size: float
    rows: int


class ResidualTest:
    """On the rows that are complete for it and in which neither end was set, within groups."""

    def __init__(self, dataset: Dataset) -> None:
        groups = dataset.design.groups
        has_column = groups is not None and (dataset.levels or len(np.unique(groups)) <= _MOST_GROUPS)
        self._data = with_group_column(dataset) if has_column else within_groups(dataset)
        self._always = tuple(range(len(dataset.names), len(self._data.names)))
        self._smoother = lru_cache(8)(self._fit)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> Dependence | None:
        """None if too few rows are left."""
        data, given = self._data, (*sorted(given), *self._always)
        rows = data.design.usable(data.rows, (x, y, *given), (x, y))
        if rows.sum() < len(given) + _SPARE_ROWS:
            return None
        smoother, count = self._smoother(given, rows.tobytes()), int(rows.sum())
        (a, bent_a), (b, bent_b) = ([smoother.residuals(part) for part in self._parts(end, rows)] for end in (x, y))
        found = [_dependence(*pair, smoother.rank) for pair in ((a, b), (bent_a, b), (a, bent_b))]
        log_p, size = min((log_p - np.log(share), size) for (log_p, size), share in zip(found, _SHARES, strict=True))
        return Dependence(min(float(log_p), 0), size, count)

    def _parts(self, column: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its numbers or indicators, and its distance from the middle."""
        values = self._data.values[rows, column]
        if self._is_discrete(column, values):
            return _indicators(values), np.empty((len(values), 0))
        return standardised(values)[:, None], standardised(np.abs(_normal_scores(values)))[:, None]

    def _is_discrete(self, column: int, values: np.ndarray) -> bool:
        return self._data.names[column] in self._data.levels or len(np.unique(values)) <= 2

    def _fit(self, given: tuple[int, ...], mask: bytes) -> "_Smoother":
        rows = np.frombuffer(mask, bool)
        columns = [(self._data.values[rows, at], at) for at in given]
        codes = [values for values, at in columns if self._is_discrete(at, values)]
        numbers = [standardised(values) for values, at in columns if not self._is_discrete(at, values)]
        straight = np.column_stack([np.empty((rows.sum(), 0)), *numbers, *map(_indicators, codes)])
        bent = [np.maximum(values[:, None] - np.quantile(values, _KNOTS), 0) for values in numbers]
        bent += [_normal_scores(values) for values in numbers]
        if (
            len(codes) > 1
            and (cells := np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()).max() < _MOST_CELLS
        ):
            bent.append(_indicators(cells))
        if len(given) > 1:
            rng, count = stream(0, "residual test"), min(len(straight) // _ROWS_A_FEATURE, _MOST_FEATURES)
            sums = standardised(straight @ rng.normal(size=(straight.shape[1], count)))
            bent.append(np.maximum(sums + rng.normal(0, 0.7, count), 0))
        return _Smoother(straight, np.column_stack([straight[:, :0], *bent]))


class _Smoother:
    """Least squares on `straight`, and a ridge on `bent` whose penalty each target chooses by cross-validation."""

    def __init__(self, straight: np.ndarray, bent: np.ndarray) -> None:
        basis, sizes, _ = np.linalg.svd(np.column_stack([np.ones(len(straight)), straight]), full_matrices=False)
        self._straight = basis[:, sizes > 1e-10 * sizes[0]]
        self.rank, bent = self._straight.shape[1], standardised(bent)
        bent = bent - self._straight @ (self._straight.T @ bent)
        squares, directions = np.linalg.eigh(bent.T @ bent)
        kept = squares > 1e-9 * len(bent)
        self._bent = bent @ directions[:, kept] / np.sqrt(squares[kept])
        self._shares = squares[kept] / (squares[kept] + _PENALTIES[:, None] * len(bent))

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        left = targets - self._straight @ (self._straight.T @ targets)
        fitted = self._bent.T @ left
        errors = (left**2).sum(axis=0) - (self._shares * (2 - self._shares)) @ fitted**2
        freedom = np.maximum(len(left) - self.rank - 1.4 * self._shares.sum(axis=1), 1e-3)
        return np.asarray(
            left - self._bent @ (self._shares[(errors / freedom[:, None] ** 2).argmin(axis=0)].T * fitted)
        )


def _dependence(first: np.ndarray, second: np.ndarray, rank: int) -> tuple[float, float]:
    """The log p-value of a score test on the residuals' products, and their largest correlation."""
    first, second = (each[:, each.std(axis=0) > 1e-9] for each in (first, second))
    if not first.size or not second.size:
        return 0.0, 0.0
    rows = len(first)
    bases = [np.linalg.svd(each, full_matrices=False)[0] for each in (first, second)]
    size = float(np.linalg.norm(bases[0].T @ bases[1], 2))
    products = (first[:, :, None] * second[:, None]).reshape(rows, -1)
    if products.shape[1] == 1:
        size *= np.sign(products.sum())
    # Rare levels make products that are almost all alike, whose own variance would be far too small.
    spread = products.T @ products
    if products.shape[1] > 1 or len(np.unique(products)) < rows / 2:
        spread = spread + np.kron(first.T @ first, second.T @ second) / rows
        spread /= 2 if products.shape[1] > 1 else 1.5
    total = products.sum(axis=0)
    statistic = total @ np.linalg.pinv(spread, 1e-10, hermitian=True) @ total * (rows - rank) / rows
    return log_gamma_tail(products.shape[1] / 2, float(statistic) / 2), size


def _indicators(values: np.ndarray) -> np.ndarray:
    return np.asarray((values[:, None] == np.unique(values)[1:]) * 1.0)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    return np.asarray(ndtri((rankdata(values) - 0.5) / len(values)))
