"""This module attaches published probability tables to the built-in graphs that have them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from causal_tasks.data.catalogue.cache import NETWORK_FILE, TABLE_WITH_NETWORK, fetch_file
from causal_tasks.data.catalogue.entries import list_entries
from causal_tasks.errors import InputError
from causal_tasks.graphs.builtin_graphs import list_builtin_graphs
from causal_tasks.graphs.network import Network
from causal_tasks.graphs.reference import ReferenceGraph
from causal_tasks.io.text import read_bytes

# The name `sachs` belongs to the real table, whose graph is the same.
_SET_NAMES_BY_GRAPH = {"sachs": "sachs_network"}


def has_published_network(graph_name: str) -> bool:
    """Return whether the catalogue has probability tables for the built-in graph of that name."""
    name = _SET_NAMES_BY_GRAPH.get(graph_name, graph_name)
    entry = list_entries().get(name)
    return entry is not None and (entry.kind == "network" or name == TABLE_WITH_NETWORK)


def add_published_network(
    reference: ReferenceGraph,
    graph_argument: object,
    settings: Mapping[str, Any],
    find_file: Callable[[str, str], Path] = fetch_file,
) -> ReferenceGraph:
    """Give a built-in graph its published parameters, if a simulation asks for them. Nothing else needs a download.

    Args:
        reference: The graph.
        graph_argument: What the user gave as the graph. Only a built-in graph's name has published parameters.
        settings: The simulation's settings, as the user gave them.
        find_file: A function that returns the path of a set's converted file, given the names of both.

    Returns:
        The graph with its network under `mechanism: network`, and otherwise the graph as it was.

    Raises:
        InputError: If no parameters are published for that built-in graph, or they cannot be downloaded.
    """
    if settings.get("mechanism") != "network":
        return reference
    if not isinstance(graph_argument, str) or graph_argument not in list_builtin_graphs():
        return reference
    if not has_published_network(graph_argument):
        raise InputError(
            f"The graph {graph_argument!r} has no published probability tables, which the mechanism 'network' needs. "
            "Give a BIF file as the graph, or a network that `causal-sweeps list datasets` shows."
        )
    name = _SET_NAMES_BY_GRAPH.get(graph_argument, graph_argument)
    network = Network.model_validate_json(read_bytes(find_file(name, NETWORK_FILE)))
    return replace(reference, network=network)
