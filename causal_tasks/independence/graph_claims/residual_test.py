"""The residual test is the generalised covariance measure (Shah and Peters, 2020), with curves of either variable.

It regresses both variables on the conditions, and tests whether the products of their residuals have mean 0. It keeps
its level if either regression is good, and under uneven noise, where Fisher's z and KCI do not.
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

# A test needs this many rows beyond the number of its conditions.
_MIN_SPARE_ROWS = 10
# With more groups than this, a table of numbers loses the groups' effects and is not conditioned on the group.
_MAX_CONDITIONED_GROUPS = 50
# Three tests share the level: that of both variables' straight parts, and one for the curve of either.
_LEVEL_SHARES = (0.6, 0.2, 0.2)
_CACHED_SMOOTHERS = 8

# These constants shape the regression on the conditions.
_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_MAX_CELLS = 80
_ROWS_PER_RANDOM_FEATURE = 8
_MAX_RANDOM_FEATURES = 120
_RANDOM_KNOT_SPREAD = 0.7
_PENALTIES = np.geomspace(1e-6, 1e3, 19)
# Generalised cross-validation counts each degree of freedom this many times, which guards against overfitting.
_FREEDOM_INFLATION = 1.4
_MIN_FREEDOM = 1e-3

# Smaller singular values, relative to the largest, and smaller spreads or mean squares are rounding errors.
_RANK_TOLERANCE = 1e-10
_MIN_VARIATION = 1e-9


class Dependence(NamedTuple):
    """A `Dependence` is the result of one test.

    Args:
        log_p: The logarithm of the p-value.
        effect_size: The correlation of the residuals. It has a sign only if each variable gives a single column.
        rows: The number of rows that were used.
    """

    log_p: float
    effect_size: float
    rows: int


class ResidualTest:
    """A `ResidualTest` tests on the complete rows. Where other columns decide the gaps, imputations must agree.

    Args:
        dataset: The table, or the windows of a series.
        is_serial: Whether the rows follow each other in time.
    """

    def __init__(self, dataset: Dataset, is_serial: bool = False) -> None:
        self._is_serial = is_serial
        self._testwise = _TestwiseResidualTest(dataset, is_serial)
        self._imputed = ImputedTables(dataset)

    @cached_property
    def _imputed_tests(self) -> list["_TestwiseResidualTest"]:
        return [_TestwiseResidualTest(table, self._is_serial) for table in self._imputed.tables]

    def __call__(self, x: int, y: int, given: Sequence[int]) -> Dependence | None:
        """Return the dependence of two columns given others, or None if too few rows are left."""
        dependence = self._testwise(x, y, given)
        if dependence is None or not self._imputed.are_needed((x, y, *given)):
            return dependence

        def test_imputation(number: int) -> float:
            imputed = self._imputed_tests[number](x, y, given)
            return dependence.log_p if imputed is None else imputed.log_p

        return dependence._replace(log_p=max(dependence.log_p, self._imputed.pool(test_imputation)))


class _TestwiseResidualTest:
    """This test works within groups, on the rows that are complete for it and in which neither end was set."""

    def __init__(self, dataset: Dataset, is_serial: bool) -> None:
        self._is_serial = is_serial
        groups = dataset.design.groups
        if groups is not None and (dataset.levels or len(np.unique(groups)) <= _MAX_CONDITIONED_GROUPS):
            self._data = add_group_column(dataset)
        else:
            self._data = remove_group_effects(dataset)
        self._group_columns = tuple(range(len(dataset.names), len(self._data.names)))
        self._get_smoother = lru_cache(_CACHED_SMOOTHERS)(self._build_smoother)

    def __call__(self, x: int, y: int, given: Sequence[int]) -> Dependence | None:
        """Return the dependence of two columns given others, or None if too few rows are left."""
        conditions = (*sorted(given), *self._group_columns)
        rows = self._data.design.find_usable_rows(self._data.rows, (x, y, *conditions), (x, y))
        row_count = int(rows.sum())
        if row_count < len(conditions) + _MIN_SPARE_ROWS:
            return None
        smoother = self._get_smoother(conditions, rows.tobytes())
        straight_x, curved_x = map(smoother.compute_residuals, self._encode_variable(x, rows))
        straight_y, curved_y = map(smoother.compute_residuals, self._encode_variable(y, rows))
        pairs = ((straight_x, straight_y), (curved_x, straight_y), (straight_x, curved_y))
        results = []
        for (first, second), share in zip(pairs, _LEVEL_SHARES, strict=True):
            log_p, correlation = _test_residual_products(first, second, smoother.rank, self._is_serial)
            results.append((log_p - np.log(share), correlation))
        log_p, correlation = min(results)
        return Dependence(min(float(log_p), 0), correlation, row_count)

    def _encode_variable(self, column: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a variable's straight part and its curve.

        A number gives itself and its distance from the middle. A category gives its indicators and no curve.
        """
        values = self._data.values[rows, column]
        if self._is_discrete(column, values):
            return _make_indicators(values), np.empty((len(values), 0))
        return standardise(values)[:, None], standardise(np.abs(rank_to_normal(values)))[:, None]

    def _is_discrete(self, column: int, values: np.ndarray) -> bool:
        return self._data.names[column] in self._data.levels or len(np.unique(values)) <= 2

    def _build_smoother(self, conditions: tuple[int, ...], row_mask: bytes) -> "_Smoother":
        """Return the regression on the conditions. The mask comes as bytes, so that it can be a key of the cache."""
        rows = np.frombuffer(row_mask, bool)
        categories = []
        numbers = []
        for column in conditions:
            values = self._data.values[rows, column]
            if self._is_discrete(column, values):
                categories.append(values)
            else:
                numbers.append(standardise(values))
        no_columns = np.empty((rows.sum(), 0))
        straight = np.column_stack([no_columns, *numbers, *map(_make_indicators, categories)])

        curved = [np.maximum(values[:, None] - np.quantile(values, _KNOT_QUANTILES), 0) for values in numbers]
        curved += [rank_to_normal(values) for values in numbers]
        if len(categories) > 1:
            # A cell is one combination of the categories' levels.
            _, cells = np.unique(np.column_stack(categories), axis=0, return_inverse=True)
            if cells.max() < _MAX_CELLS:
                curved.append(_make_indicators(cells.ravel()))
        if len(conditions) > 1:
            curved.append(_make_random_hinges(straight))
        return _Smoother(straight, np.column_stack([no_columns, *curved]))


