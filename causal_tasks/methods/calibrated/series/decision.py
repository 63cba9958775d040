"""This module turns a series' edge probabilities into its summary graph and lags. Matrices have causes in rows."""

import numpy as np

from causal_tasks.discovery.results.lagged_edges import LaggedArrow
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.methods.calibrated.decision import LIKELY
from causal_tasks.methods.calibrated.series.analysis import SeriesAnalysis

# A pair that is joined with this probability gets an edge even if neither direction reaches the threshold.
_PROBABLY_JOINED = 2 / 3
# Rounding must not keep a probability from a threshold that it equals.
_TOLERANCE = 1e-5


def choose_summary_edges(edge_probabilities: np.ndarray, two_way: np.ndarray, threshold: float) -> np.ndarray:
    """Return a mask of the edges that reach `threshold`. A pair that is probably joined gets its likelier edge anyway.

    The less likely edge of a pair must owe its probability mostly to feedback, and not to an uncertain direction.
    """
    wins_tie = np.triu(edge_probabilities == edge_probabilities.T)
    is_likelier = (edge_probabilities > edge_probabilities.T) | wins_tie
    reaches_threshold = edge_probabilities >= threshold - _TOLERANCE
    joined = edge_probabilities + edge_probabilities.T - two_way
    is_probably_joined = joined >= max(threshold, _PROBABLY_JOINED) - _TOLERANCE

    is_main_edge = is_likelier & (reaches_threshold | is_probably_joined)
    is_feedback_edge = reaches_threshold & (two_way >= edge_probabilities / 2)
    return np.asarray((is_main_edge | is_feedback_edge) & (edge_probabilities > 0))


def choose_lags(analysis: SeriesAnalysis, edges: np.ndarray, edge_probabilities: np.ndarray) -> list[LaggedArrow]:
    """Return each variable's own lags, and those of the `edges`: the lags that most graphs have, or else the strongest.

    Surer edges come first, and none may close a cycle within one step.
    """
    posteriors = analysis.posteriors.values()
    lag_shares = np.mean([posterior.lag_shares for posterior in posteriors], axis=0)
    # Within one step, a direction that is not among the edges speaks for the opposite one.
    lag_shares[0] += lag_shares[0].T * ~edges.T
    strengths = lag_shares + np.mean([posterior.sizes for posterior in posteriors], axis=0)

    own_lag_shares = lag_shares.diagonal(axis1=1, axis2=2).T
    arrows = [(node, node, lag) for node, lag in np.argwhere(own_lag_shares >= LIKELY).tolist()]

    edge_list = np.argwhere(edges).tolist()
    within_step = Orientation(len(edges), edge_list)
    surest_first = sorted(edge_list, key=lambda edge: (-lag_shares[0][*edge], -edge_probabilities[*edge]))
    for cause, effect in surest_first:
        min_lag = 1 if within_step.has_directed_path(effect, cause) else 0
        lags = (min_lag + np.flatnonzero(lag_shares[min_lag:, cause, effect] >= LIKELY)).tolist()
        if not lags:
            lags = [min_lag + int(strengths[min_lag:, cause, effect].argmax())]
        arrows += [(cause, effect, lag) for lag in lags]
        if lags[0] == 0:
            within_step.direct(cause, effect)
    return arrows


def describe_lags(analysis: SeriesAnalysis, edges: np.ndarray) -> list[str]:
    """Return a note on how many of these edges have no clear lag, if any has none."""
    lag_shares = np.max([posterior.lag_shares for posterior in analysis.posteriors.values()], axis=0)
    lag_shares[0] += lag_shares[0].T
    unclear = np.count_nonzero(edges & (lag_shares.max(axis=0) < LIKELY))
    if not unclear:
        return []
    return [
        f"The data show no clear lag for {unclear} of the {edges.sum()} edges, so the lags given for them are guesses."
    ]
