"""This module defines `Graph`, the one type for every kind of causal graph."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from causal_tasks.errors import InputError, quote_names, suggest_name
from causal_tasks.names import tidy

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Graphs know nothing of pictures or file formats. As in pandas, their output methods call a backend by its name.
_OUTPUT_BACKEND = "causal_tasks.plotting.output"

DIRECTED = "-->"
UNDIRECTED = "---"
BIDIRECTED = "<->"
PARTLY_DIRECTED = "o->"
OPEN = "o-o"
MARKS = (DIRECTED, UNDIRECTED, BIDIRECTED, PARTLY_DIRECTED, OPEN)
SYMMETRIC_MARKS = (UNDIRECTED, BIDIRECTED, OPEN)
MAG = "mag"
PAG = "pag"
# In these kinds of graph an arrow means ancestry, and may hide a common cause.
ANCESTRAL_KINDS = (MAG, PAG)

Pair = tuple[str, str]


class Edge(NamedTuple):
    """An `Edge` joins two nodes. Its mark is read from the source to the target."""

    source: str
    target: str
    mark: str = DIRECTED


class LaggedEdge(NamedTuple):
    """A `LaggedEdge` says that `source` acts on `target` after `lag` steps in time."""

    source: str
    target: str
    lag: int


@dataclass(frozen=True, init=False)
class Graph:
    """A `Graph` holds named nodes and marked edges. It may be a DAG, CPDAG, PAG, chain graph or cyclic graph.

    Nodes and edges are kept sorted, so equal graphs compare equal however they were listed. A pair holds one
    edge, or the two directed edges of a feedback loop.

    `forbidden` makes the graph a partial truth: its edges are known to exist, the forbidden ordered pairs are
    known not to, and every other pair is unknown.

    Args:
        nodes: The names of the nodes.
        edges: The edges, each as `(source, target)` or `(source, target, mark)`. A mark is `-->` (the default), `---`,
            `<->`, `o->` or `o-o`.
        forbidden: The ordered pairs that a partial truth knows not to be edges.
        kind: The kind of an ancestral graph, `mag` or `pag`. A graph with a circle mark is always a PAG.

    Raises:
        InputError: If a node, mark or kind is unknown, or edges contradict each other.

    Example:
        >>> causal_tasks.Graph("xyz", [("x", "y"), ("y", "z", "---")]).is_dag
        False
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    forbidden: tuple[Pair, ...] | None
    # This is set only where the marks do not show the kind. Otherwise it stays out of content keys.
    declared_kind: str | None = field(default=None, compare=False, metadata={"exclude_if": lambda kind: kind is None})

    def __init__(
        self,
        nodes: Iterable[str],
        edges: Iterable[Sequence[str]] = (),
        forbidden: Iterable[Sequence[str]] | None = None,
        kind: str | None = None,
    ) -> None:
        if kind is not None and kind not in ANCESTRAL_KINDS:
            raise InputError(f"A graph's `kind` is {MAG!r} or {PAG!r}, got {kind!r}. The marks show any other kind.")
        object.__setattr__(self, "nodes", tuple(sorted(nodes)))
        object.__setattr__(self, "edges", tuple(sorted({_normalise_edge(Edge(*edge)) for edge in edges})))
        if forbidden is not None:
            forbidden = tuple(sorted({(cause, effect) for cause, effect in forbidden}))
        object.__setattr__(self, "forbidden", forbidden)
        if kind is not None and self._has_circles():
            kind = None
        object.__setattr__(self, "declared_kind", kind)
        self._check_names()
        self._check_for_contradictions()

    def _check_names(self) -> None:
        names = set(self.nodes)
        if len(names) < len(self.nodes):
            repeated = [name for name in sorted(names) if self.nodes.count(name) > 1]
            raise InputError(f"Node names must differ, got {quote_names(repeated)} more than once.")
        for source, target, *_ in (*self.edges, *(self.forbidden or ())):
            for name in (source, target):
                if name not in names:
                    raise InputError(f"An edge names {name!r}, which is not a node. {suggest_name(name, self.nodes)}")
            if source == target:
                raise InputError(f"An edge joins {source!r} to itself. Remove it.")

    def _check_for_contradictions(self) -> None:
        marks: dict[frozenset[str], str] = {}
        for source, target, mark in self.edges:
            pair = frozenset((source, target))
            # Only the two arrows of a feedback loop may share a pair.
            if pair in marks and (marks[pair] != DIRECTED or mark != DIRECTED):
                raise InputError(f"{source!r} and {target!r} are joined by both {marks[pair]} and {mark}. Keep one.")
            marks[pair] = mark
        if forbidden_arrows := set(self.forbidden or ()) & set(self.arrows):
            cause, effect = min(forbidden_arrows)
            raise InputError(f"The edge {cause!r} --> {effect!r} is both present and forbidden. Keep one.")

    def _has_circles(self) -> bool:
        return any(edge.mark in (OPEN, PARTLY_DIRECTED) for edge in self.edges)

    @cached_property
    def kind(self) -> str:
        """The kind is one of `dag`, `pdag` (with `---`), `mixed` (with `<->`), `cyclic`, `mag` and `pag`.

        Graphs with the same nodes and edges compare equal, whatever their kind.
        """
        if self.declared_kind:
            return self.declared_kind
        if self._has_circles():
            return PAG
        if self.has_cycle:
            return "cyclic"
        marks = {edge.mark for edge in self.edges}
        if BIDIRECTED in marks:
            return "mixed"
        return "pdag" if UNDIRECTED in marks else "dag"

    @property
    def ancestral_kind(self) -> str | None:
        """This is the `kind` of a MAG or a PAG, in which an arrow may hide a common cause. Other graphs have None."""
        return self.kind if self.kind in ANCESTRAL_KINDS else None

    @property
    def arrows(self) -> list[Pair]:
        """The arrows are the (cause, effect) pairs of the directed edges."""
        return [(source, target) for source, target, mark in self.edges if mark == DIRECTED]

    @property
    def is_partial(self) -> bool:
        """A graph is partial if only its edges and its `forbidden` pairs are known."""
        return self.forbidden is not None

    @cached_property
    def has_cycle(self) -> bool:
        """This is true if the directed edges form a cycle."""
        try:
            TopologicalSorter(self.parents()).prepare()
        except CycleError:
            return True
        return False

    @property
    def is_dag(self) -> bool:
        """A graph is a DAG if all its edges are directed and they form no cycle."""
        return len(self.arrows) == len(self.edges) and not self.has_cycle

    def parents(self) -> dict[str, list[str]]:
        """Return each node's sorted parents along directed edges."""
        parents: dict[str, list[str]] = {node: [] for node in self.nodes}
        for cause, effect in self.arrows:
            parents[effect].append(cause)
        return parents

    def causal_order(self) -> list[str]:
        """Return the nodes with every cause before its effects, or raise `InputError` if there is a cycle."""
        try:
            return list(TopologicalSorter(self.parents()).static_order())
        except CycleError as error:
            raise InputError(f"The graph has the cycle {' --> '.join(error.args[1])}.") from None

    def to_frame(self) -> "pd.DataFrame":
        """Return the edges as `source`, `target` and `mark`. A MAG, or a PAG without a circle, also gets `kind`."""
        import pandas as pd

        frame = pd.DataFrame(self.edges, columns=list(Edge._fields))
        if self.declared_kind and self.edges:
            return frame.assign(kind=self.declared_kind)
        return frame

    def plot(self, ax: "Axes | None" = None) -> "Figure":
        """Draw the graph on the given matplotlib axes, or on a new figure, and return the figure."""
        return _load_output_backend().draw_figure(self, ax=ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph as a picture (`.svg`, `.png`, `.pdf`), or in the graph format of the path's suffix."""
        _load_output_backend().save(self, path)

    def _repr_svg_(self) -> str | None:
        return _load_output_backend().render_preview(self)

    def to_networkx(self) -> Any:
        """Return a networkx `DiGraph` whose edges have a `mark`. An edge without a direction appears both ways."""
        import networkx

        digraph = networkx.DiGraph()
        if self.declared_kind:
            digraph.graph["kind"] = self.declared_kind
        digraph.add_nodes_from(self.nodes)
        digraph.add_edges_from((a, b, {"mark": mark}) for a, b, mark in self.edges)
        digraph.add_edges_from((b, a, {"mark": mark}) for a, b, mark in self.edges if mark in SYMMETRIC_MARKS)
        return digraph

    @classmethod
    def from_networkx(cls, graph: Any) -> "Graph":
        """Convert a networkx graph. An edge without a `mark` is directed if its graph is."""
        default_mark = DIRECTED if graph.is_directed() else UNDIRECTED
        edges = [(tidy(a), tidy(b), mark or default_mark) for a, b, mark in graph.edges(data="mark")]
        return cls(map(tidy, graph.nodes), edges, kind=read_kind(graph.graph.get("kind")))

    def as_complete(self) -> "Graph":
        """Return a graph with the same edges, and with every other pair known to be absent."""
        return Graph(self.nodes, self.edges, kind=self.declared_kind)

    def on_nodes(self, nodes: Iterable[str], new_names: Mapping[str, str]) -> "Graph":
        """Return this graph over `nodes`, renamed by `new_names`. A node without a new name loses its edges."""

        def rename(links: Iterable[Sequence[str]]) -> list[tuple[str, ...]]:
            return [(new_names[a], new_names[b], *rest) for a, b, *rest in links if a in new_names and b in new_names]

        forbidden = None if self.forbidden is None else rename(self.forbidden)
        return Graph(nodes, rename(self.edges), forbidden=forbidden, kind=self.ancestral_kind)


def read_kind(written: object) -> str | None:
    """Return the ancestral kind that a file names, or None for anything else, such as `dag`."""
    kind = str(written).strip().strip('"').lower()
    return kind if kind in ANCESTRAL_KINDS else None


def parse_drawn_edge(left: str, right: str, drawn: str) -> Edge:
    """Return the edge of a three-character mark, which may point left. Tail-circle becomes the weaker `o-o`."""
    if drawn == "<--":
        return Edge(right, left, DIRECTED)
    if drawn == "<-o":
        return Edge(right, left, PARTLY_DIRECTED)
    if drawn in ("--o", "o--"):
        return Edge(left, right, OPEN)
    return Edge(left, right, drawn)


def _normalise_edge(edge: Edge) -> Edge:
    """Check the mark, and sort the ends of an edge that has no direction."""
    if edge.mark not in MARKS:
        raise InputError(f"An edge mark must be one of {quote_names(MARKS)}, got {edge.mark!r}.")
    if edge.mark in SYMMETRIC_MARKS and edge.target < edge.source:
        return Edge(edge.target, edge.source, edge.mark)
    return edge


def _load_output_backend() -> Any:
    return import_module(_OUTPUT_BACKEND)
