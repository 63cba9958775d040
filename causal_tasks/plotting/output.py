"""This module is the backend of the methods that show and save a `Graph` or a `Result`."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from causal_tasks.errors import InputError, quote_names
from causal_tasks.graphs.edge_probabilities import list_edge_probabilities
from causal_tasks.graphs.formats.spreadsheet import format_edge_list_csv
from causal_tasks.graphs.graph import Graph, LaggedEdge, Pair
from causal_tasks.graphs.verdicts import Evidence
from causal_tasks.io.text import write_bytes
from causal_tasks.plotting.scene import build_scene
from causal_tasks.plotting.shapes import Scene
from causal_tasks.plotting.svg import paint_svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_DRAWN_NODES = 150
_PICTURE_SUFFIXES = (".svg", ".png", ".pdf")
# A saved PNG has two dots for each of the scene's pixels, so that it stays sharp on dense screens.
_DOTS_PER_PIXEL = 2


def draw_figure(
    graph: Graph,
    probabilities: Mapping[Pair, float] | None = None,
    evidence: Evidence | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw the graph on the axes `ax`, or on a new figure of its own size, and return the figure."""
    from causal_tasks.plotting.figure import paint_axes, paint_figure

    scene = _build_result_scene(graph, probabilities, evidence)
    return paint_figure(scene) if ax is None else paint_axes(scene, ax)


def save(
    graph: Graph,
    path: str | os.PathLike[str],
    probabilities: Mapping[Pair, float] | None = None,
    evidence: Evidence | None = None,
    lags: Sequence[LaggedEdge] = (),
) -> None:
    """Write the graph as a picture or as a graph file, according to the suffix of `path`.

    Raises:
        InputError: If the suffix is unknown, or the file cannot be written.
    """
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix in _PICTURE_SUFFIXES:
        content = _encode_picture(_build_result_scene(graph, probabilities, evidence), suffix)
    elif suffix == ".csv":
        content = format_edge_list_csv(graph, probabilities, lags, evidence).encode(errors="replace")
    else:
        content = _encode_graph_file(graph, path)
    write_bytes(path, content)


def render_preview(
    graph: Graph, probabilities: Mapping[Pair, float] | None = None, evidence: Evidence | None = None
) -> str | None:
    """Return the SVG that a notebook shows, or None if the graph is empty or too large to read."""
    if not 0 < len(graph.nodes) <= MAX_DRAWN_NODES:
        return None
    return paint_svg(_build_result_scene(graph, probabilities, evidence))


def _build_result_scene(graph: Graph, probabilities: Mapping[Pair, float] | None, evidence: Evidence | None) -> Scene:
    return build_scene(graph, probabilities=list_edge_probabilities(graph, probabilities), evidence=evidence)


def _encode_picture(scene: Scene, suffix: str) -> bytes:
    if suffix == ".svg":
        return paint_svg(scene).encode(errors="replace")
    from causal_tasks.plotting.figure import PIXELS_PER_INCH, paint_figure

    buffer = io.BytesIO()
    paint_figure(scene).savefig(buffer, format=suffix.removeprefix("."), dpi=_DOTS_PER_PIXEL * PIXELS_PER_INCH)
    return buffer.getvalue()


def _encode_graph_file(graph: Graph, path: Path) -> bytes:
    from causal_tasks.graphs.files import FORMATS_BY_SUFFIX, format_graph_file
    from causal_tasks.graphs.reference import ReferenceGraph

    suffix = path.suffix.lower()
    if suffix not in FORMATS_BY_SUFFIX:
        suffixes = quote_names([*_PICTURE_SUFFIXES, *FORMATS_BY_SUFFIX])
        raise InputError(f"A graph is saved as one of {suffixes}, got {path.name!r}.")
    return format_graph_file(ReferenceGraph(graph), FORMATS_BY_SUFFIX[suffix]).encode()
