"""A sweep of thresholds with KCI, in wall time on two cores, beside a script on Ray Tune, causal-learn and MLflow.

Ours runs whole, from the command's start until MLflow has every run. The peer would take most of a day, so it runs a
random sample for each graph and method. Its estimate has both cores always busy, and leaves out its start-up.
"""

import argparse
import random
import time
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.cases import data_for, print_header, print_row
from benchmarks.whole_runs import project, wall_seconds
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.files.prior_files import read_bundled_prior
from cluster.connection import connect
from dashboards.mlflow.store import Tracking

# Of the three built-in 11-node graphs, those on which causal-learn is quickest.
GRAPHS = ["alzheimers", "sweden_transport"]
ALPHAS, FRACTIONS, SEEDS, CORES = [0.001, 0.005, 0.01, 0.05, 0.1, 0.2], [0, 0.05, 0.1, 0.25, 0.5], 5, 2


def peer_trial(config: dict[str, Any]) -> dict[str, float]:
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.utils.cit import CIT
    from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge

    start, (graph, method, alpha, fraction, seed) = time.perf_counter(), config["cell"]
    data, knowledge = data_for(graph, seed), BackgroundKnowledge()
    for cause, effect in read_bundled_prior(graph).stated(0.5) if method == "pc_prior" else ():
        knowledge.add_required_by_node(GraphNode(cause), GraphNode(effect))
    found = pc(data.values, alpha, "kci", background_knowledge=knowledge, node_names=data.names, show_progress=False)
    edges = [(a, b) for a, b in zip(*(found.G.graph == -1).nonzero(), strict=True)]
    if fraction:
        test = CIT(data.values, "kci")
        p_values = {(x, y): test(x, y, [a for a, b in edges if b == y and a != x]) for x, y in edges}
        edges = sorted(edges, key=p_values.get)[: round(len(edges) * (1 - fraction))]
    truth, stated = set(load_graph(graph).graph.arrows), {(data.names[a], data.names[b]) for a, b in edges}
    client = Tracking.from_folder(Path(config["folder"])).open_client()
    run = client.create_run("0").info.run_id
    for name, value in zip(("graph", "method", "alpha", "prune_fraction", "seed"), config["cell"], strict=True):
        client.log_param(run, name, value)
    client.log_metric(run, "f1", 2 * len(truth & stated) / (len(truth) + len(stated)))
    client.set_terminated(run)
    return {"seconds": time.perf_counter() - start}


def peer_seconds(cells: list[tuple[Any, ...]], folder: Path) -> dict[tuple[Any, ...], float]:
    with connect(cpus=CORES):
        from ray import tune

        Tracking.from_folder(folder).open_client()
        space = {"cell": tune.grid_search(cells), "folder": str(folder)}
        settings = tune.RunConfig(storage_path=str(folder), verbose=0)
        results = tune.Tuner(peer_trial, param_space=space, run_config=settings).fit()
        return {tuple(each.config["cell"]): each.metrics["seconds"] for each in results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampled", type=int, default=1, help="peer's trials for each graph and method")
    sampled, rng = parser.parse_args().sampled, random.Random(0)
    spec = {
        "seeds": SEEDS,
        "datasets": [{"graph": GRAPHS, "simulate": {"mechanism": "linear", "rows": 1000}}],
        "priors": {"bundled": {"source": "bundled"}},
        "methods": [
            {"method": "pc", "test": "kci", "alpha": ALPHAS},
            {"method": "pc_prior", "prior": "bundled", "test": "kci", "alpha": ALPHAS, "prune_fraction": FRACTIONS},
        ],
    }
    strata = [
        list(product([graph], [method], ALPHAS, fractions, range(SEEDS)))
        for graph, (method, fractions) in product(GRAPHS, {"pc": [0], "pc_prior": FRACTIONS}.items())
    ]
    samples = [rng.sample(cells, sampled) for cells in strata]
    with project(spec) as folder:
        ours = wall_seconds(folder, "run", "spec.yaml", "--cpus", str(CORES))
        taken = peer_seconds([cell for sample in samples for cell in sample], folder)
    print_header("graph", "method", "alpha", "prune fraction", "seed", "peer (s)")
    for cell, seconds in taken.items():
        print_row(*cell, f"{seconds:.0f}")
    peer = (
        sum(len(cells) * fmean(map(taken.get, sample)) for cells, sample in zip(strata, samples, strict=True)) / CORES
    )
    print(
        f"\n{sum(map(len, strata))} trials: ours {ours:.0f} s, the peer an estimated {peer:,.0f} s, {peer / ours:.0f}x."
    )
    print("Target: 300x.")


if __name__ == "__main__":
    main()
