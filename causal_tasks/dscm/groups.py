"""This module handles rows that belong together, such as the visits of one patient."""

import numpy as np


def number_groups(labels: np.ndarray | None) -> np.ndarray | None:
    """Number the groups from 0 in the order of their first rows, so that the numbers say nothing of the labels."""
    if labels is None:
        return None
    _, first_rows, positions = np.unique(labels, return_index=True, return_inverse=True)
    return np.asarray(first_rows.argsort().argsort()[positions], dtype=np.int64)


def compute_standard_error(values: np.ndarray, groups: np.ndarray | None = None) -> float:
    """Return the standard error of the mean of `values`, or NaN if they are of fewer than two groups.

    With `groups`, which gives each value's group, this is the cluster-robust error of Liang and Zeger (1986). Without,
    each value is a group, which gives the usual error.
    """
    deviations = values - values.mean()
    if groups is not None:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
    count = len(deviations)
    if count < 2:
        return np.nan
    return float(np.sqrt(count / (count - 1) * (deviations**2).sum()) / len(values))
