"""Whether a graph fits better than it does with its nodes shuffled (after Eulig et al., 2025)."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset
from causal_tasks.data.preprocessing.groups import remove_group_effects
from causal_tasks.data.preprocessing.ranks import rank_dataset
from causal_tasks.effects.checks.claims import Claim
from causal_tasks.scores.regression.features import Features
from causal_tasks.scores.usable_rows import fill_gaps

_MOST_CLAIMS = 500


class Comparison(NamedTuple):
    """The graph's misfit, the median of the shuffled ones', and the share of all that fit at least as well."""

    misfit: float
    shuffled: float
    p_value: float


def compare_with_shuffled(
    dataset: Dataset, names: Sequence[str], claims: Sequence[Claim], count: int, rng: np.random.Generator
) -> Comparison:
    """Misfit is the root mean square of the partial rank correlations that the graph says are 0.

    A categorical column counts by the sum of its indicators that correlates most with the other columns.

    Args:
        dataset: The table, or the windows of a series.
        names: Its variables.
        claims: The graph's independences. Of many, a sample is used.
        count: Of shuffles.
        rng: Draws them.
    """
    correlations, position = _correlations(dataset, rng), {name: at for at, name in enumerate(names)}
    by_size = defaultdict(list)
    for x, y, lag, given in (claims[at] for at in rng.permutation(len(claims))[:_MOST_CLAIMS]):
        by_size[len(given)].append([(position[name], steps) for name, steps in ((x, lag), (y, 0), *given)])
    stacks = [np.array(terms) for terms in by_size.values()]

    def misfit(order: np.ndarray) -> float:
        squares = []
        for terms in stacks:
            columns = order[terms[..., 0]] + len(names) * terms[..., 1]
            precision = np.linalg.inv(correlations[columns[:, :, None], columns[:, None]])
            squares.append(precision[:, 0, 1] ** 2 / (precision[:, 0, 0] * precision[:, 1, 1]))
        return float(np.sqrt(np.concatenate(squares).mean()))

    own, others = misfit(np.arange(len(names))), np.array([misfit(rng.permutation(len(names))) for _ in range(count)])
    return Comparison(own, float(np.median(others)), float((1 + (others <= own + 1e-9).sum()) / (1 + count)))


def _correlations(dataset: Dataset, rng: np.random.Generator) -> np.ndarray:
    dataset = remove_group_effects(dataset)
    features = Features(rank_dataset(dataset), with_hinges=False)
    if dataset.design.gaps is not None:
        fill_gaps(features, dataset.design.gaps, rng)
    covariance, weights = features.covariance, np.zeros((len(features.values), len(dataset.names)))
    for column, own in enumerate(features.linear):
        inverse = np.linalg.pinv(covariance[np.ix_(own, own)], hermitian=True)
        crossed = np.delete(covariance[own], own, axis=1)
        sizes, directions = np.linalg.eig(inverse @ crossed @ crossed.T)
        weights[own, column] = directions[:, sizes.real.argmax()].real
    combined = weights.T @ covariance @ weights
    spreads = np.sqrt(np.maximum(combined.diagonal(), 1e-12))
    return np.asarray(combined / np.outer(spreads, spreads) + 1e-9 * np.eye(len(spreads)))
