"""Graphviz's DOT. An edge's mark is told by its `dir`, `arrowhead` and `arrowtail`."""

import re
from collections.abc import Mapping
from typing import Any

from pydot import dot_parser
from pyparsing import ParseBaseException

from causal_tasks.errors import InputError
from causal_tasks.graphs.formats.html_labels import label_text
from causal_tasks.graphs.graph import (
    BIDIRECTED,
    DIRECTED,
    OPEN,
    PARTLY_DIRECTED,
    UNDIRECTED,
    Graph,
    edge_between,
    read_kind,
)
from causal_tasks.graphs.reference import ReferenceGraph, labels_if_distinct
from causal_tasks.names import tidy

_ATTRIBUTES = {
    DIRECTED: "",
    UNDIRECTED: " [dir=none]",
    BIDIRECTED: " [dir=both]",
    PARTLY_DIRECTED: " [dir=both, arrowtail=odot]",
    OPEN: " [dir=both, arrowtail=odot, arrowhead=odot]",
}
_QUOTED = re.compile(r'"((?:\\.|[^"\\])*)"', re.DOTALL)
_HTML = re.compile(r"<(.*)>", re.DOTALL)


def parse(text: str) -> ReferenceGraph:
    try:
        # pydot's own entry point prints the error and returns nothing.
        found = dot_parser.GraphParser.parser.parse_string(text, parse_all=True)[0]
    except ParseBaseException as error:
        raise InputError(f"line {error.lineno}: not valid DOT, near {error.line.strip()[:60]!r}.") from None
    labels: dict[str, str] = {}
    edges: list[tuple[str, str, str]] = []
    _collect(found.obj_dict, {"dir": "forward" if found.get_type() == "digraph" else "none"}, labels, edges)
    names = labels_if_distinct({node: label if label not in ("", "N") else node for node, label in labels.items()})
    named = [edge_between(names[a], names[b], mark) for a, b, mark in edges]
    return ReferenceGraph(Graph(names.values(), named, kind=read_kind(found.get_attributes().get("kind"))))


def write(reference: ReferenceGraph) -> str:
    lines = [f"  kind={reference.graph.declared_kind};"] if reference.graph.declared_kind else []
    lines += [f"  {_quote(node)};" for node in reference.graph.nodes]
    lines += [f"  {_quote(a)} -> {_quote(b)}{_ATTRIBUTES[mark]};" for a, b, mark in reference.graph.edges]
    return "\n".join(["digraph {", *lines, "}\n"])


def _collect(
    block: Mapping[str, Any], inherited: Mapping[str, str], labels: dict[str, str], edges: list[tuple[str, str, str]]
) -> set[str]:
    """Add a block's nodes and edges, in the order written, since `edge [...]` governs what follows it."""
    defaults, members = dict(inherited), set()

    def nodes_at(end: Any) -> set[str]:
        if not isinstance(end, str):
            return _collect(end, defaults, labels, edges)
        labels.setdefault(_node_name(end), "")
        return {_node_name(end)}

    statements = [each for kind in ("nodes", "edges", "subgraphs") for found in block[kind].values() for each in found]
    for statement in sorted(statements, key=lambda each: each["sequence"]):
        attributes = {key: _unquote(str(value)) for key, value in statement["attributes"].items()}
        if "points" in statement:
            sources, targets = map(nodes_at, statement["points"])
            members |= sources | targets
            if (settings := defaults | attributes).get("style") != "invis":
                edges += [(source, target, _mark(settings)) for source in sources for target in targets]
        elif "nodes" in statement:
            members |= nodes_at(statement)
        elif statement["name"] == "edge":
            defaults |= attributes
        elif statement["name"] not in ("node", "graph"):
            (name,) = nodes_at(statement["name"])
            labels[name] = attributes.get("label", labels[name])
            members.add(name)
    return members


def _mark(attributes: Mapping[str, str]) -> str:
    def end(shape_key: str, drawn_when: str, arrow: str) -> str:
        shape = attributes.get(shape_key, "normal") if attributes["dir"] in (drawn_when, "both") else "none"
        return {"none": "-", "odot": "o"}.get(shape, arrow)

    return f"{end('arrowtail', 'back', '<')}-{end('arrowhead', 'forward', '>')}"


def _node_name(written: str) -> str:
    """Without its quotes, or the port after a colon."""
    quoted = _QUOTED.match(written) or _HTML.match(written)
    return _unquote(quoted[0] if quoted else written.partition(":")[0])


def _unquote(written: str) -> str:
    if html := _HTML.fullmatch(written):
        return label_text(html[1])
    quoted = _QUOTED.fullmatch(written)
    return tidy(
        re.sub(r"\\(.)", lambda found: " " if found[1] in "nlr" else found[1], quoted[1]) if quoted else written
    )


def _quote(name: str) -> str:
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
