"""A sweep has 360 trials of `pc` and `pc_prior` with KCI, over 6 alphas, 5 prune fractions and 5 seeds of two graphs at
1,000 rows. Our time is wall time on two cores, from the command's start until MLflow has every run.

The peer is a script on Ray Tune, causal-learn and MLflow. It would take most of a day, so its time is a **rough
estimate**, from one random trial for each graph and method. The estimate has both cores always busy, and no start-up.
"""

import argparse
import random
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import simulate_dataset
from benchmarks.scale.whole_runs import open_project
from benchmarks.speed.shared_work import ALPHAS, PRUNE_FRACTIONS
from benchmarks.tables import Table
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.files.prior_files import read_bundled_prior
from cluster.connection import connect
from dashboards.mlflow.store import Tracking

TITLE = "A sweep of thresholds"
PEERS = ("causal-learn", "ray", "mlflow")

# Of the three built-in graphs of 11 nodes, causal-learn is quickest on these.
_GRAPHS = ["alzheimers", "sweden_transport"]
_SEEDS = 5
_CORES = 2
_SPEC = {
    "seeds": _SEEDS,
    "datasets": [{"graph": _GRAPHS, "simulate": {"mechanism": "linear", "rows": 1000}}],
    "priors": {"bundled": {"source": "bundled"}},
    "methods": [
        {"method": "pc", "test": "kci", "alpha": ALPHAS},
        {"method": "pc_prior", "prior": "bundled", "test": "kci", "alpha": ALPHAS, "prune_fraction": PRUNE_FRACTIONS},
    ],
}


class _Trial(NamedTuple):
    graph: str
    method: str
    alpha: float
    prune_fraction: float
    seed: int


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--sampled", type=int, default=1, help="the peer's trials for each graph and method")


def run(sampled: int) -> Iterator[Table]:
    """Time our sweep, and estimate the peer's from a stratified sample of its trials."""
    rng = random.Random(0)
    strata = list(_list_strata())
    samples = [rng.sample(stratum, sampled) for stratum in strata]
    with open_project(_SPEC) as project:
        our_seconds = project.time_command("run", "spec.yaml", "--cpus", str(_CORES))
        seconds_by_trial = _time_peer([trial for sample in samples for trial in sample], project.folder)
    total_seconds = 0.0
    for stratum, sample in zip(strata, samples, strict=True):
        total_seconds += len(stratum) * fmean(seconds_by_trial[trial] for trial in sample)
    peer_seconds = total_seconds / _CORES

    summary = Table(["ours (s)", "peer (s, est.)", "speed-up"])
    summary.add_row(f"{our_seconds:.0f}", f"{peer_seconds:,.0f}", f"{peer_seconds / our_seconds:.0f}x")
    yield summary
    details = Table(
        ["graph", "method", "alpha", "prune fraction", "seed", "peer (s)"],
        caption="The estimate rests on these trials. PC is slower at larger alphas.",
    )
    for trial, seconds in seconds_by_trial.items():
        details.add_row(*trial, f"{seconds:.0f}")
    yield details


def _list_strata() -> Iterator[list[_Trial]]:
    """Yield all the trials of each graph and method."""
    for graph, method in product(_GRAPHS, ("pc", "pc_prior")):
        fractions = PRUNE_FRACTIONS if method == "pc_prior" else [0]
        yield [_Trial(graph, method, *settings) for settings in product(ALPHAS, fractions, range(_SEEDS))]


def _time_peer(trials: list[_Trial], folder: Path) -> dict[_Trial, float]:
    with connect(cpus=_CORES):
        from ray import tune

        # The store is made here, because the workers would race to make it.
        Tracking.from_folder(folder).open_client()
        space = {"trial": tune.grid_search([tuple(trial) for trial in trials]), "folder": str(folder)}
        settings = tune.RunConfig(storage_path=str(folder), verbose=0)
        results = tune.Tuner(_run_peer_trial, param_space=space, run_config=settings).fit()
        return {_Trial(*result.config["trial"]): result.metrics["seconds"] for result in results}


def _run_peer_trial(config: dict[str, Any]) -> dict[str, float]:
    """Do what a trial of a hand-written script would do: search, prune, score and log."""
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.utils.cit import CIT
    from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

    start = time.perf_counter()
    trial = _Trial(*config["trial"])
    dataset = simulate_dataset(trial.graph, trial.seed)
    knowledge = BackgroundKnowledge()
    if trial.method == "pc_prior":
        for cause, effect in read_bundled_prior(trial.graph).stated(0.5):
            knowledge.add_required_by_node(GraphNode(cause), GraphNode(effect))
    result = pc(
        dataset.values,
        trial.alpha,
        "kci",
        background_knowledge=knowledge,
        node_names=dataset.names,
        show_progress=False,
    )
    # causal-learn marks the tail of an edge with -1.
    edges = [(cause, effect) for cause, effect in np.argwhere(result.G.graph == -1)]
    if trial.prune_fraction:
        test = CIT(dataset.values, "kci")
        p_values = {}
        for cause, effect in edges:
            other_parents = [parent for parent, child in edges if child == effect and parent != cause]
            p_values[cause, effect] = test(cause, effect, other_parents)
        kept = round(len(edges) * (1 - trial.prune_fraction))
        edges = sorted(edges, key=p_values.__getitem__)[:kept]

    true_edges = set(load_graph(trial.graph).graph.arrows)
    named_edges = {(dataset.names[cause], dataset.names[effect]) for cause, effect in edges}
    f1 = 2 * len(true_edges & named_edges) / (len(true_edges) + len(named_edges))
    client = Tracking.from_folder(Path(config["folder"])).open_client()
    run_id = client.create_run("0").info.run_id
    for name, value in trial._asdict().items():
        client.log_param(run_id, name, value)
    client.log_metric(run_id, "f1", f1)
    client.set_terminated(run_id)
    return {"seconds": time.perf_counter() - start}
