"""This module reads and writes Tetrad's text format, which causal-learn prints too."""

import re

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Edge, Graph, parse_drawn_edge, read_kind
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher, tidy

HEADING = re.compile(r"(?im)^\s*Graph Nodes:")
_SECTIONS = re.compile(r"(?is)Graph Nodes:\s*(.*?)\s*Graph Edges:(.*?)(?:^[^\d\s][^\n]*:\s*$|\Z)", re.MULTILINE)
_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s+([<o-]-[>o-])\s+(.+)")
_KIND = re.compile(r"(?im)^\s*kind:\s*(\w+)")
# Edge properties and bootstrap frequencies follow the second node.
_NOTES = re.compile(r"(\s+(dd|pd|nl|pl))*(\s+\[.*)?$")


def parse(text: str) -> ReferenceGraph:
    """Parse Tetrad text, in which a latent node is listed as `(L)` and a selection node as `[S]`."""
    sections = _SECTIONS.search(text)
    if sections is None:
        raise InputError("not Tetrad text: expected `Graph Nodes:` and then `Graph Edges:`.")
    node_section, edge_section = sections.groups()
    nodes, latent, selected = _parse_nodes(node_section, tidy(edge_section))
    matcher = NameMatcher(nodes)
    lines = [tidy(line) for line in edge_section.splitlines()]
    edges = [_parse_edge_line(line, matcher) for line in lines if line]
    kind_line = _KIND.search(text, sections.end())
    kind = read_kind(kind_line[1]) if kind_line else None
    return ReferenceGraph(Graph(nodes, edges, kind=kind), latent=tuple(latent), selected=tuple(selected))


def write(reference: ReferenceGraph) -> str:
    """Return the graph as Tetrad text, or raise `InputError` if the format cannot hold one of its names."""
    graph = reference.graph
    for name in graph.nodes:
        if ";" in name or _EDGE.fullmatch(name):
            raise InputError(f"Tetrad text cannot hold the name {name!r}. Use another format.")
    bracketed = {name: f"({name})" for name in reference.latent} | {name: f"[{name}]" for name in reference.selected}
    node_line = ";".join(bracketed.get(name, name) for name in graph.nodes)
    lines = ["Graph Nodes:", node_line, "", "Graph Edges:"]
    for number, (source, target, mark) in enumerate(graph.edges, 1):
        lines.append(f"{number}. {source} {mark} {target}")
    if graph.declared_kind:
        lines += ["", "Graph Attributes:", f"kind: {graph.declared_kind}"]
    return "\n".join([*lines, ""])


def _parse_nodes(node_section: str, edge_section: str) -> tuple[list[str], list[str], list[str]]:
    """Return all the nodes, the latent nodes and the selection nodes."""
    nodes = []
    latent = []
    selected = []
    separator = ";" if ";" in node_section else ","
    for entry in map(tidy, node_section.split(separator)):
        if not entry:
            continue
        brackets = entry[0] + entry[-1]
        # Edges name a marked node without its brackets, so brackets that they repeat are part of the name.
        if brackets not in ("()", "[]") or entry in edge_section:
            nodes.append(entry)
            continue
        name = tidy(entry[1:-1])
        nodes.append(name)
        if brackets == "()":
            latent.append(name)
        else:
            selected.append(name)
    return nodes, latent, selected


def _parse_edge_line(line: str, matcher: NameMatcher) -> Edge:
    match = _EDGE.fullmatch(line)
    if match is None:
        raise InputError(f"expected an edge such as `1. A --> B`, got {line[:80]!r}.")
    source, mark, rest = match.groups()
    target = matcher.find(rest) or _NOTES.sub("", rest, count=1)
    source = matcher.require(source, "An edge", "`Graph Nodes`")
    target = matcher.require(target, "An edge", "`Graph Nodes`")
    return parse_drawn_edge(source, target, mark)
