"""A graph over a table's columns."""

from collections.abc import Sequence
from typing import NamedTuple

from causal_tasks.data.given import GivenTable
from causal_tasks.errors import InputError, quoted, suggestion
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher


class Matched(NamedTuple):
    """`graph` is in the table's spelling, and has the `observed` nodes and hidden ones."""

    graph: Graph
    observed: list[str]
    notes: list[str]


def matched(reference: ReferenceGraph, table: GivenTable, also: Sequence[str] = ()) -> Matched:
    """A node without a column is hidden. Of the other columns, those `also` named join it without edges.

    Raises:
        InputError: For a node that looks like a misspelt column, or if fewer than two are columns.
    """
    columns = table.columns()
    matcher, left_out = NameMatcher(columns), NameMatcher([*table.left_out, *reference.latent])
    spelling = {node: matcher.find(node) or node for node in reference.graph.nodes}
    spare, hidden = (
        [name for name in columns if name not in spelling.values()],
        [node for node in spelling if not matcher.find(node)],
    )
    for node in (node for node in hidden if not left_out.find(node)):
        if (hint := suggestion(node, spare)).startswith("Did you mean") or len(spelling) - len(hidden) < 2:
            raise InputError(f"The graph names {node!r}, which the table lacks. {hint}")
    observed = [name for name in columns if name not in spare or name in also]
    notes = [f"The table lacks {quoted(hidden)}, taken as hidden."] if hidden else []
    if unused := [name for name in spare if name not in also]:
        notes.append(f"The graph lacks {quoted(unused)}, left out.")
    return Matched(reference.graph.as_complete().on_nodes({*observed, *hidden}, spelling), observed, notes)
