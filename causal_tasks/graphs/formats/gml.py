"""GML, through networkx."""

import networkx as nx

from causal_tasks.errors import InputError
from causal_tasks.graphs.graph import Graph
from causal_tasks.graphs.reference import ReferenceGraph, labels_if_distinct


def parse(text: str) -> ReferenceGraph:
    """Names come from `name` or `label`, or else from ids. An edge of weight 0 is none."""
    try:
        found = nx.parse_gml(text, label=None)
    except (nx.NetworkXError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"not GML that can be read: {error}.") from None
    labels = {node: str(known.get("name", known.get("label", ""))) for node, known in found.nodes(data=True)}
    keys = {"keys": True} if found.is_multigraph() else {}
    found.remove_edges_from([edge[:-1] for edge in found.edges(data="weight", **keys) if edge[-1] == 0])
    return ReferenceGraph(Graph.from_networkx(nx.relabel_nodes(found, labels_if_distinct(labels))))


def write(reference: ReferenceGraph) -> str:
    return "\n".join([*nx.generate_gml(reference.graph.to_networkx()), ""])
