"""PC with KCI at 1,000 rows, beside causal-learn.

The peer takes minutes a run, so its time is estimated. Its own search, answered by our test, lists the distinct tests
it would run; a sample at each depth is then timed with its own test. One run is also timed whole, as a check.
"""

import argparse
from collections import defaultdict
from statistics import fmean, geometric_mean

import numpy as np
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT
from causallearn.utils.PCUtils.SkeletonDiscovery import skeleton_discovery

from benchmarks.cases import ALPHA, CASES, data_for, peer_skeleton, print_header, print_row, skeleton, timed
from causal_tasks import discover
from causal_tasks.independence import make_test
from causal_tasks.independence.base import Query, make_query

TIMED_PER_DEPTH = 4
# Most p-values are 0 to many digits and agree trivially, so parity is also checked on this many that are not.
COMPARED_ABOVE_ZERO = 12


class StandIn:
    """Answers causal-learn's search with our p-values, and notes what it asked."""

    method = "kci"

    def __init__(self, values: np.ndarray) -> None:
        self._test = make_test("kci", values)
        self.p_values: dict[Query, float] = {}

    def __call__(self, x: int, y: int, given: tuple[int, ...]) -> float:
        return self.p_values.setdefault(make_query(int(x), int(y), map(int, given)), self._test.p_value(x, y, given))


def estimate_peer(values: np.ndarray, seed: int) -> tuple[float, int, list[float]]:
    """The peer's seconds, its number of tests, and the differences in p over the sample."""
    ours, peer, rng = StandIn(values), CIT(values, "kci"), np.random.default_rng(seed)
    skeleton_discovery(values, ALPHA, ours, stable=True, show_progress=False)
    asked = list(ours.p_values)
    asked = [asked[i] for i in rng.permutation(len(asked))]
    by_depth = defaultdict(list)
    for each in asked:
        by_depth[len(each[2])].append(each)
    seconds = sum(
        len(tests) * fmean(timed(peer, *each)[1] for each in tests[:TIMED_PER_DEPTH]) for tests in by_depth.values()
    )
    compared = {each for tests in by_depth.values() for each in tests[:TIMED_PER_DEPTH]}
    compared.update([each for each in asked if each[2] and ours.p_values[each] > 1e-3][:COMPARED_ABOVE_ZERO])
    return seconds, len(asked), [abs(peer(*each) - ours.p_values[each]) for each in compared]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-whole-run", action="store_true")
    arguments = parser.parse_args()
    print_header("graph", "mechanism", "ours (s)", "peer (s, est.)", "peer's tests", "speed-up", "least", "max Δp")
    discover(data_for("asia", 0, rows=100).to_frame(), test="kci")
    ratios, all_differences, estimates = [], [], {}
    for graph, mechanism in CASES:
        ours, peers, tests, differences = [], [], [], []
        for seed in range(arguments.seeds):
            data = data_for(graph, seed, mechanism=mechanism)
            ours.append(timed(discover, data.to_frame(), "pc", test="kci", alpha=ALPHA)[1])
            seconds, count, found = estimate_peer(np.array(data.values), seed)
            estimates[graph, mechanism, seed] = seconds
            peers.append(seconds)
            tests.append(count)
            differences += found
        gains = [peer / own for peer, own in zip(peers, ours, strict=True)]
        ratios += gains
        all_differences += differences
        times = f"{fmean(ours):.2f}", f"{fmean(peers):.0f}", f"{fmean(tests):.0f}"
        print_row(
            graph, mechanism, *times, f"{geometric_mean(gains):.0f}x", f"{min(gains):.0f}x", f"{max(differences):.0e}"
        )
    print(f"\nGeometric mean {geometric_mean(ratios):.0f}x; least {min(ratios):.0f}x.")
    print(f"Largest difference in p over {len(all_differences)} tests: {max(all_differences):.1e}.")
    if not arguments.no_whole_run:
        graph, mechanism = CASES[0]
        data = data_for(graph, 0, mechanism=mechanism)
        result, own = timed(discover, data.to_frame(), "pc", test="kci", alpha=ALPHA)
        found, seconds = timed(pc, np.array(data.values), ALPHA, "kci", stable=True, show_progress=False)
        print(
            f"Whole run on {graph}, {mechanism}, seed 0: peer {seconds:.0f} s (estimated "
            f"{estimates[graph, mechanism, 0]:.0f} s), ours {own:.2f} s, {seconds / own:.0f}x; "
            f"same skeleton: {skeleton(result.graph, data.names) == peer_skeleton(found)}."
        )


if __name__ == "__main__":
    main()
