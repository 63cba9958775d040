"""This module takes the differences between sites or batches out of a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset

GROUP_COLUMN = "(group)"
# A group of fewer rows than this is small.
_SMALL_GROUP = 10
# Groups differ by ratios if logarithms halve Bartlett's statistic for their spreads, with this much to spare.
_RATIO_MARGIN = 15
# This keeps a denominator above 0.
_TINY = 1e-300


def remove_group_effects(dataset: Dataset, kept: tuple[int, ...] = ()) -> Dataset:
    """Return the data as independent rows, with each group's shifts removed and no groups in the design.

    Estimating a mean uses up a row, which matters in small groups. Their rows are therefore replaced by their Helmert
    contrasts, of which there is one fewer. That is done only if all columns are centred, and groups are the whole
    design.

    Args:
        dataset: The table. Without groups it is returned as it is.
        kept: The positions of columns to leave unchanged, as categorical columns always are.
    """
    groups = dataset.design.groups
    if groups is None:
        return dataset
    values = centre_within_groups(dataset, kept)
    design = replace(dataset.design, groups=None)
    is_small = np.bincount(groups)[groups] < _SMALL_GROUP
    if not is_small.any() or design.get_arrays() or dataset.levels or kept:
        return replace(dataset, values=values, design=design)

    means = values.mean(axis=0)
    deviations = values - means
    by_group = pd.DataFrame(deviations).groupby(groups)
    earlier_rows = by_group.cumcount().to_numpy()[:, None]
    differences = (earlier_rows + 1) * deviations - by_group.cumsum().to_numpy()
    contrasts = differences / np.sqrt(earlier_rows * (earlier_rows + 1) + _TINY)
    values[is_small] = contrasts[is_small] + means
    has_contrast = earlier_rows[:, 0] > 0
    return replace(dataset, values=values, design=design).take(~is_small | has_contrast)


def centre_within_groups(dataset: Dataset, kept: tuple[int, ...] = ()) -> np.ndarray:
    """Return the values with every group's mean moved to the table's, by a shift or, if that fits better, a ratio.

    A group's mean is taken over its rows without an experiment, if it has enough of those.

    Args:
        dataset: The table.
        kept: The positions of columns to leave unchanged, as categorical columns always are.
    """
    design = dataset.design
    groups = design.groups
    values = np.array(dataset.values)
    if groups is None:
        return values
    is_observational = design.find_usable_rows(dataset.rows, (), range(len(dataset.names)))
    has_few_observational = np.bincount(groups, is_observational)[groups] < _SMALL_GROUP
    is_eligible = is_observational | has_few_observational
    for position, name in enumerate(dataset.names):
        if name in dataset.levels or position in kept:
            continue
        is_used = is_eligible & design.find_usable_rows(dataset.rows, [position], ())
        column = values[:, position]
        centred, statistic = _centre_column(column, groups, is_used)
        if column.min() > 0:
            centred_logs, log_statistic = _centre_column(np.log(column), groups, is_used)
            if log_statistic < statistic / 2 - _RATIO_MARGIN:
                centred = np.exp(centred_logs)
        values[:, position] = centred
    return values


def add_group_column(dataset: Dataset) -> Dataset:
    """Return the data with the groups as a last, categorical column, for use where columns cannot be centred."""
    if dataset.design.groups is None:
        return dataset
    codes, groups = np.unique(dataset.design.groups, return_inverse=True)
    levels = {**dataset.levels, GROUP_COLUMN: tuple(map(str, codes))}
    design = replace(dataset.design, groups=None).add_column()
    return Dataset((*dataset.names, GROUP_COLUMN), np.column_stack([dataset.values, groups]), levels, design=design)


def _centre_column(column: np.ndarray, groups: np.ndarray, is_used: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the column with equal group means, and Bartlett's statistic for how far the groups' spreads differ."""
    sizes = np.bincount(groups, is_used)
    group_means = np.bincount(groups, column * is_used) / np.maximum(sizes, 1)
    residuals = column - group_means[groups]
    degrees_of_freedom = np.maximum(sizes - 1, 0)
    squares = np.bincount(groups, residuals**2 * is_used) + _TINY
    variances = squares / np.maximum(degrees_of_freedom, 1)
    ratios_to_pooled = variances * max(degrees_of_freedom.sum(), 1) / squares.sum()
    statistic = -degrees_of_freedom @ np.log(np.maximum(ratios_to_pooled, 1e-6))
    return residuals + column.mean(), float(statistic)
