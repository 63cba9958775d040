"""Our whole `anm` method, skeleton search included, runs on 11 nodes and 300 rows of seed 0, beside causal-learn's
additive noise model over all 55 pairs. Both run to the end. With `--rows 1000`, the peer takes minutes a data set.

A verdict is whether one direction's residual passes for independent at 0.05. Our Gaussian process picks its settings
from a grid, so the p-values are close rather than equal.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import combinations, product

import numpy as np

from benchmarks.cases import MECHANISMS, simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks import discover
from causal_tasks.data.dataset import standardise
from causal_tasks.methods.functional.anm import compute_residual_log_ps

TITLE = "Additive noise models"
PEERS = ("causal-learn",)

_ALPHA = 0.05


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--graphs", nargs="+", default=["alzheimers"], help="the built-in graphs")
    parser.add_argument("--rows", type=int, default=300, help="the rows of each data set")


def run(graphs: list[str], rows: int) -> Iterator[Table]:
    """Time our method and the peer's on each graph and mechanism."""
    warnings.simplefilter("ignore")
    # This loads our compiled code.
    discover(simulate_dataset("asia", 0, rows=rows).to_frame(), "anm")
    table = Table(["graph", "mechanism", "ours (s)", "peer (s)", "speed-up", "same verdict"])
    for graph, mechanism in product(graphs, MECHANISMS):
        dataset = simulate_dataset(graph, 0, mechanism=mechanism, rows=rows)
        _, our_seconds = time_call(discover, dataset.to_frame(), "anm")
        values = standardise(dataset.values)
        pairs = list(combinations(range(len(dataset.names)), 2))
        pair_seconds, agreements = zip(*(_compare_pair(values, a, b) for a, b in pairs), strict=True)
        table.add_row(
            graph,
            mechanism,
            f"{our_seconds:.2f}",
            f"{sum(pair_seconds):.1f}",
            f"{sum(pair_seconds) / our_seconds:.0f}x",
            f"{sum(agreements)}/{2 * len(pairs)}",
        )
    yield table


def _compare_pair(values: np.ndarray, a: int, b: int) -> tuple[float, int]:
    """Return the peer's seconds on two columns, and in how many of the two directions our verdicts agree."""
    from causallearn.search.FCMBased.ANM.ANM import ANM

    peer_p_values, seconds = time_call(ANM().cause_or_effect, values[:, [a]], values[:, [b]])
    our_p_values = np.exp([compute_residual_log_ps(values, a, [b])[0], compute_residual_log_ps(values, b, [a])[0]])
    agrees = (our_p_values > _ALPHA) == (np.array(peer_p_values) > _ALPHA)
    return seconds, int(agrees.sum())
