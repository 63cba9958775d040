"""ANM on 11 nodes and 1,000 rows, beside causal-learn's ANM over all 55 pairs.

The peer takes seconds a pair, so its time is estimated from a sample of pairs. Ours is the whole default method,
skeleton search included.
"""

import argparse
import warnings
from itertools import combinations
from statistics import fmean, geometric_mean

import numpy as np
from causallearn.search.FCMBased.ANM.ANM import ANM

from benchmarks.cases import CASES, data_for, print_header, print_row, timed
from causal_tasks import discover
from causal_tasks.data.dataset import standardise
from causal_tasks.methods.functional.anm import compute_residual_log_ps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=6, help="55 runs the peer whole")
    sampled = parser.parse_args().pairs
    warnings.simplefilter("ignore")
    print_header("graph", "mechanism", "ours (s)", "peer (s, est.)", "speed-up", "same verdict")
    ratios = []
    for graph, mechanism in CASES:
        data = data_for(graph, 0, mechanism=mechanism)
        _, own = timed(discover, data.to_frame(), "anm")
        values, pairs = standardise(data.values), list(combinations(range(len(data.names)), 2))
        seconds, same = [], 0
        for a, b in np.random.default_rng(0).permutation(pairs)[:sampled]:
            theirs, taken = timed(ANM().cause_or_effect, values[:, [a]], values[:, [b]])
            ours = np.exp([compute_residual_log_ps(values, a, [b])[0], compute_residual_log_ps(values, b, [a])[0]])
            seconds.append(taken)
            # A verdict is whether one direction's residual passes for independent at 0.05.
            same += int(((ours > 0.05) == (np.array(theirs) > 0.05)).sum())
        peer = fmean(seconds) * len(pairs)
        ratios.append(peer / own)
        print_row(graph, mechanism, f"{own:.2f}", f"{peer:.0f}", f"{ratios[-1]:.0f}x", f"{same}/{2 * len(seconds)}")
    print(f"\nGeometric mean {geometric_mean(ratios):.0f}x; least {min(ratios):.0f}x (target 20x).")


if __name__ == "__main__":
    main()
