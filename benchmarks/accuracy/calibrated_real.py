"""The preset `real` runs on the catalogue's real tables, with their own priors, with a simulated expert at precision
and recall 0.7, and with no prior. Each figure is a mean over 3 seeds and a table's own priors. PC uses the test
`mixed`, to depth 2. The own priors alone are cut at their best single threshold. The Arctic's own priors are recorded
answers of LLMs. The others are model-labelled by a model that postdates the graphs, so those that are nearly perfect
may be remembered.

No weight of `calibrated` is fitted to a real table. Its rules were chosen on simulations and with the **development**
tables in view, and none was chosen on the **held-out** ones.

The controls run on tables of 300 rows or more. Each seed adds two decoys, which are unrelated columns that the prior
links to the table, and plants three effects that the prior lacks. A good method drops the decoy edges and joins the
planted pairs. The references hold edges that the rows do not show, and `calibrated` drops those as it drops a decoy, so
the data can lower a good prior's F1.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.sweep_results import add_workspace_option, compute_probability_scores, run_preset
from benchmarks.tables import Table

TITLE = "Real tables"

_HELD_OUT = (
    "crop_insurance_trial",
    "hiv_incentive_trial",
    "irma_yeast",
    "job_search_trial",
    "lake_washington",
    "petshop_latency",
    "theme_park_waits",
)
_MIN_ROWS_FOR_CONTROLS = 300
_METHODS = ["prior_only", "pc_prior", "calibrated"]
_THRESHOLD = "method.prior_threshold"


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    add_workspace_option(parser)


def run(workspace: Path | None) -> Iterator[Table]:
    """Run the preset, and summarise its F1, its controls and its probabilities."""
    trials = run_preset("real", workspace)
    trials["tables"] = trials.dataset.isin(_HELD_OUT).map({True: "held out", False: "development"})
    has_controls = trials.decoys_kept.notna()
    is_own_prior_alone = (trials.method == "prior_only") & (trials.prior == "own")
    f1_by_threshold = trials[is_own_prior_alone & ~has_controls].pivot_table("f1", "dataset", _THRESHOLD).mean()
    best_threshold = f1_by_threshold.idxmax()
    is_kept = ~is_own_prior_alone | (trials[_THRESHOLD] == best_threshold)

    plain = trials[is_kept & ~has_controls]
    f1 = plain.pivot_table("f1", ["prior", "tables", "dataset"], "method")[_METHODS]
    caption = "This is the mean F1. Without a prior, `pc_prior` is `pc`."
    yield Table.from_frame(_average_tables(f1, ["prior"]), caption, digits=3)
    yield Table.from_frame(_average_tables(f1, ["prior", "tables"]), digits=3)
    yield Table.from_frame(f1, "This is the F1 on each table.")
    caption = f"The own priors alone score best at the threshold {best_threshold}."
    yield Table.from_frame(f1_by_threshold.to_frame("f1"), caption, digits=3)
    yield from _summarise_controls(trials[is_kept & has_controls & (trials.rows >= _MIN_ROWS_FOR_CONTROLS)])
    yield Table.from_frame(compute_probability_scores(plain), "These are the scores of the probabilities.", digits=3)


def _summarise_controls(trials: pd.DataFrame) -> Iterator[Table]:
    shares = trials.groupby(["prior", "method", "tables", "dataset"])[["decoys_kept", "planted_found"]].mean()
    caption = "These are the shares of decoy edges kept, and of planted pairs joined."
    yield Table.from_frame(_average_tables(shares, ["prior", "method"]), caption, digits=3)
    yield Table.from_frame(_average_tables(shares, ["prior", "method", "tables"]), digits=3)
    with_prior = shares.xs("calibrated", level="method").drop("none")
    yield Table.from_frame(with_prior.groupby("dataset").mean(), "These are the shares of `calibrated` with a prior.")


def _average_tables(by_table: pd.DataFrame, levels: list[str]) -> pd.DataFrame:
    """Return the means within each group of tables, and the number of tables in it."""
    groups = by_table.groupby(levels)
    return groups.mean().assign(count=groups.size())
