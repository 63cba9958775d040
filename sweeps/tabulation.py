"""This module makes a table of a sweep's results, with the user's choice of rows and columns."""

import os
from collections.abc import Collection, Mapping, Sequence

from causal_tasks.errors import InputError, suggest_name
from causal_tasks.io.workspace_folder import WorkspaceLike
from dashboards.report.pivot.layout import lay_out
from dashboards.report.pivot.table import ResultsTable, Spread, build_results_table
from dashboards.statistics.across_datasets.score_frames import find_sources
from dashboards.statistics.contamination import list_contamination_warnings
from dashboards.statistics.sweep_view import Configuration, Sweep, build_configurations, is_defined
from sweeps.archive.sweep_or_file import read_sweep_or_archive
from sweeps.storage.selection import Conditions, select_records
from sweeps.storage.workspace import Workspace
from sweeps.tasks.column_filter import find_column

Names = str | Sequence[str]


def tabulate(
    name: str | os.PathLike[str],
    workspace: WorkspaceLike = None,
    *,
    rows: Names = "method",
    columns: Names | None = None,
    metrics: Names = (),
    where: Conditions = (),
    spread: Spread = "interval",
    digits: int | None = None,
) -> ResultsTable:
    """Return a table of a sweep's mean scores, with the best in bold and a caption that says what is pooled.

    Args:
        name: The name of the sweep, or the path of its archive. A search gives the results of its final test.
        workspace: The folder of the results. The default is `$CAUSAL_SWEEPS_WORKSPACE`, else `./.causal-sweeps`.
        rows: One or more settings whose values make the rows, such as `method`, `prior` or `simulate.rows`.
        columns: Any number of settings whose values make the columns. The default is `dataset`, unless the rows have
            it. With `[]`, the data sets are pooled.
        metrics: The metrics to show. The default is that of the sweep's report.
        where: A value, or a list of values, that a trial must have in each of some columns of the results.
        spread: What follows each mean: its 95% `interval`, its `sd`, or `none`.
        digits: The number of decimals. By default it suits the size of each metric.

    Returns:
        A table with the methods `to_markdown`, `to_latex`, `to_csv` and `to_frame`.

    Raises:
        InputError: If the sweep, a setting or a metric is unknown, or no trial meets the conditions.

    Example:
        >>> table = sweeps.tabulate("first", rows="method", columns=[], metrics=["f1", "shd"])
        >>> table.to_markdown().splitlines()[0]
        '| method | F1 | SHD |'
    """
    sweep = read_sweep_or_archive(os.fspath(name), Workspace.from_folder(workspace))
    return tabulate_sweep(sweep, rows, columns, metrics, where, spread=spread, digits=digits)


def tabulate_sweep(
    sweep: Sweep,
    rows: Names = "method",
    columns: Names | None = None,
    metrics: Names = (),
    where: Conditions = (),
    *,
    spread: Spread = "interval",
    digits: int | None = None,
) -> ResultsTable:
    """Return the table that `tabulate` describes, for a sweep that has been read."""
    metric_names = list(dict.fromkeys(_as_list(metrics))) or [sweep.metric]
    configurations = _list_configurations(sweep, metric_names)
    chosen = select_records([trial for each in configurations for trial in each.trials], where)
    settings = dict.fromkeys(setting for each in configurations for setting in each.labels.get_columns())
    row_axes = [_find_axis(axis, settings, configurations) for axis in _as_list(rows)]
    if columns is None:
        columns = [] if "dataset" in row_axes else ["dataset"]
    column_axes = [_find_axis(axis, settings, configurations) for axis in _as_list(columns)]
    layout = lay_out(configurations, chosen, row_axes, column_axes)

    remarks = []
    if where:
        conditions = [f"{key}={value}" for key, value in where.items()] if isinstance(where, Mapping) else where
        remarks.append(f"Only the trials with {' and '.join(_as_list(conditions))} count.")
    if sweep.is_search:
        remarks.append("The scores are from the search's final test.")
    remarks += list_contamination_warnings(record.labels for record in chosen)
    sources = find_sources(sweep, configurations)
    return build_results_table(
        layout, metric_names, sources, name=sweep.name, spread=spread, digits=digits, remarks=remarks
    )


def _as_list(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _find_axis(name: str, settings: Collection[str], configurations: Sequence[Configuration]) -> str:
    """Return the whole name of the setting that is to split the rows or the columns."""
    is_setting = any(f".{setting}".endswith(f".{name}") for setting in settings)
    if not is_setting and is_defined(name, configurations):
        raise InputError(f"{name!r} is a metric. Give it as one, and a setting such as `method` for rows or columns.")
    return find_column(name, settings)


def _list_configurations(sweep: Sweep, metrics: Sequence[str]) -> list[Configuration]:
    """Return the configurations of each kind of trial that has one of the metrics: discovery, fit or memorisation."""
    available = {metric for record in sweep.records for metric in record.outcome.metrics}
    if not available:
        raise InputError(f"The sweep {sweep.name!r} has no scores to show. `status` says how far it has run.")
    for metric in metrics:
        if metric not in available:
            hint = suggest_name(metric, sorted(available))
            raise InputError(f"No trial of {sweep.name!r} has the metric {metric!r}. {hint}")
    kinds = [
        sweep.configurations,
        build_configurations(record for record in sweep.records if record.is_fit),
        build_configurations(record for record in sweep.records if record.is_memorisation),
    ]
    return [each for kind in kinds if any(is_defined(metric, kind) for metric in metrics) for each in kind]
