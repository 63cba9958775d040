"""This section plots the score against each swept setting, and as a heat map where a method has two."""

from collections.abc import Iterator, Sequence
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
from dashboards.report.wording import describe_omissions, keep_first, quote
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.summary import (
    Estimate,
    estimate_mean,
    find_distinguishing_columns,
    format_short_name,
    is_about_data,
)
from dashboards.statistics.sweep_view import Configuration, Sweep, choose_main_metric, group_by, name_group

# These columns name what is compared, so they are never plotted along an axis.
_NAMING_COLUMNS = ("dataset", "method", "prior", "tune.settings", "tune.study", METHOD_LABEL_COLUMN)
_MAX_HEAT_MAPS = 6
_MIN_HEAT_MAP_POINTS = 4
_MAX_LABELLED_POINTS = 100
_MAX_HEAT_MAP_TICKS = 11
# A heat map's colours span at least this range. Equal values would otherwise get a colour that hides their labels.
_MIN_COLOUR_RANGE = 0.01
_HEAT_MAP_SIZE = (3.3, 2.7)
# An axis is logarithmic if its largest value is at least this many times its smallest.
_MIN_LOG_RATIO = 10
# The series at one category are spread over this share of the distance between categories.
_CATEGORY_WIDTH = 0.5
_MAX_UPRIGHT_LABELS = 4
_TICK_LABEL_CHARACTERS = 16


class _GridPoint(Configuration):
    """A `_GridPoint` treats the size of a random graph as a setting, and not as a part of its data set's name."""

    @property
    def settings(self) -> dict[str, Any]:
        """These are the configuration's settings, in which random graphs of all sizes have one name."""
        settings = super().settings
        nodes = settings.get("graph.random.nodes")
        if nodes is None:
            return settings
        settings["dataset"] = settings["dataset"].removesuffix(f"_{nodes}_{settings.get('graph.random.edges')}")
        if "graph.random.degree" in settings:
            # The number of edges follows from the degree, so it is no setting of its own.
            settings.pop("graph.random.edges", None)
        return settings


def report_swept_settings(sweep: Sweep) -> Iterator[Block]:
    """Yield a figure for each swept setting, and heat maps for pairs of a method's settings."""
    all_points = [point for configurations in sweep.by_data.values() for point in _make_points(configurations)]
    columns = find_distinguishing_columns([point.settings for point in all_points])
    points = [point for point in all_points if point.statuses["ok"]]
    swept = [column for column in columns if column not in _NAMING_COLUMNS]
    for setting in swept:
        if slices := _find_slices(points, columns, [setting]):
            yield _draw_curves(slices, columns, setting, sweep.methods)
    yield from islice(_draw_heat_maps(points, columns, swept), _MAX_HEAT_MAPS)


def _make_points(configurations: Sequence[Configuration]) -> Iterator[_GridPoint]:
    """Yield the points of one data set. After a race, each has only the seeds that all of them have."""
    seed_count = min((source.dropped_after for source in configurations if source.dropped_after), default=None)
    # A control with swapped names is no setting of a method, and must not be pooled with its real prior.
    for source in (each for each in configurations if not each.has_swapped_names):
        yield _GridPoint(source.key, source.trials[:seed_count], source.data, source.name, source.preferred_metric)


def _describe_seeds(slices: Sequence[Sequence[_GridPoint]]) -> str:
    if any(point.dropped_after for group in slices for point in group):
        return " Because of the race, only the first seeds are used, which every configuration has."
    return ""


def _find_slices(points: Sequence[_GridPoint], columns: Sequence[str], varied: Sequence[str]) -> list[list[_GridPoint]]:
    """Return the groups of points that differ in each of the `varied` settings and agree in all the other columns."""
    fixed = [column for column in columns if column not in varied]
    groups = group_by(points, lambda point: repr([point.settings.get(column) for column in fixed]))
    return [group for group in groups.values() if all(len(_list_values(group, setting)) > 1 for setting in varied)]


def _list_values(points: Sequence[_GridPoint], setting: str) -> list[Any]:
    """Return the distinct values of a setting, sorted if they are numbers."""
    values = list(dict.fromkeys(point.settings.get(setting) for point in points))
    return sorted(values) if _is_numeric(values) else values


