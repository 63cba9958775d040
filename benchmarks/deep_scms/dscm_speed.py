"""Deep structural causal models (SCMs) are fitted on one core, beside plain Pyro with one model for each node. Both
sides run whole. The peer is handed our link, line and curve at no cost. It then trains a shift, a scale and a spline
from the same network, for as many steps as we took. Our gain comes from training the nodes as one stack, with the
flows' gradients written out.

Each graph has 11 nodes and 1,000 rows. Likelihoods are in nats for a held-out row.
"""

from collections.abc import Iterator

from benchmarks.cases import CASES, simulate_dataset
from benchmarks.deep_scms.families import build_families, count_epochs, prepare_timing, time_pyro
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.training.families import train_families
from causal_tasks.graphs.builtin_graphs import load_graph

TITLE = "Fitting deep SCMs"
PEERS = ("pyro-ppl", "torch")


def run() -> Iterator[Table]:
    """Time both sides on each case, and on the first once more without early stopping."""
    prepare_timing()
    table = Table(["fit", "stops early", "ours (s)", "Pyro (s)", "speed-up", "our held-out likelihood", "Pyro's"])
    runs = [*((case, Training()) for case in CASES), (CASES[0], Training(patience=0))]
    for (graph, mechanism), training in runs:
        families = build_families(simulate_dataset(graph, 0, mechanism=mechanism), load_graph(graph).graph, training, 0)
        mechanisms, our_seconds = time_call(train_families, families)
        peer_total, peer_seconds = time_pyro(families, list(map(count_epochs, mechanisms)))
        table.add_row(
            f"{graph}, {mechanism}",
            "yes" if training.patience else "no",
            f"{our_seconds:.2f}",
            f"{peer_seconds:.0f}",
            f"{peer_seconds / our_seconds:.0f}x",
            f"{sum(fitted.held_out.mean() for fitted in mechanisms):.2f}",
            f"{peer_total:.2f}",
        )
    yield table
