"""A curve for every swept setting, and a heat map where a method has two."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import combinations, islice
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from causal_tasks.records import METHOD_LABEL_COLUMN
from dashboards.blocks import Block, Figure
from dashboards.plots.figures import (
    MAX_PANELS,
    MAX_SERIES,
    Plot,
    add_colour_bar,
    draw_estimates,
    format_file_name,
    set_log_axis,
    wrap_label,
)
from dashboards.statistics.metric_names import metric_name
from dashboards.statistics.summary import Estimate, estimate, is_about_data, short_name, telling_columns
from dashboards.statistics.sweep_view import Cell, Sweep, grouped, main_metric

_NO_AXES = ("dataset", "method", "prior", "tune.settings", "tune.study", METHOD_LABEL_COLUMN)
_RANDOM = "graph.random."
_MOST_MAPS, _MOST_LABELLED = 6, 100


class _Point(Cell):
    """A random graph's size is a setting like any other, and not a part of its data set's name."""

    @property
    def configuration(self) -> dict[str, Any]:
        settings = super().configuration
        nodes, edges = settings.get(f"{_RANDOM}nodes"), settings.get(f"{_RANDOM}edges")
        if nodes is None:
            return settings
        settings["dataset"] = settings["dataset"].removesuffix(f"_{nodes}_{edges}")
        # The edges follow from a degree.
        return {
            name: value
            for name, value in settings.items()
            if name != f"{_RANDOM}edges" or f"{_RANDOM}degree" not in settings
        }


def swept_axes(sweep: Sweep) -> Iterator[Block]:
    every = [_Point(*(getattr(cell, each.name) for each in fields(cell))) for cell in sweep.cells]
    cells, columns = [cell for cell in every if cell.statuses["ok"]], telling_columns([c.configuration for c in every])
    axes = [name for name in columns if name not in _NO_AXES]
    for axis in axes:
        if figure := _curves(cells, columns, axis, sweep.methods):
            yield figure
    yield from islice(_maps(cells, columns, axes), _MOST_MAPS)


def _along(cells: Sequence[Cell], columns: Sequence[str], *axes: str) -> list[list[Cell]]:
    """Sets of cells that differ in just these settings, and in each of them."""
    rest = [name for name in columns if name not in axes]
    groups = grouped(cells, lambda cell: repr([cell.configuration.get(name) for name in rest])).values()
    return [group for group in groups if all(len(_values(group, axis)) > 1 for axis in axes)]


def _values(cells: Sequence[Cell], axis: str) -> list[Any]:
    values = list(dict.fromkeys(cell.configuration.get(axis) for cell in cells))
    return sorted(values) if _are_numbers(values) else values


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _pooled(cells: Sequence[Cell], metric: str) -> Estimate | None:
    """Each seed's mean over the cells, for the seeds that all have."""
    found = [cell.by_seed(metric) for cell in cells]
    seeds = set(found[0]).intersection(*found) if found else set()
    return estimate([fmean(each[seed] for each in found) for seed in seeds]) if seeds else None


def _panels(groups: Sequence[Sequence[Cell]], columns: Sequence[str]) -> dict[str, list[Cell]]:
    names = list(filter(is_about_data, columns))
    return grouped((cell for group in groups for cell in group), lambda cell: short_name(cell.configuration, names))


