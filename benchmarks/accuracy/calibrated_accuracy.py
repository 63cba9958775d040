"""`calibrated` runs on clean data from the three built-in graphs of 11 nodes, beside PC and its own `robust: false`.
The priors are simulated experts (named by precision and recall), random edges, the true edges reversed, and the bundled
model-labelled priors.
"""

import argparse
from collections.abc import Iterator
from itertools import permutations, product
from typing import Any

import pandas as pd

from benchmarks.cases import CASES, simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.sweep_results import NOT_ROBUST
from benchmarks.tables import Table
from causal_tasks import Graph, Prior, score
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.methods.calibrated.method import compile_kernels
from causal_tasks.methods.registry import find_method
from causal_tasks.priors.files.prior_files import read_bundled_prior
from causal_tasks.priors.simulated_expert import SimulatedExpert
from causal_tasks.randomness import shuffle_by_seed

TITLE = "Clean data under good and bad priors"

_PRECISIONS_AND_RECALLS = [(0.9, 0.45), (0.69, 0.47), (0.25, 0.4)]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=10)


def run(seeds: int) -> Iterator[Table]:
    """Run each method under each prior, and summarise F1, the estimate of the prior's precision, and time."""
    compile_kernels()
    rows: list[dict[str, object]] = []
    for (graph, mechanism), seed in product(CASES, range(seeds)):
        rows += _measure_dataset(graph, mechanism, seed)
    runs = pd.DataFrame(rows)
    runs["column"] = runs.mechanism + ": " + runs.method
    runs["run"] = runs.prior.eq("none").map({True: "first", False: "each further prior"})
    f1 = runs.pivot_table("f1", "prior", "column", sort=False)
    yield Table.from_frame(f1, f"This is the mean F1 over {seeds} seeds.", digits=3)
    errors = runs.pivot_table("error", "prior", "method", sort=False)
    yield Table.from_frame(errors, "This is the mean error of the method's estimate of the prior's precision.")
    seconds = runs.pivot_table("seconds", "run", "method", sort=False)
    yield Table.from_frame(seconds, "These are CPU seconds. The first run on a data set does work that the rest share.")


def _make_priors(graph: str, truth: Graph, seed: int) -> dict[str, Prior | None]:
    priors: dict[str, Prior | None] = {"none": None}
    for precision, recall in _PRECISIONS_AND_RECALLS:
        priors[f"expert {precision}, {recall}"] = SimulatedExpert(precision=precision, recall=recall).draw(truth, seed)
    shuffled_pairs = shuffle_by_seed(permutations(truth.nodes, 2), seed, "random prior")
    priors["random"] = Prior(tuple(shuffled_pairs[: len(truth.edges)]))
    priors["reversed"] = Prior(tuple((effect, cause) for cause, effect in truth.arrows))
    priors["bundled"] = read_bundled_prior(graph)
    return priors


def _measure_dataset(graph: str, mechanism: str, seed: int) -> Iterator[dict[str, object]]:
    truth = load_graph(graph).graph.as_complete()
    dataset = simulate_dataset(truth, seed, mechanism=mechanism)
    shared_work: dict[Any, Any] = {}
    for prior_label, prior in _make_priors(graph, truth, seed).items():
        methods: dict[str, tuple[str, dict[str, Any]]] = {
            "PC": ("pc_prior" if prior else "pc", {}),
            NOT_ROBUST: ("calibrated", {"robust": False}),
            "calibrated": ("calibrated", {}),
        }
        for method_label, (name, settings) in methods.items():
            method = find_method(name)
            context = Context(dataset, seed, shared_work)
            result, seconds = time_call(run_method, method, prior, method.parameters(**settings), context)
            f1 = score(result.graph, truth).values["f1"]
            row = {"prior": prior_label, "method": method_label, "mechanism": mechanism, "seconds": seconds, "f1": f1}
            estimated_precision = result.metrics.get("estimated_prior_precision")
            if prior is not None and estimated_precision is not None:
                stated_edges = prior.stated(0.5).keys()
                precision = len(stated_edges & set(truth.arrows)) / len(stated_edges)
                row["error"] = abs(estimated_precision - precision)
            yield row
