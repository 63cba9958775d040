"""This module writes a table whose rows and columns the user chose, with a caption that says how to read it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import pandas as pd

from causal_tasks.errors import InputError, quote_names
from causal_tasks.evaluation.metric_ranges import SIGNS, get_metric_range
from causal_tasks.io.cells import format_frame_csv
from dashboards.blocks import ColumnGroup, Strong, Table
from dashboards.plots.figures import format_file_name
from dashboards.report.formats.latex import format_latex_table
from dashboards.report.formats.markdown import format_markdown_table
from dashboards.report.parts.performance.scores import ROLE_TITLES
from dashboards.report.pivot.cells import Cell, compute_contest
from dashboards.report.pivot.layout import CellKey, Layout, Place
from dashboards.report.wording import ABSENT, format_estimate, format_names, format_number, introduce_names
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import is_about_data
from dashboards.statistics.sweep_view import COMPETITOR, group_by, list_names

Spread = Literal["interval", "sd", "none"]
_MAX_DIGITS = 15
_MARKS = {"not told apart": "†", "no test": "°", "incomplete": "‡"}
_WORDS = {"failed": "failed", "pending": "pending", "undefined": "n/a"}
_EXPLANATIONS = {
    "not told apart": "† marks a mean that is not told apart from the best, by a paired test at the 5% level with "
    "Holm's correction for all pairs.",
    "no test": "° marks a mean with too few independent scores to be tested against the best.",
    "incomplete": "‡ marks a mean that lacks some trials, data sets or methods. That may flatter it, so it is not "
    "compared with the others.",
    "failed": "'failed' means that no trial succeeded.",
    "pending": "'pending' means that no trial has run yet.",
    "undefined": "'n/a' means that the trials do not define the metric.",
}
_Cells = Mapping[str, Mapping[CellKey, Cell]]


@dataclass(frozen=True)
class ResultsTable:
    """A `ResultsTable` is a table of a sweep's mean scores. A notebook shows it, and `print` gives its Markdown."""

    _table: Table = field(repr=False)

    @property
    def caption(self) -> str:
        """These sentences say what the table pools, and what its marks mean."""
        return self._table.caption

    def to_markdown(self) -> str:
        """Return the table as Markdown, with its caption below it."""
        return format_markdown_table(self._table)

    def to_latex(self) -> str:
        """Return the table as a LaTeX float, which needs `booktabs`, `graphicx` and the T1 encoding."""
        return format_latex_table(self._table)

    def to_frame(self) -> pd.DataFrame:
        """Return the table's rows with every digit. A mean's spread, count and verdict are in columns beside it."""
        return pd.DataFrame(self._table.records).infer_objects()

    def to_csv(self) -> str:
        """Return the table of `to_frame` as CSV, with no text that a spreadsheet would run as a formula."""
        return format_frame_csv(pd.DataFrame(self._table.records, dtype=object))

    def __str__(self) -> str:
        return self.to_markdown()

    def _repr_markdown_(self) -> str:
        return self.to_markdown()


