"""Measuring the pairs of a time series."""

import math
from dataclasses import replace

import numpy as np

from causal_tasks.data.dataset import standardise
from causal_tasks.data.design.series import Series
from causal_tasks.data.preprocessing.ranks import compute_normal_scores, rank_dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.shared_parameters import OnSeries
from causal_tasks.independence.pair_evidence.pairs import PairTests
from causal_tasks.methods.calibrated.classifier.measures import (
    Measures,
    choose_pairs,
    describe_margins,
    measure_tests,
    read_both_ways,
    read_effects,
)
from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.series.lag_posterior import LagPosterior
from causal_tasks.methods.calibrated.series.lag_scores import LagScores
from causal_tasks.priors.constraints import Constraints
from causal_tasks.randomness import derive_rng

# Counting no more rows than these asks for partial correlations of about 0.15 and 0.07, however long the series is.
_MOST_ROWS = {"ranks": 500, "values": 2500}
_INTEGRATED = 0.985
_LIKELY = 0.5
_LONGER_LAGS = 6


class SeriesReader:
    """Searches a series once, and then measures the pairs that each prior proposes.

    `posteriors["values"]` fits curves to the values as they are. `posteriors["ranks"]` is linear in their normal
    scores, and tempered; a column that wanders like a random walk or a counter enters it by its changes.

    Args:
        series: With numeric columns.
        constraints: Forbidden edges stay out of every search.
        flexible: Whether `values` may fit curves.
        penalty: A multiple of BIC's penalty.
        steps: Of the sampler, for each posterior.
        seed: For the searches and samplers.
    """

    def __init__(
        self, series: Series, constraints: Constraints, flexible: bool, penalty: float, steps: int, seed: int
    ) -> None:
        self.series, self.seed, self._size = series, seed, len(series.names)
        rng, data = derive_rng(seed, "calibrated, series alone"), series.dataset
        later = np.flatnonzero(series.preceding_rows)
        autocorrelations = _correlation(data.values[later], data.values[later - 1])
        is_integrated = (autocorrelations > _INTEGRATED) & (data.design.gaps is None)
        changes = np.diff(data.values, axis=0, prepend=data.values[:1]) * (series.preceding_rows > 0)[:, None]
        ranked = rank_dataset(replace(data, values=np.where(is_integrated, changes, data.values), levels={}))
        self.posteriors = {}
        for name, view in (("ranks", ranked), ("values", replace(data, levels={}))):
            curved = flexible and name == "values"
            scores = LagScores(series.windows(source=view), constraints, curved, penalty, _MOST_ROWS[name], rng)
            self.posteriors[name] = LagPosterior(scores, constraints.forbidden, steps, rng)
        self._matrices = self._describe_posteriors()
        self._matrices["steady"] = self._measure_steadiness(self._read_windows("ranks"))
        residuals = self._fit_residuals(self._read_windows("values"))
        self._matrices |= _measure_noise_directions(residuals)
        self._columns = describe_margins(data, is_serial=True) | _describe_noise(residuals, series.max_lag)

    def measure(self, tests: PairTests, witness: Witness) -> Measures:
        """Measure every pair that the prior or the data propose, with the `tests` of the same series."""
        summaries = [posterior.summary for posterior in self.posteriors.values()]
        pairs = choose_pairs(witness, summaries, tests)
        is_likely = np.mean(summaries, axis=0) >= _LIKELY
        values = {name: read_both_ways(matrix, pairs) for name, matrix in self._matrices.items()}
        values |= {name: read_effects(figures, pairs) for name, figures in self._columns.items()}
        return Measures(self._size, pairs, values | measure_tests(tests, pairs, is_likely | is_likely.T))

    def _describe_posteriors(self) -> dict[str, np.ndarray]:
        matrices = {}
        for name, posterior in self.posteriors.items():
            matrices[f"{name} alone"] = posterior.summary
            matrices[f"{name} lagged"] = posterior.lagged
            matrices[f"{name} within"] = posterior.by_lag[0]
            matrices[f"{name} lagged gain"] = posterior.log_odds
            matrices[f"{name} lagged size"] = posterior.sizes[1:].max(axis=0)
            matrices[f"{name} size within"] = posterior.sizes[0]
        return matrices

    def _read_windows(self, view: str) -> np.ndarray:
        """Return the view's windows, standardised and without gaps."""
        features = self.posteriors[view].scores.features
        return np.asarray(features.values[[numbers[0] for numbers in features.linear]].T)

    def _fit_residuals(self, windows: np.ndarray) -> np.ndarray:
        """Return the residuals of a VAR, with a ridge that matters only in short series."""
        now, past = windows[:, : self._size], windows[:, self._size :]
        ridge = np.eye(past.shape[1]) * past.shape[1] ** 2 / len(past)
        return standardise(now - past @ np.linalg.solve(past.T @ past + ridge, past.T @ now))

    def _measure_steadiness(self, windows: np.ndarray) -> np.ndarray:
        """Return how well a cause's best lag predicts the effect beyond its own past, in both halves of the series."""
        size = self._size
        halves = np.zeros((2, windows.shape[1], size))
        for half, rows in zip(halves, np.array_split(windows, 2), strict=True):
            covariance = np.cov(rows.T)
            for effect in range(size):
                own = np.arange(effect + size, len(covariance), size)
                slopes = np.linalg.solve(covariance[np.ix_(own, own)] + 1e-6 * np.eye(len(own)), covariance[own])
                left = np.maximum(covariance.diagonal() - (slopes * covariance[own]).sum(axis=0), 1e-4)
                half[:, effect] = (covariance[effect] - covariance[effect, own] @ slopes) / np.sqrt(left * left[effect])
        first, second = halves.reshape(2, -1, size, size)
        return np.asarray(np.sqrt(np.maximum(first * second, 0))[1:].max(axis=0))


