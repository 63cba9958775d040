"""PC runs with Fisher's z test on random graphs of 63 nodes and 138 edges, with 1,000 rows. causal-learn runs whole on
the same data. Times are means over the graphs, and speed-ups are geometric means.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from statistics import fmean, geometric_mean

from benchmarks.cases import MECHANISMS, simulate_dataset
from benchmarks.speed.causal_learn_pc import compare_whole_runs
from benchmarks.tables import Table
from causal_tasks.graphs.random_dag import RandomDag

TITLE = "PC with Fisher's z"
PEERS = ("causal-learn",)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=5)


def run(seeds: int) -> Iterator[Table]:
    """Time both programs under each mechanism and scaling."""
    table = Table(["mechanism", "scale", "ours (s)", "peer (s)", "speed-up", "least", "same skeleton"])
    all_speed_ups = []
    for mechanism, scale in product(MECHANISMS, ("raw", "per_node")):
        comparisons = []
        for seed in range(seeds):
            truth = RandomDag(nodes=63, edges=138).draw(seed)
            dataset = simulate_dataset(truth, seed, mechanism=mechanism, scale=scale)
            comparisons.append(compare_whole_runs(dataset, "fisherz"))
        our_seconds, peer_seconds, agreements = zip(*comparisons, strict=True)
        speed_ups = [peer / ours for peer, ours in zip(peer_seconds, our_seconds, strict=True)]
        all_speed_ups += speed_ups
        table.add_row(
            mechanism,
            scale,
            f"{fmean(our_seconds):.3f}",
            f"{fmean(peer_seconds):.1f}",
            f"{geometric_mean(speed_ups):.0f}x",
            f"{min(speed_ups):.0f}x",
            f"{sum(agreements)}/{seeds}",
        )
    table.note = f"The geometric mean is {geometric_mean(all_speed_ups):.0f}x and the least {min(all_speed_ups):.0f}x."
    yield table
