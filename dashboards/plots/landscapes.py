"""This module draws a search's score over one threshold as a curve, and over two as a map."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from dashboards.blocks import Figure
from dashboards.plots.figures import Plot, add_colour_bar, count_fitting_panels, set_log_axis
from dashboards.statistics.metric_names import format_metric_name
from dashboards.statistics.sweep_view import group_by
from dashboards.statistics.tuning.landscape import Landscape

_CURVE_SIZE = (3.3, 2.7)
_MAP_SIZE = (4.8, 3.6)
# A threshold with more values than this is cut into ranges wherever other parameters vary too.
_MAX_EXACT_VALUES = 12
_CURVE_RANGE_COUNT = 8
_MAP_RANGE_COUNT = 5
_BLUE = "#0072B2"
_POINT: dict[str, Any] = {"linestyle": "none", "marker": "o", "markeredgecolor": "black", "markeredgewidth": 0.6}
_MARK: dict[str, Any] = {"linestyle": "none", "markerfacecolor": "none", "markeredgewidth": 1.5, "zorder": 4}
_STYLES: dict[str, dict[str, Any]] = {
    "within noise of the best": {**_POINT, "color": "black"},
    "worse than the best": {**_POINT, "color": "white"},
    "defaults": {**_MARK, "color": "#D55E00", "marker": "s", "markersize": 10},
    "chosen": {**_MARK, "color": "#C51B7D", "marker": "D", "markersize": 11},
}
_PRUNED = "pruned, with no comparable score"
_PRUNED_STYLE: dict[str, Any] = {"color": "#888888", "marker": "x", "linestyle": "none"}
# Pruned settings are marked at this share of a curve's height, below all its scores.
_PRUNED_HEIGHT = 0.03
_CURVE_MARGIN = 0.12


@dataclass(frozen=True)
class _Axis:
    """An `_Axis` is one threshold of a landscape."""

    landscape: Landscape
    name: str

    @property
    def is_log(self) -> bool:
        return self.landscape.scales[self.name] == "log"

    def read(self, settings: Mapping[str, Any]) -> float | None:
        """Return the threshold's value in a setting, or None if that has no place on the axis, as null has not."""
        value = settings.get(self.name)
        if value is None or type(value) not in (int, float) or (self.is_log and value <= 0):
            return None
        return float(value)

    @property
    def values(self) -> dict[int, float]:
        """These are the values that lie on the axis, by their rows."""
        values = enumerate(map(self.read, self.landscape.settings))
        return {row: value for row, value in values if value is not None}

    def find_edges(self, range_count: int | None) -> np.ndarray:
        """Return the edges of equal ranges, or of a cell for each value if those are few or there is no count."""
        values = np.unique(list(self.values.values()))
        places = np.log(values) if self.is_log else values
        if range_count and len(places) > _MAX_EXACT_VALUES:
            # The margin keeps the outermost values inside their ranges.
            margin = np.ptp(places) / 50
            edges = np.linspace(places[0] - margin, places[-1] + margin, range_count + 1)
        else:
            middles = [(low + high) / 2 for low, high in pairwise(places)]
            edges = np.array([2 * places[0] - middles[0], *middles, 2 * places[-1] - middles[-1]])
        return np.exp(edges) if self.is_log else edges

    def label(self, panel: Axes, which: str) -> None:
        """Give the panel's `x` or `y` axis the threshold's name and scale."""
        panel.set(**{f"{which}label": self.name})
        if self.is_log:
            set_log_axis(panel, list(self.values.values()), which)


def list_thresholds(landscape: Landscape) -> list[str]:
    """Return the numeric parameters that have several values among the complete settings, most important first."""
    return [name for name in landscape.scales if len(set(_Axis(landscape, name).values.values())) > 1]


def draw_curves(subjects: Sequence[tuple[Landscape, str]], caption: str) -> Figure:
    """Draw a panel for each pair of a landscape and one of its thresholds."""
    plot = Plot([landscape.study for landscape, _ in subjects], _CURVE_SIZE)
    for panel, (landscape, name) in zip(plot.panels, subjects, strict=True):
        _draw_curve(plot, panel, _Axis(landscape, name))
    return plot.finish("tuning-curves", caption)


