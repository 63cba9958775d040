"""This module decides whether the order of a table's rows carries information, or only shows how they were sorted."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtri

from causal_tasks.data.dataset import Dataset, standardise
from causal_tasks.data.preprocessing.ranks import compute_normal_scores

_SIGNIFICANCE_LEVEL = 1e-4
_MIN_ROWS = 30
# Fewer rows than this can lie above all the others by chance.
_MIN_RUN = 10
# The differences of independent rows have an autocorrelation of -0.5, even where their mean drifts or jumps.
_INDEPENDENT_AUTOCORRELATION = -0.5
_AUTOCORRELATION_MARGIN = 0.08
# A wandering column rises in more than this share of its steps, and falls in more than this share.
_MIN_DIRECTION_SHARE = 0.25


class RowOrder(NamedTuple):
    """A `RowOrder` holds a table whose rows are in an order that tests can rely on.

    Args:
        dataset: The rows as they were given if `is_serial`, and otherwise in an order that only their values decide.
        is_serial: Whether neighbouring rows are alike, for a reason other than sorting.
        sorted_by: The columns that the table was sorted by, if that alone made neighbouring rows alike.
    """

    dataset: Dataset
    is_serial: bool = False
    sorted_by: tuple[str, ...] = ()


def settle_row_order(dataset: Dataset) -> RowOrder:
    """Keep the rows' order only if it tells something that the columns do not.

    Every shuffled or sorted copy of a table of independent rows then gives the same result.

    Args:
        dataset: Any table. A time series always keeps its order.

    Returns:
        The rows, and what their order showed.
    """
    if dataset.design.steps is not None:
        return RowOrder(dataset, is_serial=True)
    ranked = compute_normal_scores(dataset.values)
    batches = dataset.design.number_batches()
    if batches is None:
        batches = np.zeros(dataset.rows, int)
    if dataset.rows < _MIN_ROWS or not has_serial_dependence(ranked, batches):
        return RowOrder(_order_by_values(dataset))
    keys = _find_sort_keys(dataset)
    # A random walk that never returns to its start looks sorted by bands, so such a key is checked like the others.
    unsorted = [
        position for position, column in enumerate(dataset.values.T) if position not in keys or _is_wandering(column)
    ]
    if _is_grouped(dataset.values) or (keys and not _is_autoregressive(ranked[:, unsorted])):
        return RowOrder(_order_by_values(dataset), sorted_by=tuple(dataset.names[key] for key in keys))
    return RowOrder(dataset, is_serial=True)


def has_serial_dependence(values: np.ndarray, batches: np.ndarray) -> bool:
    """Return whether neighbouring rows are alike within their batches, by a portmanteau test at lag 1."""
    centred = values - pd.DataFrame(values).groupby(batches).transform("mean").to_numpy()
    variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
    has_variance = variances > 1e-8
    if not has_variance.any():
        return False
    whitener = directions[:, has_variance] / np.sqrt(variances[has_variance]) @ directions[:, has_variance].T
    whitened = centred @ whitener
    # Taking a batch's mean away makes its rows a little unlike.
    autocorrelations = (whitened[1:] * whitened[:-1]).mean(axis=0) + (batches.max() + 1) / len(batches)
    statistic = len(whitened) * (autocorrelations**2).sum()
    return bool(statistic > chdtri(whitened.shape[1], _SIGNIFICANCE_LEVEL))


def _order_by_values(dataset: Dataset) -> Dataset:
    """Sort the rows by all that is known of them, and then shuffle them in a fixed way."""
    everything = np.column_stack([dataset.values, *dataset.design.get_arrays().values()])
    # The last column is the first key. If it has no ties, the others need not be sorted.
    has_ties = len(np.unique(everything[:, -1])) < dataset.rows
    order = np.lexsort(everything.T) if has_ties else np.argsort(everything[:, -1])
    return dataset.take(order[np.random.default_rng(0).permutation(dataset.rows)])


def _find_sort_keys(dataset: Dataset) -> list[int]:
    """Return the columns that the rows are sorted by: the first, and then each that is sorted within the ties."""
    is_start = np.arange(dataset.rows) == 0
    keys: list[int] = []
    while True:
        runs = np.split(dataset.values, np.flatnonzero(is_start)[1:])
        if dataset.rows / len(runs) < 2 * _MIN_RUN:
            return keys
        for column in range(len(dataset.names)):
            cuts_by_run = [_find_cuts(run[:, column]) for run in runs]
            # A cut near either end of a run may be chance.
            sorted_rows = sum(len(cuts) for cuts in cuts_by_run if cuts[_MIN_RUN : 1 - _MIN_RUN].any())
            if column not in keys and sorted_rows > dataset.rows / 2:
                keys.append(column)
                is_start |= np.concatenate(cuts_by_run)
                break
        else:
            return keys


def _find_cuts(values: np.ndarray) -> np.ndarray:
    """Mark each row from which on the values are all above, or all below, the earlier ones.

    That also finds a table that is sorted by bands of a column, such as its zeros first. Where each value has a
    single run, as sorted categories do, every run starts a cut.
    """
    is_change = np.diff(values) != 0
    if is_change.sum() + 1 == len(np.unique(values)) <= len(values) / 2:
        return np.append(False, is_change)
    max_before = np.maximum.accumulate(values)[:-1]
    min_before = np.minimum.accumulate(values)[:-1]
    max_after = np.maximum.accumulate(values[::-1])[::-1][1:]
    min_after = np.minimum.accumulate(values[::-1])[::-1][1:]
    return np.append(False, (max_before < min_after) | (min_before > max_after))


def _is_wandering(values: np.ndarray) -> bool:
    """Return whether the values often rise and often fall from one row to the next."""
    steps = np.diff(values)
    return bool(min(np.mean(steps > 0), np.mean(steps < 0)) > _MIN_DIRECTION_SHARE)


def _is_grouped(values: np.ndarray) -> bool:
    """Return whether most rows are repeats and equal rows are all together, as in an expanded table of counts."""
    runs = np.diff(values, axis=0).any(axis=1).sum() + 1
    return bool(runs <= len(values) / 2 and runs == len(np.unique(values, axis=0)))


def _is_autoregressive(values: np.ndarray) -> bool:
    """Return whether most columns are autoregressive, which sorting cannot make them."""
    if not values.size:
        return False
    differences = standardise(np.diff(values, axis=0))
    autocorrelation = np.median((differences[1:] * differences[:-1]).mean(axis=0))
    margin = max(_AUTOCORRELATION_MARGIN, 2 / np.sqrt(len(values)))
    return bool(autocorrelation > _INDEPENDENT_AUTOCORRELATION + margin)
