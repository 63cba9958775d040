"""Tetrad's text format, which causal-learn prints too."""

import re

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph, edge_between, read_kind
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher, tidy

HEADING = re.compile(r"(?im)^\s*Graph Nodes:")
_SECTIONS = re.compile(r"(?is)Graph Nodes:\s*(.*?)\s*Graph Edges:(.*?)(?:^[^\d\s][^\n]*:\s*$|\Z)", re.MULTILINE)
_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s+([<o-]-[>o-])\s+(.+)")
_KIND = re.compile(r"(?im)^\s*kind:\s*(\w+)")
# Edge properties and bootstrap frequencies follow the second node.
_NOTES = re.compile(r"(\s+(dd|pd|nl|pl))*(\s+\[.*)?$")


def parse(text: str) -> ReferenceGraph:
    sections = _SECTIONS.search(text)
    if sections is None:
        raise InputError("not Tetrad text: expected `Graph Nodes:` and then `Graph Edges:`.")
    listed = [tidy(name) for name in sections[1].split(";" if ";" in sections[1] else ",") if name.strip()]
    # A latent node is listed as (L), and a selection node as [S]. Edges name them bare.
    is_marked = {name: name[0] + name[-1] in ("()", "[]") and name not in tidy(sections[2]) for name in listed}
    nodes = [tidy(name[1:-1]) if is_marked[name] else name for name in listed]
    latent = tuple(node for node, name in zip(nodes, listed, strict=True) if is_marked[name] and name[0] == "(")
    selected = tuple(node for node, name in zip(nodes, listed, strict=True) if is_marked[name] and name[0] == "[")
    matcher, edges = NameMatcher(nodes), []
    for line in filter(None, map(tidy, sections[2].splitlines())):
        if (found := _EDGE.fullmatch(line)) is None:
            raise InputError(f"expected an edge such as `1. A --> B`, got {line[:80]!r}.")
        target = matcher.find(found[3]) or _NOTES.sub("", found[3], count=1)
        source, target = (matcher.require(name, "An edge", "`Graph Nodes`") for name in (found[1], target))
        edges.append(edge_between(source, target, found[2]))
    kind = _KIND.search(text, sections.end())
    return ReferenceGraph(Graph(nodes, edges, kind=read_kind(kind and kind[1])), latent=latent, selected=selected)


def write(reference: ReferenceGraph) -> str:
    graph = reference.graph
    for name in graph.nodes:
        if ";" in name or _EDGE.fullmatch(name):
            raise InputError(f"Tetrad text cannot hold the name {name!r}. Use another format.")
    edges = [f"{number}. {source} {mark} {target}" for number, (source, target, mark) in enumerate(graph.edges, 1)]
    marked = {name: f"({name})" for name in reference.latent} | {name: f"[{name}]" for name in reference.selected}
    nodes = (marked.get(name, name) for name in graph.nodes)
    attributes = ["", "Graph Attributes:", f"kind: {graph.declared_kind}"] if graph.declared_kind else []
    return "\n".join(["Graph Nodes:", ";".join(nodes), "", "Graph Edges:", *edges, *attributes, ""])
