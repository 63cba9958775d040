"""100 Optuna trials of `pc_prior`, with KCI and the bundled prior, are compared with one run of its defaults on the
same data. Both are real runs on Ray with two workers, a new workspace and cold caches. The cost is the workers' CPU
seconds. The two thresholds are `alpha` and `prune_fraction`, and the four add `prior_threshold` and
`negative_fraction`.

On `sweden_transport` the default run is very cheap, while pruning conditions on up to nine parents that its prior
states, and each change in those makes new tests at full rank.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from typing import Any

from benchmarks.cases import CASES, describe_dataset
from benchmarks.tables import Table
from cluster.connection import connect
from sweeps import load_results, run_sweep, tune

TITLE = "The cost of tuning"

THRESHOLD_RANGES = {
    "alpha": {"low": 0.001, "high": 0.2, "log": True},
    "prior_threshold": {"low": 0.3, "high": 0.9},
    "prune_fraction": {"low": 0, "high": 0.5},
    "negative_fraction": {"low": 0, "high": 1},
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--trials", type=int, default=100, help="the Optuna trials of each study")


def run(trials: int) -> Iterator[Table]:
    """Compare two studies with one run, on each case."""
    table = Table(["graph", "mechanism", "one run (s)", "two thresholds (s)", "ratio", "four (s)", "ratio"])
    with connect(cpus=2), tempfile.TemporaryDirectory() as folder, chdir(folder):
        for graph, mechanism in CASES:
            spec = {
                "name": f"{graph}-{mechanism}",
                "seeds": 1,
                "datasets": [describe_dataset(graph, mechanism)],
                "priors": {"bundled": {"source": "bundled"}},
                "methods": [{"method": "pc_prior", "prior": "bundled", "test": "kci"}],
                "tracking": "summaries",
            }
            one_run = run_sweep(spec, "single", progress=False).cpu_seconds.sum()
            cells = [f"{one_run:.2f}"]
            for thresholds in (["alpha", "prune_fraction"], list(THRESHOLD_RANGES)):
                study = _measure_study(spec, thresholds, trials)
                cells += [f"{study:.1f}", f"{study / one_run:.1f}"]
            table.add_row(graph, mechanism, *cells)
    yield table


def _measure_study(spec: dict[str, Any], thresholds: list[str], trials: int) -> float:
    """Tune the thresholds, and return the workers' CPU seconds."""
    search = {name: THRESHOLD_RANGES[name] for name in thresholds}
    workspace = f"search-{len(thresholds)}"
    tune({**spec, "tune": {"trials": trials, "test_seeds": 1, "search": search}}, workspace, progress=False)
    return load_results(spec["name"], workspace).cpu_seconds.sum()