def _make_indicators(values: np.ndarray) -> np.ndarray:
    """Return an indicator for each distinct value but the first."""
    return np.asarray(values[:, None] == np.unique(values)[1:], float)


def _make_random_hinges(columns: np.ndarray) -> np.ndarray:
    """Return hinges of random weighted sums of the columns, which can follow their interactions."""
    rng = derive_rng(0, "residual test")
    count = min(len(columns) // _ROWS_PER_RANDOM_FEATURE, _MAX_RANDOM_FEATURES)
    sums = standardise(columns @ rng.normal(size=(columns.shape[1], count)))
    return np.asarray(np.maximum(sums + rng.normal(0, _RANDOM_KNOT_SPREAD, count), 0))


class _Smoother:
    """A `_Smoother` fits least squares on the `straight` columns, and a ridge regression on the `curved` ones.

    Each target chooses its own penalty by generalised cross-validation. `rank` is that of the straight regression.
    """

    def __init__(self, straight: np.ndarray, curved: np.ndarray) -> None:
        design = np.column_stack([np.ones(len(straight)), straight])
        basis, singular_values, _ = np.linalg.svd(design, full_matrices=False)
        self._straight_basis = basis[:, singular_values > _RANK_TOLERANCE * singular_values[0]]
        self.rank = self._straight_basis.shape[1]

        curved = self._remove_straight(standardise(curved))
        eigenvalues, eigenvectors = np.linalg.eigh(curved.T @ curved)
        is_kept = eigenvalues > _MIN_VARIATION * len(curved)
        eigenvalues = eigenvalues[is_kept]
        self._curved_basis = curved @ eigenvectors[:, is_kept] / np.sqrt(eigenvalues)
        # This matrix has a row for each penalty, and a column for each curved direction.
        self._shrinkage = eigenvalues / (eigenvalues + _PENALTIES[:, None] * len(curved))

    def compute_residuals(self, targets: np.ndarray) -> np.ndarray:
        """Return the residuals of each column of `targets`."""
        residuals = self._remove_straight(targets)
        coordinates = self._curved_basis.T @ residuals
        squared_errors = (residuals**2).sum(axis=0) - (self._shrinkage * (2 - self._shrinkage)) @ coordinates**2
        used_freedom = _FREEDOM_INFLATION * self._shrinkage.sum(axis=1)
        spare_freedom = np.maximum(len(residuals) - self.rank - used_freedom, _MIN_FREEDOM)
        best_penalties = (squared_errors / spare_freedom[:, None] ** 2).argmin(axis=0)
        return np.asarray(residuals - self._curved_basis @ (self._shrinkage[best_penalties].T * coordinates))

    def _remove_straight(self, columns: np.ndarray) -> np.ndarray:
        return np.asarray(columns - self._straight_basis @ (self._straight_basis.T @ columns))


def _test_residual_products(first: np.ndarray, second: np.ndarray, rank: int, is_serial: bool) -> tuple[float, float]:
    """Return the log p-value of a score test on the residuals' products, and their largest canonical correlation."""
    first = first[:, first.std(axis=0) > _MIN_VARIATION]
    second = second[:, second.std(axis=0) > _MIN_VARIATION]
    if not first.size or not second.size:
        return 0.0, 0.0
    rows = len(first)
    products = (first[:, :, None] * second[:, None]).reshape(rows, -1)
    product_count = products.shape[1]

    first_basis = np.linalg.svd(first, full_matrices=False)[0]
    second_basis = np.linalg.svd(second, full_matrices=False)[0]
    correlation = float(np.linalg.norm(first_basis.T @ second_basis, 2))
    if product_count == 1:
        correlation *= np.sign(products.sum())

    covariance = products.T @ products
    # Rare levels make products that are almost all alike, whose own variance would be far too small. It is then
    # blended with the variance that independent residuals would give.
    if product_count > 1 or len(np.unique(products)) < rows / 2:
        independent_covariance = np.kron(first.T @ first, second.T @ second) / rows
        divisor = 2 if product_count > 1 else 1.5
        covariance = (covariance + independent_covariance) / divisor
    scores = products.sum(axis=0)
    statistic = scores @ np.linalg.pinv(covariance, _RANK_TOLERANCE, hermitian=True) @ scores * (rows - rank) / rows
    if is_serial:
        statistic /= _measure_serial_inflation(products)
    return compute_log_gamma_tail(product_count / 2, float(statistic) / 2), correlation


def _measure_serial_inflation(products: np.ndarray) -> float:
    """Return the factor, at least 1, by which autocorrelation raises the variance of a sum (Newey and West, 1987)."""
    centred = products - products.mean(axis=0)
    width = math.isqrt(len(centred))
    autocovariance = sum((1 - lag / width) * (centred[lag:] * centred[:-lag]).sum() for lag in range(1, width))
    variance = max((centred**2).sum(), 1e-300)
    return float(max(1 + 2 * autocovariance / variance, 1))
