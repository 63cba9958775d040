"""Every method for series runs on four real series, with no prior, with their own priors, and with an LLM-like
simulated expert at precision and recall 0.8. Figures are the F1 of the summary graph, as means over 5 seeds.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import GOOD_EXPERT_ENTRY
from benchmarks.sweep_results import (
    add_data_option,
    add_workspace_option,
    compute_probability_scores,
    describe_real_table,
    label_missing_priors,
    run_trials,
)
from benchmarks.tables import Table

TITLE = "Real series"

_TIME_COLUMNS = {
    "arctic_sea_ice": "rows",
    "it_message_queue": "timestamp",
    "it_web_server": "timestamp",
    "dairy_prices": "date",
}


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--seeds", type=int, default=5)
    add_data_option(parser)
    add_workspace_option(parser)


def run(seeds: int, data: Path | None, workspace: Path | None) -> Iterator[Table]:
    """Run the sweep, and summarise its F1 and its probabilities."""
    spec = {
        "name": "series-benchmark",
        "seeds": seeds,
        "datasets": [describe_real_table(name, data) | {"time": column} for name, column in _TIME_COLUMNS.items()],
        "priors": {"own": {"source": "folder"}, "good-expert": GOOD_EXPERT_ENTRY},
        "methods": [
            {"method": ["granger", "var_lingam", "pcmci_plus", "pc", "calibrated"]},
            {"method": ["prior_only", "pc_prior", "calibrated"], "prior": ["own", "good-expert"]},
            {"method": "cma", "global_phase": False, "fit": "linear", "prior": "own"},
        ],
    }
    trials = label_missing_priors(run_trials(spec, workspace, data=data))
    trials["run"] = trials["prior.run"].fillna("") if "prior.run" in trials else ""
    f1 = trials.pivot_table("f1", ["prior", "dataset", "run"], "method")
    yield Table.from_frame(f1, "A prior of recorded answers has a row for each run of the LLM.")
    by_prior = f1.groupby(["prior", "dataset"]).mean().groupby("prior").mean()
    yield Table.from_frame(by_prior, "Each series counts once in these means.")
    yield Table.from_frame(compute_probability_scores(trials), "These are the scores of the probabilities.")
