"""This backend paints a scene as SVG text."""

from collections.abc import Mapping
from html import escape

import numpy as np

from causal_tasks.graphs.edge_probabilities import list_edge_probabilities
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.verdicts import Evidence
from causal_tasks.plotting.scene import build_scene
from causal_tasks.plotting.shapes import (
    FONT_SIZE,
    WHITE,
    Circle,
    Curve,
    Group,
    Polygon,
    Polyline,
    Rectangle,
    Scene,
    Shape,
    Text,
)

# SVG places text by its baseline, which lies this share of the font size below the middle of a line.
_BASELINE_DROP = 0.35
_DEFAULT_STROKE_WIDTH = 1


def draw_svg(
    predicted: Graph,
    truth: Graph | None,
    title: str,
    evidence: Evidence | None = None,
    probabilities: Mapping[Pair, float] | None = None,
) -> str:
    """Return the SVG of a graph under a title.

    Any truth gives the edges their colours, any evidence their badges, and any probabilities their widths.
    """
    edge_probabilities = list_edge_probabilities(predicted, probabilities)
    return paint_svg(build_scene(predicted, truth, probabilities=edge_probabilities, evidence=evidence, title=title))


def paint_svg(scene: Scene) -> str:
    """Return a scene as an SVG document, in which all text is escaped."""
    width = round(scene.width)
    height = round(scene.height)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="{FONT_SIZE}">',
        f'<rect width="100%" height="100%" fill="{WHITE}"/>',
        *map(_format_member, scene.members),
        "</svg>\n",
    ]
    return "\n".join(lines)


def _format_member(member: Shape | Group) -> str:
    match member:
        case Group():
            return _format_group(member)
        case Text():
            return _format_text(member)
        case Curve():
            return _format_curve(member)
        case Polygon():
            return f'<polygon points="{_format_points(member.points)}" fill="{member.fill}"/>'
        case Polyline():
            return (
                f'<polyline points="{_format_points(member.points)}" fill="none" stroke="{member.colour}" '
                f'stroke-width="{member.width}" stroke-linecap="round" stroke-linejoin="round"/>'
            )
        case Circle():
            return f'<circle cx="{member.x:.1f}" cy="{member.y:.1f}" r="{member.radius}" {_format_colours(member)}/>'
        case Rectangle():
            return (
                f'<rect x="{member.left:.1f}" y="{member.top:.1f}" width="{member.width:.1f}" '
                f'height="{member.height:.1f}" rx="{member.corner_radius}" {_format_colours(member)}/>'
            )


def _format_group(group: Group) -> str:
    attributes = f'class="{group.name}"'
    if group.offset is not None:
        x, y = group.offset
        attributes += f' transform="translate({x:.1f} {y:.1f})"'
    tooltip = f"<title>{escape(group.tooltip)}</title>" if group.tooltip else ""
    members = "\n".join(map(_format_member, group.members))
    return f"<g {attributes}>{tooltip}{members}</g>"


def _format_text(text: Text) -> str:
    attributes = f'x="{text.x:.1f}"'
    if text.is_centred:
        attributes += ' text-anchor="middle"'
    if text.size != FONT_SIZE:
        attributes += f' font-size="{text.size}"'
    if text.is_bold:
        attributes += ' font-weight="bold"'
    drop = _BASELINE_DROP * text.size
    return "".join(f'<text {attributes} y="{y + drop:.1f}">{escape(line)}</text>' for line, y in text.locate_lines())


def _format_curve(curve: Curve) -> str:
    dashes = " ".join(map(str, curve.dashes)) or "none"
    return (
        f'<path d="M{_format_points(curve.points[:1])}Q{_format_points(curve.points[1:])}" fill="none" '
        f'stroke="{curve.colour}" stroke-width="{curve.width:.3g}" stroke-dasharray="{dashes}"/>'
    )


def _format_colours(shape: Circle | Rectangle) -> str:
    attributes = f'fill="{shape.fill}" stroke="{shape.outline}"'
    if shape.outline_width != _DEFAULT_STROKE_WIDTH:
        attributes += f' stroke-width="{shape.outline_width}"'
    return attributes


def _format_points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())
