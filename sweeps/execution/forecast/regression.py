"""This module learns the mean cost of every configuration of a method from the costs of some of their trials.

The logarithm of the mean cost is a Gaussian process (Rasmussen and Williams, 2006). Its kernel adds up a power law in
each number and an effect of each category, products of two of those, smooth departures, and an effect of each
configuration alone. The sizes of the last three, and the spread between seeds, are those under which the evidence is
most probable.
"""

import math
from contextlib import AbstractContextManager
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from threadpoolctl import ThreadpoolController

from sweeps.execution.forecast.features import Features

# The process is fitted to at most this many configurations. Any others correct only their own predictions.
_MAX_SUPPORT = 150
_CHUNK_ROWS = 4096
# Nothing is assumed about how fast a method is on the whole.
_LEVEL_VARIANCE = 9.0
# A trial that may have loaded code has this much more variance, unless it was hardly dearer than the others suggest.
_COLD_VARIANCE = 4.0
_COLD_EXCESS = 0.4
_SCALE_STEP = 1.6
_MAX_SCALE_STEPS = 4
# Each scale has a log-normal prior with this standard deviation.
_SCALE_PRIOR_SD = 0.8
_MIN_SCALE = 0.02
# Beyond this variance between seeds, the log-normal law would promise trials far dearer than any that was seen.
_MAX_SEED_VARIANCE = 2.0


class Scales(NamedTuple):
    """`Scales` are standard deviations of the logarithm of a cost. The defaults are the centres of their priors.

    Attributes:
        pairs: That of the change that one setting makes to the effect of another.
        smooth: That of the smooth departures from a power law.
        own: That of the effect of one configuration alone.
        seed: That between the seeds of one configuration.
    """

    pairs: float = 0.12
    smooth: float = 0.25
    own: float = 0.12
    seed: float = 0.25


class Evidence(NamedTuple):
    """`Evidence` holds the costs of finished trials.

    Attributes:
        rows: The row of each trial's configuration in the features.
        costs: The cost of each trial, which is positive.
        may_start_cold: Whether the first cost may include work that a process does only once.
    """

    rows: np.ndarray
    costs: np.ndarray
    may_start_cold: bool


