"""This module finds columns that other columns determine.

Given those others, such a column is constant. It then seems independent of everything, which hides edges.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset, compute_correlation_root

# A column counts as a combination of others if they leave less than this share of its spread unexplained.
_MAX_UNEXPLAINED = 1e-7
# No column has a smaller share of unexplained variance than the smallest eigenvalue of the correlation matrix. This
# bound is far above both that matrix's rounding errors and the square of the share above.
_MIN_EIGENVALUE = 1e-9
# The products of a shorter column lose digits to underflow.
_MIN_LENGTH = 1e-100
# A weight below this share of the largest one is rounding error.
_MIN_RELATIVE_WEIGHT = 1e-4
_MAX_INDICATORS = 2000
# A recoded column has at most this many values, and changes at most this often along its sorted source.
_MAX_STEPS = 12
_SCREENED_ROWS = 300
# With fewer rows than this, seen or expected, a pattern may be chance.
_MIN_ROWS = 5


class Determined(NamedTuple):
    """A `Determined` names a column and the other columns that determine it.

    Attributes:
        name: The determined column.
        others: The columns that it is a function of.
        is_linear: Whether the function is linear in the others' numbers and in the indicators of their categories.
    """

    name: str
    others: list[str]
    is_linear: bool


@dataclass(frozen=True, eq=False)
class LoadedTable(Dataset):
    """A `LoadedTable` is a user's table, with the determined columns that were found when it was loaded.

    The search is made once, however many methods are planned. Simulated data are not searched: a plan sees only a small
    sample of them, in which a column can be determined by chance.
    """

    determined: tuple[Determined, ...] = ()
    # This holds each row's position in the user's table, before rows were sorted or dropped.
    positions: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    # These numbers, such as -999, stood for a gap in their columns.
    missing_codes: dict[str, list[float]] = field(default_factory=dict)


def get_determined_columns(dataset: Dataset) -> tuple[Determined, ...]:
    """Return the determined columns of a loaded table, and none for any other data."""
    return dataset.determined if isinstance(dataset, LoadedTable) else ()


def find_determined_columns(dataset: Dataset) -> Iterator[Determined]:
    """Yield the columns that are linear in others, and then those of few values that recode one other column."""
    yield from _find_linear_columns(dataset)
    yield from _find_recoded_columns(dataset)


def _find_linear_columns(dataset: Dataset) -> Iterator[Determined]:
    """Yield the columns that earlier ones span, which show as zeros on the diagonal of a QR decomposition."""
    blocks = _encode_columns(dataset)
    if len(blocks) < 2:
        return
    owners = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
    encoded = np.concatenate([block.T for block in blocks.values()], dtype=np.float64).T
    if _is_clearly_independent(encoded):
        return
    root = compute_correlation_root(encoded)
    is_dependent = np.abs(root.diagonal()) < _MAX_UNEXPLAINED
    for name in blocks:
        is_in_block = owners == name
        if not is_dependent[is_in_block].all():
            continue
        earlier = np.flatnonzero(~is_dependent[: np.argmax(is_in_block)])
        coefficients = np.linalg.lstsq(root[:, earlier], root[:, is_in_block])[0]
        weights = np.abs(coefficients).max(axis=1)
        contributing = earlier[weights > _MIN_RELATIVE_WEIGHT * weights.max()]
        others = list(dict.fromkeys(owners[contributing].tolist()))
        yield Determined(name, others, is_linear=not _may_be_disjunction(dataset, name, others))


def _is_clearly_independent(values: np.ndarray) -> bool:
    """Return whether the correlation matrix is far from singular, which is much quicker to find than a QR."""
    centred = values - values.mean(axis=0)
    products = centred.T @ centred
    lengths = np.sqrt(products.diagonal())
    if not (np.isfinite(lengths) & (lengths > _MIN_LENGTH)).all():
        return False
    correlation = products / np.outer(lengths, lengths)
    try:
        np.linalg.cholesky(correlation - _MIN_EIGENVALUE * np.eye(len(correlation)))
    except np.linalg.LinAlgError:
        return False
    return True


def _encode_columns(dataset: Dataset) -> dict[str, np.ndarray]:
    """Return a block for each column, which holds its numbers or the indicators of all its levels but the first.

    The widest blocks come first, since a city gives its country but not the reverse. Columns of so many levels that
    they would determine anything are left out.
    """
    widths = {name: len(dataset.levels[name]) - 1 if name in dataset.levels else 1 for name in dataset.names}
    max_total_width = min(dataset.rows // 2, _MAX_INDICATORS)
    while max(widths.values(), default=0) > 1 and sum(widths.values()) > max_total_width:
        del widths[max(widths, key=widths.__getitem__)]
    columns = dict(zip(dataset.names, dataset.values.T[:, :, None], strict=True))
    blocks = {}
    for name in sorted(widths, key=lambda name: -widths[name]):
        column = columns[name]
        blocks[name] = (column == np.unique(column)[1:]) if name in dataset.levels else column
    return blocks


def _may_be_disjunction(dataset: Dataset, name: str, others: list[str]) -> bool:
    """Return whether one of three binary columns may be "a or b", and linear only as a and b are too rare to meet."""
    involved = (name, *others)
    if len(others) != 2 or any(len(dataset.levels.get(column, ())) != 2 for column in involved):
        return False
    shares = [dataset.values[:, dataset.names.index(column)].mean() for column in involved]
    rarest, next_rarest, _ = sorted(min(share, 1 - share) for share in shares)
    return bool(dataset.rows * rarest * next_rarest < _MIN_ROWS)


def _find_recoded_columns(dataset: Dataset) -> Iterator[Determined]:
    """Yield the step functions of one other column, such as a number cut into bands or a flag for some codes.

    Pairs are screened on a subsample first, and only those that pass are checked on all rows.
    """
    values = dataset.values
    screened = values[:: max(dataset.rows // _SCREENED_ROWS, 1)]
    distinct_counts = 1 + np.count_nonzero(np.diff(np.sort(screened, axis=0), axis=0), axis=0)
    candidates = np.flatnonzero(distinct_counts <= _MAX_STEPS)
    if not candidates.size:
        return
    reported: set[int] = set()
    for source in range(len(dataset.names)):
        passes_screen = _is_step_function(screened[:, source], screened[:, candidates])
        for target in candidates[passes_screen].tolist():
            if target == source or target in reported or source in reported:
                continue
            if not _is_step_function(values[:, source], values[:, [target]])[0]:
                continue
            ordered = values[np.argsort(values[:, source]), target]
            run_boundaries = np.flatnonzero(np.diff(ordered, prepend=np.inf, append=np.inf))
            if np.diff(run_boundaries).min() >= _MIN_ROWS:
                reported.add(target)
                yield Determined(dataset.names[target], [dataset.names[source]], is_linear=False)


def _is_step_function(source: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return for each column whether it changes only where `source` does, and in few steps."""
    order = np.argsort(source)
    source_changes = np.diff(source[order]) != 0
    column_changes = np.diff(columns[order], axis=0) != 0
    changes_alone = column_changes[~source_changes].any(axis=0)
    max_steps = min(_MAX_STEPS, len(source) // (4 * _MIN_ROWS))
    return np.asarray(~changes_alone & (column_changes.sum(axis=0) <= max_steps))
