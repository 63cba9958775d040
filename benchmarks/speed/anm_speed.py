"""Our whole `anm` method, skeleton search included, runs on 11 nodes and 1,000 rows of seed 0, beside causal-learn's
additive noise model over all 55 pairs. The peer takes seconds a pair, so its time is an **estimate** from 6 pairs.

A verdict is whether one direction's residual passes for independent at 0.05. Our Gaussian process picks its settings
from a grid, so the p-values are close rather than equal.
"""

import argparse
import warnings
from collections.abc import Iterator
from itertools import combinations
from statistics import fmean, geometric_mean

import numpy as np

from benchmarks.cases import CASES, simulate_dataset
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
    parser.add_argument("--pairs", type=int, default=6, help="how many of the 55 pairs the peer runs")


def run(pairs: int) -> Iterator[Table]:
    """Time our method on each case, and estimate the peer's time."""
    warnings.simplefilter("ignore")
    table = Table(["graph", "mechanism", "ours (s)", "peer (s, est.)", "speed-up", "same verdict"])
    speed_ups = []
    for graph, mechanism in CASES:
        dataset = simulate_dataset(graph, 0, mechanism=mechanism)
        _, our_seconds = time_call(discover, dataset.to_frame(), "anm")
        values = standardise(dataset.values)
        all_pairs = list(combinations(range(len(dataset.names)), 2))
        sample = np.random.default_rng(0).permutation(all_pairs)[:pairs]
        pair_seconds, agreements = zip(*(_compare_pair(values, a, b) for a, b in sample), strict=True)
        peer_seconds = fmean(pair_seconds) * len(all_pairs)
        speed_ups.append(peer_seconds / our_seconds)
        table.add_row(
            graph,
            mechanism,
            f"{our_seconds:.2f}",
            f"{peer_seconds:.0f}",
            f"{speed_ups[-1]:.0f}x",
            f"{sum(agreements)}/{2 * len(sample)}",
        )
    table.note = f"The geometric mean is {geometric_mean(speed_ups):.0f}x and the least {min(speed_ups):.0f}x."
    yield table


def _compare_pair(values: np.ndarray, a: int, b: int) -> tuple[float, int]:
    """Return the peer's seconds on two columns, and in how many of the two directions our verdicts agree."""
    from causallearn.search.FCMBased.ANM.ANM import ANM

    peer_p_values, seconds = time_call(ANM().cause_or_effect, values[:, [a]], values[:, [b]])
    our_p_values = np.exp([compute_residual_log_ps(values, a, [b])[0], compute_residual_log_ps(values, b, [a])[0]])
    agrees = (our_p_values > _ALPHA) == (np.array(peer_p_values) > _ALPHA)
    return seconds, int(agrees.sum())
