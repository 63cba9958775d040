"""This module converts the many forms in which a caller may give a graph."""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.formats import spreadsheet
from causal_tasks.graphs.graph import DIRECTED, UNDIRECTED, Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.cells import Cells, escape_formula
from causal_tasks.io.text import use_encoding
from causal_tasks.names import tidy

# This may be a Graph, a Result, a networkx graph, a DataFrame, a mapping of pairs, rows of edges, a path
# or a built-in name.
GraphLike = Any
_MIN_EDGE_PROBABILITY = 0.5


def read_graph(source: GraphLike, *, encoding: str | None = None) -> Graph:
    """Read a graph from a file, a built-in name, or any other form that this package takes for one.

    Args:
        source: A path or built-in name; a `Graph`, `Result` or networkx graph; a DataFrame that is an edge list or
            a labelled matrix; rows of `(source, target[, mark])`; or a mapping of pairs to marks or to numbers.
            If the numbers are probabilities, 0.5 or more makes an edge. Otherwise any number but 0 does.
        encoding: The encoding of a file that is not Unicode, as for `read_table`.

    Returns:
        The graph. Nodes that a file marks as latent stay in it.

    Raises:
        InputError: If the source is not a valid graph. The message names the line or the value at fault.

    Example:
        >>> len(causal_tasks.read_graph("asia").edges)
        8
    """
    with use_encoding(encoding):
        return read_reference_graph(source).graph


def read_reference_graph(source: GraphLike) -> ReferenceGraph:
    """Read a graph as `read_graph` does, and keep what else is known of it, such as its latent nodes."""
    if isinstance(source, ReferenceGraph):
        return source
    if isinstance(source, str | os.PathLike):
        return load_graph(os.fspath(source))
    graph = getattr(source, "graph", source)
    if isinstance(graph, Graph):
        return ReferenceGraph(graph, name="the graph")
    if is_networkx(source):
        latent = tuple(tidy(node) for node, observed in source.nodes(data="observed") if observed in ("no", False))
        return ReferenceGraph(Graph.from_networkx(source), name="the graph", latent=latent)
    if isinstance(source, pd.DataFrame):
        return spreadsheet.parse(convert_frame_to_cells(source))
    if isinstance(source, Mapping | pd.Series):
        graph = _convert_mapping(dict(source.items()))
    elif isinstance(source, Iterable):
        graph = _convert_rows(list(source))
    else:
        raise InputError(f"Expected a graph, its edges or a path, got {type(source).__name__}.")
    return ReferenceGraph(graph, name="the graph", lists_nodes=False)


def is_networkx(source: Any) -> bool:
    """Return whether the value looks like a networkx graph, without importing networkx."""
    return hasattr(source, "is_directed") and hasattr(source, "edges")


def is_matrix(frame: pd.DataFrame) -> bool:
    """Return whether the frame is square, and its rows have the same labels as its columns."""
    return set(map(str, frame.index)) == set(map(str, frame.columns)) and len(frame) == frame.shape[1]


def convert_frame_to_cells(frame: pd.DataFrame) -> Cells:
    """Return the cells that the frame would have if it were saved and read again."""
    if is_matrix(frame):
        frame = frame.rename_axis(" ").reset_index()
    body = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    rows = [[_format_cell(value) for value in row] for row in [list(frame.columns), *body]]
    return Cells(Path("the DataFrame"), list(enumerate(rows, 1)), delimiter=None)


def _format_cell(value: object) -> str:
    text = escape_formula(tidy(value)) if isinstance(value, str) else str(value)
    # These marks start as a formula does, but are saved without the apostrophe.
    if text[1:] in (DIRECTED, UNDIRECTED):
        return text.removeprefix("'")
    return text


def _convert_rows(rows: list[Any]) -> Graph:
    for row in rows:
        if not isinstance(row, tuple | list) or len(row) not in (2, 3):
            raise InputError(f"An edge must be (source, target) or (source, target, mark), got {row!r}.")
    edges = [tuple(map(tidy, row)) for row in rows]
    nodes = {end for edge in edges for end in edge[:2]}
    return Graph(nodes, edges)


def _convert_mapping(values_by_pair: Mapping[Any, Any]) -> Graph:
    """Return the graph of a mapping from pairs to marks or numbers. A pair that is no edge still names its nodes."""
    for pair in values_by_pair:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise InputError(f"A mapping's keys must be (source, target), got {pair!r}.")
    numbers = [value for value in values_by_pair.values() if isinstance(value, Real)]
    are_probabilities = all(0 <= float(number) <= 1 for number in numbers)

    def is_edge(value: Any) -> bool:
        if not isinstance(value, Real):
            return True
        if are_probabilities:
            return float(value) >= _MIN_EDGE_PROBABILITY
        return value != 0

    edges = []
    for (source, target), value in values_by_pair.items():
        if is_edge(value):
            mark = tidy(value) if isinstance(value, str) else DIRECTED
            edges.append((tidy(source), tidy(target), mark))
    nodes = {tidy(end) for pair in values_by_pair for end in pair}
    return Graph(nodes, edges)