def _measure_noise_directions(residuals: np.ndarray) -> dict[str, np.ndarray]:
    """Return what the residuals' shape says of directions within a step (Hyvärinen and Smith, 2013)."""
    rows = len(residuals)
    bounded = residuals.clip(-5, 5)
    correlations = residuals.T @ residuals / rows
    skews = np.tanh(2 * (bounded**3).mean(axis=0))
    tails = np.tanh((bounded**4).mean(axis=0) - 3)
    by_tails = residuals.T @ np.tanh(residuals) / rows
    by_skew = (bounded**2 * skews).T @ residuals / rows * np.sign(correlations)
    return {
        "leads by tails": math.sqrt(rows) * correlations * (by_tails - by_tails.T) * np.add.outer(tails, tails),
        "leads by skew": math.sqrt(rows) * np.abs(correlations) * (by_skew - by_skew.T) / 2,
    }


def _describe_noise(residuals: np.ndarray, max_lag: int) -> dict[str, np.ndarray]:
    """Return how far each column's residuals are from independent draws of one normal distribution."""
    ranked = compute_normal_scores(residuals)
    sizes = compute_normal_scores(np.abs(ranked))
    lags = range(1, min(max_lag + _LONGER_LAGS, len(ranked) // 2))
    memory = np.mean([_correlation(ranked[lag:], ranked[:-lag]) ** 2 for lag in lags], axis=0)
    log_spreads = np.log([part.std(axis=0) + 0.05 for part in np.array_split(residuals, 4)])
    return {
        "non-normal noise": np.sqrt(((residuals - ranked) ** 2).mean(axis=0)),
        "bursts": _correlation(sizes[1:], sizes[:-1]),
        "long memory": np.sqrt(np.maximum(memory - 1 / len(ranked), 0)),
        "changing spread": log_spreads.std(axis=0),
    }


def series_reader(
    settings: OnSeries,
    constraints: Constraints,
    context: Context,
    flexible: bool = True,
    penalty: float = 1,
    steps: int = 50,
) -> SeriesReader:
    """The reader of the context's series, which runs with these settings and constraints share."""
    label = f"evidence of {settings.series_label} {flexible} {penalty} {steps} {constraints.compute_label()}"
    series = settings.series(context)
    return context.shared(label, lambda: SeriesReader(series, constraints, flexible, penalty, steps, context.seed))


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray((standardise(first) * standardise(second)).mean(axis=0))
