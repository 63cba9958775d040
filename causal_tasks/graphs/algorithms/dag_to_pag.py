"""This module finds the partial ancestral graph (PAG) of a DAG with hidden nodes."""

from collections.abc import Collection
from functools import lru_cache
from itertools import combinations

from causal_tasks.graphs.algorithms.fci_rules import PagOrientation, convert_endpoint_matrix
from causal_tasks.graphs.algorithms.separation import build_representative_dag, find_all_separating_sets
from causal_tasks.graphs.graph import PAG, Graph


@lru_cache(maxsize=256)
def compute_pag(dag: Graph, hidden: Collection[str]) -> Graph:
    """Return the PAG over the observed nodes, which is all that their independences can tell of the DAG.

    This applies Zhang's (2008) rules to the DAG's true separating sets, without selection. The result is cached, so
    `hidden` must be hashable.
    """
    nodes = [node for node in dag.nodes if node not in hidden]
    position = {node: number for number, node in enumerate(nodes)}
    separating_sets = {}
    for (a, b), names in find_all_separating_sets(build_representative_dag(dag), nodes).items():
        separating_sets[frozenset((position[a], position[b]))] = {position[name] for name in names}
    skeleton = [pair for pair in combinations(range(len(nodes)), 2) if frozenset(pair) not in separating_sets]
    orientation = PagOrientation(len(nodes), skeleton, lambda a, b: separating_sets[frozenset((a, b))])
    orientation.mark_colliders()
    orientation.propagate()
    return convert_endpoint_matrix(nodes, orientation.to_endpoint_matrix(), PAG)