class Regression:
    """A `Regression` is the Gaussian process, fitted to the costs of at least one trial.

    Args:
        features: The features of the configurations.
        guess: The prior mean of the logarithm of each configuration's cost, up to a constant.
        evidence: The costs to learn from.
        scales: The scales from which the search for the best ones starts.
    """

    def __init__(self, features: Features, guess: np.ndarray, evidence: Evidence, scales: Scales) -> None:
        self._features = features
        self._squared_trends = features.trends**2
        self._guess = guess
        has_cold_trial = evidence.may_start_cold and len(evidence.rows) > 1
        first_warm = int(has_cold_trial)
        self._summarise(evidence.rows[first_warm:], evidence.costs[first_warm:])
        chosen = np.random.default_rng(0).permutation(len(self._seen_rows))
        self._outside = chosen[_MAX_SUPPORT:]
        chosen = chosen[:_MAX_SUPPORT]
        self._rows = self._seen_rows[chosen]
        self._counts = self._seen_counts[chosen]
        self._residuals = self._seen_logs[chosen] - guess[self._rows]
        self._level = float(self._residuals.mean())
        self._extra_variances: np.ndarray = np.zeros(len(chosen))
        if has_cold_trial:
            self._rows = np.append(self._rows, evidence.rows[0])
            self._counts = np.append(self._counts, 1)
            self._residuals = np.append(self._residuals, math.log(evidence.costs[0]) - guess[evidence.rows[0]])
            self._extra_variances = np.append(self._extra_variances, _COLD_VARIANCE)

        self._parts = self._compute_kernel_parts(self._rows, self._rows, np.float64)
        self.scales = self._search_scales(scales)
        self._solve()
        # A weight times its noise variance is the amount by which the fit falls short of that cost.
        if has_cold_trial and self._weights[-1] * _COLD_VARIANCE < _COLD_EXCESS:
            self._extra_variances[-1] = 0
            self._solve()

    @property
    def seed_variance(self) -> float:
        """The logarithm of a cost has this variance between the seeds of one configuration."""
        return min(self.scales.seed**2, _MAX_SEED_VARIANCE)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return the logarithm of the likely mean cost of these configurations, given their rows in rising order."""
        logs = self._guess[rows] + self._level
        for start in range(0, len(rows), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            parts = self._compute_kernel_parts(rows[chunk], self._rows, np.float32)
            logs[chunk] += _combine(parts, self.scales) @ self._weights

        outside = self._outside[np.isin(self._seen_rows[self._outside], rows)]
        places = np.searchsorted(rows, self._seen_rows[outside])
        noise = self.seed_variance / self._seen_counts[outside]
        errors = self._seen_logs[outside] + noise / 2 - logs[places]
        if len(outside):
            own_variance = max(float(np.mean(errors**2 - noise)), self.scales.own**2)
            logs[places] += errors * own_variance / (own_variance + noise)
        return logs

    def compute_covariance(self, rows: np.ndarray) -> np.ndarray:
        """Return the posterior covariance of the logarithms of these configurations' mean costs."""
        prior = _combine(self._compute_kernel_parts(rows, rows, np.float64), self.scales)
        cross = _combine(self._compute_kernel_parts(self._rows, rows, np.float64), self.scales)
        covariance: np.ndarray = prior - cross.T @ np.linalg.solve(self._covariance, cross)
        return covariance

    def _summarise(self, rows: np.ndarray, costs: np.ndarray) -> None:
        """Reduce the trials to the logarithm of each configuration's mean cost, and the spread between seeds."""
        self._seen_rows, places, self._seen_counts = np.unique(rows, return_inverse=True, return_counts=True)
        self._seen_logs = np.log(np.bincount(places, costs) / self._seen_counts)
        logs = np.log(costs)
        mean_logs = np.bincount(places, logs) / self._seen_counts
        self._seed_squares = float(np.sum((logs - mean_logs[places]) ** 2))
        self._seed_degrees = len(rows) - len(self._seen_rows)

    def _compute_kernel_parts(self, rows: np.ndarray, columns: np.ndarray, dtype: type) -> list[np.ndarray]:
        """Return the kernels of the trends, their pairs, the smooth departures, and each configuration alone."""

        def multiply(values: np.ndarray) -> np.ndarray:
            product: np.ndarray = values[rows].astype(dtype) @ values[columns].astype(dtype).T
            return product

        places = self._features.places
        row_norms = np.sum(places[rows].astype(dtype) ** 2, axis=1)
        column_norms = np.sum(places[columns].astype(dtype) ** 2, axis=1)
        closeness = np.exp(multiply(places) - row_norms[:, None] / 2 - column_norms / 2)
        smooth = multiply(self._features.bends) / 4 + 2 * closeness
        trends = multiply(self._features.trends)
        # A setting's product with itself is left out, since it would bend a power law where no trial has been.
        pairs = trends**2 - multiply(self._squared_trends)
        return [trends + _LEVEL_VARIANCE, pairs, smooth, (rows[:, None] == columns).astype(dtype)]

    def _pose(self, scales: Scales) -> tuple[np.ndarray, np.ndarray]:
        """Return the covariance of the evidence under these scales, and the evidence less its prior mean."""
        noise = scales.seed**2 / self._counts
        covariance = _combine(self._parts, scales) + np.diag(noise + self._extra_variances)
        # The logarithm of a sample's mean falls short of that of the true mean, by about half its variance.
        shortfall = min(scales.seed**2, _MAX_SEED_VARIANCE) / self._counts / 2
        return covariance, self._residuals + shortfall - self._level

    def _solve(self) -> None:
        self._covariance, targets = self._pose(self.scales)
        self._weights = np.linalg.solve(self._covariance, targets)

    def _score(self, scales: Scales) -> float:
        """Return the logarithm of the posterior density of the scales, up to a constant."""
        covariance, targets = self._pose(scales)
        factor = cholesky(covariance, lower=True, check_finite=False)
        whitened = solve_triangular(factor, targets, lower=True, check_finite=False)
        between = -whitened @ whitened / 2 - np.log(np.diag(factor)).sum()
        within = -self._seed_squares / scales.seed**2 / 2 - self._seed_degrees * math.log(scales.seed)
        prior = -np.sum(np.log(np.divide(scales, Scales())) ** 2) / _SCALE_PRIOR_SD**2 / 2
        return float(between + within + prior)

    def _search_scales(self, scales: Scales) -> Scales:
        """Return the best scales that can be reached by stepping one at a time."""
        best_score = self._score(scales)
        for _ in range(_MAX_SCALE_STEPS):
            start = scales
            for name in Scales._fields:
                for step in (_SCALE_STEP, 1 / _SCALE_STEP):
                    other = scales._replace(**{name: max(getattr(scales, name) * step, _MIN_SCALE)})
                    score = self._score(other)
                    if score > best_score:
                        scales = other
                        best_score = score
                        break
            if scales == start:
                break
        return scales


def use_one_thread() -> AbstractContextManager[object]:
    """Keep linear algebra on one thread within a block. On these small matrices, more threads cost ten times the CPU.

    The limit holds for the whole process, so no trial may be computing in it meanwhile.
    """
    limit: AbstractContextManager[object] = _find_thread_pools().limit(limits=1, user_api="blas")
    return limit


@cache
def _find_thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _combine(parts: list[np.ndarray], scales: Scales) -> np.ndarray:
    trends, pairs, smooth, own = parts
    kernel: np.ndarray = trends + scales.pairs**2 * pairs + scales.smooth**2 * smooth + scales.own**2 * own
    return kernel
