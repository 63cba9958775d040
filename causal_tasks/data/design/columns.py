"""Reading the columns that `time`, `group` and `intervened` name."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.data.design.rows import Design
from causal_tasks.data.design.times import steps_of, times_of
from causal_tasks.errors import InputError
from causal_tasks.names import NameMatcher, folded, tidy

IN_ORDER = "rows"
_NOTHING_SET = ("", "none", "-", "obs", "observational", "control", "baseline")


class DesignColumns(NamedTuple):
    """The columns that describe rows, and are no variables. `time: rows` stands for the table's own order."""

    time: str | None = None
    group: str | None = None
    intervened: str | None = None

    def named(self) -> dict[str, str]:
        """By key, those that are given."""
        return {key: name for key, name in self._asdict().items() if name is not None}

    def found_in(self, names: Collection[str]) -> dict[str, str]:
        """The same in the table's spelling, without `time: rows`."""
        matcher, named = NameMatcher(names), self.named()
        if named.get("time") == IN_ORDER and not matcher.find(IN_ORDER):
            del named["time"]
        return {key: matcher.require(name, f"`{key}`", "the table") for key, name in named.items()}


def design_of(frame: pd.DataFrame, columns: DesignColumns, variables: Sequence[str]) -> tuple[np.ndarray, Design]:
    """The order in which to take the rows, and their design in that order.

    Raises:
        InputError: For an empty time or group, a time that repeats, or an experiment on no column of the table.
    """
    found = columns.found_in(frame.columns)
    for key in ("time", "group"):
        if key in found and (gaps := frame[found[key]].isna()).any():
            raise InputError(
                f"Column {found[key]!r} is empty in {place_of(frame, gaps)}, but `{key}` needs every row's."
            )
    groups = np.zeros(len(frame), np.int64)
    if "group" in found:
        groups = pd.factorize(frame[found["group"]].astype(str).map(tidy), sort=True)[0].astype(np.int64)
    order, parts = np.arange(len(frame)), {"groups": groups} if groups.any() else {}
    if "intervened" in found and (mask := _intervened(frame, found["intervened"], variables)).any():
        parts["intervened"] = mask
    if columns.time is None:
        return order, Design(**parts)
    within = pd.Series(groups).groupby(groups).cumcount().to_numpy(np.float64)
    times = times_of(frame[found["time"]]) if "time" in found else within
    for at in np.flatnonzero(pd.DataFrame({"group": groups, "time": times}).duplicated() | ~np.isfinite(times)):
        remedy = "Keep one row for each time." if "group" in found else "If there are several series, give `group`."
        raise InputError(
            f"The time {str(frame[found['time']].iloc[at])!r} comes again in {place_of(frame, order == at)}. "
            f"{remedy} Or take the rows as they stand, with `time: rows`."
        )
    order = np.lexsort((times, groups))
    steps, uneven = steps_of(times[order], groups[order])
    return order, Design(steps, uneven, **{name: values[order] for name, values in parts.items()})


def place_of(frame: pd.DataFrame, is_meant: "np.ndarray | pd.Series") -> str:
    """The first such row, for a message."""
    return f"{'line' if frame.index.name == 'line' else 'row'} {frame.index[np.argmax(is_meant)]}"


def _intervened(frame: pd.DataFrame, column: str, variables: Sequence[str]) -> np.ndarray:
    """An experiment on an excluded column sets none of the `variables`."""
    matcher = NameMatcher(frame.columns)
    codes, cells = pd.factorize(frame[column].astype(object))
    # The last row is for empty cells, whose code is -1.
    masks = np.zeros((len(cells) + 1, len(variables)), bool)
    for code, cell in enumerate(cells):
        text = tidy(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
        if matcher.find(text) or folded(text) not in _NOTHING_SET:
            named_by = f"Column {column!r}, in {place_of(frame, codes == code)},"
            parts = [text] if matcher.find(text) else text.split("+")
            masks[code] = np.isin(variables, [matcher.require(part, named_by, "the table") for part in parts])
    return np.asarray(masks[codes])
