"""Our linear methods run beside Andrey's method of the same name. `flop`, and `calibrated` with `score: linear` and a
simulated expert, run beside `flopsearch` with 5 restarts. The data are linear, on random graphs of mean degree 4.4,
with 1,000 rows, or 2,000 at 1,000 nodes.

Both sides are warm. Our time is that of `discover` on a DataFrame, checks of the table included, while the peer gets
the standardised array. Speed-ups are geometric means over the draws, and each F1 is ours / the peer's. `ges` and
`direct_lingam` run on Andrey's own code. A process loads each compiled routine when it first needs it, which can slow
one draw of a small graph.
"""

import argparse
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import product
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import MODERATE_EXPERT, simulate_dataset
from benchmarks.measuring import SPAWN, read_peak_bytes, time_call
from benchmarks.tables import Table
from causal_tasks import Graph, discover, score
from causal_tasks.data.dataset import standardise
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.andrey import convert_andrey_graph
from causal_tasks.runtime.workers import ONE_THREAD

TITLE = "Linear methods beside Andrey and FLOP"
PEERS = ("andrey-core", "flopsearch")

_WARM_UP_SEED = 100
_MAX_WARM_UP_NODES = 63
# DirectLiNGAM needs noise that is not Gaussian. This noise has a variance of 1.
_UNIFORM_NOISE = {"kind": "uniform", "low": -1.73, "high": 1.73}


class _Pairing(NamedTuple):
    our_settings: dict[str, Any]
    run_peer: Callable[[np.ndarray, tuple[str, ...]], Graph]


class _Run(NamedTuple):
    seconds: float
    f1: float
    skeleton_f1: float
    peak_gb: float


def _run_andrey(method: str, values: np.ndarray, names: tuple[str, ...], **settings: object) -> Graph:
    import andrey

    return convert_andrey_graph(names, getattr(andrey, method)(values, **settings).structure)


def _run_flopsearch(values: np.ndarray, names: tuple[str, ...]) -> Graph:
    import flopsearch

    penalty = 2.0
    matrix = flopsearch.flop(values, penalty, restarts=5)
    return Graph(names, [(names[a], names[b], "-->" if matrix[a, b] == 1 else "---") for a, b in np.argwhere(matrix)])


_PAIRINGS = {
    "pc": _Pairing({}, partial(_run_andrey, "pc")),
    "fci": _Pairing({}, partial(_run_andrey, "fci")),
    "ges": _Pairing({}, partial(_run_andrey, "ges")),
    # This lambda gives Andrey's BOSS the same penalty as ours.
    "boss": _Pairing({}, partial(_run_andrey, "boss", lambda_value=4.0, seed=0)),
    "direct_lingam": _Pairing({}, partial(_run_andrey, "direct_lingam")),
    "flop": _Pairing({"restarts": 5}, _run_flopsearch),
    "calibrated": _Pairing({"score": "linear"}, _run_flopsearch),
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--methods", nargs="+", choices=list(_PAIRINGS), default=list(_PAIRINGS))
    parser.add_argument("--nodes", nargs="+", type=int, default=[20, 63, 200, 1000])
    parser.add_argument("--degree", type=float, default=4.4)
    parser.add_argument("--seeds", type=int, default=5, help="at most 3 are run from 200 nodes, and 1 from 1,000")
    parser.add_argument("--limit", type=float, default=300, help="the seconds that one run may take")


def run(methods: list[str], nodes: list[int], degree: float, seeds: int, limit: float) -> Iterator[Table]:
    """Time each method and its peer at each size."""
    os.environ.update(ONE_THREAD)
    table = Table(
        ["method", "nodes", "draws", "ours (s)", "peer (s)", "speed-up", "least", "F1", "skeleton F1", "our GB"]
    )
    for method, size in product(methods, nodes):
        draws = _count_draws(size, seeds)
        ours = _measure_draws(method, size, degree, draws, limit, is_ours=True)
        peers = _measure_draws(method, size, degree, draws, limit, is_ours=False)
        our_seconds, our_f1, our_skeleton_f1 = _format_means(ours, draws, limit)
        peer_seconds, peer_f1, peer_skeleton_f1 = _format_means(peers, draws, limit)
        speed_ups = [peer.seconds / our.seconds for our, peer in zip(ours, peers, strict=False)]
        table.add_row(
            f"`{method}`",
            size,
            draws,
            our_seconds,
            peer_seconds,
            f"{geometric_mean(speed_ups):.3g}x" if speed_ups else "",
            f"{min(speed_ups):.3g}x" if speed_ups else "",
            f"{our_f1} / {peer_f1}",
            f"{our_skeleton_f1} / {peer_skeleton_f1}",
            f"{max(our.peak_gb for our in ours):.2f}" if ours else "",
        )
    yield table


def _count_draws(nodes: int, seeds: int) -> int:
    """Return how many graphs to draw. Large graphs get fewer, because they take minutes."""
    if nodes >= 1000:
        return 1
    if nodes >= 200:
        return min(seeds, 3)
    return seeds


def _measure_draws(method: str, nodes: int, degree: float, draws: int, limit: float, is_ours: bool) -> list[_Run]:
    """Measure one side in a warm process of its own, and stop at the first draw that passes the limit."""
    runs = []
    with SPAWN.Pool(1) as pool, suppress(multiprocessing.TimeoutError):
        pool.apply(_measure, (method, min(nodes, _MAX_WARM_UP_NODES), degree, _WARM_UP_SEED, is_ours))
        for seed in range(draws):
            runs.append(pool.apply_async(_measure, (method, nodes, degree, seed, is_ours)).get(limit))
    return runs


def _measure(method: str, nodes: int, degree: float, seed: int, is_ours: bool) -> _Run:
    pairing = _PAIRINGS[method]
    truth = RandomDag(nodes=nodes, edges=round(nodes * degree / 2)).draw(seed)
    noise = {"noise": _UNIFORM_NOISE} if method == "direct_lingam" else {}
    dataset = simulate_dataset(truth, seed, mechanism="linear", scale="per_node", rows=max(1000, 2 * nodes), **noise)
    if is_ours:
        prior = MODERATE_EXPERT.draw(truth, seed) if method == "calibrated" else None
        result, seconds = time_call(discover, dataset.to_frame(), method, prior, **pairing.our_settings)
        graph = result.graph
    else:
        graph, seconds = time_call(pairing.run_peer, standardise(dataset.values), dataset.names)
    scores = score(graph, truth).values
    return _Run(seconds, scores["f1"], scores["skeleton_f1"], read_peak_bytes() / 2**30)


def _format_means(runs: Sequence[_Run], draws: int, limit: float) -> tuple[str, str, str]:
    """Return the mean seconds, F1 and skeleton F1. A side that passed the limit has no scores."""
    if len(runs) < draws:
        return f"> {limit:g}", "-", "-"
    means = _Run(*map(fmean, zip(*runs, strict=True)))
    return f"{means.seconds:.3g}", f"{means.f1:.2f}", f"{means.skeleton_f1:.2f}"
