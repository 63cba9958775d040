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
from causal_tasks.files.text import write_bytes
from causal_tasks.graphs.drawing.layout import FONT_SIZE
from causal_tasks.graphs.drawing.svg import STYLES, chance_of, drawn_edges, line_width, own_layout, own_svg
from causal_tasks.graphs.files import FORMATS_BY_SUFFIX, graph_text
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.graphs.reference import ReferenceGraph

_PIXELS_AN_INCH, _POINTS_AN_INCH = 96, 72
_PICTURES = (".svg", ".png", ".pdf")


def graph_figure(graph: Graph, probabilities: Mapping[Pair, float] | None, axes: Axes | None) -> Figure:
    """Drawn on `axes`, or on a new figure of its own size."""
    layout, (colour, usual, _) = own_layout(graph), STYLES["unscored"]
    if axes is None:
        axes = Figure((layout.width / _PIXELS_AN_INCH, layout.height / _PIXELS_AN_INCH)).add_axes((0, 0, 1, 1))
    axes.set(xlim=(0, layout.width), ylim=(layout.height, 0), aspect="equal")
    axes.set_axis_off()
    figure: Figure = axes.figure.figure
    points = min(axes.bbox.width / layout.width, axes.bbox.height / layout.height) * _POINTS_AN_INCH / figure.dpi
    for edge, drawn in zip(graph.edges, drawn_edges(layout, graph.edges), strict=True):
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
    return figure


def save_graph(
    graph: Graph, probabilities: Mapping[Pair, float] | None, path: str | os.PathLike[str], edge_list: str
) -> None:
    """As a picture or a graph file, by the suffix. `edge_list` is what a CSV file holds."""
    suffix, buffer = (path := FilePath(path).expanduser()).suffix.lower(), io.BytesIO()
    if suffix in (".png", ".pdf"):
        graph_figure(graph, probabilities, None).savefig(buffer, format=suffix[1:], dpi=2 * _PIXELS_AN_INCH)
    elif suffix in (".svg", ".csv"):
        buffer.write((own_svg(graph, probabilities) if suffix == ".svg" else edge_list).encode(errors="replace"))
    elif suffix in FORMATS_BY_SUFFIX:
        buffer.write(graph_text(ReferenceGraph(graph), FORMATS_BY_SUFFIX[suffix]).encode())
    else:
        raise InputError(f"A graph is saved as one of {quoted([*_PICTURES, *FORMATS_BY_SUFFIX])}, got {path.name!r}.")
    write_bytes(path, buffer.getvalue())
