"""A graph as a matplotlib figure, or as a file."""

import io
import os
from collections.abc import Mapping
from pathlib import Path as FilePath

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from causal_tasks.errors import InputError, quoted
from causal_tasks.graphs.files import FORMATS_BY_SUFFIX, graph_text
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.graphs.verdicts import Evidence, count_verdicts, find_verdict
from causal_tasks.io.text import write_bytes
from causal_tasks.plotting.badge_patches import draw_badges, draw_legend
from causal_tasks.plotting.badges import measure_legend, place_badges
from causal_tasks.plotting.layout import FONT_SIZE
from causal_tasks.plotting.svg import STYLES, chance_of, drawn_edges, line_width, own_layout, own_svg

_PIXELS_AN_INCH, _POINTS_AN_INCH = 96, 72
_PICTURES = (".svg", ".png", ".pdf")


def graph_figure(
    graph: Graph, probabilities: Mapping[Pair, float] | None, axes: Axes | None, evidence: Evidence | None = None
) -> Figure:
    """Drawn on `axes`, or on a new figure of its own size."""
    layout, (colour, usual, _) = own_layout(graph), STYLES["unscored"]
    said = count_verdicts(graph.edges, evidence)
    legend_width, legend_height = measure_legend(said)
    across = max(layout.width, legend_width)
    down = layout.height + legend_height
    if axes is None:
        axes = Figure((across / _PIXELS_AN_INCH, down / _PIXELS_AN_INCH)).add_axes((0, 0, 1, 1))
    left = (layout.width - across) / 2
    axes.set(xlim=(left, left + across), ylim=(down, 0), aspect="equal")
    axes.set_axis_off()
    figure: Figure = axes.figure.figure
    points = min(axes.bbox.width / across, axes.bbox.height / down) * _POINTS_AN_INCH / figure.dpi
    shapes = list(drawn_edges(layout, graph.edges))
    for edge, drawn in zip(graph.edges, shapes, strict=True):
        width = usual if (chance := chance_of(edge, probabilities)) is None else line_width(chance)
        curve = Path(drawn.curve, [Path.MOVETO, Path.CURVE3, Path.CURVE3])
        axes.add_patch(PathPatch(curve, fill=False, edgecolor=colour, linewidth=width * points))
        for corners in drawn.arrowheads:
            axes.add_patch(Polygon(corners, facecolor=colour, linewidth=0))
        for x, y in drawn.circles:
            axes.add_patch(Circle((x, y), 4, facecolor="white", edgecolor=colour, linewidth=points))
    for box in layout.boxes.values():
        corner, size = (box.x - box.half_width, box.y - box.half_height), (2 * box.half_width, 2 * box.half_height)
        style = "round,pad=0,rounding_size=6"
        axes.add_patch(FancyBboxPatch(corner, *size, style, facecolor="#F4F6F8", edgecolor="#55606B", linewidth=points))
        text = "\n".join(box.lines)
        axes.text(box.x, box.y, text, ha="center", va="center", fontsize=0.95 * FONT_SIZE * points, parse_math=False)
    if said:
        verdicts = [find_verdict(edge, evidence) for edge in graph.edges]
        draw_badges(axes, place_badges([shape.curve for shape in shapes], verdicts), points)
        draw_legend(axes, said, (layout.width - legend_width) / 2, down - legend_height / 2, points)
    return figure


def save_graph(
    graph: Graph,
    probabilities: Mapping[Pair, float] | None,
    path: str | os.PathLike[str],
    edge_list: str,
    evidence: Evidence | None = None,
) -> None:
    """As a picture or a graph file, by the suffix. `edge_list` is what a CSV file holds."""
    suffix, buffer = (path := FilePath(path).expanduser()).suffix.lower(), io.BytesIO()
    if suffix in (".png", ".pdf"):
        graph_figure(graph, probabilities, None, evidence).savefig(buffer, format=suffix[1:], dpi=2 * _PIXELS_AN_INCH)
    elif suffix in (".svg", ".csv"):
        text = own_svg(graph, probabilities, evidence) if suffix == ".svg" else edge_list
        buffer.write(text.encode(errors="replace"))
    elif suffix in FORMATS_BY_SUFFIX:
        buffer.write(graph_text(ReferenceGraph(graph), FORMATS_BY_SUFFIX[suffix]).encode())
    else:
        raise InputError(f"A graph is saved as one of {quoted([*_PICTURES, *FORMATS_BY_SUFFIX])}, got {path.name!r}.")
    write_bytes(path, buffer.getvalue())
