"""This module is the one renderer of graphs. It decides every position, colour and style, and paints nothing."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, UNDIRECTED, Edge, Graph
from causal_tasks.graphs.verdicts import Evidence, count_verdicts, find_verdict
from causal_tasks.plotting import badges, comparison
from causal_tasks.plotting.comparison import ComparedEdge, compare_edges
from causal_tasks.plotting.layout import Box, Layout, choose_layout, measure_text_width
from causal_tasks.plotting.shapes import WHITE, Circle, Curve, Group, Polygon, Rectangle, Scene, Shape, Text


class EdgeStyle(NamedTuple):
    """An `EdgeStyle` holds the colour, the width and the dashes of a line, as for a `Curve`."""

    colour: str
    width: float
    dashes: tuple[float, ...] = ()


# These are Okabe and Ito's colours. Each has its own dashes, so neither colour vision nor a colour printer is needed.
EDGE_STYLES = {
    comparison.RIGHT: EdgeStyle("#009E73", 2.4),
    comparison.UNDIRECTED: EdgeStyle("#0072B2", 1.8, (14, 3)),
    comparison.REVERSED: EdgeStyle("#E69F00", 2.4, (9, 3, 2, 3)),
    comparison.EXTRA: EdgeStyle("#CC79A7", 1.8, (6, 4)),
    comparison.MISSING: EdgeStyle("#8C8C8C", 1.6, (2, 4)),
    comparison.UNSCORED: EdgeStyle("#333333", 1.2),
}
_TAIL = "tail"
_ARROWHEAD = "arrowhead"
_CIRCLE = "circle"
# Each kind of edge has these marks at its source and at its target.
_END_MARKS = {
    DIRECTED: (_TAIL, _ARROWHEAD),
    UNDIRECTED: (_TAIL, _TAIL),
    BIDIRECTED: (_ARROWHEAD, _ARROWHEAD),
    PARTLY_DIRECTED: (_CIRCLE, _ARROWHEAD),
    OPEN: (_CIRCLE, _CIRCLE),
}
# All lengths are in pixels.
_ARROWHEAD_LENGTH = 11
_ARROWHEAD_HALF_WIDTH = 4.5
_CIRCLE_RADIUS = 4
# A line stops this far before the tip of its end mark, so that it does not show through.
_LINE_SETBACK = 8
_FEEDBACK_LOOP_BEND = 9
_WIDTH_AT_PROBABILITY_ZERO = 0.3
_WIDTH_PER_PROBABILITY = 3.2

_NODE_FILL = "#F4F6F8"
_NODE_OUTLINE = "#55606B"
_NODE_CORNER_RADIUS = 6

_MARGIN = 16
_HEADER_TOP = 6
_HEADER_ROW_HEIGHT = 26
_TITLE_SIZE = 14
_TITLE_CHARACTER_WIDTH = 8.2
_LEGEND_LINE_LENGTH = 30
_LEGEND_LABEL_GAP = 6
_LEGEND_ENTRY_GAP = 12
_EVIDENCE_LEGEND_TITLE = "The data:"
_WIDTH_LEGEND_TITLE = "Width shows probability:"
_WIDTH_LEGEND_PROBABILITIES = (0.25, 0.5, 1)
# XML cannot hold most of these characters, and fonts cannot show them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class _HeaderRow(NamedTuple):
    """A `_HeaderRow` holds a title or a legend, and the width that it needs with its margins."""

    group: Group
    width: float


def build_scene(
    graph: Graph,
    truth: Graph | None = None,
    *,
    probabilities: Mapping[Edge, float | None] | None = None,
    evidence: Evidence | None = None,
    title: str = "",
) -> Scene:
    """Turn a graph into shapes, under a header with its title and its legends.

    Args:
        graph: The graph to draw.
        truth: The true graph. It fixes the places of the nodes, gives each edge the colour and dashes of its status,
            and adds the edges that are missing.
        probabilities: The probabilities of edges. An edge that has one is the wider the more probable it is,
            and a legend says so.
        evidence: What the data said about each pair. An edge with a verdict gets a badge.
        title: A line of text to put at the top.
    """
    layout = choose_layout(graph, truth)
    compared = compare_edges(graph, truth)
    header: list[_HeaderRow] = []
    if title:
        header.append(_build_title(title, _locate_header_row(len(header))))
    if truth is not None and compared:
        header.append(_build_status_legend(compared, _locate_header_row(len(header))))
    if any(probability is not None for probability in (probabilities or {}).values()):
        header.append(_build_width_legend(_locate_header_row(len(header))))
    if verdict_counts := count_verdicts(graph.edges, evidence):
        header.append(_build_evidence_legend(verdict_counts, _locate_header_row(len(header))))
    width = max([layout.width, *(row.width for row in header)])
    header_height = len(header) * _HEADER_ROW_HEIGHT
    members = _build_graph(layout, compared, probabilities or {}, evidence)
    body = Group("graph", members, offset=((width - layout.width) / 2, header_height))
    return Scene(width, header_height + layout.height, [*(row.group for row in header), body])


def format_legend_label(name: str, count: int) -> str:
    """Return the words with which a legend names a kind of edge and counts it."""
    return f"{name} ({count})"


def _build_graph(
    layout: Layout,
    compared: Sequence[ComparedEdge],
    probabilities: Mapping[Edge, float | None],
    evidence: Evidence | None,
) -> list[Group]:
    """Return the edges, the nodes and the badges, from back to front."""
    pairs = {edge[:2] for edge, _ in compared}
    edges = []
    curves = []
    verdicts = []
    for edge, status in compared:
        extra_bend = _FEEDBACK_LOOP_BEND if (edge.target, edge.source) in pairs else 0
        route = layout.route_edge(edge.source, edge.target, extra_bend)
        group, curve = _build_edge(edge, status, probabilities.get(edge), route)
        edges.append(group)
        curves.append(curve)
        # A missing edge is not one of the graph's, so it gets no badge.
        verdicts.append("" if status == comparison.MISSING else find_verdict(edge, evidence))
    nodes = [_build_node(name, box) for name, box in layout.boxes.items()]
    edge_badges = [badges.build_badge(verdict, x, y) for (x, y), verdict in badges.place_badges(curves, verdicts)]
    # The missing edges are listed last, and belong at the back.
    return [*reversed(edges), *nodes, *edge_badges]


def _build_edge(edge: Edge, status: str, probability: float | None, route: np.ndarray) -> tuple[Group, np.ndarray]:
    """Return an edge's shapes, and the points of its curve between the end marks."""
    colour, width, dashes = EDGE_STYLES[status]
    description = status
    if probability is not None:
        width = _compute_width(probability)
        description = f"{status}, probability {probability:.2f}"
    points = route.copy()
    marks = []
    for end, mark in zip((0, 2), _END_MARKS[edge.mark], strict=True):
        if mark != _TAIL:
            backwards = _find_direction(route[end], route[1])
            marks.append(_build_end_mark(mark, route[end], backwards, colour))
            points[end] += _LINE_SETBACK * backwards
    tooltip = _remove_unprintable(f"{edge.source} {edge.mark} {edge.target}: {description}")
    return Group(status, [Curve(points, colour, width, dashes), *marks], tooltip), points


