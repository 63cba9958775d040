"""The agent `cma` runs without its global phase, and a prior stands in for the LLM's answers. Figures are mean F1
beside that prior alone. The simulated data have 10 seeds and the bundled, model-labelled priors. The five real tables
have 5 seeds, and their own priors or an LLM-like simulated expert at precision and recall 0.8.

The columns from `linear` on have `fit: linear`. `threshold` and `sample` are values of `decide`. By default nearly all
the gain is from `calibrated`'s check of the prior. The bound on a fit's say was set after seeing the real tables.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.cases import CASES, GOOD_EXPERT_ENTRY, describe_dataset
from benchmarks.sweep_results import NOT_ROBUST, add_data_option, add_workspace_option, describe_real_table, run_trials
from benchmarks.tables import Table

TITLE = "The agent beside its prior"

_AGENT = {"method": "cma", "global_phase": False}
_LINEAR_AGENT = _AGENT | {"fit": "linear"}
_METHODS: dict[str, dict[str, Any]] = {
    "the prior": {"method": "prior_only"},
    "calibrated": {"method": "calibrated"},
    "cma": _AGENT,
    "linear": _LINEAR_AGENT,
    NOT_ROBUST: _LINEAR_AGENT | {"robust": False},
    "threshold": _LINEAR_AGENT | {"decide": "threshold"},
    "sample": _LINEAR_AGENT | {"decide": "sample"},
    "verify": _LINEAR_AGENT | {"verify": True},
}
# None of these tables is a series or has experiments.
_REAL_TABLES = ("danube_floods", "keeley_fire_plants", "sachs", "sweden_transport_real5", "sangiovese")


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=10, help="the seeds of the simulated data, or 0 to skip them")
    parser.add_argument("--real-seeds", type=int, default=5, help="the seeds of the real tables, or 0 to skip them")
    parser.add_argument("--methods", nargs="+", choices=list(_METHODS), default=list(_METHODS))
    add_data_option(parser)
    add_workspace_option(parser)


def run(seeds: int, real_seeds: int, methods: list[str], data: Path | None, workspace: Path | None) -> Iterator[Table]:
    """Score each method on the simulated data and on the real tables."""
    if seeds:
        spec = {
            "name": "cma-accuracy",
            "seeds": seeds,
            "datasets": [describe_dataset(graph, mechanism) for graph, mechanism in CASES],
            "priors": {"bundled": {"source": "bundled"}},
        }
        yield from _score_methods(spec, methods, ["prior", "dataset", "simulate.mechanism"], workspace, data=None)
    if real_seeds:
        spec = {
            "name": "cma-accuracy-real",
            "seeds": real_seeds,
            "datasets": [describe_real_table(name, data) for name in _REAL_TABLES],
            "priors": {"own": {"source": "folder"}, "expert": GOOD_EXPERT_ENTRY | {"skip_unfit": True}},
        }
        yield from _score_methods(spec, methods, ["prior", "dataset"], workspace, data)


def _score_methods(
    spec: dict[str, Any], methods: list[str], row_labels: list[str], workspace: Path | None, data: Path | None
) -> Iterator[Table]:
    """Run one sweep for each method, all in one workspace so that they share their fits."""
    f1_by_method = {}
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in methods:
            entry = _METHODS[name] | {"prior": list(spec["priors"])}
            trials = run_trials(spec | {"methods": [entry]}, workspace or Path(folder), data=data)
            f1_by_method[name] = trials.groupby(row_labels).f1.mean()
            seconds[name] = trials.seconds.mean()
    f1 = pd.DataFrame(f1_by_method)
    yield Table.from_frame(f1)
    means = f1.groupby("prior").mean()
    means.loc["seconds a trial"] = seconds
    yield Table.from_frame(means, "These are the means of that table, and the mean time.")
