"""Our JSON: a graph's nodes and edges, or a conditional Gaussian network's parameters."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import DIRECTED, Graph, read_kind
from causal_tasks.graphs.network import Network
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.parameters import validate


def parse(text: str) -> ReferenceGraph:
    try:
        # Numbers stay as written: in a graph they are names.
        document = json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg}).") from None
    if isinstance(document, dict) and isinstance(document.get("nodes"), dict):
        network = _network(document["nodes"])
        return ReferenceGraph(network.graph(), network=network)
    if not isinstance(document, dict) or "edges" not in document:
        raise InputError('A graph needs {"nodes": [...], "edges": [[cause, effect], ...]}.')
    if isinstance(document.get("provenance"), dict):
        return replace(_graph(document), provenance=json.loads(text)["provenance"])
    return _graph(document)


def write(reference: ReferenceGraph) -> str:
    graph = reference.graph
    lists: dict[str, Any] = {
        "nodes": [
            {"name": name, "description": reference.descriptions[name]} if reference.descriptions.get(name) else name
            for name in graph.nodes
        ],
        "edges": [edge[:2] if edge.mark == DIRECTED else edge for edge in graph.edges],
        "forbidden": graph.forbidden,
        "latent": reference.latent or None,
        "selected": reference.selected or None,
    }
    credits = {"source": reference.citation, "published": reference.published}
    credits |= {"title": reference.title, "domain": reference.domain, "kind": graph.declared_kind or ""}
    parts = [f' "{key}": {json.dumps(value, ensure_ascii=False)}' for key, value in credits.items() if value]
    for key, items in lists.items():
        if items is not None:
            parts.append(
                f' "{key}": [' + ",".join(f"\n  {json.dumps(item, ensure_ascii=False)}" for item in items) + "\n ]"
            )
    if reference.provenance:
        indented = json.dumps(reference.provenance, ensure_ascii=False, indent=1).replace("\n", "\n ")
        parts.append(f' "provenance": {indented}')
    return "{\n" + ",\n".join(parts) + "\n}\n"


def _graph(document: Mapping[str, Any]) -> ReferenceGraph:
    nodes = [node if isinstance(node, dict) else {"name": node} for node in _list(document, "nodes")]
    for node in nodes:
        if not isinstance(node.get("name"), str) or not tidy(node["name"]):
            raise InputError(f'A node must be a name or {{"name": ..., "description": ...}}, got {node!r}.')
    names = [tidy(node["name"]) for node in nodes]
    matcher = NameMatcher(names)

    def links(key: str, lengths: tuple[int, ...]) -> list[list[str]]:
        for link in _list(document, key):
            if not isinstance(link, list) or len(link) not in lengths or not all(isinstance(end, str) for end in link):
                raise InputError(f"Each of {key!r} must be [cause, effect], got {link!r}.")
        return [[matcher.find(end) or tidy(end) for end in link[:2]] + link[2:] for link in _list(document, key)]

    edges, forbidden = links("edges", (2, 3)), links("forbidden", (2,))
    mentioned = {name for link in edges + forbidden for name in link[:2]}
    published = str(document.get("published") or "")
    kind = read_kind(document.get("kind"))
    return ReferenceGraph(
        Graph(names or mentioned, edges, None if document.get("forbidden") is None else forbidden, kind),
        latent=tuple(map(tidy, _list(document, "latent"))),
        selected=tuple(map(tidy, _list(document, "selected"))),
        name=str(document.get("name") or ""),
        lists_nodes=bool(names),
        descriptions={name: str(node.get("description") or "") for name, node in zip(names, nodes, strict=True)},
        citation=str(document.get("source") or ""),
        published=published[:4] if document.get("published_precision") == "year" else published,
        domain=str(document.get("domain") or ""),
        title=str(document.get("title") or ""),
        design_columns={key: str(document[key]) for key in ("time", "group", "intervened") if document.get(key)},
    )


def _list(document: Mapping[str, Any], key: str) -> list[Any]:
    value = document.get(key) or []
    if not isinstance(value, list):
        raise InputError(f"{key!r} must be a list, got {repr(value)[:80]}.")
    return value


def _network(described: Mapping[str, Any]) -> Network:
    nodes: dict[str, Any] = {}
    for name, node in described.items():
        try:
            if node["type"] == "discrete":
                nodes[name] = {
                    "levels": list(node["probabilities"]),
                    "probabilities": [list(node["probabilities"].values())],
                }
            elif node["type"] == "gaussian":
                nodes[name] = {"regressions": [{key: value for key, value in node.items() if key != "type"}]}
            elif node["type"] == "conditional_gaussian":
                levels = described[node["given"]]["probabilities"]
                nodes[name] = {"given": [node["given"]], "regressions": [node["levels"][level] for level in levels]}
            else:
                raise InputError(f"{name!r} must be discrete, gaussian or conditional_gaussian, got {node['type']!r}.")
        except KeyError as error:
            raise InputError(f"The node {name!r} lacks, or refers to a missing, {error}.") from None
        except (TypeError, AttributeError):
            raise InputError(f"The node {name!r} must be a mapping with its `type` and parameters.") from None
    return validate(Network, {"nodes": nodes}, "the network")