def draw_maps(landscapes: Sequence[Landscape], caption: str) -> Figure:
    """Draw a panel for each landscape, over its two most important thresholds."""
    across = min(len(landscapes), count_fitting_panels(_MAP_SIZE[0]))
    plot = Plot([landscape.study for landscape in landscapes], _MAP_SIZE, across)
    for panel, landscape in zip(plot.panels, landscapes, strict=True):
        first, second, *_ = list_thresholds(landscape)
        _draw_map(plot, panel, _Axis(landscape, first), _Axis(landscape, second))
    return plot.finish("tuning-maps", caption)


def _draw_curve(plot: Plot, panel: Axes, axis: _Axis) -> None:
    landscape = axis.landscape
    values = axis.values
    is_only_parameter = len(landscape.settings[0]) == 1
    edges = axis.find_edges(None if is_only_parameter else _CURVE_RANGE_COUNT)
    ranges = group_by(sorted(values, key=values.__getitem__), lambda row: np.searchsorted(edges, values[row]))
    rows = [landscape.find_best(members) for members in ranges.values()]
    places = [values[row] for row in rows]
    means = landscape.means[rows]
    half_widths = landscape.margins[rows]
    panel.fill_between(places, means - half_widths, means + half_widths, color=_BLUE, alpha=0.15, linewidth=0)
    panel.plot(places, means, **plot.add_series("the best setting near each value", color=_BLUE))
    plateau_edge = landscape.means[landscape.best_row] - landscape.sign * landscape.noise
    panel.axhline(plateau_edge, **plot.add_series("the edge of the plateau", color="#555555", linestyle=":"))
    _mark_settings(plot, panel, landscape, {row: (value, landscape.means[row]) for row, value in values.items()})
    if pruned := [value for value in map(axis.read, landscape.pruned) if value is not None]:
        style = plot.add_series(_PRUNED, **_PRUNED_STYLE)
        panel.plot(pruned, [_PRUNED_HEIGHT] * len(pruned), transform=panel.get_xaxis_transform(), **style)
    panel.margins(y=_CURVE_MARGIN)
    panel.set_ylabel(f"mean {format_metric_name(landscape.objective)}")
    axis.label(panel, "x")


def _draw_map(plot: Plot, panel: Axes, across: _Axis, up: _Axis) -> None:
    landscape = across.landscape
    heights = up.values
    points = {row: (value, heights[row]) for row, value in across.values.items() if row in heights}
    x_edges = across.find_edges(_MAP_RANGE_COUNT)
    y_edges = up.find_edges(_MAP_RANGE_COUNT)

    def find_cell(row: int) -> tuple[int, int]:
        x, y = points[row]
        return int(np.searchsorted(y_edges, y)) - 1, int(np.searchsorted(x_edges, x)) - 1

    cells = np.full((len(y_edges) - 1, len(x_edges) - 1), np.nan)
    for cell, rows in group_by(points, find_cell).items():
        cells[cell] = landscape.means[landscape.find_best(rows)]
    mesh = panel.pcolormesh(x_edges, y_edges, cells, cmap="viridis" if landscape.sign > 0 else "viridis_r")
    add_colour_bar(mesh, [panel], label=f"mean {format_metric_name(landscape.objective)}")
    _mark_settings(plot, panel, landscape, points)
    pruned = [(across.read(settings), up.read(settings)) for settings in landscape.pruned]
    if pruned := [point for point in pruned if None not in point]:
        panel.plot(*zip(*pruned, strict=True), clip_on=False, **plot.add_series(_PRUNED, **_PRUNED_STYLE))
    across.label(panel, "x")
    up.label(panel, "y")


def _mark_settings(plot: Plot, panel: Axes, landscape: Landscape, points: Mapping[int, tuple[float, float]]) -> None:
    """Draw a dot for each setting, which is filled on the plateau, and frame the defaults and the chosen setting."""
    plateau = landscape.plateau_rows
    others = [row for row in points if row not in plateau]
    series_rows: list[Sequence[int | None]] = [plateau, others, [landscape.default_row], [landscape.winner_row]]
    for (series, style), rows in zip(_STYLES.items(), series_rows, strict=True):
        if shown := [point for row, point in points.items() if row in rows]:
            panel.plot(*zip(*shown, strict=True), clip_on=False, **plot.add_series(series, **style))
