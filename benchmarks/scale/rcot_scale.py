"""The first table times PC with the random-feature test `rcot` as the rows grow, on MLP data from `sweden_transport`.

The second counts how often the test rejects a true independence at 0.05, when both variables are kinked functions of
the conditioning columns plus noise. The test holds its level by giving up power where its regression fits poorly.
"""

import argparse
from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.cases import simulate_dataset
from benchmarks.measuring import time_call
from benchmarks.tables import Table
from causal_tasks import discover, score
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.independence import make_test

TITLE = "The random-feature test, up to 100,000 rows"

_ALPHA = 0.05
_TIMED_ROWS = (1_000, 10_000, 100_000)
_REPEATS_BY_ROWS = {1_000: 200, 100_000: 20}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--max-rows", type=int, default=max(_TIMED_ROWS))


def run(max_rows: int) -> Iterator[Table]:
    """Measure the test's time and its level."""
    yield _measure_time([rows for rows in _TIMED_ROWS if rows <= max_rows])
    yield _measure_level([rows for rows in _REPEATS_BY_ROWS if rows <= max_rows])


def _measure_time(row_counts: list[int]) -> Table:
    table = Table(["rows", "PC (s)", "tests", "µs per test and row", "skeleton F1"])
    truth = load_graph("sweden_transport").graph.as_complete()
    for rows in row_counts:
        frame = simulate_dataset(truth, 0, mechanism="mlp", rows=rows).to_frame()
        result, seconds = time_call(discover, frame, "pc", test="rcot")
        tests = result.metrics["tests"]
        f1 = score(result.graph, truth).values["skeleton_f1"]
        table.add_row(f"{rows:,}", f"{seconds:.1f}", tests, f"{1e6 * seconds / tests / rows:.2f}", f"{f1:.2f}")
    return table


def _measure_level(row_counts: list[int]) -> Table:
    table = Table(["rows", "noise sd", "1 conditioning column", "2", "4"])
    for rows, noise in product(row_counts, (1, 0.2)):
        repeats = _REPEATS_BY_ROWS[rows]
        cells = []
        for depth in (1, 2, 4):
            rejections = sum(_is_rejected(rows, depth, noise, seed) for seed in range(repeats))
            cells.append(f"{rejections}/{repeats}")
        table.add_row(f"{rows:,}", noise, *cells)
    return table


def _is_rejected(rows: int, depth: int, noise: float, seed: int) -> bool:
    """Test two columns that are independent given `depth` others."""
    rng = np.random.default_rng([seed, rows])
    conditioning = rng.normal(size=(rows, depth))
    kink = 2 * np.maximum(conditioning @ rng.uniform(size=(depth, 2)), 0)
    curve = np.tanh(conditioning @ rng.normal(size=(depth, 2)))
    pair = kink + curve + noise * rng.normal(size=(rows, 2))
    test = make_test("rcot", np.column_stack([pair, conditioning]), seed=seed)
    return test.p_value(0, 1, range(2, 2 + depth)) < _ALPHA
