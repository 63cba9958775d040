"""Finding columns that others determine. Given those others they are constant, and so independent of everything."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from causal_tasks.data.dataset import Dataset, correlation_root

# Unexplained share of a column's spread below which it counts as a combination of others.
_DEPENDENT = 1e-7
_MOST_INDICATORS, _MOST_STEPS, _ROWS_SCREENED = 2000, 12, 300
# With fewer rows than this, seen or expected, a pattern may be chance.
_ENOUGH_ROWS = 5


class Determined(NamedTuple):
    """One that `is_linear` is so in the others' numbers, and in the indicators of their categories."""

    name: str
    others: list[str]
    is_linear: bool


@dataclass(frozen=True, eq=False)
class LoadedTable(Dataset):
    """A user's table, with the determined columns that were found when it was loaded.

    The search is made once, however many methods are planned. Simulated data are not searched: a plan sees only a small
    sample of them, in which a column can be determined by chance.
    """

    determined: tuple[Determined, ...] = ()
    # Each row's position in the table as it was given, before rows were sorted or dropped.
    positions: np.ndarray = field(default_factory=lambda: np.empty(0, int))


def determined_on_loading(dataset: Dataset) -> tuple[Determined, ...]:
    """Return the determined columns of a loaded table, and none for any other data."""
    return dataset.determined if isinstance(dataset, LoadedTable) else ()


def determined_columns(dataset: Dataset) -> Iterator[Determined]:
    """The linear ones first, and then those of few values that are a function of one other column."""
    yield from _linear(dataset)
    yield from _recoded(dataset)


def _linear(dataset: Dataset) -> Iterator[Determined]:
    if len(blocks := _blocks(dataset)) < 2:
        return
    owners = np.repeat(list(blocks), [block.shape[1] for block in blocks.values()])
    triangle = correlation_root(np.hstack(list(blocks.values())).astype(np.float64))
    is_dependent = np.abs(triangle.diagonal()) < _DEPENDENT
    for name in (name for name in blocks if is_dependent[owners == name].all()):
        earlier = np.flatnonzero(~is_dependent[: np.argmax(owners == name)])
        weights = np.abs(np.linalg.lstsq(triangle[:, earlier], triangle[:, owners == name])[0]).max(axis=1)
        others = list(dict.fromkeys(owners[earlier[weights > 1e-4 * weights.max()]].tolist()))
        yield Determined(name, others, not _may_be_either(dataset, name, others))


def _blocks(dataset: Dataset) -> dict[str, np.ndarray]:
    """Each column's numbers or indicators, the widest first, since a city gives its country but not the reverse.

    Columns of so many levels that they would determine anything are left out.
    """
    widths = {name: len(dataset.levels.get(name, "01")) - 1 for name in dataset.names}
    room = min(dataset.rows // 2, _MOST_INDICATORS)
    while max(widths.values(), default=0) > 1 and sum(widths.values()) > room:
        del widths[max(widths, key=widths.__getitem__)]
    columns = dict(zip(dataset.names, dataset.values.T[:, :, None], strict=True))
    return {
        name: columns[name] == np.unique(columns[name])[1:] if name in dataset.levels else columns[name]
        for name in sorted(widths, key=lambda name: -widths[name])
    }


def _may_be_either(dataset: Dataset, name: str, others: list[str]) -> bool:
    """Whether of three categorical columns one may be "a or b", linear only because a and b are too rare to meet."""
    if len(others) != 2 or any(len(dataset.levels.get(each, ())) != 2 for each in (name, *others)):
        return False
    shares = [dataset.values[:, dataset.names.index(each)].mean() for each in (name, *others)]
    rarest, next_rarest, _ = sorted(min(share, 1 - share) for share in shares)
    return bool(dataset.rows * rarest * next_rarest < _ENOUGH_ROWS)


def _recoded(dataset: Dataset) -> Iterator[Determined]:
    """Such as a number cut into bands, or a flag for some of a column's codes."""
    values, screened = dataset.values, dataset.values[:: max(dataset.rows // _ROWS_SCREENED, 1)]
    distinct = 1 + np.count_nonzero(np.diff(np.sort(screened, axis=0), axis=0), axis=0)
    few, told = np.flatnonzero(distinct <= _MOST_STEPS), set[int]()
    for source in range(len(dataset.names)) if few.size else ():
        for at in few[_is_function_of(screened[:, source], screened[:, few])].tolist():
            if at == source or {at, source} & told or not _is_function_of(values[:, source], values[:, [at]])[0]:
                continue
            runs = np.diff(
                np.flatnonzero(np.diff(values[np.argsort(values[:, source]), at], prepend=np.inf, append=np.inf))
            )
            if runs.min() >= _ENOUGH_ROWS:
                told.add(at)
                yield Determined(dataset.names[at], [dataset.names[source]], False)


def _is_function_of(source: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each column, whether it changes only where `source` does, and in few steps."""
    order = np.argsort(source)
    moves, changes = np.diff(source[order]) != 0, np.diff(columns[order], axis=0) != 0
    most_steps = min(_MOST_STEPS, len(source) // (4 * _ENOUGH_ROWS))
    return np.asarray(~changes[~moves].any(axis=0) & (changes.sum(axis=0) <= most_steps))
