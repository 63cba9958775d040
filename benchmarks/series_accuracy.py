"""Simulated series with feedback, beside tigramite's PCMCI+: directed F1 of the summary graph, and CPU seconds.

Two worlds come from our simulator and two from tigramite's, which is not among those that `calibrated` was trained on.
"""

import argparse
from collections.abc import Iterator
from itertools import count, islice

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI
from tigramite.toymodels.structural_causal_processes import (
    generate_structural_causal_process,
    structural_causal_process,
)

from benchmarks.cases import data_for, print_header, print_row, timed
from causal_tasks import Graph, discover, score
from causal_tasks.discovery.results.lagged_edges import summarised
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.method import compile_kernels
from causal_tasks.priors.simulated_expert import SimulatedExpert

NODES, MAX_LAG = 10, 3
EXPERT = SimulatedExpert(precision=0.8, recall=0.8, errors="llm_like")
METHODS = ("granger", "var_lingam", "pcmci_plus", "pc", "calibrated")
WITH_PRIOR = ("pc_prior", "calibrated")
Case = tuple[pd.DataFrame, Graph]


def ours(mechanism: str, rows: int) -> Iterator[Case]:
    for seed in count():
        truth = RandomDag(nodes=NODES, edges=15, feedback=0.2).draw(seed)
        yield (
            data_for(truth, seed, mechanism=mechanism, max_lag=MAX_LAG, rows=rows).to_frame().drop(columns="time"),
            truth,
        )


def theirs(function: str, rows: int) -> Iterator[Case]:
    """Its draws that explode, or have no feedback, are passed over."""
    names, weights = [f"x{number}" for number in range(NODES)], [-0.5, -0.4, -0.3, -0.2, 0.2, 0.3, 0.4, 0.5]
    for seed in count():
        links, noises = generate_structural_causal_process(
            NODES, 15, ["linear", function], weights, [0.3, 0.5, 0.7, 0.9], 0.3, MAX_LAG, noise_seed=seed, seed=seed
        )
        with np.errstate(all="ignore"):
            values, has_failed = structural_causal_process(links, rows, noises, seed=seed)
        truth = Graph(names, [(names[a], names[b]) for b, found in links.items() for (a, _), *_ in found if a != b])
        if not has_failed and np.abs(values).max() < 100 and truth.has_cycle:
            yield pd.DataFrame(values, columns=names), truth


def tigramite(frame: pd.DataFrame) -> Graph:
    marks = PCMCI(DataFrame(frame.to_numpy()), ParCorr()).run_pcmciplus(tau_max=MAX_LAG, pc_alpha=0.01)["graph"]
    undirected = np.argwhere(np.triu(np.isin(marks[:, :, 0], ("o-o", "x-x")))).tolist()
    return summarised(list(frame), np.argwhere(marks == "-->").tolist(), undirected)[0]


def measured(frame: pd.DataFrame, truth: Graph, seed: int) -> list[float]:
    peer, peer_seconds = timed(tigramite, frame)
    runs = [timed(discover, frame, method, time="rows") for method in METHODS]
    runs += [timed(discover, frame, method, EXPERT.draw(truth, seed), time="rows") for method in WITH_PRIOR]
    scores = [score(each, truth).values["f1"] for each in (peer, *(result.graph for result, _ in runs))]
    return [*scores, peer_seconds, runs[METHODS.index("calibrated")][1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    compile_kernels()
    print_header(
        "world",
        "rows",
        "tigramite",
        *METHODS,
        *(f"{each}, expert" for each in WITH_PRIOR),
        "tigramite s",
        "calibrated s",
    )
    worlds = [(ours, "linear"), (ours, "mlp"), (theirs, "linear"), (theirs, "nonlinear")]
    for rows in (1000, 250):
        for make, kind in worlds:
            with threadpool_limits(1):
                found = [measured(*case, seed) for seed, case in enumerate(islice(make(kind, rows), seeds))]
            print_row(f"{make.__name__}, {kind}", rows, *(f"{each:.2f}" for each in np.mean(found, axis=0)))


if __name__ == "__main__":
    main()
