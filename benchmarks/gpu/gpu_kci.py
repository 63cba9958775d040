"""PC with KCI runs whole on one CPU core, beside Andrey's PC with its KCI on a GPU. The data are MLP data on random
graphs with 1.5 edges for each node. Times are wall times in a warm process, summed over the draws. Each skeleton F1 is
ours / Andrey's. Our KCI has no GPU path.
"""

import time
from collections.abc import Iterator
from statistics import fmean, geometric_mean

import torch

from benchmarks.cases import simulate_dataset
from benchmarks.tables import Table
from causal_tasks import Dataset, Graph, discover, score
from causal_tasks.data.dataset import standardise
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.adapters.andrey import convert_andrey_graph

TITLE = "PC with KCI beside Andrey on a GPU"
PEERS = ("andrey-core", "torch")
NEEDS_GPU = True

# Each case gives the nodes, the rows and the number of draws.
_CASES = ((8, 1000, 4), (14, 1000, 2), (20, 1000, 2), (8, 3000, 1))
_EDGES_PER_NODE = 1.5
_WARM_UP_SEED = 100


def run() -> Iterator[Table]:
    """Time both sides on each case."""
    _, warm_up = _draw(5, 300, _WARM_UP_SEED)
    _run_ours(warm_up)
    _run_andrey(warm_up)
    table = Table(["nodes", "rows", "draws", "ours (s)", "Andrey on the GPU (s)", "speed-up", "least", "skeleton F1"])
    for nodes, rows, draws in _CASES:
        seconds: list[list[float]] = [[], []]
        scores: list[list[float]] = [[], []]
        for seed in range(draws):
            truth, dataset = _draw(nodes, rows, seed)
            for side, search in enumerate((_run_ours, _run_andrey)):
                start = time.perf_counter()
                graph = search(dataset)
                seconds[side].append(time.perf_counter() - start)
                scores[side].append(score(graph, truth).values["skeleton_f1"])
        speed_ups = [theirs / ours for ours, theirs in zip(*seconds, strict=True)]
        table.add_row(
            nodes,
            f"{rows:,}",
            draws,
            *(f"{sum(side):.3g}" for side in seconds),
            f"{geometric_mean(speed_ups):.2g}x",
            f"{min(speed_ups):.2g}x",
            " / ".join(f"{fmean(side):.2f}" for side in scores),
        )
    table.note = f"The GPU is an {torch.cuda.get_device_name()}."
    yield table


def _draw(nodes: int, rows: int, seed: int) -> tuple[Graph, Dataset]:
    truth = RandomDag(nodes=nodes, edges=round(nodes * _EDGES_PER_NODE)).draw(seed)
    return truth, simulate_dataset(truth, seed, mechanism="mlp", rows=rows)


def _run_ours(dataset: Dataset) -> Graph:
    return discover(dataset.to_frame(), "pc", test="kci").graph


def _run_andrey(dataset: Dataset) -> Graph:
    import andrey

    with andrey.config(backend="cuda", num_workers=1):
        found = andrey.pc(standardise(dataset.values), indep_test="kci")
    return convert_andrey_graph(dataset.names, found.structure)
