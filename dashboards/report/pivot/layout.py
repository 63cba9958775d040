"""This module sorts a sweep's trials into the cells of a table, by the values of the chosen columns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.records import METHOD_LABEL_COLUMN, TrialRecord
from dashboards.statistics.across_datasets.score_frames import name_across_datasets
from dashboards.statistics.summary import is_about_data, is_about_prior
from dashboards.statistics.sweep_view import COMPETITOR, Configuration, group_by, make_unique_names

# This axis is added if a cell would otherwise pool real and simulated data.
KIND_AXIS = "kind of data"
# A place holds a value for each axis of the rows, or for each axis of the columns. None stands for no value.
Place = tuple[Any, ...]
CellKey = tuple[Place, Place]
_GetValue = Callable[[Configuration, TrialRecord], Any]


@dataclass(frozen=True)
class Layout:
    """A `Layout` says which trials lie in which cell. An axis is a column of the results that splits the table.

    Attributes:
        row_axes: The axes of the rows.
        column_axes: The axes of the columns.
        cells: The configurations in each cell that has any, each with only its trials in that cell.
        omits_controls: Whether controls or oracles were left out, because they would have been pooled with methods.
    """

    row_axes: Sequence[str]
    column_axes: Sequence[str]
    cells: Mapping[CellKey, Sequence[Configuration]]
    omits_controls: bool = False

    def list_rows(self) -> list[Place]:
        """Return the places of the rows, in order."""
        return _sort_places([row for row, _ in self.cells])

    def list_columns(self) -> list[Place]:
        """Return the places of the columns, in order."""
        return _sort_places([column for _, column in self.cells])

    @property
    def compares_rows(self) -> bool:
        """This is true if the methods run down the table, so that each column has a best cell."""
        return "method" not in self.column_axes and not all(map(is_about_data, self.row_axes))

    def list_contests(self) -> list[list[CellKey]]:
        """Return the groups of cells that hold rival methods or settings on the same data."""

        def find_contest(key: CellKey) -> tuple[Place, Place]:
            row, column = key
            if self.compares_rows:
                return _keep_data_values(row, self.row_axes), column
            return row, _keep_data_values(column, self.column_axes)

        return list(group_by(self.cells, find_contest).values())


def lay_out(
    configurations: Sequence[Configuration], chosen: Sequence[TrialRecord], rows: Sequence[str], columns: Sequence[str]
) -> Layout:
    """Return the layout of the chosen trials.

    The axis `method` holds a configuration's whole name, and `dataset` that of its data set, apart from the settings
    that are axes themselves. So neither pools anything that its name does not show.

    Args:
        configurations: All of the sweep's configurations, so that their names do not depend on what is chosen.
        chosen: The trials to show.
        rows: The whole names of the axes of the rows.
        columns: The whole names of the axes of the columns.

    Raises:
        InputError: If there is no axis for the rows, or an axis is given twice.
    """
    axes = [*rows, *columns]
    if not rows:
        raise InputError("A table needs a column of the results for its rows, such as `method`.")
    if repeated := [axis for axis in axes if axes.count(axis) > 1]:
        raise InputError(f"{repeated[0]!r} is given twice for the rows and columns. Give it once.")
    getters = {axis: _make_getter(axis, axes, configurations) for axis in [*axes, KIND_AXIS]}
    layout = _fill_cells(configurations, chosen, rows, columns, getters)
    if any(len({member.is_real for member in members}) > 1 for members in layout.cells.values()):
        return _fill_cells(configurations, chosen, rows, [KIND_AXIS, *columns], getters)
    return layout


def _fill_cells(
    configurations: Sequence[Configuration],
    chosen: Sequence[TrialRecord],
    rows: Sequence[str],
    columns: Sequence[str],
    getters: Mapping[str, _GetValue],
) -> Layout:
    # Two entries of a spec may share a trial and its key, so records are told apart by identity.
    chosen_ids = set(map(id, chosen))
    cells: dict[CellKey, list[Configuration]] = {}
    for configuration in configurations:
        trials_by_cell: dict[CellKey, list[TrialRecord]] = {}
        for trial in configuration.trials:
            if id(trial) in chosen_ids:
                row = tuple(getters[axis](configuration, trial) for axis in rows)
                column = tuple(getters[axis](configuration, trial) for axis in columns)
                trials_by_cell.setdefault((row, column), []).append(trial)
        for key, trials in trials_by_cell.items():
            cells.setdefault(key, []).append(replace(configuration, trials=trials))
    kept = {key: [each for each in members if each.role == COMPETITOR] or members for key, members in cells.items()}
    return Layout(rows, columns, kept, omits_controls=kept != cells)


def _make_getter(axis: str, axes: Sequence[str], configurations: Sequence[Configuration]) -> _GetValue:
    """Return a function that gives a trial's value on an axis."""
    if axis == KIND_AXIS:
        return lambda configuration, _: "real" if configuration.is_real else "simulated"
    if axis in ("method", "dataset"):
        names = _name_configurations(axis, axes, configurations)
        return lambda configuration, _: names[configuration]

    def get_value(_: Configuration, trial: TrialRecord) -> Any:
        value = trial.labels.get_columns().get(axis)
        return None if value == "" else value

    return get_value


def _name_configurations(
    axis: str, axes: Sequence[str], configurations: Sequence[Configuration]
) -> dict[Configuration, str]:
    """Return the names of the methods or of the data sets, without the settings that other axes show."""
    is_data = is_about_data(axis)
    shown = {other for other in axes if is_about_data(other) == is_data} - {axis, "seed", METHOD_LABEL_COLUMN}
    if not shown:
        return {each: each.data for each in configurations} if is_data else name_across_datasets(configurations)

    def is_in_name(setting: str) -> bool:
        is_shown = setting in shown or ("prior" in shown and is_about_prior(setting))
        return is_about_data(setting) == is_data and not is_shown

    settings = [{name: value for name, value in each.settings.items() if is_in_name(name)} for each in configurations]
    return dict(zip(configurations, make_unique_names(settings), strict=True))


def _keep_data_values(place: Place, axes: Sequence[str]) -> Place:
    return tuple(value for value, axis in zip(place, axes, strict=True) if is_about_data(axis))


def _sort_places(places: Sequence[Place]) -> list[Place]:
    """Return the distinct places, sorted axis by axis: no value first, then numbers by size, then the spec's order."""
    distinct = list(dict.fromkeys(places))
    orders = []
    for values in zip(*distinct, strict=True):
        numbers = sorted(value for value in values if isinstance(value, int | float))
        ordered = dict.fromkeys([None, *numbers, *values])
        orders.append({value: position for position, value in enumerate(ordered)})
    return sorted(distinct, key=lambda place: [order[value] for order, value in zip(orders, place, strict=True)])
