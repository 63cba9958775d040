"""PC with Fisher's z on random graphs of 63 nodes and 138 edges, 1,000 rows, beside causal-learn run whole."""

import argparse
from itertools import product
from statistics import fmean, geometric_mean

import numpy as np
from causallearn.search.ConstraintBased.PC import pc

from benchmarks.cases import ALPHA, data_for, peer_skeleton, print_header, print_row, skeleton, timed
from causal_tasks import discover
from causal_tasks.graphs.random_dag import RandomDag


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    print_header("mechanism", "scale", "ours (s)", "peer (s)", "speed-up", "least", "same skeleton")
    ratios = []
    for mechanism, scale in product(("linear", "mlp"), ("raw", "per_node")):
        ours, peers, same = [], [], 0
        for seed in range(seeds):
            data = data_for(RandomDag(nodes=63, edges=138).draw(seed), seed, mechanism=mechanism, scale=scale)
            result, seconds = timed(discover, data.to_frame(), "pc", test="fisherz", alpha=ALPHA)
            ours.append(seconds)
            found, seconds = timed(pc, np.array(data.values), ALPHA, "fisherz", stable=True, show_progress=False)
            peers.append(seconds)
            same += skeleton(result.graph, data.names) == peer_skeleton(found)
        gains = [peer / own for peer, own in zip(peers, ours, strict=True)]
        ratios += gains
        times = f"{fmean(ours):.3f}", f"{fmean(peers):.1f}"
        print_row(mechanism, scale, *times, f"{geometric_mean(gains):.0f}x", f"{min(gains):.0f}x", f"{same}/{seeds}")
    print(f"\nGeometric mean {geometric_mean(ratios):.0f}x; least {min(ratios):.0f}x.")


if __name__ == "__main__":
    main()
