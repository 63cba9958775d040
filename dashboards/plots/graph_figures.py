"""Graphs as vector figures: nodes and arrows while those can be followed, and a matrix beyond that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, figure
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from causal_tasks.graphs.graph import SYMMETRIC_MARKS, Edge, Graph, Pair
from causal_tasks.graphs.verdicts import (
    CONTRADICTED,
    SUPPORTED,
    UNDECIDED,
    UNTESTED,
    Evidence,
    count_verdicts,
    find_verdict,
)
from causal_tasks.plotting.badge_patches import draw_badges, draw_legend
from causal_tasks.plotting.badges import measure_legend, place_badges
from causal_tasks.plotting.layout import FONT_SIZE, Layout
from causal_tasks.plotting.svg import (
    STYLES,
    drawn_edges,
    judge_edges,
    layout_for,
    line_width,
    list_verdicts,
)
from dashboards.blocks import Figure, printable
from dashboards.plots.figures import Plot, colour_bar, panels_across, saved

MOST_NODES = 150
_MOST_AS_ARROWS, _MOST_ARROWS, _MOST_IN_SMALL_PANELS = 25, 40, 15
_LONGEST_NAME = 90
# Points to each of the layout's units.
_SCALE = 0.62
_MARKERS = {"right": "o", "undirected": "D", "reversed": "^", "extra": "X", "missing": "s", "unscored": "."}
_EVIDENCE_MARKERS: dict[str, dict[str, Any]] = {
    SUPPORTED: {"marker": "o", "color": "#8C8C8C"},
    CONTRADICTED: {"marker": "X", "color": "black", "markersize": 7},
    UNDECIDED: {"marker": "o", "color": "#222222", "markerfacecolor": "white"},
    UNTESTED: {"marker": "_", "color": "#222222"},
    "": {"marker": ".", "color": "#222222"},
}
_HOW_TO_READ = "A mark is an edge from its row to its column."


def graph_figure(
    graph: Graph,
    truth: Graph | None,
    name: str,
    caption: str,
    chances: Mapping[Edge, float] | None = None,
    evidence: Evidence | None = None,
) -> Figure:
    """Without a truth, `chances` give the edges' widths. A matrix shows the truth, or else the `evidence`."""
    chances = None if truth else chances
    judged = judge_edges(graph, truth)
    counts = Counter(verdict for _, verdict in judged) if truth else Counter()
    legend = {verdict: f"{verdict} ({counts[verdict]})" for verdict in STYLES if counts[verdict]}
    if not is_drawn_as_matrix(graph, truth):
        return saved(_arrows(layout_for(graph, truth), judged, legend, chances or {}, evidence), name, caption)
    if evidence and truth is None:
        return evidence_matrix(graph, evidence, node_order(graph), name, caption)
    order = node_order(truth or graph)
    plot, at = _matrix_plot([""], order), {node: position for position, node in enumerate(order)}
    for verdict in (verdict for verdict in STYLES if any(found == verdict for _, found in judged)):
        edges = [edge for edge, found in judged if found == verdict]
        pairs = [edge[:2] for edge in edges] + [(b, a) for a, b, mark in edges if mark in SYMMETRIC_MARKS]
        look = {"color": STYLES[verdict][0], "marker": _MARKERS[verdict], "linestyle": "none", "markersize": 5.5}
        look |= {"markerfacecolor": "none"} if verdict == "missing" else {}
        style = plot.style(legend[verdict], **look) if legend else look | {"marker": "o"}
        plot.panels[0].plot([at[b] for _, b in pairs], [at[a] for a, _ in pairs], **style)
    return plot.finished(name, f"{caption} {_HOW_TO_READ}")


def is_drawn_as_matrix(graph: Graph, truth: Graph | None) -> bool:
    """Return whether arrows would be too many to follow."""
    return len(graph.nodes) > _MOST_AS_ARROWS or len((truth or graph).edges) > _MOST_ARROWS


def evidence_matrix(graph: Graph, evidence: Evidence, order: Sequence[str], name: str, caption: str) -> Figure:
    """Draw the graph as a matrix whose marks show what the data said about each edge."""
    plot = _matrix_plot([""], order)
    at = {node: position for position, node in enumerate(order)}
    for verdict, marker in _EVIDENCE_MARKERS.items():
        edges = [edge for edge in graph.edges if find_verdict(edge, evidence) == verdict]
        if edges:
            pairs = [edge[:2] for edge in edges] + [(b, a) for a, b, mark in edges if mark in SYMMETRIC_MARKS]
            look: dict[str, Any] = {"linestyle": "none", "markersize": 5.5} | marker
            style = plot.style(f"{verdict or 'no verdict'} ({len(edges)})", **look)
            plot.panels[0].plot([at[b] for _, b in pairs], [at[a] for a, _ in pairs], **style)
    return plot.finished(name, f"{caption} {_HOW_TO_READ}")


