"""From a series' edge probabilities to its summary graph and lags."""

import numpy as np

from causal_tasks.discovery.results.lagged_edges import LaggedArrow
from causal_tasks.graphs.algorithms.orientation import Orientation
from causal_tasks.methods.calibrated.series.pair_features import SeriesReader

_PROBABLY = 2 / 3


def summary_edges(chances: np.ndarray, two_way: np.ndarray, threshold: float) -> np.ndarray:
    """The edges that reach `threshold`. A pair that is probably joined gets its likelier edge anyway.

    The less likely edge of a pair must owe its probability mostly to feedback, and not to doubt about the direction.
    """
    is_likelier, is_enough = (chances > chances.T) | np.triu(chances == chances.T), chances >= threshold - 1e-5
    is_joined = is_enough | (chances + chances.T - two_way >= max(threshold, _PROBABLY) - 1e-5)
    is_second = is_enough & (two_way >= chances / 2)
    return np.asarray((is_likelier & is_joined | is_second) & (chances > 0))


def lags_of(reader: SeriesReader, edges: np.ndarray, chances: np.ndarray) -> list[LaggedArrow]:
    """Each variable's own lags, and those of these edges: the lags that most graphs choose, or else the strongest.

    Surer edges come first, and none may close a cycle within one step.
    """
    shares = np.mean([each.by_lag for each in reader.posteriors.values()], axis=0)
    shares[0] += shares[0].T * ~edges.T
    strengths = shares + np.mean([each.sizes for each in reader.posteriors.values()], axis=0)
    arrows = [(node, node, lag) for node, lag in np.argwhere(shares.diagonal(axis1=1, axis2=2).T >= 0.5).tolist()]
    within = Orientation(len(edges), np.argwhere(edges).tolist())
    for a, b in sorted(np.argwhere(edges).tolist(), key=lambda at: (-shares[0][*at], -chances[*at])):
        first = int(within.has_directed_path(b, a))
        lags = np.flatnonzero(shares[first:, a, b] >= 0.5).tolist() or [int(strengths[first:, a, b].argmax())]
        arrows += [(a, b, first + lag) for lag in lags]
        if first + lags[0] == 0:
            within.direct(a, b)
    return arrows


def lag_notes(reader: SeriesReader, edges: np.ndarray) -> list[str]:
    """What to know before using the lags of these edges."""
    shares, notes = np.max([each.by_lag for each in reader.posteriors.values()], axis=0), []
    shares[0] += shares[0].T
    if guessed := np.count_nonzero(edges & (shares.max(axis=0) < 0.5)):
        notes.append(f"The data show no clear lag for {guessed} of the {edges.sum()} edges, so theirs are guesses.")
    return notes
