"""The figures that the combiner reads of a time series."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from causal_tasks.data.dataset import Dataset, standardised
from causal_tasks.data.design.series import Series
from causal_tasks.discovery.averaging.features import Features
from causal_tasks.discovery.averaging.witness import Witness
from causal_tasks.discovery.constraints import Constraints
from causal_tasks.discovery.families import OnSeries
from causal_tasks.discovery.method import Context
from causal_tasks.discovery.robust.pair_signals import (
    Signals,
    agreement_signals,
    association_signals,
    bounded_log_odds,
    claim_signals,
    weighted_mean,
)
from causal_tasks.discovery.robust.rows import normal_scores, ranked_dataset
from causal_tasks.discovery.temporal.lag_posterior import LagPosterior
from causal_tasks.discovery.temporal.lag_scores import LagScores
from causal_tasks.randomness import stream

# Counting no more rows than these asks for partial correlations of about 0.15 and 0.07, however long the series is.
_MOST_ROWS = {"ranks": 500, "values": 2500}
_INTEGRATED = 0.985
_LONGER_LAGS = 6


class SeriesReader:
    """Reads what a series says once, and then each prior against it.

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
        rng, data = stream(seed, "calibrated, series alone"), series.dataset
        later = np.flatnonzero(series.follows)
        self._autocorrelations = _correlation(data.values[later], data.values[later - 1])
        self._is_integrated = (self._autocorrelations > _INTEGRATED) & (data.design.gaps is None)
        changes = np.diff(data.values, axis=0, prepend=data.values[:1]) * (series.follows > 0)[:, None]
        ranked = ranked_dataset(replace(data, values=np.where(self._is_integrated, changes, data.values), levels={}))
        self.posteriors = {}
        for name, view in (("ranks", ranked), ("values", replace(data, levels={}))):
            curved = flexible and name == "values"
            scores = LagScores(series.windows(of=view), constraints, curved, penalty, _MOST_ROWS[name], rng)
            self.posteriors[name] = LagPosterior(scores, constraints.forbidden, steps, rng)
        ranks, values = (self._linear(name) for name in ("ranks", "values"))
        levels, surprises = normal_scores(values[:, : self._size]), normal_scores(self._residuals(ranks))
        self._features = [Features(Dataset(series.names, each), with_hinges=False) for each in (levels, surprises)]
        self._of_data = association_signals(*self._features) | self._of_posteriors() | self._of_pairs(ranks)
        self._of_data |= self._of_noise(self._residuals(values), surprises) | self._of_table(flexible)

    def read(self, witness: Witness) -> Signals:
        """All signals, under this prior."""
        directed: dict[str, np.ndarray] = {}
        for name, posterior in self.posteriors.items():
            guided = with_testimony(posterior.summary, witness)
            directed |= {f"{name} with prior": guided, f"{name} with prior, log odds": bounded_log_odds(guided)}
        of_prior = claim_signals(witness, *self._features) | agreement_signals(witness, self._of_data)
        return self._of_data | Signals(directed, {}, {}, {}) | of_prior

    def _linear(self, view: str) -> np.ndarray:
        """Its windows, standardised and without gaps."""
        features = self.posteriors[view].scores.features
        return np.asarray(features.values[[numbers[0] for numbers in features.linear]].T)

    def _residuals(self, windows: np.ndarray) -> np.ndarray:
        """Of a VAR, with a ridge that matters only in short series."""
        now, past = windows[:, : self._size], windows[:, self._size :]
        ridge = np.eye(past.shape[1]) * past.shape[1] ** 2 / len(past)
        return standardised(now - past @ np.linalg.solve(past.T @ past + ridge, past.T @ now))

    def _of_posteriors(self) -> Signals:
        found, others = Signals({}, {}, {}, {}), 1 - np.eye(self._size)
        for name, each in self.posteriors.items():
            joined, within = np.maximum(each.summary, each.summary.T), each.by_lag[0]
            found.directed.update({name: each.summary, f"{name}, lagged": each.lagged, f"{name}, within": within})
            found.directed[f"{name}, lagged log odds"] = np.arcsinh(each.log_odds / 2)
            found.directed[f"{name}, lagged size"] = each.sizes[1:].max(axis=0) * others
            found.directed[f"{name}, size within"] = each.sizes[0] * others
            found.directed[f"{name}, two steps"] = np.minimum(each.summary @ each.summary, 1) * others
            found.symmetric[f"{name}, shared neighbours"] = np.log1p(joined @ joined)
            found.nodes[f"{name}, causes"] = np.log1p(each.summary.sum(axis=0))
            found.nodes[f"{name}, effects"] = np.log1p(each.summary.sum(axis=1))
            found.nodes[f"{name}, own past"] = each.sizes[1].diagonal()
            found.nodes[f"{name}, own lags"] = each.by_lag[1:].mean(axis=0).diagonal()
            found.table[f"{name}, degree"] = math.log1p(joined.sum() / self._size)
            found.table[f"{name}, triangles"] = weighted_mean(np.minimum(joined @ joined, 1), joined)
            found.table[f"{name}, share within"] = weighted_mean(within, each.summary)
            found.table[f"{name}, both ways"] = weighted_mean(each.summary.T, each.summary)
            found.table[f"{name}, lags an edge"] = weighted_mean(each.by_lag.sum(axis=0), each.summary)
            found.table[f"{name}, weak edges"] = weighted_mean(each.sizes.max(axis=0) < 0.15, each.summary)
        ranks, values = (each.summary for each in self.posteriors.values())
        found.table.update(
            {"ranks in values": weighted_mean(values, ranks), "values in ranks": weighted_mean(ranks, values)}
        )
        return found

    def _of_pairs(self, windows: np.ndarray) -> Signals:
        """How well each lag of a cause foretells what an effect's own past does not, in each half of the series."""
        size, others = self._size, 1 - np.eye(self._size)
        halves = np.zeros((2, windows.shape[1], size))
        for half, rows in zip(halves, np.array_split(windows, 2), strict=True):
            covariance = np.cov(rows.T)
            for effect in range(size):
                own = np.arange(effect + size, len(covariance), size)
                slopes = np.linalg.solve(covariance[np.ix_(own, own)] + 1e-6 * np.eye(len(own)), covariance[own])
                left = np.maximum(covariance.diagonal() - (slopes * covariance[own]).sum(axis=0), 1e-4)
                half[:, effect] = (covariance[effect] - covariance[effect, own] @ slopes) / np.sqrt(left * left[effect])
        first, second = halves.reshape(2, -1, size, size) * others
        steady, unsteady = np.sqrt(np.maximum(first * second, 0)), (first - second) ** 2
        directed = {
            "foretells": np.abs(first + second)[1:].max(axis=0) / 2,
            "foretells steadily": steady[1:].max(axis=0),
        }
        directed |= {"steady within": steady[0], "unsteady": np.sqrt(unsteady.mean(axis=0))}
        return Signals(directed, {}, {}, {"unsteady": math.log(unsteady.mean() * len(windows) / 4 + 0.3)})

    def _of_noise(self, raw: np.ndarray, ranked: np.ndarray) -> Signals:
        """The residuals' shape, and what it says of directions within a step (Hyvärinen and Smith, 2013)."""
        rows, bounded = len(raw), raw.clip(-5, 5)
        correlations, skews = raw.T @ raw / rows, np.tanh(2 * (bounded**3).mean(axis=0))
        tails = np.tanh((bounded**4).mean(axis=0) - 3)
        by_tails, by_skew = raw.T @ np.tanh(raw) / rows, (bounded**2 * skews).T @ raw / rows * np.sign(correlations)
        directed = {
            "leads by tails": np.arcsinh(
                math.sqrt(rows) * correlations * (by_tails - by_tails.T) * np.add.outer(tails, tails)
            ),
            "leads by skew": np.arcsinh(math.sqrt(rows) * np.abs(correlations) * (by_skew - by_skew.T) / 2),
        }
        sizes, lags = normal_scores(np.abs(ranked)), range(1, min(self.series.max_lag + _LONGER_LAGS, rows // 2))
        memory = np.mean([_correlation(ranked[lag:], ranked[:-lag]) ** 2 for lag in lags], axis=0)
        spreads = np.log([part.std(axis=0) + 0.05 for part in np.array_split(raw, 4)])
        nodes = {
            "non-normal noise": np.sqrt(((raw - ranked) ** 2).mean(axis=0)),
            "bursts": _correlation(sizes[1:], sizes[:-1]),
            "long memory": np.sqrt(np.maximum(memory - 1 / rows, 0)),
            "changing spread": spreads.std(axis=0),
        }
        together = np.abs(sizes.T @ sizes / rows) * (1 - np.eye(self._size))
        return Signals(
            directed, {"sizes together": together}, nodes, {name: float(each.mean()) for name, each in nodes.items()}
        )

    def _of_table(self, flexible: bool) -> Signals:
        series, data = self.series, self.series.dataset
        present = [column[data.design.usable(data.rows, [at], ())] for at, column in enumerate(series.recorded.T)]
        nodes = {
            "autocorrelation": self._autocorrelations,
            "integrated": self._is_integrated * 1.0,
            "ties": np.array([np.linalg.norm(np.unique(each, return_counts=True)[1]) / len(each) for each in present]),
        }
        table = {name: float(values.mean()) for name, values in nodes.items()} | {
            "rows": math.log(len(series.ends)),
            "columns": math.log(self._size),
            "lags": math.log(series.max_lag),
            "flexible": float(flexible and data.design.gaps is None),
            "trend": float(series.patterns.has_trend),
            "seasons": float(bool(series.patterns.periods)),
        }
        return Signals({}, {}, nodes, table)


def series_reader(
    settings: OnSeries,
    constraints: Constraints,
    context: Context,
    flexible: bool = True,
    penalty: float = 1,
    steps: int = 50,
) -> SeriesReader:
    """The reader of the context's series, which runs with these settings and constraints share."""
    label = f"evidence of {settings.series_label} {flexible} {penalty} {steps} {constraints.label()}"
    series = settings.series(context)
    return context.shared(label, lambda: SeriesReader(series, constraints, flexible, penalty, steps, context.seed))


def with_testimony(chances: np.ndarray, witness: Witness) -> np.ndarray:
    """Edge probabilities after hearing the prior, whose rates of claims on edges and elsewhere they estimate."""
    heard, claims = witness.heard & ~(witness.required | witness.forbidden), witness.said
    on_edges, elsewhere = (
        ((claims * each)[heard].sum() + start) / (each[heard].sum() + 2)
        for each, start in ((chances, 1.4), (1 - chances, 0.2))
    )
    on_edges = max(on_edges, elsewhere)
    ratios = claims * math.log(on_edges / elsewhere) + (1 - claims) * math.log((1 - on_edges) / (1 - elsewhere))
    guided = expit(bounded_log_odds(chances) + ratios * heard) * ~witness.forbidden * (1 - np.eye(len(chances)))
    return np.asarray(np.maximum(guided, witness.required))


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray((standardised(first) * standardised(second)).mean(axis=0))
