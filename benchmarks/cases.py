"""The data that the benchmarks share, and how they time and print."""

import platform
import re
import time
from collections.abc import Callable
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import TypeVar

from causal_tasks import Dataset, Graph
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.discovery.running import in_canonical_order
from causal_tasks.graphs.builtin_graphs import load_graph

T = TypeVar("T")
CASES = list(product(("alzheimers", "covid_respiratory", "sweden_transport"), ("linear", "mlp")))
ALPHA = 0.05


def data_for(graph: str | Graph, seed: int, **settings: object) -> Dataset:
    """In the column order that our PC uses, so that the peer's asymmetric KCI runs the same tests."""
    dag = load_graph(graph).graph if isinstance(graph, str) else graph
    return in_canonical_order(simulate(dag, Simulation.model_validate(settings), seed))


def timed(function: Callable[..., T], *arguments: object, **keywords: object) -> tuple[T, float]:
    """A call's value and its CPU seconds."""
    start = time.process_time()
    value = function(*arguments, **keywords)
    return value, time.process_time() - start


def skeleton(graph: Graph, names: tuple[str, ...]) -> set[frozenset[int]]:
    return {frozenset((names.index(a), names.index(b))) for a, b, _ in graph.edges}


def peer_skeleton(found: object) -> set[frozenset[int]]:
    return {frozenset(map(int, pair)) for pair in zip(*found.G.graph.nonzero(), strict=True)}


def print_header(*columns: str) -> None:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text()) if cpu_info.exists() else None
    packages = ", ".join(f"{name} {version(name)}" for name in ("causal-learn", "numpy", "scipy"))
    print(f"{model[1] if model else platform.processor()}; Python {platform.python_version()}; {packages}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
