"""What the benchmarks of `calibrated` on real tables and broken assumptions share: running a preset, and its tables."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.cases import print_row
from sweeps import run_sweep
from sweeps.spec.document import load_spec

NOT_ROBUST = "`robust: false`"
METHODS = ["prior_only", "pc_prior", "prior_average", NOT_ROBUST, "calibrated"]


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--workspace", type=Path, help="trials that it already has are not run again")
    return parser


def results_of(
    preset: str, more: list[dict], workspace: Path | None, data: Path | None = None, changes: dict | None = None
) -> pd.DataFrame:
    """The preset's trials, and those of `more` methods. Without a prior, `pc` counts as `pc_prior`."""
    document = dict(load_spec(preset).document)
    methods = [*document["methods"], *more]
    results = run_sweep(
        document | {"name": f"{preset}-benchmark", "methods": methods, "tracking": "summaries"} | (changes or {}),
        workspace,
        data=data,
    )
    if (failed := results[results.status != "ok"]).size:
        raise SystemExit(f"Some trials did not succeed:\n{failed[['dataset', 'method', 'error']].to_string()}")
    method = results.method.replace("pc", "pc_prior").mask(results["method.robust"].eq(False), NOT_ROBUST)
    return results.assign(method=method, prior=results.prior.fillna("").replace("", "none"))


def print_table(table: pd.DataFrame, digits: int = 2) -> None:
    print_row(*table.index.names, *table.columns)
    print("|---" * (table.index.nlevels + table.shape[1]) + "|")
    for label, row in table.iterrows():
        labels = label if isinstance(label, tuple) else (label,)
        print_row(*labels, *("" if pd.isna(each) else f"{each:.{digits}f}" for each in row))
    print()


def probability_scores(results: pd.DataFrame) -> pd.DataFrame:
    """By prior and method. Each data set counts once in the means; confident edges are pooled."""
    scored, keys = results[results.brier.notna()], ["prior", "method"]
    means = scored.groupby([*keys, "dataset"])[["auroc", "auprc", "brier"]].mean().groupby(keys).mean()
    sums = scored.assign(right=scored.confident_edges * scored.confident_precision).groupby(keys)
    return means.assign(confident_precision=sums.right.sum() / sums.confident_edges.sum())
