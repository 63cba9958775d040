"""PC runs with the kernel test KCI on 1,000 rows, beside Andrey's PC with its own KCI on the CPU. Each random graph has
as many edges as nodes. Both programs run to the end on one thread, after a warm-up on a small table, and times are CPU
seconds. KCI is asymmetric, so Andrey is told to order each pair by position, as we do.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from statistics import geometric_mean

from benchmarks.cases import MECHANISMS, simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks import Dataset, Graph, discover
from causal_tasks.graphs.random_dag import RandomDag

TITLE = "PC with KCI, 1,000 rows"
PEERS = ("andrey-core",)

_ALPHA = 0.05


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--nodes", type=int, nargs="+", default=[8, 14, 20])
    parser.add_argument("--seeds", type=int, default=1, help="the draws of each size and mechanism")


def run(nodes: list[int], seeds: int) -> Iterator[Table]:
    """Time both programs on each draw."""
    table = Table(["nodes", "mechanism", "seed", "ours (s)", "Andrey (s)", "speed-up", "edges", "same skeleton"])
    small = simulate_dataset("asia", 0, rows=100)
    _run_ours(small)
    _run_andrey(small)
    speed_ups = []
    # Each draw has a seed of its own, so that the mechanisms do not share a graph.
    for seed, (_, size, mechanism) in enumerate(product(range(seeds), nodes, MECHANISMS)):
        dataset = simulate_dataset(RandomDag(nodes=size, edges=size).draw(seed), seed, mechanism=mechanism)
        ours, our_seconds = time_call(_run_ours, dataset)
        peers, peer_seconds = time_call(_run_andrey, dataset)
        speed_ups.append(peer_seconds / our_seconds)
        table.add_row(
            size,
            mechanism,
            seed,
            f"{our_seconds:.3f}",
            f"{peer_seconds:.1f}",
            f"{speed_ups[-1]:.0f}x",
            len(ours.edges),
            "yes" if _list_links(ours) == _list_links(peers) else "no",
        )
    table.note = f"The geometric mean is {geometric_mean(speed_ups):.0f}x and the least {min(speed_ups):.0f}x."
    yield table


def _run_ours(dataset: Dataset) -> Graph:
    return discover(dataset.to_frame(), "pc", test="kci", alpha=_ALPHA).graph


def _run_andrey(dataset: Dataset) -> Graph:
    import andrey

    from causal_tasks.methods.adapters.andrey import convert_andrey_graph, fix_andrey_settings

    with fix_andrey_settings(), andrey.config(tie_break="position"):
        found = andrey.pc(dataset.values, alpha=_ALPHA, indep_test="kci")
    return convert_andrey_graph(dataset.names, found.structure)


def _list_links(graph: Graph) -> set[frozenset[str]]:
    return {frozenset((a, b)) for a, b, _ in graph.edges}
