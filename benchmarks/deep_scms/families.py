"""A family is a node with its parents. The benchmarks of training speed train families directly."""

from collections.abc import Sequence

import torch
from threadpoolctl import threadpool_limits

from benchmarks.cases import simulate_dataset
from benchmarks.deep_scms.plain_pyro import compute_held_out_likelihood
from benchmarks.measuring import time_call
from causal_tasks import Dataset, Graph
from causal_tasks.dscm.family import Family, FittedMechanism
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Node
from causal_tasks.dscm.structure.variables import build_column
from causal_tasks.dscm.training.families import train_families
from causal_tasks.graphs.builtin_graphs import load_graph


def build_families(dataset: Dataset, graph: Graph, training: Training, seed: int) -> list[Family]:
    """Return a family for each node of the graph."""
    columns = {name: build_column(dataset, Node(name)) for name in dataset.variables}
    return [
        Family(columns[child], tuple(columns[parent] for parent in parents), training, seed)
        for child, parents in graph.parents().items()
    ]


def count_epochs(mechanism: FittedMechanism) -> int:
    """Return how many epochs a family was trained for. Its first loss is from before training."""
    return len(mechanism.losses) - 1


def time_pyro(families: Sequence[Family], epochs: Sequence[int]) -> tuple[float, float]:
    """Train each family in plain Pyro for its number of epochs.

    Returns:
        The sum of their held-out likelihoods, and the CPU seconds that they took.
    """
    return time_call(lambda: sum(map(compute_held_out_likelihood, families, epochs)))


def prepare_timing() -> None:
    """Limit both sides to one thread, and run each once, so that neither pays for what torch loads on first use."""
    torch.set_num_threads(1)
    threadpool_limits(1)
    families = build_families(simulate_dataset("cancer", 0), load_graph("cancer").graph, Training(epochs=2), 0)
    compute_held_out_likelihood(families[0], 2)
    train_families(families)
