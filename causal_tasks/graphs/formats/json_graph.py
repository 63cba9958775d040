"""This module handles our JSON format, which holds a graph's edges or a conditional Gaussian network's parameters."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import DIRECTED, Graph, read_kind
from causal_tasks.graphs.network import Network
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import NameMatcher, tidy
from causal_tasks.parameters import validate


def parse(text: str) -> ReferenceGraph:
    """Parse a graph, or a network with its parameters if `nodes` is a mapping."""
    try:
        # Numbers stay as written: in a graph they are names.
        document = json.loads(text, parse_int=str, parse_float=str)
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: not valid JSON ({error.msg}).") from None
    if isinstance(document, dict) and isinstance(document.get("nodes"), dict):
        network = _read_network(document["nodes"])
        return ReferenceGraph(network.to_graph(), network=network)
    if not isinstance(document, dict) or "edges" not in document:
        raise InputError('A graph needs {"nodes": [...], "edges": [[cause, effect], ...]}.')
    reference = _read_graph(document)
    if isinstance(document.get("provenance"), dict):
        # The text is parsed again, because the numbers of the provenance are real numbers.
        return replace(reference, provenance=json.loads(text)["provenance"])
    return reference


def write(reference: ReferenceGraph) -> str:
    """Return the graph and what is known about it as JSON, with one node or edge to a line."""
    graph = reference.graph
    texts = {
        "source": reference.citation,
        "published": reference.published,
        "title": reference.title,
        "domain": reference.domain,
        "kind": graph.declared_kind,
    }
    entries = [f' "{key}": {json.dumps(text, ensure_ascii=False)}' for key, text in texts.items() if text]
    nodes: list[object] = []
    for name in graph.nodes:
        description = reference.descriptions.get(name)
        nodes.append({"name": name, "description": description} if description else name)
    entries.append(_format_list("nodes", nodes))
    entries.append(_format_list("edges", [edge[:2] if edge.mark == DIRECTED else edge for edge in graph.edges]))
    if graph.forbidden is not None:
        entries.append(_format_list("forbidden", graph.forbidden))
    if reference.latent:
        entries.append(_format_list("latent", reference.latent))
    if reference.selected:
        entries.append(_format_list("selected", reference.selected))
    if reference.provenance:
        indented = json.dumps(reference.provenance, ensure_ascii=False, indent=1).replace("\n", "\n ")
        entries.append(f' "provenance": {indented}')
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _format_list(key: str, items: Sequence[object]) -> str:
    lines = ",".join(f"\n  {json.dumps(item, ensure_ascii=False)}" for item in items)
    return f' "{key}": [{lines}\n ]'


def _read_graph(document: Mapping[str, Any]) -> ReferenceGraph:
    nodes = [node if isinstance(node, dict) else {"name": node} for node in _get_list(document, "nodes")]
    for node in nodes:
        if not isinstance(node.get("name"), str) or not tidy(node["name"]):
            raise InputError(f'A node must be a name or {{"name": ..., "description": ...}}, got {node!r}.')
    names = [tidy(node["name"]) for node in nodes]
    matcher = NameMatcher(names)
    edges = _read_links(document, "edges", matcher, allowed_lengths=(2, 3))
    forbidden = _read_links(document, "forbidden", matcher, allowed_lengths=(2,))
    mentioned_names = {name for link in edges + forbidden for name in link[:2]}
    is_partial = document.get("forbidden") is not None
    kind = read_kind(document.get("kind"))
    published = str(document.get("published") or "")
    if document.get("published_precision") == "year":
        published = published[:4]
    return ReferenceGraph(
        Graph(names or mentioned_names, edges, forbidden=forbidden if is_partial else None, kind=kind),
        latent=tuple(map(tidy, _get_list(document, "latent"))),
        selected=tuple(map(tidy, _get_list(document, "selected"))),
        name=str(document.get("name") or ""),
        lists_nodes=bool(names),
        descriptions={name: str(node.get("description") or "") for name, node in zip(names, nodes, strict=True)},
        citation=str(document.get("source") or ""),
        published=published,
        domain=str(document.get("domain") or ""),
        title=str(document.get("title") or ""),
        design_columns={key: str(document[key]) for key in ("time", "group", "intervened") if document.get(key)},
    )


def _read_links(
    document: Mapping[str, Any], key: str, matcher: NameMatcher, allowed_lengths: tuple[int, ...]
) -> list[list[str]]:
    """Return the edges or the forbidden pairs under a key, with their ends in the spelling of the listed nodes."""
    links = _get_list(document, key)
    for link in links:
        is_list_of_texts = isinstance(link, list) and all(isinstance(part, str) for part in link)
        if not is_list_of_texts or len(link) not in allowed_lengths:
            raise InputError(f"Each of {key!r} must be [cause, effect], got {link!r}.")

    def find_spelling(name: str) -> str:
        return matcher.find(name) or tidy(name)

    return [[find_spelling(source), find_spelling(target), *mark] for source, target, *mark in links]


def _get_list(document: Mapping[str, Any], key: str) -> list[Any]:
    value = document.get(key) or []
    if not isinstance(value, list):
        raise InputError(f"{key!r} must be a list, got {repr(value)[:80]}.")
    return value


def _read_network(entries: Mapping[str, Any]) -> Network:
    nodes = {}
    for name in entries:
        try:
            nodes[name] = _read_network_node(name, entries)
        except KeyError as error:
            raise InputError(f"The node {name!r} lacks, or refers to a missing, {error}.") from None
        except (TypeError, AttributeError):
            raise InputError(f"The node {name!r} must be a mapping with its `type` and parameters.") from None
    return validate(Network, {"nodes": nodes}, "the network")


def _read_network_node(name: str, entries: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a `Node`, from the entry of that name in the file."""
    entry = entries[name]
    if entry["type"] == "discrete":
        return {"levels": list(entry["probabilities"]), "probabilities": [list(entry["probabilities"].values())]}
    if entry["type"] == "gaussian":
        return {"regressions": [{key: value for key, value in entry.items() if key != "type"}]}
    if entry["type"] == "conditional_gaussian":
        parent_levels = entries[entry["given"]]["probabilities"]
        return {"given": [entry["given"]], "regressions": [entry["levels"][level] for level in parent_levels]}
    raise InputError(f"{name!r} must be discrete, gaussian or conditional_gaussian, got {entry['type']!r}.")
