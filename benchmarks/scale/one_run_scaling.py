"""One run at 63 nodes and 1,000 MLP rows gets one core and then two, through `discover` and as a trial on Ray. Times
are wall seconds, taken after a small run has started the processes. The result must not depend on the cores. PC's
workers test ahead, so a few tests in a hundred are made in vain.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from benchmarks.cases import simulate_dataset
from benchmarks.sweep_results import run_trials
from benchmarks.tables import Table
from causal_tasks import discover
from causal_tasks.graphs.random_dag import RandomDag
from cluster.connection import connect

TITLE = "One run on two cores"

_NODES = 63
_EDGES = 138
_WARM_UP_NODES = 16
_WARM_UP_ROWS = 200
_SIMULATION = {"mechanism": "mlp", "scale": "per_node"}
_ENTRIES: list[dict[str, Any]] = [
    {"method": "pc", "test": "kci"},
    {"method": "fci", "bootstrap": 200},
    {"method": "calibrated", "score": "linear", "restarts": 16},
]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--only-ray", action="store_true")


def run(rows: int, only_ray: bool) -> Iterator[Table]:
    """Time each method on one core and on two."""
    table = Table(["run", "through", "one core (s)", "two cores (s)", "speed-up", "same result"])

    def add_rows(route: str, time_run: Callable[..., tuple[object, float]]) -> None:
        for entry in _ENTRIES:
            first_result, one_core = time_run(entry, rows, cpus=1)
            second_result, two_cores = time_run(entry, rows, cpus=2)
            label = ", ".join(f"{key}: {value}" for key, value in entry.items())
            table.add_row(
                f"`{label}`",
                route,
                f"{one_core:.1f}",
                f"{two_cores:.1f}",
                f"{one_core / two_cores:.2f}x",
                "yes" if first_result == second_result else "no",
            )

    if not only_ray:
        add_rows("`discover`", _time_discover)
    with connect(cpus=2):
        add_rows("Ray", _time_trial)
    yield table


def _time_discover(entry: dict[str, Any], rows: int, cpus: int) -> tuple[object, float]:
    truth = RandomDag(nodes=_NODES, edges=_EDGES).draw(0)
    frame = simulate_dataset(truth, 0, rows=rows, **_SIMULATION).to_frame()
    discover(frame.iloc[:_WARM_UP_ROWS, :_WARM_UP_NODES], **entry, cpus=cpus)
    start = time.perf_counter()
    result = discover(frame, **entry, cpus=cpus)
    return result, time.perf_counter() - start


def _time_trial(entry: dict[str, Any], rows: int, cpus: int) -> tuple[object, float]:
    method = {**entry, "resources": {"cpus": cpus}}
    _run_trial(method, nodes=_WARM_UP_NODES, edges=_WARM_UP_NODES, rows=_WARM_UP_ROWS)
    trial = _run_trial(method, nodes=_NODES, edges=_EDGES, rows=rows)
    return trial.drop(["seconds", "cpu_seconds", "peak_memory_gb"]).dropna().to_dict(), trial.seconds


def _run_trial(method: dict[str, Any], nodes: int, edges: int, rows: int) -> pd.Series:
    dataset = {"graph": {"random": {"nodes": nodes, "edges": edges}}, "simulate": {**_SIMULATION, "rows": rows}}
    return run_trials({"name": "one", "datasets": [dataset], "methods": [method]}, progress=False).iloc[0]
