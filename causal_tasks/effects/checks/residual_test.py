"""The generalised covariance measure (Shah and Peters, 2020), with curves of either variable.

It keeps its level if either regression is good, and under uneven noise, where Fisher's z and KCI do not.
"""

import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.data.preprocessing.groups import add_group_column, remove_group_effects
from causal_tasks.data.preprocessing.ranks import rank_to_normal
from causal_tasks.independence.gamma_tail import compute_log_gamma_tail
from causal_tasks.independence.imputation import ImputedTables
from causal_tasks.randomness import derive_rng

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
    """The test on complete rows. Where other columns decide the gaps, imputations must confirm a dependence.

    Args:
        dataset: The table, or a series' windows.
        is_serial: Whether the rows follow each other in time.
    """

    def __init__(self, dataset: Dataset, is_serial: bool = False) -> None:
        self._is_serial = is_serial
        self._testwise = _TestwiseResidualTest(dataset, is_serial)
        self._imputed = ImputedTables(dataset)

    @cached_property
    def _tests(self) -> list["_TestwiseResidualTest"]:
        return [_TestwiseResidualTest(table, self._is_serial) for table in self._imputed.tables]

    def __call__(self, x: int, y: int, given: Sequence[int]) -> Dependence | None:
        """Return the dependence of two columns given others, or None if too few rows are left."""
        found = self._testwise(x, y, given)
        if found is None or not self._imputed.are_needed((x, y, *given)):
            return found
        pooled = self._imputed.pool(lambda number: (self._tests[number](x, y, given) or found).log_p)
        return found._replace(log_p=max(found.log_p, pooled))


class _TestwiseResidualTest:
    """On the rows that are complete for it and in which neither end was set, within groups."""

    def __init__(self, dataset: Dataset, is_serial: bool) -> None:
        self._is_serial = is_serial
        groups = dataset.design.groups
        has_column = groups is not None and (dataset.levels or len(np.unique(groups)) <= _MOST_GROUPS)
        self._data = add_group_column(dataset) if has_column else remove_group_effects(dataset)
        self._always = tuple(range(len(dataset.names), len(self._data.names)))
        self._smoother = lru_cache(8)(self._fit)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> Dependence | None:
        """None if too few rows are left."""
        data, given = self._data, (*sorted(given), *self._always)
        rows = data.design.find_usable_rows(data.rows, (x, y, *given), (x, y))
        if rows.sum() < len(given) + _SPARE_ROWS:
            return None
        smoother, count = self._smoother(given, rows.tobytes()), int(rows.sum())
        (a, bent_a), (b, bent_b) = ([smoother.residuals(part) for part in self._parts(end, rows)] for end in (x, y))
        found = [_dependence(*pair, smoother.rank, self._is_serial) for pair in ((a, b), (bent_a, b), (a, bent_b))]
        log_p, size = min((log_p - np.log(share), size) for (log_p, size), share in zip(found, _SHARES, strict=True))
        return Dependence(min(float(log_p), 0), size, count)

    def _parts(self, column: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its numbers or indicators, and its distance from the middle."""
        values = self._data.values[rows, column]
        if self._is_discrete(column, values):
            return _indicators(values), np.empty((len(values), 0))
        return standardise(values)[:, None], standardise(np.abs(rank_to_normal(values)))[:, None]

    def _is_discrete(self, column: int, values: np.ndarray) -> bool:
        return self._data.names[column] in self._data.levels or len(np.unique(values)) <= 2

    def _fit(self, given: tuple[int, ...], mask: bytes) -> "_Smoother":
        rows = np.frombuffer(mask, bool)
        columns = [(self._data.values[rows, at], at) for at in given]
        codes = [values for values, at in columns if self._is_discrete(at, values)]
        numbers = [standardise(values) for values, at in columns if not self._is_discrete(at, values)]
        straight = np.column_stack([np.empty((rows.sum(), 0)), *numbers, *map(_indicators, codes)])
        bent = [np.maximum(values[:, None] - np.quantile(values, _KNOTS), 0) for values in numbers]
        bent += [rank_to_normal(values) for values in numbers]
        if (
            len(codes) > 1
            and (cells := np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()).max() < _MOST_CELLS
        ):
            bent.append(_indicators(cells))
        if len(given) > 1:
            rng, count = derive_rng(0, "residual test"), min(len(straight) // _ROWS_A_FEATURE, _MOST_FEATURES)
            sums = standardise(straight @ rng.normal(size=(straight.shape[1], count)))
            bent.append(np.maximum(sums + rng.normal(0, 0.7, count), 0))
        return _Smoother(straight, np.column_stack([straight[:, :0], *bent]))


class _Smoother:
    """Least squares on `straight`, and a ridge on `bent` whose penalty each target chooses by cross-validation."""

    def __init__(self, straight: np.ndarray, bent: np.ndarray) -> None:
        basis, sizes, _ = np.linalg.svd(np.column_stack([np.ones(len(straight)), straight]), full_matrices=False)
        self._straight = basis[:, sizes > 1e-10 * sizes[0]]
        self.rank, bent = self._straight.shape[1], standardise(bent)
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


def _dependence(first: np.ndarray, second: np.ndarray, rank: int, is_serial: bool) -> tuple[float, float]:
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
    if is_serial:
        statistic /= _measure_serial_inflation(products)
    return compute_log_gamma_tail(products.shape[1] / 2, float(statistic) / 2), size


def _measure_serial_inflation(products: np.ndarray) -> float:
    """Return how much autocorrelation adds to the variance of their sum (Newey and West, 1987), and at least 1."""
    centred = products - products.mean(axis=0)
    width = math.isqrt(len(centred))
    serial = sum((1 - lag / width) * (centred[lag:] * centred[:-lag]).sum() for lag in range(1, width))
    return float(max(1 + 2 * serial / max((centred**2).sum(), 1e-300), 1))


def _indicators(values: np.ndarray) -> np.ndarray:
    return np.asarray((values[:, None] == np.unique(values)[1:]) * 1.0)
