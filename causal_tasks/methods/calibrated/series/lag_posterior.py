"""Probabilities of a series' edges, by lag, averaged over the graphs within one step."""

from collections import Counter

import numpy as np
from scipy.special import expit

from causal_tasks.methods.calibrated.expert_noise import Witness
from causal_tasks.methods.calibrated.series.lag_scores import LagScores
from causal_tasks.search.order_sampling import OrderSampler

_SEARCHES, _STEPS_AFTER_A_SEARCH = 2, 3
_MOST_LOG_ODDS = 200


class LagPosterior:
    """Matrices have causes in rows, after an axis for the lag where they have one.

    `summary` is the probability of an edge at any lag, and `lagged` at one of 1 or more, with its mean `log_odds`.
    `by_lag` is the share of graphs that choose each lag, and `sizes` has the partial correlations.

    Args:
        scores: Of families within one step.
        forbidden: The edges that no lag may have.
        steps: How many graphs to draw.
        rng: For the search and the sampler.
    """

    def __init__(self, scores: LagScores, forbidden: np.ndarray, steps: int, rng: np.random.Generator) -> None:
        size, self.scores = scores.columns, scores
        self.summary, self.lagged, self.log_odds = np.zeros((3, size, size))
        self.by_lag, self.sizes = np.zeros((2, len(scores.features.linear) // size, size, size))
        for (node, parents), count in _drawn_families(scores, forbidden, steps, rng).items():
            share, lags = count / steps, scores.lags(node, parents)
            self.lagged[:, node] += share * expit(lags.log_odds)
            self.summary[:, node] += share * np.maximum(expit(lags.log_odds), lags.chosen[0])
            self.log_odds[:, node] += share * lags.log_odds.clip(-10, _MOST_LOG_ODDS)
            self.by_lag[:, :, node] += share * lags.chosen
            self.sizes[:, :, node] += share * np.sqrt(-np.expm1(-2 * lags.gains / scores.rows[node]))
        for matrix in (self.summary, self.lagged, self.log_odds):
            np.fill_diagonal(matrix, 0)


def _drawn_families(
    scores: LagScores, forbidden: np.ndarray, steps: int, rng: np.random.Generator
) -> Counter[tuple[int, int]]:
    silent, ruled_out = Witness(None, list(map(str, range(scores.columns))), 0), 1e3 * max(scores.rows) * forbidden
    graphs, weights = OrderSampler(scores, rng.permutation(scores.columns).tolist()), silent.sceptical_weights()
    families: Counter[tuple[int, int]] = Counter()
    for step in range(-_SEARCHES * _STEPS_AFTER_A_SEARCH, steps):
        if step < 0 and step % _STEPS_AFTER_A_SEARCH == 0:
            graphs.explore(weights - ruled_out, rng)
        graph = graphs.step(weights - ruled_out, rng)[0]
        weights = silent.draw_weights(graph, rng)
        for node in range(scores.columns if step >= 0 else 0):
            families[node, sum(1 << parent for parent in np.flatnonzero(graph[:, node]).tolist())] += 1
    return families
