"""This module matches a graph's nodes with a table's columns."""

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


class MatchedGraph(NamedTuple):
    """A `MatchedGraph` is a graph whose nodes are spelt as the table's columns are.

    Args:
        graph: The graph, including its hidden nodes.
        observed: The nodes that are variables of the table.
        selected: The nodes on which the table's rows were chosen.
        notes: Sentences on hidden nodes, selection and unused columns.
    """

    graph: Graph
    observed: list[str]
    selected: list[str]
    notes: list[str]


def match_graph(
    reference: ReferenceGraph, table: UserTable, extra_nodes: Sequence[str] = (), needed: Collection[str] = ()
) -> MatchedGraph:
    """Match a graph's nodes with a table's columns.

    A node without a column is hidden. A node whose column is constant has selected the rows, as in a table of women.

    Args:
        reference: The user's graph.
        table: The user's table.
        extra_nodes: Columns that join the graph without edges if it lacks them.
        needed: Columns that stay observed even if they are constant.

    Raises:
        InputError: If a node looks like a misspelt column, or if one is missing and fewer than two are columns.
    """
    frame = tidy_column_names(table.frame)
    all_columns = NameMatcher(frame.columns)
    spelling = {node: all_columns.find(node) or node for node in reference.graph.nodes}
    node_names = {*spelling.values(), *extra_nodes}
    constant = [name for name in frame if name in node_names and name not in needed and _is_constant(frame[name])]
    variables = [name for name in table.get_columns() if name not in constant]
    unobserved = [node for node, name in spelling.items() if name not in variables]

    unmatched_columns = [name for name in variables if name not in spelling.values()]
    has_too_few_matches = len(spelling) - len(unobserved) < 2
    for node in unobserved:
        if all_columns.find(node) or node in reference.latent or node in reference.selected:
            continue
        hint = suggest_name(node, unmatched_columns)
        if hint.startswith("Did you mean") or has_too_few_matches:
            raise InputError(f"The graph names {node!r}, which the table lacks. {hint}")

    observed = [name for name in variables if name in node_names]
    selected = [name for node, name in spelling.items() if name in constant or node in reference.selected]
    group_column = NameMatcher([table.options.group] if table.options.group else [])
    notes = []
    if hidden := [node for node in unobserved if spelling[node] not in selected and not group_column.find(node)]:
        notes.append(f"The table lacks {quote_names(hidden)}, taken as hidden.")
    if selected:
        notes.append(f"The rows were selected on {quote_names(selected)}, so the answer holds for such rows only.")
    if unused := [name for name in variables if name not in node_names]:
        notes.append(f"The graph lacks {quote_names(unused)}, which the analysis leaves out.")
    graph = reference.graph.as_complete().on_nodes({*observed, *spelling.values()}, spelling)
    return MatchedGraph(graph, observed, selected, notes)


def _is_constant(column: pd.Series) -> bool:
    return not is_image_column(column) and column.nunique() == 1 and bool(column.notna().all())
