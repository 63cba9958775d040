"""Graphs as a caller gives them."""

import os
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.formats import spreadsheet
from causal_tasks.graphs.graph import DIRECTED, Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.cells import Cells, as_text_cell
from causal_tasks.io.text import use_encoding
from causal_tasks.names import tidy

# A Graph, a Result, a networkx graph, a DataFrame, a mapping of pairs, rows of edges, a path or a built-in name.
GraphLike = Any


def read_graph(source: GraphLike, *, encoding: str | None = None) -> Graph:
    """A graph from a file, a built-in name, or any other form that this package takes for one.

    Args:
        source: A path or built-in name; a `Graph`, `Result` or networkx graph; a DataFrame that is an edge list or
            a labelled matrix; rows of `(source, target[, mark])`; or a mapping of pairs to marks or to numbers.
            Probabilities make an edge from 0.5, and other numbers unless they are 0.
        encoding: Of a file that is not Unicode, as for `read_table`.

    Returns:
        The graph. Nodes that a file marks as latent stay in it.

    Raises:
        InputError: Naming the line or the value at fault.

    Example:
        >>> len(causal_tasks.read_graph("asia").edges)
        8
    """
    with use_encoding(encoding):
        return reference_of(source).graph


def reference_of(given: GraphLike) -> ReferenceGraph:
    """As `read_graph`, with what else is known of it."""
    if isinstance(given, ReferenceGraph):
        return given
    if isinstance(given, str | os.PathLike):
        return load_graph(os.fspath(given))
    if isinstance(graph := getattr(given, "graph", given), Graph):
        return ReferenceGraph(graph, "the graph")
    if is_networkx(given):
        latent = tuple(tidy(node) for node, known in given.nodes(data=True) if known.get("observed") in ("no", False))
        return ReferenceGraph(Graph.from_networkx(given), "the graph", latent=latent)
    if isinstance(given, pd.DataFrame):
        return spreadsheet.parse(cells_of(given))
    if isinstance(given, Mapping | pd.Series):
        rows = _rows_of(dict(given.items()))
    elif isinstance(given, Iterable):
        rows = list(given)
    else:
        raise InputError(f"Expected a graph, its edges or a path, got {type(given).__name__}.")
    for row in (row for row in rows if not isinstance(row, tuple | list) or len(row) not in (2, 3)):
        raise InputError(f"An edge must be (source, target) or (source, target, mark), got {row!r}.")
    nodes = {
        tidy(end) for pair in (given.keys() if isinstance(given, Mapping | pd.Series) else rows) for end in pair[:2]
    }
    return ReferenceGraph(Graph(nodes, [tuple(map(tidy, row)) for row in rows]), "the graph", lists_nodes=False)


def is_networkx(given: Any) -> bool:
    """Without importing it."""
    return hasattr(given, "is_directed") and hasattr(given, "edges")


def is_matrix(frame: pd.DataFrame) -> bool:
    """Whether its rows are labelled as its columns are."""
    return set(map(str, frame.index)) == set(map(str, frame.columns)) and len(frame) == frame.shape[1]


def cells_of(frame: pd.DataFrame) -> Cells:
    """As if it had been saved and read again."""
    frame = frame.rename_axis(" ").reset_index() if is_matrix(frame) else frame
    rows = [list(frame.columns), *frame.astype(object).where(frame.notna(), "").to_numpy().tolist()]
    texts = ([as_text_cell(tidy(cell)) if isinstance(cell, str) else str(cell) for cell in row] for row in rows)
    marked = ([cell.removeprefix("'") if cell[1:] in ("-->", "---") else cell for cell in row] for row in texts)
    return Cells(Path("the DataFrame"), list(enumerate(marked, 1)), None)


def _rows_of(given: Mapping[Any, Any]) -> list[Any]:
    for pair in (pair for pair in given if not isinstance(pair, tuple) or len(pair) != 2):
        raise InputError(f"A mapping's keys must be (source, target), got {pair!r}.")
    numbers = [value for value in given.values() if isinstance(value, Real)]
    are_probabilities = all(0 <= float(value) <= 1 for value in numbers)

    def is_edge(value: Any) -> bool:
        return not isinstance(value, Real) or (float(value) >= 0.5 if are_probabilities else value != 0)

    return [(*pair, value if isinstance(value, str) else DIRECTED) for pair, value in given.items() if is_edge(value)]
