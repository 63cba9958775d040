"""Normal scores: each value replaced by the normal quantile of its rank."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtri

from causal_tasks.data.dataset import Dataset, mean_ranks, standardised


def rank_to_normal(values: np.ndarray) -> np.ndarray:
    """Return the standard normal quantile of each value's rank in its column. Ties share their mean rank."""
    positions = (2 * mean_ranks(values)).astype(int) - 2
    return np.asarray(_quantiles(len(values))[positions])


def normal_scores(values: np.ndarray) -> np.ndarray:
    """Return the result of `rank_to_normal`, standardised so that ties do not change its mean or its variance."""
    return standardised(rank_to_normal(values))


@lru_cache(2)
def _quantiles(rows: int) -> np.ndarray:
    """Of the ranks 1, 1.5, 2 and so on."""
    return np.asarray(ndtri(np.arange(1, 2 * rows) / (2 * rows)))


def numeric_columns(dataset: Dataset) -> list[int]:
    """Those that local scores treat as numbers: neither categorical nor of two values."""
    columns = enumerate(zip(dataset.names, dataset.values.T, strict=True))
    return [at for at, (name, values) in columns if name not in dataset.levels and len(np.unique(values)) > 2]


def discrete_columns(dataset: Dataset) -> tuple[int, ...]:
    """The others."""
    return tuple(sorted(set(range(len(dataset.names))).difference(numeric_columns(dataset))))


def distances_from_normal(dataset: Dataset) -> np.ndarray:
    """For each column, the mean square between its standardised values and their normal scores."""
    present = (column[dataset.design.usable(dataset.rows, [at], [at])] for at, column in enumerate(dataset.values.T))
    return np.array(
        [np.mean((standardised(each) - normal_scores(each)) ** 2) if len(each) > 1 else 0 for each in present]
    )


def ranked_dataset(dataset: Dataset) -> Dataset:
    """With each numeric column as the normal scores of the values that it has."""
    values = np.array(dataset.values)
    for at in numeric_columns(dataset):
        present = dataset.design.usable(dataset.rows, [at], ())
        values[present, at], values[~present, at] = normal_scores(values[present, at]), 0
    return replace(dataset, values=values)