def _compute_width(probability: float) -> float:
    return _WIDTH_AT_PROBABILITY_ZERO + _WIDTH_PER_PROBABILITY * min(probability, 1)


def _find_direction(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the unit vector from one point to another, or zeros if they coincide."""
    step = end - start
    return step / (math.hypot(*step) or 1)


def _build_end_mark(mark: str, tip: np.ndarray, backwards: np.ndarray, colour: str) -> Shape:
    """Return an arrowhead or a circle that ends at `tip`. The unit vector `backwards` points along its edge."""
    if mark == _CIRCLE:
        x, y = tip + _CIRCLE_RADIUS * backwards
        return Circle(x, y, _CIRCLE_RADIUS, fill=WHITE, outline=colour)
    base = tip + _ARROWHEAD_LENGTH * backwards
    sideways = _ARROWHEAD_HALF_WIDTH * np.array([backwards[1], -backwards[0]])
    return Polygon(np.array([tip, base + sideways, base - sideways]), colour)


def _build_node(name: str, box: Box) -> Group:
    rectangle = Rectangle(
        left=box.x - box.half_width,
        top=box.y - box.half_height,
        width=2 * box.half_width,
        height=2 * box.half_height,
        corner_radius=_NODE_CORNER_RADIUS,
        fill=_NODE_FILL,
        outline=_NODE_OUTLINE,
    )
    text = Text(box.x, box.y, tuple(map(_remove_unprintable, box.lines)), is_centred=True)
    return Group("node", [rectangle, text], tooltip=_remove_unprintable(name))


def _locate_header_row(row: int) -> float:
    """Return the y of the middle of a row of the header, counting from 0."""
    return _HEADER_TOP + (row + 0.5) * _HEADER_ROW_HEIGHT


def _build_title(title: str, y: float) -> _HeaderRow:
    text = Text(_MARGIN, y, (_remove_unprintable(title),), size=_TITLE_SIZE, is_bold=True)
    return _HeaderRow(Group("title", [text]), 2 * _MARGIN + _TITLE_CHARACTER_WIDTH * len(title))


def _build_status_legend(compared: Sequence[ComparedEdge], y: float) -> _HeaderRow:
    """Return a row with a sample line and a count for each status that occurs."""
    counts = Counter(status for _, status in compared)
    styles = {
        format_legend_label(status, counts[status]): style for status, style in EDGE_STYLES.items() if counts[status]
    }
    return _build_line_legend("", styles, y)


def _build_width_legend(y: float) -> _HeaderRow:
    """Return a row with sample lines of the widths that a few probabilities give."""
    colour = EDGE_STYLES[comparison.UNSCORED].colour
    styles = {f"{value:g}": EdgeStyle(colour, _compute_width(value)) for value in _WIDTH_LEGEND_PROBABILITIES}
    return _build_line_legend(_WIDTH_LEGEND_TITLE, styles, y)


def _build_line_legend(title: str, styles: Mapping[str, EdgeStyle], y: float) -> _HeaderRow:
    """Return a row with any title, and then a sample line before each label."""
    shapes: list[Shape] = []
    x: float = _MARGIN
    if title:
        shapes.append(Text(x, y, (title,)))
        x += measure_text_width(title) + _LEGEND_LABEL_GAP
    for label, style in styles.items():
        points = np.array([(x, y), (x + _LEGEND_LINE_LENGTH / 2, y), (x + _LEGEND_LINE_LENGTH, y)])
        x += _LEGEND_LINE_LENGTH + _LEGEND_LABEL_GAP
        shapes += [Curve(points, *style), Text(x, y, (label,))]
        x += measure_text_width(label) + _LEGEND_ENTRY_GAP
    return _HeaderRow(Group("legend", shapes), x)


def _build_evidence_legend(counts: Mapping[str, int], y: float) -> _HeaderRow:
    """Return a row with a badge and a count for each verdict."""
    members: list[Shape | Group] = [Text(_MARGIN, y, (_EVIDENCE_LEGEND_TITLE,))]
    x = _MARGIN + measure_text_width(_EVIDENCE_LEGEND_TITLE) + _LEGEND_LABEL_GAP
    for verdict, count in counts.items():
        members.append(badges.build_badge(verdict, x + badges.RADIUS, y))
        x += 2 * badges.RADIUS + _LEGEND_LABEL_GAP
        label = format_legend_label(verdict, count)
        members.append(Text(x, y, (label,)))
        x += measure_text_width(label) + _LEGEND_ENTRY_GAP
    return _HeaderRow(Group("legend", members), x)


def _remove_unprintable(text: str) -> str:
    return _UNPRINTABLE.sub(" ", text)
