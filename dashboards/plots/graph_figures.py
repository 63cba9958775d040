"""This module draws a report's graphs: as nodes and arrows while those can be followed, and as matrices beyond that."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection

from causal_tasks.graphs.graph import SYMMETRIC_MARKS, Edge, Graph, Pair
from causal_tasks.graphs.verdicts import CONTRADICTED, SUPPORTED, UNDECIDED, UNTESTED, Evidence, find_verdict
from causal_tasks.plotting import comparison
from causal_tasks.plotting.figure import paint_figure
from causal_tasks.plotting.scene import EDGE_STYLES, build_scene, format_legend_label
from dashboards.blocks import Figure, make_printable
from dashboards.plots.figures import Plot, add_colour_bar, count_panel_columns, export_figure

MAX_FIGURE_NODES = 150
_MAX_NODES_WITH_ARROWS = 25
_MAX_ARROWS = 40
_MAX_NODES_IN_SMALL_PANELS = 15
_MAX_SMALL_PANELS = 9
_MAX_NAME_LENGTH = 90
_NAME_POINTS = 8
# At this scale the names of nodes are a little smaller than the text of other figures.
_PIXELS_PER_INCH = 116
# These lengths of a matrix are in inches.
_CELL_SIDE = 0.135
_MIN_SIDE = 3
_MIN_SMALL_SIDE = 2
_NAME_CHARACTER_WIDTH = 0.066
# The names of nodes keep their size in a window of 800 pixels if a figure is no wider than this.
_MAX_WIDTH = 7.9
_AXIS_LABEL_ROOM = 0.5
_COLOUR_BAR_ROOM = 0.9
_TITLE_ROOM = 0.45
_TITLE_CHARACTERS_PER_INCH = 11
_CELLS_BETWEEN_DARK_LINES = 5

_MARKER_DEFAULTS: dict[str, Any] = {"linestyle": "none", "markersize": 5.5}
_STATUS_MARKERS: dict[str, dict[str, Any]] = {
    comparison.RIGHT: {"marker": "o"},
    comparison.UNDIRECTED: {"marker": "D"},
    comparison.REVERSED: {"marker": "^"},
    comparison.EXTRA: {"marker": "X"},
    comparison.MISSING: {"marker": "s", "markerfacecolor": "none"},
    comparison.UNSCORED: {"marker": "."},
}
_EVIDENCE_MARKERS: dict[str, dict[str, Any]] = {
    SUPPORTED: {"marker": "o", "color": "#8C8C8C"},
    CONTRADICTED: {"marker": "X", "color": "black", "markersize": 7},
    UNDECIDED: {"marker": "o", "color": "#222222", "markerfacecolor": "white"},
    UNTESTED: {"marker": "_", "color": "#222222"},
    "": {"marker": ".", "color": "#222222"},
}
_TRUE_EDGE_MARKER: dict[str, Any] = {
    "color": "black",
    "marker": "o",
    "markerfacecolor": "white",
    "linestyle": "none",
    "markersize": 3.2,
}
_HOW_TO_READ = "A mark is an edge from its row to its column."


def draw_graph_figure(
    graph: Graph,
    truth: Graph | None,
    name: str,
    caption: str,
    probabilities: Mapping[Edge, float] | None = None,
    evidence: Evidence | None = None,
) -> Figure:
    """Draw a graph as nodes and arrows, or as a matrix if it is too large for that.

    Args:
        graph: The graph to draw.
        truth: The true graph, against which the edges are coloured.
        name: The name of the figure's files.
        caption: The figure's caption.
        probabilities: The probabilities of edges, which set the widths of arrows if there is no truth.
        evidence: What the data said about each pair. A matrix shows it only if there is no truth.
    """
    if not is_drawn_as_matrix(graph, truth):
        scene = build_scene(graph, truth, probabilities=probabilities if truth is None else None, evidence=evidence)
        return export_figure(paint_figure(scene, _PIXELS_PER_INCH), name, caption)
    if evidence and truth is None:
        return draw_evidence_matrix(graph, evidence, order_nodes(graph), name, caption)
    return _draw_status_matrix(graph, truth, name, caption)


def is_drawn_as_matrix(graph: Graph, truth: Graph | None) -> bool:
    """Return whether arrows would be too many to follow."""
    return len(graph.nodes) > _MAX_NODES_WITH_ARROWS or len((truth or graph).edges) > _MAX_ARROWS


def draw_evidence_matrix(graph: Graph, evidence: Evidence, order: Sequence[str], name: str, caption: str) -> Figure:
    """Draw the graph as a matrix whose marks show what the data said about each edge."""
    plot = _create_matrix_plot([""], order)
    for verdict, marker in _EVIDENCE_MARKERS.items():
        edges = [edge for edge in graph.edges if find_verdict(edge, evidence) == verdict]
        if edges:
            series = format_legend_label(verdict or "no verdict", len(edges))
            style = plot.add_series(series, **(_MARKER_DEFAULTS | marker))
            _mark_cells(plot.panels[0], _list_cells(edges), order, style)
    return plot.finish(name, f"{caption} {_HOW_TO_READ}")


def draw_frequency_matrices(
    shares: Mapping[str, Mapping[Pair, float]], order: Sequence[str], truth: Graph | None, name: str, caption: str
) -> Figure:
    """Draw how often each edge was found, as shaded matrices with causes in rows and effects in columns.

    Args:
        shares: For the title of each panel, the share of the trials that found each (cause, effect).
        order: The nodes, in the order of the rows and columns.
        truth: The true graph, whose arrows are marked with dots.
        name: The name of the figure's files.
        caption: The figure's caption.
    """
    plot = _create_matrix_plot(list(shares), order)
    positions = {node: position for position, node in enumerate(order)}
    cell_corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
    colour_map = colormaps["Blues"]
    for panel, pair_shares in zip(plot.panels, shares.values(), strict=True):
        cells = [np.array([positions[effect], positions[cause]]) + cell_corners for cause, effect in pair_shares]
        colours = colour_map(np.array(list(pair_shares.values()), dtype=float))
        panel.add_collection(PolyCollection(cells, facecolors=colours))
        if truth and truth.arrows:
            style = plot.add_series("a true edge", **_TRUE_EDGE_MARKER)
            _mark_cells(panel, truth.arrows, order, style | {"markeredgewidth": 0.7})
    add_colour_bar(ScalarMappable(cmap=colour_map), plot.panels, shrink=0.5, aspect=18, label="share")
    return plot.finish(name, caption)


def count_panels_per_figure(nodes: int) -> int:
    """Return how many matrices of that many nodes fit in one figure."""
    return _MAX_SMALL_PANELS if nodes <= _MAX_NODES_IN_SMALL_PANELS else 1


def order_nodes(graph: Graph) -> list[str]:
    """Return the nodes with causes first, unless there is a cycle. That puts a DAG's edges above the diagonal."""
    return list(graph.nodes) if graph.has_cycle else graph.causal_order()


