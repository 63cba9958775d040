"""GraphML, and GeNIe's XDSL."""

import re
import warnings
from xml.etree import ElementTree

import networkx as nx

from causal_tasks.errors import InputError
from causal_tasks.graphs.formats.html_labels import label_text
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph, labels_if_distinct
from causal_tasks.names import tidy

_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>")


def parse_graphml(text: str) -> ReferenceGraph:
    """Tools that number their nodes keep the names in a `name` or `label` attribute."""
    document = ElementTree.tostring(_root(text), encoding="unicode")
    try:
        with warnings.catch_warnings(action="ignore"):
            found = nx.parse_graphml(document)
    except (nx.NetworkXError, KeyError, ValueError) as error:
        raise InputError(f"not GraphML that can be read: {error}.") from None
    labels = {node: attributes.get("name") or attributes.get("label") for node, attributes in found.nodes(data=True)}
    labels = {node: label_text(text) if str(text).startswith("<html>") else text for node, text in labels.items()}
    keys = {"keys": True} if found.is_multigraph() else {}
    found.remove_edges_from([edge[:-1] for edge in found.edges(data="weight", **keys) if edge[-1] == 0])
    return ReferenceGraph(Graph.from_networkx(nx.relabel_nodes(found, labels_if_distinct(labels))))


def write_graphml(reference: ReferenceGraph) -> str:
    return "\n".join(
        ['<?xml version="1.0" encoding="UTF-8"?>', *nx.generate_graphml(reference.graph.to_networkx()), ""]
    )


def parse_xdsl(text: str) -> ReferenceGraph:
    """The structure only. Nodes are named by id, as in GeNIe's data files; display names become descriptions."""
    root = _root(text)
    parents = {node.get("id", ""): (node.findtext("parents") or "").split() for node in root.iterfind("nodes/*")}
    if root.tag != "smile" or not parents or "" in parents:
        raise InputError("not XDSL: expected <smile><nodes>, with an id on each node.")
    titles = {node.get("id", ""): tidy(node.findtext("name") or "") for node in root.iterfind("extensions//node")}
    return ReferenceGraph(
        Graph(parents, [(parent, node) for node in parents for parent in parents[node]]),
        descriptions={node: titles.get(node, "") for node in parents},
    )


def _root(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise InputError("XML entity definitions are not accepted. Remove the DOCTYPE.")
    try:
        # The text is decoded already, whatever encoding its declaration claims.
        return ElementTree.fromstring(_DECLARATION.sub("", text))
    except ElementTree.ParseError as error:
        raise InputError(f"not valid XML ({error}).") from None
