"""`discover` runs `calibrated` without a prior on 10,000 rows, beside the same call in the release e4c4fb6. Each draw
is a random graph with twice as many edges as columns, simulated with `scale: per_node`.

Times are the CPU seconds of a whole call on one core, with the table's checks and, in the present code, the evidence on
each edge. Code is compiled beforehand. Memory is the peak of a new process. Both graphs are scored by the present code.

The present code leaves an edge undirected if nothing favours a direction, and F1 counts that against it. The release
directs every edge. Skeleton F1 ignores directions.
"""

import argparse
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import causal_tasks
from benchmarks.cases import MECHANISMS, simulate_dataset
from benchmarks.earlier_release import EARLIER_RELEASE, Measurement, measure_work
from benchmarks.tables import Table
from causal_tasks import Graph, score
from causal_tasks.graphs.random_dag import RandomDag

TITLE = "`calibrated` on a large table, beside the earlier release"

_Edges = list[tuple[str, ...]]


class _Case(NamedTuple):
    mechanism: str
    columns: int
    seed: int


_COLUMNS = {"linear": 300, "mlp": 300}
_DRAWS = {"linear": 2, "mlp": 1}
_ROWS = 10_000
_EDGES_PER_COLUMN = 2
_LIMIT_SECONDS = 1800
_WARM_UP_ROWS = 500
_WARM_UP_COLUMNS = 8


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--rows", type=int, default=_ROWS)
    for mechanism in MECHANISMS:
        parser.add_argument(f"--{mechanism}-columns", type=int, default=_COLUMNS[mechanism])
        parser.add_argument(f"--{mechanism}-draws", type=int, default=_DRAWS[mechanism])


def run(rows: int, linear_columns: int, linear_draws: int, mlp_columns: int, mlp_draws: int) -> Iterator[Table]:
    """Measure both versions on each draw."""
    cases = [_Case("linear", linear_columns, seed) for seed in range(linear_draws)]
    cases += [_Case("mlp", mlp_columns, seed) for seed in range(mlp_draws)]
    table = Table(
        ["mechanism", "columns", "seed", "seconds", "times faster", "F1", "skeleton F1", "peak GB"],
        caption=f"Each pair of figures has the present code / {EARLIER_RELEASE}.",
    )
    for case in cases:
        truth = RandomDag(nodes=case.columns, edges=_EDGES_PER_COLUMN * case.columns).draw(case.seed)
        dataset = simulate_dataset(truth, case.seed, mechanism=case.mechanism, scale="per_node", rows=rows)
        present = _measure(dataset.values, dataset.names, commit=None)
        earlier = _measure(dataset.values, dataset.names, commit=EARLIER_RELEASE)
        table.add_row(
            *case,
            f"{_format_seconds(present)} / {_format_seconds(earlier)}",
            _format_ratio(present, earlier),
            f"{_format_score(present, truth, 'f1')} / {_format_score(earlier, truth, 'f1')}",
            f"{_format_score(present, truth, 'skeleton_f1')} / {_format_score(earlier, truth, 'skeleton_f1')}",
            f"{present.peak_bytes / 2**30:.2f} / {earlier.peak_bytes / 2**30:.2f}",
        )
    yield table


def _measure(values: np.ndarray, names: tuple[str, ...], commit: str | None) -> Measurement[_Edges]:
    warm_up = partial(_discover_edges, values[:_WARM_UP_ROWS, :_WARM_UP_COLUMNS], names[:_WARM_UP_COLUMNS])
    work = partial(_discover_edges, values, names)
    return measure_work(work, commit=commit, warm_up=warm_up, limit_seconds=_LIMIT_SECONDS)


def _discover_edges(values: np.ndarray, names: tuple[str, ...]) -> _Edges:
    result = causal_tasks.discover(pd.DataFrame(values, columns=list(names)), "calibrated")
    return [tuple(edge) for edge in result.graph.edges]


def _format_seconds(measurement: Measurement[_Edges]) -> str:
    return f"{measurement.seconds:.1f}" if measurement.is_finished else f"more than {measurement.seconds:.0f}"


def _format_ratio(present: Measurement[_Edges], earlier: Measurement[_Edges]) -> str:
    if not present.is_finished:
        return "unfinished"
    ratio = f"**{earlier.seconds / present.seconds:.1f}**"
    return ratio if earlier.is_finished else f"more than {ratio}"


def _format_score(measurement: Measurement[_Edges], truth: Graph, metric: str) -> str:
    if measurement.value is None:
        return "unfinished"
    return f"{score(Graph(truth.nodes, measurement.value), truth).values[metric]:.3f}"