def _draw_status_matrix(graph: Graph, truth: Graph | None, name: str, caption: str) -> Figure:
    """Draw the graph as a matrix whose marks show how each edge compares with any truth."""
    order = order_nodes(truth or graph)
    plot = _create_matrix_plot([""], order)
    compared = comparison.compare_edges(graph, truth)
    for status, marker in _STATUS_MARKERS.items():
        edges = [edge for edge, edge_status in compared if edge_status == status]
        if not edges:
            continue
        style = _MARKER_DEFAULTS | marker | {"color": EDGE_STYLES[status].colour}
        if truth is None:
            style["marker"] = "o"
        else:
            style = plot.add_series(format_legend_label(status, len(edges)), **style)
        _mark_cells(plot.panels[0], _list_cells(edges), order, style)
    return plot.finish(name, f"{caption} {_HOW_TO_READ}")


def _list_cells(edges: Sequence[Edge]) -> list[Pair]:
    """Return the (row, column) of each edge. An edge without a direction has a cell on both sides of the diagonal."""
    cells = [(source, target) for source, target, _ in edges]
    return cells + [(target, source) for source, target, mark in edges if mark in SYMMETRIC_MARKS]


def _mark_cells(panel: Axes, cells: Sequence[Pair], order: Sequence[str], style: Mapping[str, Any]) -> None:
    positions = {node: position for position, node in enumerate(order)}
    panel.plot([positions[column] for _, column in cells], [positions[row] for row, _ in cells], **style)


def _shorten_name(name: str) -> str:
    """Cut the middle out of a long name, since long names mostly differ at their ends."""
    if len(name) <= _MAX_NAME_LENGTH:
        return name
    kept = _MAX_NAME_LENGTH // 2
    return f"{name[:kept]}…{name[-kept:]}"


def _create_matrix_plot(titles: Sequence[str], order: Sequence[str]) -> Plot:
    """Return an empty matrix for each title. Only the leftmost and the lowest panels name the nodes."""
    names = [make_printable(_shorten_name(name)) for name in order]
    names_room = _NAME_CHARACTER_WIDTH * max(map(len, names)) + _AXIS_LABEL_ROOM
    side = max(_CELL_SIDE * len(order), _MIN_SMALL_SIDE if len(titles) > 1 else _MIN_SIDE)
    fitting_columns = int((_MAX_WIDTH - names_room - _COLOUR_BAR_ROOM) / side)
    columns = max(min(count_panel_columns(len(titles)), fitting_columns), 1)
    rows = math.ceil(len(titles) / columns)
    panel_size = (side + (names_room + _COLOUR_BAR_ROOM) / columns, side + _TITLE_ROOM + names_room / rows)
    plot = Plot(titles, panel_size, across=columns, title_width=int(_TITLE_CHARACTERS_PER_INCH * side))
    borders = np.arange(len(order) + 1) - 0.5
    for position, panel in enumerate(plot.panels):
        panel.set(xlim=(borders[0], borders[-1]), ylim=(borders[-1], borders[0]), xticks=[], yticks=[])
        if position + columns >= len(titles):
            panel.set_xticks(range(len(order)), names, rotation=90, fontsize=_NAME_POINTS)
            panel.set_xlabel("effect")
        if position % columns == 0:
            panel.set_yticks(range(len(order)), names, fontsize=_NAME_POINTS)
            panel.set_ylabel("cause")
        dark_borders = borders[::_CELLS_BETWEEN_DARK_LINES]
        for draw_lines in (panel.hlines, panel.vlines):
            draw_lines(borders, borders[0], borders[-1], color="#DDDDDD", linewidth=0.4, zorder=0)
            draw_lines(dark_borders, borders[0], borders[-1], color="#BBBBBB", linewidth=0.5, zorder=0)
    return plot
