"""`cma` beside the prior that stands in for its tables: on the demo's data, and on the real tables in --data."""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.calibrated_tables import print_table
from benchmarks.cases import CASES
from sweeps import run_sweep

AGENT = {"method": "cma", "global_phase": False}
METHODS = {
    "the prior": {"method": "prior_only"},
    "calibrated": {"method": "calibrated"},
    "cma": AGENT,
    "linear": AGENT | {"fit": "linear"},
    "not robust": AGENT | {"fit": "linear", "robust": False},
    "threshold": AGENT | {"fit": "linear", "decide": "threshold"},
    "sample": AGENT | {"fit": "linear", "decide": "sample"},
    "verify": AGENT | {"fit": "linear", "verify": True},
}
# The others have experiments, or are series.
TABLES = ("danube_floods", "keeley_fire_plants", "sachs", "sweden_transport_real5", "sangiovese")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--methods", nargs="+", default=list(METHODS))
    parser.add_argument("--data", type=Path, help="run on its real tables instead")
    parser.add_argument("--workspace", help="to keep the results, and to resume")
    arguments, columns = parser.parse_args(), {}
    datasets = [{"graph": graph, "simulate": {"mechanism": mechanism}} for graph, mechanism in CASES]
    priors: dict = {"bundled": {"source": "bundled"}}
    if arguments.data:
        datasets = [{"tables": name} for name in TABLES]
        expert = {"source": "simulated_expert", "precision": 0.8, "recall": 0.8, "errors": "llm_like"}
        priors = {"own": {"source": "folder"}, "expert": expert | {"skip_unfit": True}}
    spec = {
        "name": "cma-accuracy",
        "seeds": arguments.seeds,
        "datasets": datasets,
        "priors": priors,
        "tracking": "summaries",
    }
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.methods:
            methods = [METHODS[name] | {"prior": list(priors)}]
            results = run_sweep(spec | {"methods": methods}, arguments.workspace or folder, data=arguments.data)
            if (failed := results[results.status != "ok"]).size:
                raise SystemExit(f"Some trials did not succeed:\n{failed[['dataset', 'method', 'error']].to_string()}")
            means = results.groupby(
                ["prior", "dataset", *results.columns.intersection(["simulate.mechanism"])]
            ).f1.mean()
            columns[name] = means
            print(f"{name}: {results.seconds.mean():.1f} s a trial", flush=True)
    print_table(table := pd.DataFrame(columns))
    print_table(table.groupby("prior").mean())


if __name__ == "__main__":
    main()