def build_results_table(
    layout: Layout,
    metrics: Sequence[str],
    sources: Mapping[str, str],
    *,
    name: str,
    spread: Spread = "interval",
    digits: int | None = None,
    remarks: Sequence[str] = (),
) -> ResultsTable:
    """Return the table of a layout.

    Args:
        layout: The trials in each cell.
        metrics: The metrics to show in each column.
        sources: For each data set, a name that it shares with those that are not independent of it.
        name: The name of the sweep, which goes into the LaTeX label.
        spread: What follows each mean: its 95% `interval`, its `sd`, or `none`.
        digits: The number of decimals. By default it suits the size of each metric.
        remarks: Further sentences for the caption.

    Raises:
        InputError: If `spread` or `digits` has a value that is not allowed.
    """
    if spread not in get_args(Spread):
        raise InputError(f"The spread must be one of {quote_names(get_args(Spread))}, got {spread!r}.")
    if digits is not None and not (isinstance(digits, int) and 0 <= digits <= _MAX_DIGITS):
        raise InputError(f"The number of digits must be a whole number from 0 to {_MAX_DIGITS}, got {digits!r}.")
    cells = {metric: _compute_cells(layout, metric, sources) for metric in metrics}
    formats = {metric: f".{_choose_digits(cells, metric) if digits is None else digits}f" for metric in metrics}
    columns = layout.list_columns()
    titles = [_name_column(column, layout.column_axes) for column in columns]
    rows_by_role: dict[str, list[list[str]]] = {role: [] for role in ROLE_TITLES}
    records_by_role: dict[str, list[dict[str, Any]]] = {role: [] for role in ROLE_TITLES}
    for row in layout.list_rows():
        entries = list(map(_format_value, row))
        record = dict(zip(layout.row_axes, row, strict=True))
        for column, title in zip(columns, titles, strict=True):
            for metric in metrics:
                cell = cells[metric].get((row, column))
                entries.append(_format_cell(cell, metric, spread, formats[metric]))
                record |= _build_fields(f"{title}: {metric}" if title else metric, cell, metric, spread)
        roles = {member.role for column in columns for member in layout.cells.get((row, column), ())}
        role = next(role for role in ROLE_TITLES if role in roles)
        rows_by_role[role].append(entries)
        records_by_role[role].append(record)

    header, groups = _build_header(layout.row_axes, titles, metrics)
    table = Table(
        name=format_file_name(name, *layout.row_axes, *layout.column_axes, *metrics),
        caption=" ".join([*_describe_means(layout, cells, spread, sources), *remarks, *_describe_marks(layout, cells)]),
        header=header,
        parts={ROLE_TITLES[role]: rows for role, rows in rows_by_role.items() if rows},
        text_columns=len(layout.row_axes),
        column_groups=groups,
        records=[record for records in records_by_role.values() for record in records],
    )
    return ResultsTable(table)


def _compute_cells(layout: Layout, metric: str, sources: Mapping[str, str]) -> dict[CellKey, Cell]:
    pools_methods = "method" not in (*layout.row_axes, *layout.column_axes)
    cells: dict[CellKey, Cell] = {}
    for keys in layout.list_contests():
        rivals = [layout.cells[key] for key in keys]
        cells |= zip(keys, compute_contest(rivals, metric, sources, pools_methods), strict=True)
    return cells


def _choose_digits(cells: _Cells, metric: str) -> int:
    """Return two decimals for a share, and otherwise as many as give the largest mean three significant figures."""
    largest = max((abs(cell.estimate.mean) for cell in cells[metric].values() if cell.scores), default=0)
    if get_metric_range(metric) == (0, 1) or not 0 < largest < math.inf:
        return 2
    return min(max(2 - math.floor(math.log10(largest)), 0), _MAX_DIGITS)


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return ABSENT if value is None else str(value)


def _name_column(place: Place, axes: Sequence[str]) -> str:
    """Return a column's title. A value that is not a word follows the name of its axis."""
    words = []
    for value, axis in zip(place, axes, strict=True):
        setting = axis.rpartition(".")[2]
        if value is None:
            words.append(f"no {setting}")
        else:
            words.append(value if isinstance(value, str) else f"{setting}={_format_value(value)}")
    return ", ".join(words)


def _build_header(
    row_axes: Sequence[str], titles: Sequence[str], metrics: Sequence[str]
) -> tuple[list[str], list[ColumnGroup]]:
    metric_names = list(map(format_metric_name, metrics))
    if not any(titles):
        return [*row_axes, *metric_names], []
    if len(metrics) == 1:
        return [*row_axes, *titles], []
    groups = [ColumnGroup("", len(row_axes)), *(ColumnGroup(title, len(metrics)) for title in titles)]
    return [*row_axes, *metric_names * len(titles)], groups


