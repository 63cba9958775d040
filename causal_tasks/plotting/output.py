"""This module is the backend of the methods that show and save a `Graph` or a `Result`."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from causal_tasks.graphs.formats.spreadsheet import edge_list_csv
from causal_tasks.graphs.graph import Graph, LaggedEdge, Pair
from causal_tasks.plotting.svg import own_svg

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_DRAWN_NODES = 150


def draw_figure(
    graph: Graph,
    probabilities: Mapping[Pair, float] | None = None,
    evidence: Mapping[Pair, str] | None = None,
    ax: "Axes | None" = None,
) -> "Figure":
    """Draw the graph on those axes, or on a new figure, and return the figure."""
    from causal_tasks.plotting.figure import graph_figure

    return graph_figure(graph, probabilities, ax, evidence)


def save(
    graph: Graph,
    path: str | os.PathLike[str],
    probabilities: Mapping[Pair, float] | None = None,
    evidence: Mapping[Pair, str] | None = None,
    lags: Sequence[LaggedEdge] = (),
) -> None:
    """Write the graph as a picture or as a graph file, according to the suffix of `path`."""
    from causal_tasks.plotting.figure import save_graph

    save_graph(graph, probabilities, path, edge_list_csv(graph, probabilities, lags, evidence), evidence)


def render_preview(
    graph: Graph, probabilities: Mapping[Pair, float] | None = None, evidence: Mapping[Pair, str] | None = None
) -> str | None:
    """Return the SVG that a notebook shows, or None if the graph is empty or too large to read."""
    if not 0 < len(graph.nodes) <= MAX_DRAWN_NODES:
        return None
    return own_svg(graph, probabilities, evidence)
