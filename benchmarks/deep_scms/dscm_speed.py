"""Deep structural causal models (SCMs) are fitted on one core, beside plain Pyro with one model for each node. The peer
has the same architecture, and trains each node for as many steps as we did: all 300 epochs, or up to our early stop.
Our gain comes from training the nodes as one stack, with the flows' gradients written out.

The graphs of 11 nodes have 1,000 rows. `neuropathic` is fitted 100 times to 10,000 rows, and there the peer's time is
an **estimate** from two of the hundred. Likelihoods are in nats for a held-out row.
"""

import argparse
from collections.abc import Iterator, Sequence

from benchmarks.cases import CASES, simulate_dataset
from benchmarks.deep_scms.families import build_families, count_epochs, prepare_timing, time_pyro
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.family import Family
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.training.families import train_families
from causal_tasks.graphs.builtin_graphs import load_graph
from dashboards.statistics.summary import estimate_mean

TITLE = "Fitting deep SCMs"
PEERS = ("pyro-ppl", "torch")

_REPEATS = 100


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--sampled", type=int, default=2, help="how many of the 100 repeats the peer runs")


def run(sampled: int) -> Iterator[Table]:
    """Time both sides, with and without early stopping."""
    prepare_timing()
    table = Table(["fit", "stops early", "ours (s)", "Pyro (s)", "speed-up", "our held-out likelihood", "Pyro's"])
    scm = SCMS["neuropathic"]
    scm_graph = scm.build_reference_graph("").graph
    differences = []
    for training in (Training(), Training(patience=0)):
        for graph, mechanism in CASES:
            dataset = simulate_dataset(graph, 0, mechanism=mechanism)
            families = build_families(dataset, load_graph(graph).graph, training, 0)
            differences.append(_compare(table, f"{graph}, {mechanism}", [families], sampled=1))
        repeats = [build_families(scm.sample(10_000, seed), scm_graph, training, seed) for seed in range(_REPEATS)]
        _compare(table, f"{_REPEATS} x neuropathic", repeats, sampled)
    gap = estimate_mean(differences)
    table.note = f"On 11 nodes our held-out likelihood less Pyro's is {gap.mean:+.4f} ± {gap.half_width:.4f}."
    yield table


def _compare(table: Table, label: str, repeats: Sequence[Sequence[Family]], sampled: int) -> float:
    """Add a row to the table, and return our held-out likelihood less the peer's, on the sampled repeats."""
    families = [family for repeat in repeats for family in repeat]
    mechanisms, our_seconds = time_call(train_families, families)
    sampled_repeats = repeats[:sampled]
    sampled_families = sum(map(len, sampled_repeats))
    peer_total, peer_seconds = time_pyro(families, list(map(count_epochs, mechanisms)), sampled_families)
    our_total = sum(mechanism.held_out.mean() for mechanism in mechanisms[:sampled_families])
    mark = " (est.)" if sampled_families < len(families) else ""
    table.add_row(
        label,
        "yes" if families[0].training.patience else "no",
        f"{our_seconds:.1f}",
        f"{peer_seconds:.0f}{mark}",
        f"{peer_seconds / our_seconds:.0f}x",
        f"{our_total / len(sampled_repeats):.4f}",
        f"{peer_total / len(sampled_repeats):.4f}",
    )
    return float(our_total - peer_total) / len(sampled_repeats)