def _is_numeric(values: Sequence[Any]) -> bool:
    # `isinstance` would take booleans for numbers.
    return all(type(value) in (int, float) for value in values)


def _pool_scores(points: Sequence[_GridPoint], metric: str) -> Estimate | None:
    """Average the points within each seed that they all have, and return the estimate over those seeds."""
    if not points:
        return None
    scores = [point.get_scores_by_seed(metric) for point in points]
    shared_seeds = set(scores[0]).intersection(*scores)
    if not shared_seeds:
        return None
    return estimate_mean([fmean(by_seed[seed] for by_seed in scores) for seed in shared_seeds])


def _group_into_panels(slices: Sequence[Sequence[_GridPoint]], fixed: Sequence[str]) -> dict[str, list[_GridPoint]]:
    """Return the points on each data set, which is named by those of the `fixed` columns that describe the data."""
    data_columns = [column for column in fixed if is_about_data(column)]
    points = (point for group in slices for point in group)
    return group_by(points, lambda point: format_short_name(point.settings, data_columns))


def _draw_curves(
    slices: Sequence[Sequence[_GridPoint]], columns: Sequence[str], setting: str, methods: Sequence[str]
) -> Figure:
    """Draw the score against one setting, with a panel for each data set and a series for each method."""
    fixed = [column for column in columns if column != setting]
    panels = _group_into_panels(slices, fixed)
    caption = (
        f"The figure shows how the score depends on the setting {quote(setting)}. "
        f"Points are means over the seeds, with 95% intervals.{_describe_seeds(slices)}"
    )
    series_columns = [column for column in fixed if not is_about_data(column)]
    is_averaged = len(_group_series(slices, series_columns)) > MAX_SERIES
    if is_averaged:
        series_columns = ["method", "prior"]
        caption += " Each series is averaged over its method's other swept settings."
    shown = keep_first(panels, MAX_PANELS)
    caption += describe_omissions(len(shown), len(panels), "data sets")
    pooling = "mean over its settings" if is_averaged else f"by {setting.rpartition('.')[2]}"
    names = {
        stem: name_group(members, f"{stem}, {pooling}")
        for stem, members in _group_series(slices, series_columns).items()
    }
    # Series that are whole methods keep the look that they have in the other figures.
    plot = Plot(shown, order=methods if set(names.values()) <= set(methods) else ())
    values = _list_values([point for group in slices for point in group], setting)
    # Only slices with the same values are averaged, since a curve would otherwise bend where one of them ends.
    series_keys: dict[_GridPoint, tuple[str, str]] = {}
    for group in slices:
        span = repr(_list_values(group, setting))
        series_keys |= {point: (names[format_short_name(point.settings, series_columns)], span) for point in group}
    for panel, points in zip(plot.panels, panels.values(), strict=False):
        metric = choose_main_metric(points)
        series = group_by(points, lambda point: series_keys[point])
        for position, ((name, _), members) in enumerate(series.items()):
            by_value = group_by(members, lambda point: point.settings.get(setting))
            scores = {value: score for value in values if (score := _pool_scores(by_value.get(value, ()), metric))}
            offset = _CATEGORY_WIDTH * ((position + 0.5) / len(series) - 0.5)
            places = list(scores) if _is_numeric(values) else [values.index(value) + offset for value in scores]
            draw_estimates(panel, places, list(scores.values()), metric, plot.add_series(name))
        panel.set(xlabel=wrap_label(setting), ylabel=format_metric_name(metric))
        _scale_x_axis(panel, values)
    return plot.finish(format_file_name("by", setting), caption)


def _group_series(slices: Sequence[Sequence[_GridPoint]], series_columns: Sequence[str]) -> dict[str, list[_GridPoint]]:
    points = (point for group in slices for point in group)
    return group_by(points, lambda point: format_short_name(point.settings, series_columns))


