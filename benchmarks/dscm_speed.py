"""Fitting DSCMs on one core, beside plain Pyro with one model for each node.

The peer trains each node for as many steps as we did: all 300 epochs, or up to our early stop. Over many repeats its
time is estimated from the first few, in proportion to the steps.
"""

import argparse
from collections.abc import Sequence

import torch
from threadpoolctl import threadpool_limits

from benchmarks.cases import CASES, data_for, print_header, print_row, timed
from benchmarks.plain_pyro import held_out_likelihood
from causal_tasks import Dataset, Graph
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.family import Family
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Node
from causal_tasks.dscm.structure.variables import build_column
from causal_tasks.dscm.training.families import train_families
from causal_tasks.graphs.builtin_graphs import load_graph
from dashboards.statistics.summary import estimate


def families_of(data: Dataset, graph: Graph, training: Training, seed: int) -> list[Family]:
    columns = {name: build_column(data, Node(name)) for name in data.names}
    parents = graph.parents()
    return [Family(columns[name], tuple(columns[p] for p in parents[name]), training, seed) for name in parents]


def compare(name: str, repeats: Sequence[Sequence[Family]], sampled: int) -> float:
    """Prints a row, and returns our held-out likelihood less the peer's."""
    families = [family for repeat in repeats for family in repeat]
    fitted, own = timed(train_families, families)
    epochs, count = [len(each.losses) - 1 for each in fitted], sum(map(len, repeats[:sampled]))
    scores, taken = timed(lambda: sum(map(held_out_likelihood, families[:count], epochs)))
    peer, runs = taken * sum(epochs) / sum(epochs[:count]), len(repeats[:sampled])
    ours = sum(each.held_out.mean() for each in fitted[:count])
    stop = "early" if families[0].training.patience else "never"
    times = f"{own:.1f}", f"{peer:.0f}{' (est.)' if count < len(families) else ''}", f"{peer / own:.0f}x"
    print_row(name, stop, *times, f"{ours / runs:.4f}", f"{scores / runs:.4f}")
    return float(ours - scores) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sampled", type=int, default=2, help="repeats that the peer runs, of 100")
    sampled = parser.parse_args().sampled
    torch.set_num_threads(1)
    threadpool_limits(1)
    scm = SCMS["neuropathic"]
    proteins = scm.reference("").graph
    # Untimed, so that neither side pays for what torch loads on first use.
    held_out_likelihood(families_of(scm.sample(100, 0), proteins, Training(), 0)[0], 2)
    train_families(families_of(scm.sample(100, 0), proteins, Training(epochs=2), 0))
    print_header("fit", "stops", "ours (s)", "Pyro (s)", "speed-up", "our held-out likelihood", "Pyro's")
    differences = []
    for training in (Training(), Training(patience=0)):
        for name, mechanism in CASES:
            data = data_for(name, 0, mechanism=mechanism)
            families = families_of(data, load_graph(name).graph, training, 0)
            differences.append(compare(f"{name}, {mechanism}", [families], 1))
        repeats = [families_of(scm.sample(10_000, seed), proteins, training, seed) for seed in range(100)]
        compare("100 x neuropathic", repeats, sampled)
    gap = estimate(differences)
    print(f"\nOn 11 nodes our likelihood is {gap.mean:+.4f} ± {gap.half_width:.4f} above Pyro's.")
    print("Targets: 8x for 11 nodes, 15x for 100 repeats, and a held-out likelihood no worse.")


if __name__ == "__main__":
    main()
