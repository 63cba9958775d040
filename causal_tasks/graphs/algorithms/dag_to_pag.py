"""The partial ancestral graph of a DAG with hidden nodes, by Zhang's (2008) rules without selection."""

from collections.abc import Collection
from functools import lru_cache
from itertools import combinations

from causal_tasks.graphs.algorithms.fci_rules import PagOrientation, from_endpoints
from causal_tasks.graphs.algorithms.separation import representative, separators
from causal_tasks.graphs.graph import PAG, Graph


@lru_cache(256)
def pag(dag: Graph, hidden: Collection[str]) -> Graph:
    """All that independences among the other nodes can tell of it."""
    nodes = [node for node in dag.nodes if node not in hidden]
    at = {node: number for number, node in enumerate(nodes)}
    apart = {
        frozenset((at[a], at[b])): {at[node] for node in given}
        for (a, b), given in separators(representative(dag), nodes).items()
    }
    links = [(a, b) for a, b in combinations(range(len(nodes)), 2) if frozenset((a, b)) not in apart]
    orientation = PagOrientation(len(nodes), links, lambda *pair: apart[frozenset(pair)])
    orientation.mark_colliders()
    orientation.propagate()
    return from_endpoints(nodes, orientation.matrix(), PAG)
