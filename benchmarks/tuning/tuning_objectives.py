"""`held_out_likelihood` and `oct` choose settings without the true graph, and are compared with choosing by `f1`, which
needs it. Each study tunes `pc_prior` in 40 trials on 5 seeds, with Fisher's z and a simulated expert at precision 0.69
and recall 0.47. Figures are the winner's mean F1 on 20 other seeds, with all rows. A figure that equals the
defaults' means that they were kept.
"""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import chdir

import pandas as pd

from benchmarks.cases import CASES, describe_dataset
from benchmarks.tables import Table
from benchmarks.tuning.tuning_cost import THRESHOLD_RANGES
from sweeps import run_sweep, tune

TITLE = "Tuning without the truth"

_TRUTH_FREE_OBJECTIVES = ("held_out_likelihood", "oct")
_OBJECTIVES = ("f1", *_TRUTH_FREE_OBJECTIVES)
_SEARCH = {
    **{name: THRESHOLD_RANGES[name] for name in ("alpha", "prune_fraction", "negative_fraction")},
    "protect": [True, False],
}
_TEST_SEEDS = list(range(100, 120))


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--trials", type=int, default=40, help="the Optuna trials of each study")


def run(trials: int) -> Iterator[Table]:
    """Score the defaults and each objective's choice, on each case."""
    table = Table(["graph", "mechanism", "defaults", *(f"by `{objective}`" for objective in _OBJECTIVES)])
    rows = []
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for graph, mechanism in CASES:
            rows.append(_score_choices(graph, mechanism, trials))
            table.add_row(graph, mechanism, *(f"{f1:.3f}" for f1 in rows[-1].values()))
    scores = pd.DataFrame(rows)
    sentences = []
    for objective in _TRUTH_FREE_OBJECTIVES:
        losses = scores["f1"] - scores[objective]
        sentences.append(f"`{objective}` loses {losses.mean():.3f} to `f1` on average, and {losses.max():.3f} at most.")
    table.note = " ".join(sentences)
    yield table


def _score_choices(graph: str, mechanism: str, trials: int) -> dict[str, float]:
    """Return the mean F1 of the defaults, and then that of each objective's choice."""
    method = {"method": "pc_prior", "prior": "noisy"}
    spec = {
        "name": f"{graph}-{mechanism}",
        "datasets": [describe_dataset(graph, mechanism)],
        "priors": {"noisy": {"source": "simulated_expert", "precision": 0.69, "recall": 0.47}},
        "methods": [method],
        "tracking": "summaries",
    }
    choices: dict[str, dict] = {"defaults": {}}
    for objective in _OBJECTIVES:
        settings = {"objective": objective, "trials": trials, "test_seeds": 1, "in_flight": 1, "search": _SEARCH}
        study = tune({**spec, "seeds": 5, "tune": settings}, "workspace", cpus=1, progress=False)
        [choices[objective]] = study.winners["pc_prior"]
    scores = {}
    for name, choice in choices.items():
        test = {**spec, "seeds": _TEST_SEEDS, "methods": [method | choice]}
        scores[name] = run_sweep(test, "workspace", cpus=1, progress=False).f1.mean()
    return scores
