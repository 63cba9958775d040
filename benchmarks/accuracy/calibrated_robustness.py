"""The preset `robustness` draws 10 random graphs of 10 nodes and 15 edges, with 1,000 linear rows, and breaks one
assumption at a time. Figures are mean F1 with an LLM-like simulated expert at precision and recall 0.8. The last two
columns are `calibrated` with no prior, and with a poor expert at 0.3 for both.

These simulators are among those that `calibrated` was trained on, with other graphs and seeds, so expect less on
others.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.sweep_results import NOT_ROBUST, add_workspace_option, compute_probability_scores, run_preset
from benchmarks.tables import Table
from causal_tasks.data.simulation.violations import Violations

TITLE = "Broken assumptions"

_METHODS = ["prior_only", "pc_prior", "prior_average", NOT_ROBUST, "calibrated"]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    add_workspace_option(parser)


def run(workspace: Path | None) -> Iterator[Table]:
    """Run the preset with `robust: false` beside it, and summarise each strength of the violations."""
    not_robust = {"method": "calibrated", "robust": False, "prior": "good-expert"}
    trials = run_preset("robustness", workspace, extra_methods=[not_robust])
    violations = [f"simulate.{name}" for name in Violations.model_fields]
    strength = trials.reindex(columns=violations).max(axis=1).fillna(0)
    is_strongest = strength == strength.groupby(trials.dataset).transform("max")
    yield from _summarise(trials[is_strongest], "Each violation has the greater of its two strengths.")
    yield from _summarise(trials[~is_strongest], "Each violation has the lesser strength.")


def _summarise(trials: pd.DataFrame, caption: str) -> Iterator[Table]:
    means = trials.pivot_table("f1", "dataset", ["prior", "method"], sort=False)
    f1 = means["good-expert"][_METHODS].copy()
    f1["no prior"] = means["none", "calibrated"]
    f1["poor expert"] = means["poor-expert", "calibrated"]
    f1.loc["mean of the broken"] = f1.drop("clean", errors="ignore").mean()
    yield Table.from_frame(f1, caption, digits=3)
    scores = compute_probability_scores(trials[trials.dataset != "clean"])
    yield Table.from_frame(scores, "These are the scores of the probabilities on those broken worlds.", digits=3)
