"""Our linear methods beside Andrey's and FLOP: warm CPU seconds on one thread, with F1, on random graphs.

Our time is that of `discover` on a DataFrame, checks of the table included. A peer gets the standardised array.
"""

import argparse
import multiprocessing
import os
import resource
from collections.abc import Callable
from contextlib import suppress
from statistics import fmean, geometric_mean

import andrey
import flopsearch
import numpy as np

from benchmarks.cases import data_for, print_header, print_row, timed
from causal_tasks import Graph, discover
from causal_tasks.data.dataset import standardise
from causal_tasks.evaluation.metrics import score
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.andrey import convert_andrey_graph
from causal_tasks.priors.simulated_expert import SimulatedExpert
from causal_tasks.runtime.workers import ONE_THREAD

EXPERT = SimulatedExpert(precision=0.69, recall=0.47)


def of_andrey(name: str, **settings: object) -> Callable:
    return lambda values, names: convert_andrey_graph(names, getattr(andrey, name)(values, **settings).structure)


def flop(values: np.ndarray, names: tuple[str, ...]) -> Graph:
    found = flopsearch.flop(values, 2.0, restarts=5)
    return Graph(names, [(names[a], names[b], "-->" if found[a, b] == 1 else "---") for a, b in np.argwhere(found)])


# Each with our method, its settings, and the peer. BOSS has one penalty on both sides.
WORK = {
    "pc": ("pc", {}, of_andrey("pc")),
    "fci": ("fci", {}, of_andrey("fci")),
    "ges": ("ges", {}, of_andrey("ges")),
    "boss": ("boss", {}, of_andrey("boss", lambda_value=4.0, seed=0)),
    "direct_lingam": ("direct_lingam", {}, of_andrey("direct_lingam")),
    "flop": ("flop", {"restarts": 5}, flop),
    "calibrated": ("calibrated", {"score": "linear"}, flop),
}


def measure(work: str, nodes: int, degree: float, seed: int, is_ours: bool) -> tuple[float, float, float, float]:
    """Seconds, directed F1, skeleton F1 and the process's peak GB."""
    method, settings, peer = WORK[work]
    truth = RandomDag(nodes=nodes, edges=round(nodes * degree / 2)).draw(seed)
    noise = {"noise": {"kind": "uniform", "low": -1.73, "high": 1.73}} if method == "direct_lingam" else {}
    data = data_for(truth, seed, mechanism="linear", scale="per_node", rows=max(1000, 2 * nodes), **noise)
    if is_ours:
        prior = EXPERT.draw(truth, seed) if method == "calibrated" else None
        result, seconds = timed(discover, data.to_frame(), method, prior, **settings)
        graph = result.graph
    else:
        graph, seconds = timed(peer, standardise(data.values), data.names)
    scores = score(graph, truth).values
    return seconds, scores["f1"], scores["skeleton_f1"], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def within(limit: float, work: str, nodes: int, degree: float, seeds: range, is_ours: bool) -> list:
    """Each seed's figures, from a process of their own once it is warm; None from the first that passes the limit."""
    found = []
    with multiprocessing.get_context("spawn").Pool(1) as pool, suppress(multiprocessing.TimeoutError):
        pool.apply(measure, (work, min(nodes, 63), degree, 100, is_ours))
        for seed in seeds:
            found.append(pool.apply_async(measure, (work, nodes, degree, seed, is_ours)).get(limit))
    return found + [None] * (len(seeds) - len(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", default=list(WORK))
    parser.add_argument("--nodes", nargs="+", type=int, default=[20, 63, 200, 1000])
    parser.add_argument("--degree", type=float, default=4.4)
    parser.add_argument("--seeds", type=int, default=5, help="at most 3 from 200 nodes, and 1 from 1,000")
    parser.add_argument("--limit", type=float, default=300, help="seconds for one run")
    arguments = parser.parse_args()
    os.environ.update(ONE_THREAD)
    print_header("method", "nodes", "draws", "ours (s)", "peer (s)", "speed-up", "least", "F1", "skeleton F1", "our GB")
    for work in arguments.work:
        for nodes in arguments.nodes:
            seeds = range(min(arguments.seeds, 1 if nodes >= 1000 else 3 if nodes >= 200 else arguments.seeds))
            sides = [within(arguments.limit, work, nodes, arguments.degree, seeds, ours) for ours in (True, False)]
            times = [
                f"{fmean(run[0] for run in side):.3g}" if all(side) else f"> {arguments.limit:g}" for side in sides
            ]
            gains = [peer[0] / own[0] for own, peer in zip(*sides, strict=True) if own and peer]
            ratios = (f"{geometric_mean(gains):.3g}x", f"{min(gains):.3g}x") if gains else ("", "")
            scores = [
                " / ".join(f"{fmean(run[at] for run in side):.2f}" if all(side) else "-" for side in sides)
                for at in (1, 2)
            ]
            peak = max((run[3] for run in sides[0] if run), default=0)
            print_row(f"`{work}`", nodes, len(seeds), *times, *ratios, *scores, f"{peak:.2f}" if peak else "")


if __name__ == "__main__":
    main()
