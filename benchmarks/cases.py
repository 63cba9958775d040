"""Many benchmarks share these simulated data sets and this simulated expert."""

from itertools import product

from causal_tasks import Dataset, Graph
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.discovery.running import sort_columns_canonically
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.simulated_expert import SimulatedExpert

# These are the built-in graphs of 11 nodes.
GRAPHS = ("alzheimers", "covid_respiratory", "sweden_transport")
MECHANISMS = ("linear", "mlp")
CASES = list(product(GRAPHS, MECHANISMS))

MODERATE_EXPERT = SimulatedExpert(precision=0.69, recall=0.47)
GOOD_EXPERT = SimulatedExpert(precision=0.8, recall=0.8, errors="llm_like")
# This is the good expert as a spec names it.
GOOD_EXPERT_ENTRY = {"source": "simulated_expert", "precision": 0.8, "recall": 0.8, "errors": "llm_like"}


def simulate_dataset(graph: str | Graph, seed: int, **settings: object) -> Dataset:
    """Simulate rows from a graph, or from the built-in graph of that name.

    The columns come in the order that our PC uses, so that a peer's asymmetric KCI runs the same tests.
    """
    dag = load_graph(graph).graph if isinstance(graph, str) else graph
    return sort_columns_canonically(simulate(dag, Simulation.model_validate(settings), seed))


def describe_dataset(graph: str, mechanism: str) -> dict[str, object]:
    """Return the entry of a spec's `datasets` that simulates a case."""
    return {"graph": graph, "simulate": {"mechanism": mechanism}}
