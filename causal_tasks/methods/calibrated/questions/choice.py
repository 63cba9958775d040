"""Which pairs to ask about next."""

import numpy as np

# The variance of an answer about an edge, given the truth.
_NOISE = 0.1
# Keeps an edge that few graphs have from seeming to foretell others.
_SHRINKAGE = 0.01
# About what is to gain from an edge of probability 0.01.
_LEAST_GAIN = 1e-3
_MOST_CANDIDATES = 400


def by_expected_gain(
    chances: np.ndarray, graphs: np.ndarray | None, candidates: np.ndarray, count: int, is_series: bool = False
) -> list[tuple[int, int]]:
    """The questions that should most lower the Brier score over all edges, best first.

    An answer also tells of the edges that go with its own in the sampled graphs, as one direction settles others.
    Edges are treated as jointly normal, so that each choice allows for the earlier ones before they are answered.

    Args:
        chances: Each edge's probability, with causes in rows.
        graphs: Adjacency matrices drawn from the posterior, if there are any.
        candidates: The pairs that may be asked about, as rows.
        count: The most to choose. There are fewer if nothing is left to gain.
        is_series: Whether a pair may have both edges.
    """
    doubt = chances * (1 - chances)
    kept = np.argsort(-(doubt + doubt.T)[*candidates.T], kind="stable")[: max(_MOST_CANDIDATES, count)]
    pairs, size = candidates[kept], len(kept)
    # Each pair's two edges stand side by side.
    causes, effects = pairs.ravel(), pairs[:, ::-1].ravel()
    shares, own = chances[causes, effects], np.arange(2 * size)
    covariance = np.zeros((2 * size, 2 * size))
    if graphs is not None:
        drawn = graphs[:, causes, effects] - graphs[:, causes, effects].mean(axis=0)
        drawn *= np.sqrt(doubt[causes, effects] / (drawn.var(axis=0) + _SHRINKAGE) / len(drawn))
        covariance = drawn.T @ drawn
    covariance[own, own] = doubt[causes, effects]
    covariance[own, own ^ 1] = (
        0 if is_series else -np.minimum(shares * shares[own ^ 1], (1 - shares) * (1 - shares[own ^ 1]))
    )
    chosen: list[int] = []
    while len(chosen) < min(count, size):
        rows = covariance.reshape(size, 2, 2 * size)
        answers = covariance.reshape(size, 2, size, 2)[np.arange(size), :, np.arange(size)] + _NOISE * np.eye(2)
        weights = np.linalg.inv(answers) @ rows
        gains = (weights * rows).sum(axis=(1, 2))
        gains[chosen] = -np.inf
        if gains[best := int(gains.argmax())] < _LEAST_GAIN:
            break
        chosen.append(best)
        covariance = covariance - rows[best].T @ weights[best]
    return [(a, b) for a, b in pairs[chosen].tolist()]
