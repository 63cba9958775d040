"""This module reads and writes GML and GraphML through networkx, and reads GeNIe's XDSL."""

import re
import warnings
from collections.abc import Mapping
from xml.etree import ElementTree

import networkx as nx

from causal_tasks.errors import InputError
from causal_tasks.graphs.formats.labels import choose_node_names, strip_html
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.names import tidy

_XML_DECLARATION = re.compile(r"\A\s*<\?xml[^>]*\?>")


def parse_gml(text: str) -> ReferenceGraph:
    """Parse GML. Names come from `name` or `label`, or else from the ids. An edge of weight 0 is dropped."""
    try:
        parsed = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"not GML that can be read: {error}.") from None
    labels = {}
    for node, attributes in parsed.nodes(data=True):
        labels[node] = str(attributes.get("name", attributes.get("label", "")))
    return _convert_networkx(parsed, labels)


def write_gml(reference: ReferenceGraph) -> str:
    """Return the graph as GML."""
    lines = nx.generate_gml(reference.graph.to_networkx())
    return "\n".join([*lines, ""])


def parse_graphml(text: str) -> ReferenceGraph:
    """Parse GraphML. Names come from `name` or `label`, or else from the ids. An edge of weight 0 is dropped."""
    document = ElementTree.tostring(_parse_xml(text), encoding="unicode")
    try:
        with warnings.catch_warnings(action="ignore"):
            parsed = nx.parse_graphml(document)
    except (nx.NetworkXError, KeyError, ValueError) as error:
        raise InputError(f"not GraphML that can be read: {error}.") from None
    labels = {}
    for node, attributes in parsed.nodes(data=True):
        label = attributes.get("name") or attributes.get("label")
        labels[node] = strip_html(label) if str(label).startswith("<html>") else label
    return _convert_networkx(parsed, labels)


def write_graphml(reference: ReferenceGraph) -> str:
    """Return the graph as GraphML."""
    lines = nx.generate_graphml(reference.graph.to_networkx())
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *lines, ""])


def parse_xdsl(text: str) -> ReferenceGraph:
    """Parse the structure of an XDSL network, without its parameters.

    Nodes are named by their ids, as in GeNIe's data files. Their display names become descriptions.
    """
    root = _parse_xml(text)
    parents = {node.get("id", ""): (node.findtext("parents") or "").split() for node in root.iterfind("nodes/*")}
    if root.tag != "smile" or not parents or "" in parents:
        raise InputError("not XDSL: expected <smile><nodes>, with an id on each node.")
    titles = {node.get("id", ""): tidy(node.findtext("name") or "") for node in root.iterfind("extensions//node")}
    edges = [(parent, node) for node in parents for parent in parents[node]]
    return ReferenceGraph(Graph(parents, edges), descriptions={node: titles.get(node, "") for node in parents})


def _convert_networkx(parsed: nx.Graph, labels: Mapping[str, str | None]) -> ReferenceGraph:
    """Drop the edges of weight 0, and name the nodes by their labels."""
    # In a multigraph, a key tells parallel edges apart.
    weighted_edges = parsed.edges(data="weight", keys=True) if parsed.is_multigraph() else parsed.edges(data="weight")
    parsed.remove_edges_from([tuple(edge) for *edge, weight in weighted_edges if weight == 0])
    named = nx.relabel_nodes(parsed, choose_node_names(labels))
    return ReferenceGraph(Graph.from_networkx(named))


def _parse_xml(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:
        raise InputError("XML entity definitions are not accepted. Remove the DOCTYPE.")
    try:
        # The text is decoded already, whatever encoding its declaration claims.
        return ElementTree.fromstring(_XML_DECLARATION.sub("", text))
    except ElementTree.ParseError as error:
        raise InputError(f"not valid XML ({error}).") from None
