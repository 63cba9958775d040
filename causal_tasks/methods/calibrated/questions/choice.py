"""This module chooses the pairs to ask about next."""

import numpy as np

# An answer about an edge has this variance, given the truth.
_ANSWER_VARIANCE = 0.1
# This keeps an edge that few graphs have from seeming to predict others.
_SHRINKAGE = 0.01
# This is about what can be gained from an edge of probability 0.01.
_MIN_GAIN = 1e-3
# Only the most uncertain pairs are compared, since their covariance matrix grows with the square of their number.
_MAX_CANDIDATES = 400


def choose_by_expected_gain(
    edge_probabilities: np.ndarray,
    graphs: np.ndarray | None,
    candidates: np.ndarray,
    count: int,
    is_series: bool = False,
) -> list[tuple[int, int]]:
    """Return the pairs whose answers should most lower the Brier score over all edges, best first.

    An answer also tells of the edges that go with its own in the sampled graphs, as one direction settles others.
    Edges are treated as jointly normal, so that each choice allows for the earlier ones before they are answered.

    Args:
        edge_probabilities: The probability of each edge, with causes in rows.
        graphs: Adjacency matrices drawn from the posterior, if there are any.
        candidates: The pairs that may be asked about, as rows.
        count: The most pairs to choose. There are fewer if nothing is left to gain.
        is_series: Whether a pair may have both edges.
    """
    variances = edge_probabilities * (1 - edge_probabilities)
    uncertainties = (variances + variances.T)[*candidates.T]
    pairs = candidates[np.argsort(-uncertainties, kind="stable")[: max(_MAX_CANDIDATES, count)]]
    covariance = _estimate_edge_covariance(edge_probabilities, graphs, pairs, is_series)

    size = len(pairs)
    every_pair = np.arange(size)
    chosen: list[int] = []
    while len(chosen) < min(count, size):
        # For each pair, these are the covariances of its two edges with all edges, and with each other.
        with_all_edges = covariance.reshape(size, 2, 2 * size)
        within_pair = covariance.reshape(size, 2, size, 2)[every_pair, :, every_pair]
        slopes = np.linalg.inv(within_pair + _ANSWER_VARIANCE * np.eye(2)) @ with_all_edges
        # A pair's gain is the variance that its answer would take from all edges together.
        gains = (slopes * with_all_edges).sum(axis=(1, 2))
        gains[chosen] = -np.inf
        best = int(gains.argmax())
        if gains[best] < _MIN_GAIN:
            break
        chosen.append(best)
        covariance = covariance - with_all_edges[best].T @ slopes[best]
    return [(a, b) for a, b in pairs[chosen].tolist()]


def _estimate_edge_covariance(
    edge_probabilities: np.ndarray, graphs: np.ndarray | None, pairs: np.ndarray, is_series: bool
) -> np.ndarray:
    """Return the covariance matrix of the pairs' edges, in which each pair's two edges stand side by side."""
    causes = pairs.ravel()
    effects = pairs[:, ::-1].ravel()
    probabilities = edge_probabilities[causes, effects]
    variances = probabilities * (1 - probabilities)

    covariance = np.zeros((len(causes), len(causes)))
    if graphs is not None:
        # The graphs give the correlations, and the probabilities give the scale.
        draws = graphs[:, causes, effects]
        deviations = draws - draws.mean(axis=0)
        deviations *= np.sqrt(variances / (deviations.var(axis=0) + _SHRINKAGE) / len(deviations))
        covariance = deviations.T @ deviations

    edges = np.arange(len(causes))
    reverse_edges = edges.reshape(-1, 2)[:, ::-1].ravel()
    covariance[edges, edges] = variances
    if is_series:
        covariance[edges, reverse_edges] = 0
    else:
        # In a table the two edges of a pair exclude each other, as far as their probabilities allow.
        reverse = probabilities[reverse_edges]
        covariance[edges, reverse_edges] = -np.minimum(probabilities * reverse, (1 - probabilities) * (1 - reverse))
    return covariance