def _format_cell(cell: Cell | None, metric: str, spread: Spread, number_format: str) -> str:
    if cell is None:
        return ABSENT
    if not cell.scores:
        return _WORDS[cell.verdict]
    if spread == "interval":
        text = format_estimate(cell.estimate, metric, number_format)
    else:
        text = format_number(cell.estimate.mean, number_format)
    if spread == "sd" and cell.standard_deviation is not None:
        text += f" ± {cell.standard_deviation:{number_format}}"
    return Strong(text) if cell.verdict == "best" else text + _MARKS.get(cell.verdict, "")


def _build_fields(name: str, cell: Cell | None, metric: str, spread: Spread) -> dict[str, Any]:
    """Return a cell as the fields of a CSV row. An empty cell has them too, so that the columns keep their order."""
    spread_names = {"interval": ("_low", "_high"), "sd": ("_sd",), "none": ()}[spread]
    values: dict[str, Any] = {"_n": 0, "_verdict": cell.verdict if cell else ""}
    if cell and cell.scores:
        values |= {"": cell.estimate.mean, "_n": len(cell.scores), "_sd": cell.standard_deviation}
        if len(cell.scores) > 1:
            values["_low"], values["_high"] = cell.estimate.compute_interval(metric)
    return {name + suffix: values.get(suffix) for suffix in ("", *spread_names, "_n", "_verdict")}


def _describe_means(layout: Layout, cells: _Cells, spread: Spread, sources: Mapping[str, str]) -> Iterator[str]:
    """Yield the sentences that say what the means and their spreads are over."""
    scored = [cell for by_key in cells.values() for cell in by_key.values() if cell.scores]
    yield f"The table gives the mean {' and '.join(map(format_metric_name, cells))}."
    if pooled := [member.data for cell in scored if cell.unit == "data sets" for member in cell.configurations]:
        yield f"A cell pools its data sets with equal weight ({format_names(pooled)})."
    on_one_dataset = (
        members for cell in scored for members in group_by(cell.configurations, lambda member: member.data).values()
    )
    if pooled := [name for members in on_one_dataset if len(members) > 1 for name in list_names(members)]:
        yield f"On a data set, a cell pools its configurations with equal weight ({format_names(pooled)})."
    if layout.omits_controls:
        yield "Controls and oracles are left out of the cells that have other methods."
    units = {cell.unit for cell in scored if len(cell.scores) > 1}
    if units and spread != "none":
        over = units.pop() if len(units) == 1 else "data sets, or over the seeds in a cell with one data set"
        if spread == "sd":
            yield f"± gives the standard deviation over the {over}."
        else:
            yield f"Intervals are 95% t intervals over the {over}, cut to the possible values."
    pools = (cell.scores for cell in scored if cell.unit == "data sets")
    if any(len({sources[data] for data in pool}) < len(pool) for pool in pools):
        doubt = ", but the intervals do not and may be too narrow" if spread == "interval" else ""
        yield f"Some data sets share a graph or a table. Tests count those once{doubt}."


def _describe_marks(layout: Layout, cells: _Cells) -> Iterator[str]:
    verdicts = {cell.verdict for by_key in cells.values() for cell in by_key.values()}
    if "best" in verdicts:
        line = "column" if layout.compares_rows else "row"
        rival_axes = layout.row_axes if layout.compares_rows else layout.column_axes
        same_data = " on the same data" if any(map(is_about_data, rival_axes)) else ""
        yield f"The best in each {line}{same_data} is in bold."
        if unknown := [metric for metric in cells if metric not in SIGNS]:
            yield f"Higher counts as better for {introduce_names('metric', unknown)}."
    yield from (explanation for verdict, explanation in _EXPLANATIONS.items() if verdict in verdicts)
    if not layout.compares_rows:
        others = (member for members in layout.cells.values() for member in members if member.role != COMPETITOR)
        if names := list_names(others):
            yield f"Controls and oracles ({format_names(names)}) are not compared."
    if len(layout.cells) < len(layout.list_rows()) * len(layout.list_columns()):
        yield "A dash in place of a mean stands for a cell without trials."
