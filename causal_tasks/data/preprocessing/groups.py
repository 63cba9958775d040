"""Taking the differences between sites or batches out of a table."""

from dataclasses import replace

import numpy as np
import pandas as pd

from causal_tasks.data.dataset import Dataset

GROUP_COLUMN = "(group)"
_SMALL_GROUP = 10
# How much more alike the groups' spreads must be on a log scale, in Bartlett's statistic.
_CLEARLY_BY_RATIO = 15


def within_groups(dataset: Dataset, kept: tuple[int, ...] = ()) -> Dataset:
    """Independent rows with each group's shifts removed, and no groups. Categories and `kept` columns stay.

    A mean uses up a row, which matters in small groups: there the rows give way to their Helmert contrasts, one fewer.
    """
    groups = dataset.design.groups
    if groups is None:
        return dataset
    values, design = centred_in_groups(dataset, kept), replace(dataset.design, groups=None)
    is_small = np.bincount(groups)[groups] < _SMALL_GROUP
    if not is_small.any() or design.arrays() or dataset.levels or kept:
        return replace(dataset, values=values, design=design)
    means = values.mean(axis=0)
    members = pd.DataFrame(values - means).groupby(groups)
    before = members.cumcount().to_numpy()[:, None]
    contrasts = ((before + 1) * (values - means) - members.cumsum().to_numpy()) / np.sqrt(
        before * (before + 1) + 1e-300
    )
    values[is_small] = contrasts[is_small] + means
    return replace(dataset, values=values, design=design).take(~is_small | (before[:, 0] > 0))


def centred_in_groups(dataset: Dataset, kept: tuple[int, ...] = ()) -> np.ndarray:
    """The values with every group's mean moved to the table's, by a shift or, where that fits better, by a ratio.

    Means are of the rows without an experiment, in the groups that have enough of those.
    """
    design, values = dataset.design, np.array(dataset.values)
    if (groups := design.groups) is None:
        return values
    is_plain = design.usable(dataset.rows, (), range(len(dataset.names)))
    is_plain |= np.bincount(groups, is_plain)[groups] < _SMALL_GROUP
    for at, name in enumerate(dataset.names):
        if name not in dataset.levels and at not in kept:
            used, column = is_plain & design.usable(dataset.rows, [at], ()), values[:, at]
            shifted, unevenness = _centred(column, groups, used)
            if column.min() > 0:
                logs, of_logs = _centred(np.log(column), groups, used)
                shifted = np.exp(logs) if of_logs < unevenness / 2 - _CLEARLY_BY_RATIO else shifted
            values[:, at] = shifted
    return values


def with_group_column(dataset: Dataset) -> Dataset:
    """The groups as a last, categorical column, for what cannot be centred."""
    if dataset.design.groups is None:
        return dataset
    codes, groups = np.unique(dataset.design.groups, return_inverse=True)
    levels = {**dataset.levels, GROUP_COLUMN: tuple(map(str, codes))}
    design = replace(dataset.design, groups=None).with_column()
    return Dataset((*dataset.names, GROUP_COLUMN), np.column_stack([dataset.values, groups]), levels, design=design)


def _centred(column: np.ndarray, groups: np.ndarray, used: np.ndarray) -> tuple[np.ndarray, float]:
    """Also Bartlett's statistic for how far the groups' spreads differ."""
    sizes = np.bincount(groups, used)
    left = column - (np.bincount(groups, column * used) / np.maximum(sizes, 1))[groups]
    freedoms, squares = np.maximum(sizes - 1, 0), np.bincount(groups, left**2 * used) + 1e-300
    ratios = squares / np.maximum(freedoms, 1) * max(freedoms.sum(), 1) / squares.sum()
    return left + column.mean(), float(-freedoms @ np.log(np.maximum(ratios, 1e-6)))
