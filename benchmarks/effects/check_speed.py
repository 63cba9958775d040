"""`check` runs with its default settings on random graphs that have three edges for every two nodes.

The first table sets it beside the release at commit `e4c4fb6`, on the same tables of 1,000 rows. Each time is that of a
whole call, in CPU seconds, in a fresh process that has one thread and has made one small call. The answers count as the
same if they name the same violations and unsupported edges, and their p-values and scores agree to six digits.
Narrow tables gain less, because the edges and violations, which need the full test, are more of their work. Gaps gain
less, because almost every test then has its own rows, and so its own regression.

The second table shows how time and memory grow, with the true graph of linear data. Memory is the peak of the whole
process, libraries included.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.earlier_release import EARLIER_RELEASE, Measurement, measure_work
from benchmarks.tables import Table
from causal_tasks import simulate
from causal_tasks.graphs.random_dag import RandomDag

TITLE = "Speed of `check`"

_EDGES_PER_NODE = 1.5
_LIMIT_SECONDS = 600
# This many columns have enough independences to be screened, so the warm-up loads all the compiled code.
_WARM_UP_COLUMNS = 22
_TOLERANCE = 1e-6
# These are pairs of columns and rows.
_LARGE_SIZES = ((300, 1_000), (30, 25_000), (30, 50_000), (30, 100_000))


class _Case(NamedTuple):
    """A `_Case` describes a table, and the graph that is checked against it.

    Attributes:
        label: Its description in the results.
        columns: The number of columns.
        settings: The settings of the simulation.
        omitted_share: The share of the true edges that the checked graph lacks.
        categorical_share: The share of the columns that are cut into three levels.
    """

    label: str
    columns: int
    settings: dict[str, Any]
    omitted_share: float = 0
    categorical_share: float = 0


_CASES = (
    _Case("linear, with the true graph", 100, {}),
    _Case("from MLPs, with a tenth of the edges left out", 100, {"mechanism": "mlp"}, omitted_share=0.1),
    _Case("a third of the columns categorical", 100, {}, categorical_share=1 / 3),
    _Case("5% of the values missing", 100, {"missing": 0.05}),
    _Case("a third of the columns categorical", 25, {}, categorical_share=1 / 3),
    _Case("5% of the values missing", 25, {"missing": 0.05}),
)


class _Answer(NamedTuple):
    """An `_Answer` holds the parts of a `Check` that both releases have."""

    independences: int
    violations: dict[tuple[str, str], float]
    unsupported: dict[tuple[str, str], float]
    figures: tuple[float, ...]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--draws", type=int, default=3, help="graphs and tables for each row of the first table")


def run(draws: int) -> Iterator[Table]:
    """Compare with the earlier release, and then measure larger tables."""
    table = Table(["data", "columns", "violations", "seconds", EARLIER_RELEASE, "ratio", "least", "same answers"])
    table.note = "Violations and seconds are listed by draw. The ratio is the geometric mean of the draws' ratios."
    for case in _CASES:
        table.add_row(case.label, case.columns, *_compare_releases(case, draws))
    yield table

    table = Table(["columns", "rows", "independences", "seconds", "seconds per 1,000 rows", "peak memory (MB)"])
    for columns, rows in _LARGE_SIZES:
        measurement, answer = _measure_check(_Case("", columns, {"rows": rows}), seed=0)
        seconds = measurement.seconds
        cost = (f"{seconds:.1f}", f"{1000 * seconds / rows:.2f}", f"{measurement.peak_bytes / 1e6:.0f}")
        table.add_row(columns, f"{rows:,}", f"{answer.independences:,}", *cost)
    yield table


def _compare_releases(case: _Case, draws: int) -> list[str]:
    """Return the cells that compare the present code with the earlier release on a case."""
    violation_counts = []
    seconds = []
    earlier_seconds = []
    same_count = 0
    for seed in range(draws):
        present, answer = _measure_check(case, seed)
        earlier, earlier_answer = _measure_check(case, seed, EARLIER_RELEASE)
        violation_counts.append(len(answer.violations))
        seconds.append(present.seconds)
        earlier_seconds.append(earlier.seconds)
        same_count += _are_the_same(answer, earlier_answer)
    ratios = np.divide(earlier_seconds, seconds)
    return [
        ", ".join(map(str, violation_counts)),
        *(", ".join(f"{value:.1f}" for value in values) for values in (seconds, earlier_seconds)),
        f"{geometric_mean(ratios):.1f}x",
        f"{ratios.min():.1f}x",
        f"{same_count} of {draws}",
    ]


def _measure_check(case: _Case, seed: int, commit: str | None = None) -> tuple[Measurement[Any], _Answer]:
    warm_up = _prepare_check(_Case("", _WARM_UP_COLUMNS, {}), seed)
    measurement = measure_work(_prepare_check(case, seed), commit=commit, warm_up=warm_up, limit_seconds=_LIMIT_SECONDS)
    if measurement.value is None:
        raise RuntimeError(f"`check` did not finish {case.columns} columns within {_LIMIT_SECONDS} CPU seconds.")
    return measurement, measurement.value


def _prepare_check(case: _Case, seed: int) -> Callable[[], _Answer]:
    """Draw a graph and a table, and return the call that checks them."""
    truth = RandomDag(nodes=case.columns, edges=int(_EDGES_PER_NODE * case.columns)).draw(seed)
    frame = simulate(truth, seed, **case.settings)
    for name in frame.columns[: round(case.categorical_share * case.columns)]:
        frame[name] = pd.qcut(frame[name], 3, labels=["low", "middle", "high"]).astype(str)
    arrows = sorted(truth.arrows)
    return partial(_run_check, frame, arrows[round(case.omitted_share * len(arrows)) :])


def _run_check(frame: pd.DataFrame, arrows: list[tuple[str, str]]) -> _Answer:
    from causal_tasks import Graph, check

    result = check(frame, Graph(list(frame.columns), arrows), missing="testwise")
    violations, unsupported = (
        {(row.x, row.y): row.adjusted_p_value for row in tests.itertuples()}
        for tests in (result.violations, result.unsupported)
    )
    return _Answer(result.independences, violations, unsupported, (result.score, result.permutation_p_value))


def _are_the_same(first: _Answer, second: _Answer) -> bool:
    for tests, other_tests in ((first.violations, second.violations), (first.unsupported, second.unsupported)):
        if tests.keys() != other_tests.keys():
            return False
        if not np.allclose(list(tests.values()), [other_tests[pair] for pair in tests], rtol=_TOLERANCE, atol=0):
            return False
    return first.independences == second.independences and np.allclose(first.figures, second.figures, rtol=_TOLERANCE)