def _scale_x_axis(panel: Axes, values: Sequence[Any]) -> None:
    """Label the categories along the x axis, or make it logarithmic for numbers with a wide range."""
    if not _is_numeric(values):
        rotation = 30 if len(values) > _MAX_UPRIGHT_LABELS else 0
        panel.set_xticks(range(len(values)), map(_format_tick, values), rotation=rotation)
        panel.set_xlim(-0.5, len(values) - 0.5)
    elif values[0] > 0 and values[-1] >= _MIN_LOG_RATIO * values[0]:
        set_log_axis(panel, values)


def _draw_heat_maps(points: Sequence[_GridPoint], columns: Sequence[str], swept: Sequence[str]) -> Iterator[Figure]:
    """Yield a figure for each method, prior and pair of swept settings of which at least one is numeric."""
    method_settings = [setting for setting in swept if not is_about_data(setting)]
    by_method = group_by(points, lambda point: (format_short_name(point.settings, ["method"]), point.labels.prior))
    number = 0
    for pair in combinations(method_settings, 2):
        across, down = pair
        for (method, prior), members in by_method.items():
            slices = [group for group in _find_slices(members, columns, pair) if len(group) >= _MIN_HEAT_MAP_POINTS]
            if not slices or not any(_is_numeric(_list_values(slices[0], setting)) for setting in pair):
                continue
            panels = _group_into_panels(slices, [column for column in columns if column not in pair])
            plot = Plot(keep_first(panels, MAX_PANELS), _HEAT_MAP_SIZE, across=min(len(panels), 2))
            for panel, panel_points in zip(plot.panels, panels.values(), strict=False):
                _draw_heat_map(panel, panel_points, across, down)
            subject = f"{quote(method)} with the prior {quote(prior)}" if prior else quote(method)
            caption = (
                f"The heat map shows the mean score of the method {subject}, "
                f"for each value of the settings {quote(across)} and {quote(down)}.{_describe_seeds(slices)}"
            )
            if len(slices) > len(panels):
                caption += " The scores are averaged over its other swept settings."
            caption += describe_omissions(len(plot.panels), len(panels), "data sets")
            number += 1
            yield plot.finish(f"map-{number}", f"{caption} Each panel has a colour scale of its own.")


def _draw_heat_map(panel: Axes, points: Sequence[_GridPoint], across: str, down: str) -> None:
    x_values = _list_values(points, across)
    y_values = _list_values(points, down)
    metric = choose_main_metric(points)
    by_values = group_by(points, lambda point: (point.settings.get(across), point.settings.get(down)))
    means = np.full((len(y_values), len(x_values)), np.nan)
    for row, column in np.ndindex(means.shape):
        if score := _pool_scores(by_values.get((x_values[column], y_values[row]), ()), metric):
            means[row, column] = score.mean
    mesh = panel.pcolormesh(means, cmap="cividis")
    lowest = np.nanmin(means)
    highest = max(np.nanmax(means), lowest + _MIN_COLOUR_RANGE)
    mesh.set_clim(lowest, highest)
    if means.size <= _MAX_LABELLED_POINTS:
        _label_means(panel, means, midpoint=(lowest + highest) / 2)
    for axis, values in ((panel.xaxis, x_values), (panel.yaxis, y_values)):
        step = 1 + len(values) // _MAX_HEAT_MAP_TICKS
        axis.set_ticks(np.arange(0, len(values), step) + 0.5, map(_format_tick, values[::step]), fontsize=7.5)
    panel.set(xlabel=wrap_label(across), ylabel=wrap_label(down))
    add_colour_bar(mesh, [panel], label=format_metric_name(metric))


def _label_means(panel: Axes, means: np.ndarray, midpoint: float) -> None:
    """Write each mean on its square, in black on the light colours above `midpoint` and in white on the others."""
    for (row, column), mean in np.ndenumerate(means):
        if np.isfinite(mean):
            colour = "black" if mean > midpoint else "white"
            panel.text(column + 0.5, row + 0.5, f"{mean:.2f}", ha="center", va="center", color=colour, fontsize=7)


def _format_tick(value: Any) -> str:
    if value is None:
        return "none"
    return wrap_label(f"{value:g}" if isinstance(value, float) else value, _TICK_LABEL_CHARACTERS)