def _curves(cells: Sequence[Cell], columns: Sequence[str], axis: str, methods: Sequence[str]) -> Figure | None:
    rest = [name for name in columns if name != axis]
    if not (groups := _along(cells, columns, axis)):
        return None
    panels, own = _panels(groups, rest), [name for name in rest if not is_about_data(name)]
    caption = f"By {axis}: means over the seeds, with 95% intervals."
    if len({short_name(group[0].configuration, own) for group in groups}) > MAX_SERIES:
        own = ["method", "prior"]
        caption += " Each series is averaged over its method's other swept settings."
    caption += f" Only {MAX_PANELS} of {len(panels)} data sets are drawn." if len(panels) > MAX_PANELS else ""
    is_whole = {short_name(group[0].configuration, own) for group in groups} <= set(methods)
    plot = Plot(list(panels)[:MAX_PANELS], order=methods if is_whole else ())
    values = _values([cell for group in groups for cell in group], axis)
    # Only sets with the same values are averaged, lest a curve bend where one of them ends.
    spans = {id(cell): repr(_values(group, axis)) for group in groups for cell in group}
    for panel, members in zip(plot.panels, panels.values(), strict=False):
        metric = main_metric(members)
        series = grouped(members, lambda cell: (short_name(cell.configuration, own), spans[id(cell)]))
        for position, ((name, _), found) in enumerate(series.items()):
            at = grouped(found, lambda cell: cell.configuration.get(axis))
            points = {value: point for value in values if (point := _pooled(at.get(value, ()), metric))}
            shift = 0.5 * ((position + 0.5) / len(series) - 0.5)
            places = list(points) if _are_numbers(values) else [values.index(value) + shift for value in points]
            draw_estimates(panel, places, list(points.values()), metric, plot.add_series(name))
        panel.set(xlabel=wrap_label(axis), ylabel=metric_name(metric))
        if not _are_numbers(values):
            panel.set_xticks(range(len(values)), map(_shown, values), rotation=30 * (len(values) > 4))
            panel.set_xlim(-0.5, len(values) - 0.5)
        elif values[0] > 0 and values[-1] >= 10 * values[0]:
            set_log_axis(panel, values)
    return plot.finish(format_file_name("by", axis), caption)


def _maps(cells: Sequence[Cell], columns: Sequence[str], axes: Sequence[str]) -> Iterator[Figure]:
    number = 0
    for across, down in combinations([axis for axis in axes if not is_about_data(axis)], 2):
        rest = [name for name in columns if name not in (across, down)]
        for family, members in grouped(
            cells, lambda cell: (short_name(cell.configuration, ["method"]), cell.configuration["prior"])
        ).items():
            groups = [group for group in _along(members, columns, across, down) if len(group) >= 4]
            if groups and any(_are_numbers(_values(groups[0], axis)) for axis in (across, down)):
                panels, number = _panels(groups, rest), number + 1
                plot = Plot(list(panels)[:MAX_PANELS], (3.3, 2.7))
                for panel, found in zip(plot.panels, panels.values(), strict=False):
                    _draw_map(panel, found, across, down)
                caption = f"{' '.join(filter(None, family))}: means by {across} and {down}"
                caption += ", averaged over its other swept settings." if len(groups) > len(panels) else "."
                yield plot.finish(f"map-{number}", f"{caption} Each panel has a scale of its own.")


def _draw_map(panel: Axes, cells: Sequence[Cell], across: str, down: str) -> None:
    columns, rows, metric = _values(cells, across), _values(cells, down), main_metric(cells)
    at = grouped(cells, lambda cell: (cell.configuration.get(across), cell.configuration.get(down)))
    points = [[_pooled(at.get((x, y), ()), metric) for x in columns] for y in rows]
    means = np.array([[point.mean if point else np.nan for point in row] for row in points])
    mesh = panel.pcolormesh(means, cmap="cividis")
    # Or a map of equal values would take the colour that white labels cannot be read on.
    mesh.set_clim(np.nanmin(means), max(np.nanmax(means), np.nanmin(means) + 0.01))
    for (y, x), mean in np.ndenumerate(means) if means.size <= _MOST_LABELLED else ():
        if np.isfinite(mean):
            colour = "black" if 2 * mean > sum(mesh.get_clim()) else "white"
            panel.text(x + 0.5, y + 0.5, f"{mean:.2f}", ha="center", va="center", color=colour, fontsize=7)
    for axis, values in ((panel.xaxis, columns), (panel.yaxis, rows)):
        step = 1 + len(values) // 11
        axis.set_ticks(np.arange(0, len(values), step) + 0.5, map(_shown, values[::step]), fontsize=7.5)
    panel.set(xlabel=wrap_label(across), ylabel=wrap_label(down))
    add_colour_bar(mesh, [panel], label=metric_name(metric))


def _shown(value: Any) -> str:
    return "none" if value is None else wrap_label(f"{value:g}" if isinstance(value, float) else value, 16)
