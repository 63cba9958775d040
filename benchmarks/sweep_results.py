"""Some benchmarks are sweeps. These functions run such a sweep and summarise its trials."""

import argparse
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from sweeps import run_sweep
from sweeps.spec.document import load_spec

NOT_ROBUST = "`robust: false`"


def add_workspace_option(parser: argparse.ArgumentParser) -> None:
    """Add `--workspace`. A run with it is not written to the page, since its trials may come from other commits."""
    parser.add_argument("--workspace", type=Path, help="keep the trials here, and reuse those that it already has")


def add_data_option(parser: argparse.ArgumentParser) -> None:
    """Add `--data`, for machines that cannot download the catalogue's tables."""
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder that holds a folder for each real table")


def describe_real_table(name: str, data: Path | None) -> dict[str, object]:
    """Return the entry of a spec's `datasets` for a real table, from the folder `data` or else from the catalogue."""
    return {"tables": name} if data else {"table": name}


def run_trials(spec: Mapping[str, Any], workspace: Path | None = None, **options: Any) -> pd.DataFrame:
    """Run a sweep, by default in a new workspace, and return a row for each trial.

    Args:
        spec: The sweep. Only its summaries are written to MLflow.
        workspace: A folder in which to keep the trials.
        options: Further keywords for `run_sweep`.

    Raises:
        SystemExit: A trial did not succeed, so the means would mislead.
    """
    with tempfile.TemporaryDirectory() as folder:
        trials = run_sweep({**spec, "tracking": "summaries"}, workspace or folder, **options)
    failed = trials[trials.status != "ok"]
    if len(failed):
        raise SystemExit(f"Some trials did not succeed:\n{failed[['dataset', 'method', 'error']].to_string()}")
    return trials


def run_preset(preset: str, workspace: Path | None, extra_methods: Sequence[dict] = ()) -> pd.DataFrame:
    """Run a preset with some further methods, and return its trials.

    `pc` is labelled `pc_prior`, so that one column serves with and without a prior. `calibrated` with `robust: false`
    is labelled `NOT_ROBUST`.
    """
    spec = dict(load_spec(preset).document)
    spec["name"] = f"{preset}-benchmark"
    spec["methods"] = [*spec["methods"], *extra_methods]
    trials = label_missing_priors(run_trials(spec, workspace))
    methods = trials.method.replace("pc", "pc_prior")
    return trials.assign(method=methods.mask(trials["method.robust"].eq(False), NOT_ROBUST))


def label_missing_priors(trials: pd.DataFrame) -> pd.DataFrame:
    """Label the prior "none" in the trials that had no prior."""
    return trials.assign(prior=trials.prior.fillna("").replace("", "none"))


def compute_probability_scores(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the scores of the edge probabilities, by prior and method.

    Each data set counts once in the means. The precision of confident edges is pooled over all trials.
    """
    keys = ["prior", "method"]
    scored = trials[trials.brier.notna()]
    by_dataset = scored.groupby([*keys, "dataset"])[["auroc", "auprc", "brier"]].mean()
    groups = scored.assign(true_edges=scored.confident_edges * scored.confident_precision).groupby(keys)
    precision = groups.true_edges.sum() / groups.confident_edges.sum()
    return by_dataset.groupby(keys).mean().assign(confident_precision=precision)
