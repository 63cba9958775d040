"""This module checks that a table's design can be used, and notices a design that the user did not declare."""

import numpy as np
import pandas as pd

from causal_tasks.data.checks import ColumnError
from causal_tasks.data.dataset import Dataset, compute_mean_ranks
from causal_tasks.errors import InputError

_MIN_SHARED_ROWS = 6
_MIN_ROWS_FOR_AUTOCORRELATION = 30
# An autocorrelation is reported only if it passes both this size and this many standard errors.
_MIN_AUTOCORRELATION = 0.3
_MIN_STANDARD_ERRORS = 5
# The differences of rows that are only sorted, or in batches, have an autocorrelation of -0.5.
_MAX_AUTOCORRELATION_IF_SORTED = -0.42


def check_design(dataset: Dataset) -> None:
    """Raise `ColumnError` if gaps leave a column, or a pair of columns, too few rows to learn from."""
    if dataset.design.gaps is None:
        return
    names = dataset.names
    is_present = (~dataset.design.gaps).astype(np.float32)
    shared_rows = is_present.T @ is_present
    sparse_columns = np.flatnonzero(shared_rows.diagonal() < _MIN_SHARED_ROWS)
    if len(sparse_columns):
        column = sparse_columns[0]
        raise ColumnError(names[column], f"has only {shared_rows[column, column]:.0f} values")
    sparse_pairs = np.argwhere(shared_rows < _MIN_SHARED_ROWS)
    if len(sparse_pairs):
        a, b = sparse_pairs[0]
        raise ColumnError(names[a], f"shares only {shared_rows[a, b]:.0f} rows with {names[b]!r}, too few for a test")


def check_varies_within_groups(dataset: Dataset) -> None:
    """Raise `InputError` if taking the groups' means away would leave too little of the table, or of a column."""
    design = dataset.design
    if design.groups is None or design.steps is not None:
        return
    group_count = len(np.unique(design.groups))
    if dataset.rows - group_count < len(dataset.names) + 2:
        raise InputError(
            f"{group_count:,} groups in {dataset.rows:,} rows leave too little within them. Check `group`."
        )
    cells = pd.DataFrame(dataset.values if design.gaps is None else np.where(design.gaps, np.nan, dataset.values))
    is_constant_within = cells.groupby(design.groups).nunique().max() < 2
    group_level_columns = np.flatnonzero(is_constant_within & (cells.nunique() > 1))
    if len(group_level_columns):
        name = dataset.names[group_level_columns[0]]
        raise ColumnError(name, "is constant within each `group`, so its effects cannot be told from theirs")


def describe_autocorrelation(dataset: Dataset) -> str:
    """Return a warning if a table without `time` has clearly autocorrelated rows, and otherwise an empty string."""
    design = dataset.design
    numeric = [position for position, name in enumerate(dataset.names) if name not in dataset.levels]
    if design.steps is not None or not numeric or dataset.rows < _MIN_ROWS_FOR_AUTOCORRELATION:
        return ""
    ranks = compute_mean_ranks(dataset.values[:, numeric])
    changes = np.diff(ranks, axis=0)
    is_sorted = ((changes >= 0).all(axis=0) | (changes <= 0).all(axis=0)).any()
    batches = design.number_batches()
    if batches is not None:
        means = pd.DataFrame(ranks).groupby(batches).transform("mean").to_numpy()
        ranks = (ranks - means)[np.argsort(batches, kind="stable")]

    autocorrelations = _compute_autocorrelations(ranks)
    is_clear = autocorrelations > max(_MIN_AUTOCORRELATION, _MIN_STANDARD_ERRORS / np.sqrt(dataset.rows))
    if is_clear.sum() < max(len(numeric) / 3, 2):
        return ""
    if is_sorted:
        change_autocorrelations = _compute_autocorrelations(np.diff(ranks, axis=0))
        if np.median(change_autocorrelations[is_clear]) < _MAX_AUTOCORRELATION_IF_SORTED:
            return ""
    typical = np.median(autocorrelations[is_clear])
    return (
        f"The rows are autocorrelated in {is_clear.sum()} of {len(dataset.names)} columns (about "
        f"{typical:.2f} from row to row), so tests that take them as independent find false edges. "
        "If they are a time series, give `time` its column, or `time: rows`. If they come in batches, give `group`."
    )


def _compute_autocorrelations(values: np.ndarray) -> np.ndarray:
    """Return each column's autocorrelation at lag 1."""
    centred = values - values.mean(axis=0)
    return np.asarray((centred[1:] * centred[:-1]).sum(axis=0) / np.maximum((centred**2).sum(axis=0), 1e-12))
