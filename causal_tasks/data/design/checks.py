"""Whether a table's design can be used, and whether the table seems to have one that was not given."""

import numpy as np
import pandas as pd

from causal_tasks.data.checks import ColumnError
from causal_tasks.data.dataset import Dataset, mean_ranks
from causal_tasks.errors import InputError

_LEAST_ROWS = 6
_PLAIN_AUTOCORRELATION, _STANDARD_ERRORS = 0.3, 5
# The differences of rows that are only sorted, or in batches, have an autocorrelation of -0.5.
_OF_SORTED_ROWS = -0.42


def check_design(dataset: Dataset) -> None:
    """Raise `InputError` for columns that the gaps leave nothing to learn from."""
    design, names = dataset.design, dataset.names
    if design.gaps is not None:
        present = ~design.gaps * np.float32(1)
        together = present.T @ present
        for at in np.flatnonzero(together.diagonal() < _LEAST_ROWS):
            raise ColumnError(names[at], f"has only {together[at, at]:.0f} values")
        for a, b in np.argwhere(together < _LEAST_ROWS):
            raise ColumnError(names[a], f"shares only {together[a, b]:.0f} rows with {names[b]!r}, too few for a test")


def check_varies_within_groups(dataset: Dataset) -> None:
    """Raise `InputError` if taking the groups' means away would leave too little of the table, or of a column."""
    design = dataset.design
    names = dataset.names
    if design.groups is not None and design.steps is None:
        if dataset.rows - (count := len(np.unique(design.groups))) < len(names) + 2:
            raise InputError(f"{count:,} groups in {dataset.rows:,} rows leave too little within them. Check `group`.")
        cells = pd.DataFrame(dataset.values if design.gaps is None else np.where(design.gaps, np.nan, dataset.values))
        for at in np.flatnonzero((cells.groupby(design.groups).nunique().max() < 2) & (cells.nunique() > 1)):
            raise ColumnError(names[at], "is constant within each `group`, so its effects cannot be told from theirs")


def autocorrelation_warning(dataset: Dataset) -> str:
    """Advice for a table without `time` whose rows plainly follow from those before; empty for any other."""
    design = dataset.design
    numeric = [at for at, name in enumerate(dataset.names) if name not in dataset.levels]
    if design.steps is not None or not numeric or dataset.rows < 30:
        return ""
    ranks = mean_ranks(dataset.values[:, numeric])
    steps = np.diff(ranks, axis=0)
    is_sorted = ((steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)).any()
    if known := [each for each in (design.groups, design.intervened) if each is not None]:
        blocks = np.unique(np.column_stack(known), axis=0, return_inverse=True)[1].ravel()
        means = pd.DataFrame(ranks).groupby(blocks).transform("mean").to_numpy()
        ranks = (ranks - means)[np.argsort(blocks, kind="stable")]
    found = _autocorrelations(ranks)
    is_plain = found > max(_PLAIN_AUTOCORRELATION, _STANDARD_ERRORS / np.sqrt(dataset.rows))
    if is_plain.sum() < max(len(numeric) / 3, 2):
        return ""
    if is_sorted and np.median(_autocorrelations(np.diff(ranks, axis=0))[is_plain]) < _OF_SORTED_ROWS:
        return ""
    return (
        f"The rows are autocorrelated in {is_plain.sum()} of {len(dataset.names)} columns (about "
        f"{np.median(found[is_plain]):.2f} from row to row), so tests that take them as independent find false edges. "
        "If they are a time series, give `time` its column, or `time: rows`. If they come in batches, give `group`."
    )


def _autocorrelations(values: np.ndarray) -> np.ndarray:
    centred = values - values.mean(axis=0)
    return np.asarray((centred[1:] * centred[:-1]).sum(axis=0) / np.maximum((centred**2).sum(axis=0), 1e-12))
