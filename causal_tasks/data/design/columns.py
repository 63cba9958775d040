"""This module reads the columns that `time`, `group` and `intervened` name."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal_tasks.data.design.rows import Design
from causal_tasks.data.design.times import compute_steps, parse_times
from causal_tasks.data.levels import format_level
from causal_tasks.errors import InputError
from causal_tasks.names import NameMatcher, fold_name, tidy

# As the value of `time`, this word says that the rows are already in order of time.
IN_ORDER = "rows"
_OBSERVATIONAL_LABELS = ("", "none", "-", "obs", "observational", "control", "baseline")


class DesignColumns(NamedTuple):
    """`DesignColumns` names the columns that describe rows and are not variables.

    `time: rows` stands for the table's own order.
    """

    time: str | None = None
    group: str | None = None
    intervened: str | None = None

    def to_dict(self) -> dict[str, str]:
        """Return the column of each key that is set."""
        return {key: name for key, name in self._asdict().items() if name is not None}

    def match(self, names: Collection[str]) -> dict[str, str]:
        """Return the column of each key that is set, as the table's `names` spell it. `time: rows` has none."""
        matcher = NameMatcher(names)
        columns = self.to_dict()
        if columns.get("time") == IN_ORDER and not matcher.find(IN_ORDER):
            del columns["time"]
        return {key: matcher.require(name, f"`{key}`", "the table") for key, name in columns.items()}


def read_design(frame: pd.DataFrame, columns: DesignColumns, variables: Sequence[str]) -> tuple[np.ndarray, Design]:
    """Return the order in which to take the rows, and their design in that order.

    Args:
        frame: The table with all its columns.
        columns: The columns that describe the rows.
        variables: The columns that the data set will hold.

    Raises:
        InputError: For an empty time or group, a time that repeats, or an experiment on no column of the table.
    """
    names = columns.match(frame.columns)
    for key in ("time", "group"):
        if key in names:
            _check_is_complete(frame, names[key], key)

    parts = {}
    groups = np.zeros(len(frame), np.int64)
    if "group" in names:
        labels = frame[names["group"]].astype(str).map(tidy)
        groups = pd.factorize(labels, sort=True)[0].astype(np.int64)
    if groups.any():
        parts["groups"] = groups
    if "intervened" in names:
        intervened = _read_interventions(frame, names["intervened"], variables)
        if intervened.any():
            parts["intervened"] = intervened
    if columns.time is None:
        return np.arange(len(frame)), Design(**parts)

    times = _read_times(frame, names, groups)
    order = np.lexsort((times, groups))
    steps, uneven = compute_steps(times[order], groups[order])
    return order, Design(steps, uneven, **{name: values[order] for name, values in parts.items()})


def _check_is_complete(frame: pd.DataFrame, column: str, key: str) -> None:
    gaps = frame[column].isna()
    if gaps.any():
        raise InputError(
            f"Column {column!r} is empty in {describe_first_row(frame, gaps)}, but `{key}` needs every row's."
        )


def _read_times(frame: pd.DataFrame, names: dict[str, str], groups: np.ndarray) -> np.ndarray:
    """Return each row's time as a number. Without a column of times, that is its position in its group."""
    if "time" not in names:
        return np.asarray(pd.Series(groups).groupby(groups).cumcount().to_numpy(np.float64))
    column = frame[names["time"]]
    times = parse_times(column)
    is_repeated = pd.DataFrame({"group": groups, "time": times}).duplicated().to_numpy()
    is_invalid = is_repeated | ~np.isfinite(times)
    if is_invalid.any():
        remedy = "Keep one row for each time." if "group" in names else "If there are several series, give `group`."
        time = str(column.iloc[np.argmax(is_invalid)])
        raise InputError(
            f"The time {time!r} comes again in {describe_first_row(frame, is_invalid)}. "
            f"{remedy} Or take the rows as they stand, with `time: rows`."
        )
    return times


def describe_first_row(frame: pd.DataFrame, mask: "np.ndarray | pd.Series") -> str:
    """Return a phrase for a message, such as "line 7", that names the first row that `mask` marks."""
    unit = "line" if frame.index.name == "line" else "row"
    return f"{unit} {frame.index[np.argmax(mask)]}"


def _read_interventions(frame: pd.DataFrame, column: str, variables: Sequence[str]) -> np.ndarray:
    """Return a mask of rows by `variables` that marks the values that an experiment set.

    A cell names one column, or several joined by `+`. An experiment on an excluded column sets none of the variables.
    """
    matcher = NameMatcher(frame.columns)
    codes, distinct_cells = pd.factorize(frame[column].astype(object))
    # The last row is for empty cells, whose code is -1.
    masks = np.zeros((len(distinct_cells) + 1, len(variables)), bool)
    for code, cell in enumerate(distinct_cells):
        text = format_level(cell)
        if matcher.find(text):
            written_targets = [text]
        elif fold_name(text) in _OBSERVATIONAL_LABELS:
            continue
        else:
            written_targets = text.split("+")
        place = f"Column {column!r}, in {describe_first_row(frame, codes == code)},"
        targets = [matcher.require(target, place, "the table") for target in written_targets]
        masks[code] = np.isin(variables, targets)
    return np.asarray(masks[codes])
