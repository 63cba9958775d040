"""An SVG picture of a graph, alone or against the truth."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from html import escape
from typing import NamedTuple

import numpy as np

from causal_tasks.graphs.algorithms.equivalence import some_dag
from causal_tasks.graphs.graph import BIDIRECTED, DIRECTED, OPEN, PARTLY_DIRECTED, SYMMETRIC_MARKS, Edge, Graph, Pair
from causal_tasks.graphs.verdicts import MEANINGS, Evidence, count_verdicts, find_verdict
from causal_tasks.plotting import badges
from causal_tasks.plotting.layout import FONT_SIZE, LINE_HEIGHT, Layout

# Okabe and Ito's colours, each with its own dashes, so that neither colour vision nor a colour printer is needed.
STYLES = {
    "right": ("#009E73", 2.4, ""),
    "undirected": ("#0072B2", 1.8, "14 3"),
    "reversed": ("#E69F00", 2.4, "9 3 2 3"),
    "extra": ("#CC79A7", 1.8, "6 4"),
    "missing": ("#8C8C8C", 1.6, "2 4"),
    "unscored": ("#333333", 1.2, ""),
}
_HEADER_HEIGHT = 62
_LEGEND_STEP = 135
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def judge_edges(predicted: Graph, truth: Graph | None) -> list[tuple[Edge, str]]:
    """Each predicted edge with its verdict, then the true edges that are `missing`.

    `undirected` joins the right pair without the true direction. `unscored` is an edge that the truth says nothing of.
    """
    if truth is None:
        return [(edge, "unscored") for edge in predicted.edges]
    true_edges, true_pairs = set(truth.edges), {frozenset(edge[:2]) for edge in truth.edges}
    forbidden = set(truth.forbidden or ())
    claimed = {edge[:2] for edge in predicted.edges}

    def verdict(edge: Edge) -> str:
        a, b, mark = edge
        is_symmetric = mark in SYMMETRIC_MARKS
        if edge in true_edges or (mark == PARTLY_DIRECTED and (a, b, DIRECTED) in true_edges):
            return "right"
        if frozenset((a, b)) in true_pairs:
            if is_symmetric or (b, a, DIRECTED) not in true_edges:
                return "undirected"
            return "extra" if (b, a) in claimed else "reversed"
        is_false = not truth.is_partial or (a, b) in forbidden or (is_symmetric and (b, a) in forbidden)
        return "extra" if is_false else "unscored"

    judged = [(edge, verdict(edge)) for edge in predicted.edges]
    covered = claimed | {(b, a) for (a, b, mark), found in judged if found != "right" or mark in SYMMETRIC_MARKS}
    return judged + [(edge, "missing") for edge in truth.edges if edge[:2] not in covered]


def graph_svg(predicted: Graph, truth: Graph | None, title: str, evidence: Evidence | None = None) -> str:
    """Draw the graph under a title and a legend, in the colours of the truth and with the badges of any evidence."""
    layout = layout_for(predicted, truth)
    judged = judge_edges(predicted, truth)
    counts = Counter(verdict for _, verdict in judged)
    always = () if truth is None else ("right", "reversed", "extra", "missing")
    legend = [verdict for verdict in STYLES if counts[verdict] or verdict in always]
    said = count_verdicts(predicted.edges, evidence)
    legend_width, legend_height = badges.measure_legend(said)
    width = max(layout.width, 20 + _LEGEND_STEP * len(legend), 32 + 8.2 * len(title), legend_width)
    top = _HEADER_HEIGHT + legend_height
    height = layout.height + top
    parts = [
        _opening(width, height),
        f'<text x="16" y="24" font-size="14" font-weight="bold">{_text(title)}</text>',
    ]
    for position, verdict in enumerate(legend):
        left = 16 + position * _LEGEND_STEP
        parts.append(f'<path d="M{left} 46h30" {_stroke(verdict)}/>')
        parts.append(f'<text x="{left + 36}" y="50">{verdict} {counts[verdict]}</text>')
    parts += _badge_legend(said, _HEADER_HEIGHT + 8)
    return _with_graph(parts, layout, [(*each, None) for each in judged], top, list_verdicts(judged, evidence))


def list_verdicts(judged: Sequence[tuple[Edge, str]], evidence: Evidence | None) -> list[str]:
    """Return what the data said about each edge that `judge_edges` gave. A true edge that the graph lacks gets ""."""
    return ["" if judgement == "missing" else find_verdict(edge, evidence) for edge, judgement in judged]


def own_svg(graph: Graph, probabilities: Mapping[Pair, float] | None = None, evidence: Evidence | None = None) -> str:
    """Laid out by its own edges, which are the wider the more probable they are, and bear any evidence."""
    layout = own_layout(graph)
    said = count_verdicts(graph.edges, evidence)
    legend_width, legend_height = badges.measure_legend(said)
    parts = [_opening(max(layout.width, legend_width), layout.height + legend_height)]
    parts += _badge_legend(said, layout.height + legend_height / 2)
    edges = [(edge, "unscored", chance_of(edge, probabilities)) for edge in graph.edges]
    return _with_graph(parts, layout, edges, 0, [find_verdict(edge, evidence) for edge in graph.edges])


def layout_for(predicted: Graph, truth: Graph | None) -> Layout:
    """A truth gives the nodes the same places in every picture."""
    return own_layout(truth or predicted) if truth is None or not truth.is_dag else layout_of(truth)


def own_layout(graph: Graph) -> Layout:
    """In layers, by a DAG with its skeleton that turns as few arrows as it can."""
    return layout_of(Graph(graph.nodes, [(a, b) for b, found in some_dag(graph, graph.nodes).items() for a in found]))


def chance_of(edge: Edge, probabilities: Mapping[Pair, float] | None) -> float | None:
    """Of an edge without a direction, either way."""
    if probabilities is None:
        return None
    return probabilities.get(edge[:2], 0) + probabilities.get(edge[1::-1], 0) * (edge.mark in SYMMETRIC_MARKS)


def line_width(chance: float) -> float:
    """In pixels, for an edge of that probability."""
    return 0.3 + 3.2 * min(chance, 1)


def _opening(width: float, height: float) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}">\n'
        '<rect width="100%" height="100%" fill="white"/>'
    )


def _with_graph(
    parts: list[str], layout: Layout, edges: Sequence[tuple[Edge, str, float | None]], top: float, said: Sequence[str]
) -> str:
    parts.append(f'<g transform="translate(0 {top})">')
    shapes = list(drawn_edges(layout, [edge for edge, *_ in edges]))
    parts += [_edge(*edge, drawn) for edge, drawn in zip(edges, shapes, strict=True)][::-1]
    for name, box in layout.boxes.items():
        top = box.y - (len(box.lines) - 1) * LINE_HEIGHT / 2 + 4.5
        parts.append(
            f'<g class="node"><title>{_text(name)}</title><rect x="{box.x - box.half_width:.1f}" '
            f'y="{box.y - box.half_height:.1f}" width="{2 * box.half_width:.1f}" height="{2 * box.half_height:.1f}" '
            'rx="6" fill="#F4F6F8" stroke="#55606B"/>'
        )
        for row, line in enumerate(box.lines):
            parts.append(
                f'<text x="{box.x:.1f}" y="{top + row * LINE_HEIGHT:.1f}" text-anchor="middle">{_text(line)}</text>'
            )
        parts.append("</g>")
    placed = badges.place_badges([shape.curve for shape in shapes], said)
    parts += [_badge(x, y, verdict) for (x, y), verdict in placed]
    return "\n".join([*parts, "</g></svg>\n"])


def _badge(x: float, y: float, verdict: str) -> str:
    badge = badges.BADGES[verdict]
    sign = "".join(f"M{_points(*np.array(line))}" for line in badge.lines)
    return (
        f'<g class="{verdict}" transform="translate({x:.1f} {y:.1f})"><title>{verdict}: {MEANINGS[verdict]}</title>'
        f'<circle r="{badges.RADIUS}" fill="{badge.fill}" stroke="{badges.BORDER_COLOUR}" stroke-width="0.8"/>'
        f'<path d="{sign}" fill="none" stroke="{badge.ink}" stroke-width="{badges.SIGN_WIDTH}" '
        'stroke-linecap="round" stroke-linejoin="round"/></g>'
    )


def _badge_legend(counts: Mapping[str, int], y: float) -> list[str]:
    if not counts:
        return []
    baseline = y + 4.5
    parts = ['<g class="legend">', f'<text x="{badges.LEGEND_MARGIN}" y="{baseline:.1f}">{badges.LEGEND_TITLE}</text>']
    for x, verdict, text in badges.lay_out_legend(counts):
        parts.append(_badge(x, y, verdict))
        parts.append(f'<text x="{x + badges.RADIUS + 5:.1f}" y="{baseline:.1f}">{text}</text>')
    return [*parts, "</g>"]


@lru_cache(maxsize=64)
def layout_of(reference: Graph) -> Layout:
    return Layout(reference)


def _text(text: str) -> str:
    return escape(_NOT_IN_XML.sub("\ufffd", text))


def _stroke(verdict: str, chance: float | None = None) -> str:
    colour, width, dashes = STYLES[verdict]
    width = width if chance is None else round(line_width(chance), 2)
    return f'fill="none" stroke="{colour}" stroke-width="{width}" stroke-dasharray="{dashes or "none"}"'


class Drawn(NamedTuple):
    """An edge's quadratic curve, the triangles of its arrowheads, and the centres of its circles."""

    curve: np.ndarray
    arrowheads: list[np.ndarray]
    circles: list[np.ndarray]


