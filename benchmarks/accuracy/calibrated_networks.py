"""The preset `networks` draws 1,500 rows from the probability tables of 18 published categorical networks, with 3
seeds. The prior is a simulated expert at precision and recall 0.7, and the gain is what `calibrated` adds to that
expert's F1. `calibrated` was trained on none of these networks.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.sweep_results import add_workspace_option, compute_probability_scores, run_preset
from benchmarks.tables import Table

TITLE = "Published networks"


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    add_workspace_option(parser)


def run(workspace: Path | None) -> Iterator[Table]:
    """Run the preset, and summarise its F1 and its probabilities."""
    trials = run_preset("networks", workspace)
    f1 = trials.pivot_table("f1", "dataset", "method", sort=False)[["prior_only", "calibrated"]]
    f1.loc["mean"] = f1.mean()
    yield Table.from_frame(f1.assign(gain=f1.calibrated - f1.prior_only), digits=3)
    yield Table.from_frame(compute_probability_scores(trials), "These are the scores of the probabilities.", digits=3)
