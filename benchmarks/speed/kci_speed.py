"""PC runs with the kernel test KCI on 1,000 rows, beside causal-learn.

The peer takes minutes a run, so its time is an **estimate**. Its own search, answered by our test, lists the distinct
tests that it would run, and four at each depth are then timed with its own test. One run is also timed whole, to check
the estimate. "Max Δp" is the largest difference between the two programs' p-values, on the timed tests and on up to
twelve more with p > 0.001.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np

from benchmarks.cases import CASES, simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.speed.causal_learn_pc import ALPHA, compare_whole_runs
from benchmarks.tables import Table
from causal_tasks import discover
from causal_tasks.independence import make_test
from causal_tasks.independence.base import Query, make_query

TITLE = "PC with KCI, 1,000 rows"
PEERS = ("causal-learn",)

_TIMED_TESTS_PER_DEPTH = 4
# Most p-values are 0 to many digits and agree trivially, so some larger ones are compared as well.
_LARGE_P_VALUE = 1e-3
_LARGE_P_VALUES_COMPARED = 12


class _PeerEstimate(NamedTuple):
    seconds: float
    tests: int
    p_differences: list[float]


class _RecordingTest:
    """A `_RecordingTest` answers causal-learn's search with our p-values, and records what it was asked."""

    method = "kci"

    def __init__(self, values: np.ndarray) -> None:
        self._test = make_test("kci", values)
        self.p_values: dict[Query, float] = {}

    def __call__(self, x: int, y: int, conditioning: tuple[int, ...]) -> float:
        query = make_query(int(x), int(y), map(int, conditioning))
        return self.p_values.setdefault(query, self._test.p_value(x, y, conditioning))


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no-whole-run", action="store_true", help="do not check the estimate")


def run(seeds: int, no_whole_run: bool) -> Iterator[Table]:
    """Time our PC on each case, and estimate the peer's time."""
    table = Table(
        ["graph", "mechanism", "ours (s)", "peer (s, est.)", "peer's tests", "speed-up", "least", "max Δp"],
        caption=f"Each row covers {seeds} seeds.",
    )
    # This run loads the compiled kernels, which should not be timed.
    discover(simulate_dataset("asia", 0, rows=100).to_frame(), "pc", test="kci")
    all_speed_ups = []
    all_differences = []
    estimates_by_case = {}
    for graph, mechanism in CASES:
        our_seconds = []
        estimates = []
        for seed in range(seeds):
            dataset = simulate_dataset(graph, seed, mechanism=mechanism)
            _, seconds = time_call(discover, dataset.to_frame(), "pc", test="kci", alpha=ALPHA)
            our_seconds.append(seconds)
            estimates.append(_estimate_peer(np.array(dataset.values), seed))
        speed_ups = [peer.seconds / ours for peer, ours in zip(estimates, our_seconds, strict=True)]
        differences = [difference for peer in estimates for difference in peer.p_differences]
        all_speed_ups += speed_ups
        all_differences += differences
        estimates_by_case[graph, mechanism] = estimates
        table.add_row(
            graph,
            mechanism,
            f"{fmean(our_seconds):.2f}",
            f"{fmean(peer.seconds for peer in estimates):.0f}",
            f"{fmean(peer.tests for peer in estimates):.0f}",
            f"{geometric_mean(speed_ups):.0f}x",
            f"{min(speed_ups):.0f}x",
            f"{max(differences):.0e}",
        )
    table.note = (
        f"The geometric mean is {geometric_mean(all_speed_ups):.0f}x and the least {min(all_speed_ups):.0f}x. "
        f"The largest difference in p over {len(all_differences)} tests is {max(all_differences):.1e}."
    )
    yield table
    if not no_whole_run:
        graph, mechanism = CASES[0]
        yield _check_estimate(graph, mechanism, estimates_by_case[graph, mechanism][0])


def _estimate_peer(values: np.ndarray, seed: int) -> _PeerEstimate:
    from causallearn.utils.cit import CIT
    from causallearn.utils.PCUtils.SkeletonDiscovery import skeleton_discovery

    our_test = _RecordingTest(values)
    peer_test = CIT(values, "kci")
    skeleton_discovery(values, ALPHA, our_test, stable=True, show_progress=False)
    queries = list(our_test.p_values)
    queries = [queries[index] for index in np.random.default_rng(seed).permutation(len(queries))]

    queries_by_depth = defaultdict(list)
    with_large_p = []
    for query in queries:
        _, _, conditioning = query
        queries_by_depth[len(conditioning)].append(query)
        if conditioning and our_test.p_values[query] > _LARGE_P_VALUE:
            with_large_p.append(query)

    seconds = 0.0
    compared = set(with_large_p[:_LARGE_P_VALUES_COMPARED])
    for same_depth in queries_by_depth.values():
        sample = same_depth[:_TIMED_TESTS_PER_DEPTH]
        seconds += len(same_depth) * fmean(time_call(peer_test, *query)[1] for query in sample)
        compared.update(sample)
    differences = [abs(peer_test(*query) - our_test.p_values[query]) for query in compared]
    return _PeerEstimate(seconds, len(queries), differences)


def _check_estimate(graph: str, mechanism: str, estimate: _PeerEstimate) -> Table:
    whole = compare_whole_runs(simulate_dataset(graph, 0, mechanism=mechanism), "kci")
    table = Table(
        ["ours (s)", "peer (s)", "peer (s, est.)", "speed-up", "same skeleton"],
        caption=f"The peer also ran whole on `{graph}`, {mechanism}, seed 0.",
    )
    table.add_row(
        f"{whole.our_seconds:.2f}",
        f"{whole.peer_seconds:.0f}",
        f"{estimate.seconds:.0f}",
        f"{whole.peer_seconds / whole.our_seconds:.0f}x",
        "yes" if whole.has_same_skeleton else "no",
    )
    return table