def frequency_figure(
    shares: Mapping[str, Mapping[Pair, float]], order: Sequence[str], truth: Graph | None, name: str, caption: str
) -> Figure:
    """A panel for each of `shares`."""
    plot, at = _matrix_plot(list(shares), order), {node: position for position, node in enumerate(order)}
    corners, colours = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2, colormaps["Blues"]
    for panel, found in zip(plot.panels, shares.values(), strict=True):
        squares = [np.array([at[b], at[a]]) + corners for a, b in found]
        panel.add_collection(PolyCollection(squares, facecolors=colours(np.array(list(found.values()), dtype=float))))
        if truth and truth.arrows:
            look = {"color": "black", "marker": "o", "markerfacecolor": "white", "linestyle": "none", "markersize": 3.2}
            places = [at[b] for _, b in truth.arrows], [at[a] for a, _ in truth.arrows]
            panel.plot(*places, markeredgewidth=0.7, **plot.style("a true edge", **look))
    colour_bar(ScalarMappable(cmap=colours), plot.panels, shrink=0.5, aspect=18, label="share")
    return plot.finished(name, caption)


def panels_per_figure(nodes: int) -> int:
    return 9 if nodes <= _MOST_IN_SMALL_PANELS else 1


def node_order(graph: Graph) -> list[str]:
    """Causes first where that can be, which puts a DAG's edges above the diagonal."""
    return list(graph.nodes) if graph.has_cycle else graph.causal_order()


def _within_reason(name: str) -> str:
    """Long names mostly differ at their ends."""
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME // 2]}…{name[-_LONGEST_NAME // 2 :]}"


def _matrix_plot(titles: Sequence[str], order: Sequence[str]) -> Plot:
    names, is_small = [printable(_within_reason(name)) for name in order], len(titles) > 1
    margin, across = 0.06 * max(map(len, names)) + 0.5, panels_across(len(titles))
    side = max(0.125 * len(order), 2.3 if is_small else 3)
    down = -(-len(titles) // across)
    plot = Plot(titles, (side + (margin + 0.9) / across, side + 0.45 + margin / down), title_width=int(11 * side))
    for position, panel in enumerate(plot.panels):
        is_left, is_lowest = position % across == 0, position + across >= len(titles)
        panel.set(xlim=(-0.5, len(order) - 0.5), ylim=(len(order) - 0.5, -0.5))
        panel.set_xticks(range(len(order)) if is_lowest else [], names * is_lowest, rotation=90, fontsize=7)
        panel.set_yticks(range(len(order)) if is_left else [], names * is_left, fontsize=7)
        panel.set(xlabel="effect" * is_lowest, ylabel="cause" * is_left)
        lines = np.arange(len(order) + 1) - 0.5
        for draw in (panel.hlines, panel.vlines):
            draw(lines, lines[0], lines[-1], color="#DDDDDD", linewidth=0.4, zorder=0)
            draw(lines[::5], lines[0], lines[-1], color="#BBBBBB", linewidth=0.5, zorder=0)
    return plot


def _arrows(
    layout: Layout,
    judged: Sequence[tuple[Edge, str]],
    legend: Mapping[str, str],
    chances: Mapping[Edge, float],
    evidence: Evidence | None,
) -> figure.Figure:
    said = count_verdicts((edge for edge, verdict in judged if verdict != "missing"), evidence)
    legend_width, legend_height = measure_legend(said)
    width = max(layout.width, 125 * len(legend), legend_width)
    height = layout.height + legend_height
    if legend:
        height += 34
    drawn = figure.Figure((width * _SCALE / 72, height * _SCALE / 72))
    left = (layout.width - width) / 2
    panel: Axes = drawn.add_axes((0, 0, 1, 1), xlim=(left, left + width), ylim=(height, 0))
    panel.set_axis_off()
    shapes = list(drawn_edges(layout, [edge for edge, _ in judged]))
    for (edge, verdict), shape in list(zip(judged, shapes, strict=True))[::-1]:
        colour, curve = STYLES[verdict][0], Path(shape.curve, [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        weight = {} if (chance := chances.get(edge)) is None else {"linewidth": line_width(chance) * _SCALE}
        panel.add_artist(PathPatch(curve, fill=False, **_stroke(verdict) | weight))
        for corners in shape.arrowheads:
            panel.add_artist(Polygon(corners, color=colour, linewidth=0))
        for x, y in shape.circles:
            panel.add_artist(Circle((x, y), 4, facecolor="white", edgecolor=colour))
    for box in layout.boxes.values():
        corner, size = (box.x - box.half_width, box.y - box.half_height), (2 * box.half_width, 2 * box.half_height)
        look: dict[str, Any] = {"facecolor": "#F4F6F8", "edgecolor": "#55606B", "linewidth": 0.7}
        panel.add_artist(FancyBboxPatch(corner, *size, boxstyle="round,pad=0,rounding_size=6", **look))
        text = "\n".join(map(printable, box.lines))
        panel.text(box.x, box.y, text, ha="center", va="center", fontsize=FONT_SIZE * _SCALE * 0.95)
    if said:
        draw_badges(panel, place_badges([shape.curve for shape in shapes], list_verdicts(judged, evidence)), _SCALE)
        draw_legend(panel, said, (layout.width - legend_width) / 2, layout.height + legend_height / 2, _SCALE)
    if legend:
        handles = [Line2D([], [], **_stroke(verdict)) for verdict in legend]
        options = {"ncols": len(legend), "frameon": False, "fontsize": 7.5, "handlelength": 3, "columnspacing": 1}
        drawn.legend(handles, legend.values(), loc="lower center", **options)
    return drawn


def _stroke(verdict: str) -> dict[str, Any]:
    colour, width, dashes = STYLES[verdict]
    pattern = (0, [float(length) / width for length in dashes.split()]) if dashes else "-"
    return {"color": colour, "linewidth": width * _SCALE, "linestyle": pattern}
