"""PC runs with KCI on 10,000 rows, beside this project's release e4c4fb6. Each run has a fresh process with one thread,
and goes to its end after a warm-up on a small table. Times are CPU seconds, and memory is the whole process's peak.
Both depend strongly on how many large conditioning sets a data set needs, so other draws can take much more.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import product
from statistics import geometric_mean

import pandas as pd

from benchmarks.cases import CASES, simulate_dataset
from benchmarks.earlier_release import EARLIER_RELEASE, measure_work
from benchmarks.tables import Table

TITLE = "PC with KCI, 10,000 rows"

# The earlier release takes three minutes or more on each of the other cases.
_QUICK_CASES = [("sweden_transport", "linear"), ("sweden_transport", "mlp"), ("alzheimers", "linear")]
_WARM_UP_ROWS = 100
_LIMIT_SECONDS = 3600


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--all-cases", action="store_true", help="add the three cases that take longest")


def run(rows: int, seeds: int, all_cases: bool) -> Iterator[Table]:
    """Measure the time and the peak memory of both versions on each case."""
    columns = ["graph", "mechanism", "seed", "now (s)", "release (s)", "speed-up", "now (GB)", "release (GB)"]
    table = Table([*columns, "same skeleton"])
    speed_ups = []
    for (graph, mechanism), seed in product(CASES if all_cases else _QUICK_CASES, range(seeds)):
        frame = simulate_dataset(graph, seed, mechanism=mechanism, rows=rows).to_frame()
        warm_up = partial(_find_links, frame[:_WARM_UP_ROWS])
        measure = partial(measure_work, partial(_find_links, frame), warm_up=warm_up, limit_seconds=_LIMIT_SECONDS)
        now = measure()
        before = measure(commit=EARLIER_RELEASE)
        if not (now.is_finished and before.is_finished):
            raise RuntimeError(f"A run on {graph} took more than {_LIMIT_SECONDS} s. Use fewer `--rows`.")
        speed_ups.append(before.seconds / now.seconds)
        table.add_row(
            graph,
            mechanism,
            seed,
            f"{now.seconds:.1f}",
            f"{before.seconds:.1f}",
            f"{speed_ups[-1]:.1f}x",
            f"{now.peak_bytes / 1e9:.2f}",
            f"{before.peak_bytes / 1e9:.2f}",
            "yes" if now.value == before.value else "no",
        )
    table.note = f"The geometric mean is {geometric_mean(speed_ups):.1f}x and the least {min(speed_ups):.1f}x."
    yield table


def _find_links(frame: pd.DataFrame) -> set[frozenset[str]]:
    # This import runs in the measured process, where it finds the version under test.
    from causal_tasks import discover

    return {frozenset((a, b)) for a, b, _ in discover(frame, "pc", test="kci", alpha=0.05).graph.edges}
