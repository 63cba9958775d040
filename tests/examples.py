"""Graphs and data that many tests use."""

import networkx as nx
import pandas as pd

from causal_tasks import Graph
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method, sort_columns_canonically
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.independence.base import IndependenceTest
from causal_tasks.methods.registry import find_method


def graph(text, isolated=""):
    """`graph("a-->b b---c")`, for nodes of one letter."""
    edges = [(word[0], word[-1], word[1:-1]) for word in text.split()]
    return Graph({name for edge in edges for name in edge[:2]} | set(isolated), edges)


def random_dag(seed, nodes=8, edges=11):
    return RandomDag(nodes=nodes, edges=edges).draw(seed)


def frame_of(dag, seed=0, **settings) -> pd.DataFrame:
    return simulate(dag, Simulation(**settings), seed).to_frame()


def as_networkx(dag):
    converted = nx.DiGraph(dag.arrows)
    converted.add_nodes_from(dag.nodes)
    return converted


class Oracle(IndependenceTest):
    """d-separation, as networkx decides it."""

    def __init__(self, dag, names):
        super().__init__(1000, len(names))
        self._dag, self._names = as_networkx(dag), names

    def log_p_values(self, queries, floor=None):
        names = self._names
        separated = [nx.is_d_separator(self._dag, names[x], names[y], {names[i] for i in z}) for x, y, z in queries]
        return [0.0 if found else -1000.0 for found in separated]


def with_oracle(dag, name="pc", prior=None, seed=0, **parameters):
    data = sort_columns_canonically(simulate(dag, Simulation(rows=2), 0))
    method = find_method(name)
    context = Context(data, seed, {"fisherz": Oracle(dag, data.names)})
    return run_method(method, prior, method.parameters(**parameters), context)
