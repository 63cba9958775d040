"""A graph over a table's columns."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import pandas as pd

from causal_tasks.data.images import is_image_column
from causal_tasks.data.loading.frames import tidy_column_names
from causal_tasks.data.loading.user_table import UserTable
from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher


class Matched(NamedTuple):
    """`graph` is in the table's spelling. It has `observed` and hidden nodes, and those that `selected` the rows."""

    graph: Graph
    observed: list[str]
    selected: list[str]
    notes: list[str]


def matched(
    reference: ReferenceGraph, table: UserTable, also: Sequence[str] = (), needed: Collection[str] = ()
) -> Matched:
    """Match a graph's nodes with a table's columns.

    A node without a column is hidden. A node whose column is constant has selected the rows, as in a table of women.

    Args:
        reference: The graph.
        table: The table.
        also: Columns that join the graph without edges if it lacks them.
        needed: Columns that stay observed even if they are constant.

    Raises:
        InputError: For a node that looks like a misspelt column, or if fewer than two are columns.
    """
    frame = tidy_column_names(table.frame)
    every = NameMatcher(frame.columns)
    spelling = {node: every.find(node) or node for node in reference.graph.nodes}
    named = {*spelling.values(), *also}
    constant = [name for name in frame if name in named and name not in needed and _is_constant(frame[name])]
    columns = [name for name in table.columns() if name not in constant]
    selected = [name for node, name in spelling.items() if name in constant or node in reference.selected]
    spare = [name for name in columns if name not in spelling.values()]
    absent = [node for node, name in spelling.items() if name not in columns]
    for node in (node for node in absent if not every.find(node) and node not in reference.latent + reference.selected):
        if (hint := suggest_name(node, spare)).startswith("Did you mean") or len(spelling) - len(absent) < 2:
            raise InputError(f"The graph names {node!r}, which the table lacks. {hint}")
    observed = [name for name in columns if name not in spare or name in also]
    group = NameMatcher([table.options.group] if table.options.group else [])
    notes = []
    if hidden := [node for node in absent if spelling[node] not in selected and not group.find(node)]:
        notes.append(f"The table lacks {quote_names(hidden)}, taken as hidden.")
    if selected:
        notes.append(f"The rows were selected on {quote_names(selected)}, so the answer holds for such rows only.")
    if unused := [name for name in spare if name not in also]:
        notes.append(f"The graph lacks {quote_names(unused)}, left out.")
    graph = reference.graph.as_complete().on_nodes({*observed, *spelling.values()}, spelling)
    return Matched(graph, observed, selected, notes)


def _is_constant(column: pd.Series) -> bool:
    return not is_image_column(column) and column.nunique() == 1 and bool(column.notna().all())
