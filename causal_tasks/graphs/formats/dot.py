"""This module reads and writes Graphviz's DOT, in which `dir`, `arrowhead` and `arrowtail` give an edge's mark."""

import re
from collections.abc import Mapping
from typing import Any

from pydot import dot_parser
from pyparsing import ParseBaseException

from causal_tasks.errors import InputError
from causal_tasks.graphs.formats.labels import choose_node_names, strip_html
from causal_tasks.graphs.graph import (
    BIDIRECTED,
    DIRECTED,
    OPEN,
    PARTLY_DIRECTED,
    UNDIRECTED,
    Graph,
    parse_drawn_edge,
    read_kind,
)
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import tidy

_ATTRIBUTES_BY_MARK = {
    DIRECTED: "",
    UNDIRECTED: " [dir=none]",
    BIDIRECTED: " [dir=both]",
    PARTLY_DIRECTED: " [dir=both, arrowtail=odot]",
    OPEN: " [dir=both, arrowtail=odot, arrowhead=odot]",
}
_QUOTED = re.compile(r'"((?:\\.|[^"\\])*)"', re.DOTALL)
_HTML = re.compile(r"<(.*)>", re.DOTALL)
# These are the labels of a node that is shown by its id: none, and `\N` once it is unescaped.
_DEFAULT_LABELS = ("", "N")
# Any other shape at the end of an edge counts as an arrowhead.
_ENDS_BY_SHAPE = {"none": "-", "odot": "o"}


def parse(text: str) -> ReferenceGraph:
    """Parse DOT. Names come from the labels, or else from the ids. An invisible edge is dropped."""
    try:
        # pydot's own entry point prints the error and returns nothing.
        parsed = dot_parser.GraphParser.parser.parse_string(text, parse_all=True)[0]
    except ParseBaseException as error:
        raise InputError(f"line {error.lineno}: not valid DOT, near {error.line.strip()[:60]!r}.") from None
    direction = "forward" if parsed.get_type() == "digraph" else "none"
    collector = _Collector()
    collector.read_block(parsed.obj_dict, inherited_defaults={"dir": direction})
    labels = {node: node if label in _DEFAULT_LABELS else label for node, label in collector.labels.items()}
    names = choose_node_names(labels)
    edges = [parse_drawn_edge(names[a], names[b], mark) for a, b, mark in collector.edges]
    return ReferenceGraph(Graph(names.values(), edges, kind=read_kind(parsed.get_attributes().get("kind"))))


def write(reference: ReferenceGraph) -> str:
    """Return the graph as DOT."""
    graph = reference.graph
    lines = ["digraph {"]
    if graph.declared_kind:
        lines.append(f"  kind={graph.declared_kind};")
    lines += [f"  {_quote(node)};" for node in graph.nodes]
    lines += [f"  {_quote(a)} -> {_quote(b)}{_ATTRIBUTES_BY_MARK[mark]};" for a, b, mark in graph.edges]
    return "\n".join([*lines, "}\n"])


class _Collector:
    """A `_Collector` gathers the label of each node id, and the marked edges, from pydot's nested blocks."""

    def __init__(self) -> None:
        self.labels: dict[str, str] = {}
        self.edges: list[tuple[str, str, str]] = []

    def read_block(self, block: Mapping[str, Any], inherited_defaults: Mapping[str, str]) -> set[str]:
        """Add the nodes and edges of a graph or subgraph, and return its nodes."""
        edge_defaults = dict(inherited_defaults)
        members: set[str] = set()
        for statement in _list_statements(block):
            attributes = {key: _unquote(str(value)) for key, value in statement["attributes"].items()}
            if "points" in statement:
                sources, targets = (self._read_node_or_block(end, edge_defaults) for end in statement["points"])
                members |= sources | targets
                self._add_edges(sources, targets, edge_defaults | attributes)
            elif "nodes" in statement:
                members |= self.read_block(statement, edge_defaults)
            elif statement["name"] == "edge":
                edge_defaults |= attributes
            elif statement["name"] not in ("node", "graph"):
                (node,) = self._read_node_or_block(statement["name"], edge_defaults)
                self.labels[node] = attributes.get("label", self.labels[node])
                members.add(node)
        return members

    def _read_node_or_block(self, item: Any, edge_defaults: Mapping[str, str]) -> set[str]:
        if not isinstance(item, str):
            return self.read_block(item, edge_defaults)
        node = _parse_node_id(item)
        self.labels.setdefault(node, "")
        return {node}

    def _add_edges(self, sources: set[str], targets: set[str], attributes: Mapping[str, str]) -> None:
        if attributes.get("style") != "invis":
            mark = _find_mark(attributes)
            self.edges += [(source, target, mark) for source in sources for target in targets]


def _list_statements(block: Mapping[str, Any]) -> list[Any]:
    """Return a block's statements in the order written, since `edge [...]` governs only what follows it."""
    statements = []
    for kind in ("nodes", "edges", "subgraphs"):
        for statements_of_one_name in block[kind].values():
            statements += statements_of_one_name
    return sorted(statements, key=lambda statement: statement["sequence"])


def _find_mark(attributes: Mapping[str, str]) -> str:
    """Return the three-character mark that an edge's attributes draw, which may point left."""
    left = "-"
    if attributes["dir"] in ("back", "both"):
        left = _ENDS_BY_SHAPE.get(attributes.get("arrowtail", "normal"), "<")
    right = "-"
    if attributes["dir"] in ("forward", "both"):
        right = _ENDS_BY_SHAPE.get(attributes.get("arrowhead", "normal"), ">")
    return f"{left}-{right}"


def _parse_node_id(text: str) -> str:
    """Return a node's id without its quotes, and without the port that may follow a colon."""
    if enclosed := _QUOTED.match(text) or _HTML.match(text):
        return _unquote(enclosed[0])
    return _unquote(text.partition(":")[0])


def _unquote(text: str) -> str:
    if html := _HTML.fullmatch(text):
        return strip_html(html[1])
    if string := _QUOTED.fullmatch(text):
        # The escapes \n, \l and \r are line breaks.
        text = re.sub(r"\\(.)", lambda escape: " " if escape[1] in "nlr" else escape[1], string[1])
    return tidy(text)


def _quote(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
