"""Runs a second into MLflow's embedded store: `sync` of a finished sweep, beside MLflow's client on its own.

The client writes each run in the fewest calls that it offers, with the same metrics and parameters but no files, or
with nothing in it. Times leave out the start of the process.
"""

import argparse
import time

from mlflow.entities import Metric, Param

from benchmarks.cases import print_header, print_row
from benchmarks.whole_runs import project, versions, wall_seconds
from dashboards.mlflow.store import Tracking


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--beside", metavar="COMMIT", help="also measure that commit")
    arguments = parser.parse_args()
    print_header("version", "writer", "runs a second")
    for version in versions(arguments.beside):
        measure(version, arguments.trials)


def measure(version: str, trials: int) -> None:
    datasets = [{"graph": "alzheimers", "simulate": {"rows": 100}}]
    spec = {"name": "many", "seeds": trials, "datasets": datasets, "methods": [{"method": "pc"}]}
    with project(spec | {"tracking": "summaries"}) as folder:
        wall_seconds(folder, "run", "spec.yaml")
        whole, idle = (wall_seconds(folder, "sync", "--tracking", "trials") for _ in range(2))
        print_row(version, "`sync`", f"{trials / (whole - idle):.0f}")
        client = Tracking.from_folder(folder / ".causal-sweeps").open_client()
        sample = client.search_runs([client.get_experiment_by_name("many").experiment_id], max_results=1)[0].data
        metrics = [Metric(name, value, 0, 0) for name, value in sample.metrics.items()]
        parameters = [Param(*each) for each in sample.params.items()]
        for name, is_filled in (("the client, without files", True), ("the client, empty runs", False)):
            experiment, start = client.create_experiment(name), time.perf_counter()
            for _ in range(trials):
                run = client.create_run(experiment).info.run_id
                if is_filled:
                    client.log_batch(run, metrics, parameters)
                client.set_terminated(run)
            print_row(version, name, f"{trials / (time.perf_counter() - start):.0f}")


if __name__ == "__main__":
    main()
