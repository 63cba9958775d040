"""This module computes normal scores, which replace each value by the normal quantile of its rank."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from causal_tasks.data.dataset import Dataset, compute_mean_ranks, standardise


def rank_to_normal(values: np.ndarray) -> np.ndarray:
    """Return the standard normal quantile of each value's rank in its column. Ties share their mean rank."""
    positions = (2 * compute_mean_ranks(values)).astype(int) - 2
    return np.asarray(_compute_quantiles(len(values))[positions])


def compute_normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the result of `rank_to_normal`, standardised so that ties do not change its mean or its variance."""
    return standardise(rank_to_normal(values))


@lru_cache(2)
def _compute_quantiles(rows: int) -> np.ndarray:
    """Return the standard normal quantiles of the ranks 1, 1.5, 2 and so on up to `rows`."""
    return np.asarray(ndtri(np.arange(1, 2 * rows) / (2 * rows)))


def find_numeric_columns(dataset: Dataset) -> list[int]:
    """Return the positions of the columns that local scores treat as numbers: neither categorical nor binary."""
    return [
        position
        for position, name in enumerate(dataset.names)
        if name not in dataset.levels and len(np.unique(dataset.values[:, position])) > 2
    ]


def find_discrete_columns(dataset: Dataset) -> tuple[int, ...]:
    """Return the positions of the columns that are categorical, or have at most two values."""
    return tuple(sorted(set(range(len(dataset.names))).difference(find_numeric_columns(dataset))))


def measure_non_normality(dataset: Dataset) -> np.ndarray:
    """Return for each column the mean squared difference between its standardised values and their normal scores.

    Gaps, and values that an experiment set, are ignored.
    """
    distances = np.zeros(len(dataset.names))
    for position, column in enumerate(dataset.values.T):
        observed = column[dataset.design.find_usable_rows(dataset.rows, [position], [position])]
        if len(observed) > 1:
            distances[position] = np.mean((standardise(observed) - compute_normal_scores(observed)) ** 2)
    return distances


def rank_dataset(dataset: Dataset) -> Dataset:
    """Return the data with each numeric column as the normal scores of its values, and with 0 in its gaps."""
    values = np.array(dataset.values)
    for position in find_numeric_columns(dataset):
        is_present = dataset.design.find_usable_rows(dataset.rows, [position], ())
        values[is_present, position] = compute_normal_scores(values[is_present, position])
        values[~is_present, position] = 0
    return replace(dataset, values=values)