def drawn_edges(layout: Layout, edges: Sequence[Edge]) -> Iterator[Drawn]:
    pairs = {edge[:2] for edge in edges}
    for source, target, mark in edges:
        start, control, end = layout.curve(source, target, shift=9 if (target, source) in pairs else 0)
        start_mark = {BIDIRECTED: "arrow", PARTLY_DIRECTED: "circle", OPEN: "circle"}.get(mark)
        end_mark = {DIRECTED: "arrow", BIDIRECTED: "arrow", PARTLY_DIRECTED: "arrow", OPEN: "circle"}.get(mark)
        ends, arrowheads, circles = [], [], []
        for tip, shape in ((start, start_mark), (end, end_mark)):
            back = (control - tip) / max(float(np.hypot(*(control - tip))), 1e-9)
            side = 4.5 * np.array([back[1], -back[0]])
            ends.append(tip + 8 * back if shape else tip)
            if shape == "arrow":
                arrowheads.append(np.array([tip, tip + 11 * back + side, tip + 11 * back - side]))
            elif shape == "circle":
                circles.append(tip + 4 * back)
        yield Drawn(np.array([ends[0], control, ends[1]]), arrowheads, circles)


def _edge(edge: Edge, verdict: str, chance: float | None, drawn: Drawn) -> str:
    told = verdict if chance is None else f"probability {chance:.2f}"
    colour, (start, *rest) = STYLES[verdict][0], drawn.curve
    marks = [f'<path d="M{_points(*corners)}z" fill="{colour}"/>' for corners in drawn.arrowheads]
    marks += [f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="white" stroke="{colour}"/>' for x, y in drawn.circles]
    return (
        f'<g class="{verdict}"><title>{_text(f"{edge.source} {edge.mark} {edge.target}: {told}")}</title>'
        f'<path d="M{_points(start)}Q{_points(*rest)}" {_stroke(verdict, chance)}/>{"".join(marks)}</g>'
    )


def _points(*points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
