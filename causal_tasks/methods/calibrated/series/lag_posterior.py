"""This module finds the probabilities of a series' edges by lag, averaged over the graphs within one step."""

from collections import Counter

import numpy as np
from scipy.special import expit

from causal_tasks.methods.calibrated.expert_noise import CONSTRAINT_NATS_PER_ROW, ExpertNoiseModel
from causal_tasks.methods.calibrated.sampling import draw_graphs
from causal_tasks.methods.calibrated.series.lag_scores import LagScore
from causal_tasks.runtime.progress import track
from causal_tasks.scores.column_sets import make_mask
from causal_tasks.search.order_sampling import OrderSampler

_SEARCHES = 2
# Log odds are clipped before they are averaged, since those of a forbidden edge are infinite.
_MIN_LOG_ODDS = -10
_MAX_LOG_ODDS = 200


class LagPosterior:
    """A `LagPosterior` averages the lagged parents of each family over graphs within one step that it draws.

    Its matrices have causes in rows, after an axis for the lag where they have one.

    Args:
        score: The score of the families within one step.
        view: The name of the view of the data that the score takes, for showing progress.
        forbidden: A mask of the edges that no lag may have.
        steps: The number of graphs to draw.
        rng: The generator for the search and the sampler.

    Attributes:
        score: The score of the families within one step.
        summary: The probability of an edge at any lag.
        lagged: The probability of an edge at a lag of 1 or more.
        lagged_log_odds: The mean log odds of such an edge.
        lag_shares: The share of graphs that have each edge, by lag.
        sizes: The mean size of each edge's partial correlation, by lag.
    """

    def __init__(self, score: LagScore, view: str, forbidden: np.ndarray, steps: int, rng: np.random.Generator) -> None:
        self.score = score
        shape = (score.columns, score.columns)
        self.summary = np.zeros(shape)
        self.lagged = np.zeros(shape)
        self.lagged_log_odds = np.zeros(shape)
        self.lag_shares = np.zeros((score.window_length, *shape))
        self.sizes = np.zeros((score.window_length, *shape))

        families = _count_drawn_families(score, forbidden, steps, rng, work=f"Graphs of the {view}")
        for (node, parents), count in track(f"Lags of the {view}", families.items()):
            share = count / steps
            lags = score.weigh_lags(node, parents)
            lagged = expit(lags.log_odds)
            # A gain in log-likelihood is -rows / 2 * log(1 - r²), which gives the partial correlation r.
            sizes = np.sqrt(-np.expm1(-2 * lags.gains / score.rows[node]))
            self.summary[:, node] += share * np.maximum(lagged, lags.is_chosen[0])
            self.lagged[:, node] += share * lagged
            self.lagged_log_odds[:, node] += share * lags.log_odds.clip(_MIN_LOG_ODDS, _MAX_LOG_ODDS)
            self.lag_shares[:, :, node] += share * lags.is_chosen
            self.sizes[:, :, node] += share * sizes
        for matrix in (self.summary, self.lagged, self.lagged_log_odds):
            np.fill_diagonal(matrix, 0)


def _count_drawn_families(
    score: LagScore, forbidden: np.ndarray, steps: int, rng: np.random.Generator, work: str
) -> Counter[tuple[int, int]]:
    """Draw graphs within one step, and count how often each node has each bit mask of parents."""
    nodes = range(score.columns)
    no_prior = ExpertNoiseModel(None, [str(node) for node in nodes], constraint_weight=0)
    penalties = CONSTRAINT_NATS_PER_ROW * max(score.rows) * forbidden
    sampler = OrderSampler(score, rng.permutation(score.columns).tolist())
    weights = no_prior.compute_initial_weights()

    families: Counter[tuple[int, int]] = Counter()
    draws = draw_graphs(
        sampler, no_prior, weights, rng, searches=_SEARCHES, steps=steps, work=work, penalties=penalties
    )
    for graph, _ in draws:
        for node in nodes:
            families[node, make_mask(np.flatnonzero(graph[:, node]).tolist())] += 1
    return families
