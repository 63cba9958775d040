"""`sync` copies a finished sweep of `pc` on 11 nodes into MLflow's embedded store, pictures included. MLflow's own
client then writes as many runs in the fewest calls that it offers: once with the same metrics and parameters but no
files, and once with nothing in them. Figures are runs a second of wall time, without the start of the process.

The time goes in MLflow's own store, which has no call for several runs. Use `tracking: summaries` for very large
sweeps.
"""

import argparse
import time
from collections.abc import Iterator, Sequence

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from benchmarks.scale.whole_runs import add_beside_option, export_versions, open_project
from benchmarks.tables import Table
from dashboards.mlflow.store import Tracking

TITLE = "Writing to MLflow"
PEERS = ("mlflow",)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--trials", type=int, default=1000)
    add_beside_option(parser)


def run(trials: int, beside: str | None) -> Iterator[Table]:
    """Time each writer."""
    table = Table(["version", "writer", "runs a second"], caption=f"Each writer makes {trials:,} runs.")
    spec = {
        "name": "many",
        "seeds": trials,
        "datasets": [{"graph": "alzheimers", "simulate": {"rows": 100}}],
        "methods": [{"method": "pc"}],
        "tracking": "summaries",
    }
    for version in export_versions(beside):
        with open_project(spec, version) as project:
            project.time_command("run", "spec.yaml")
            sync_seconds = project.time_command("sync", "--tracking", "trials")
            # The second sync has nothing to write, so it measures the start of the process.
            start_up_seconds = project.time_command("sync", "--tracking", "trials")

            client = Tracking.from_folder(project.workspace).open_client()
            experiment_id = client.get_experiment_by_name("many").experiment_id
            sample = client.search_runs([experiment_id], max_results=1)[0].data
            metrics = [Metric(name, value, timestamp=0, step=0) for name, value in sample.metrics.items()]
            parameters = [Param(name, value) for name, value in sample.params.items()]
            seconds_by_writer = {
                "`sync`": sync_seconds - start_up_seconds,
                "the client, without files": _time_client(client, "filled", trials, metrics, parameters),
                "the client, empty runs": _time_client(client, "empty", trials),
            }
        for writer, seconds in seconds_by_writer.items():
            table.add_row(version.label, writer, f"{trials / seconds:.0f}")
    yield table


def _time_client(
    client: MlflowClient, experiment: str, runs: int, metrics: Sequence[Metric] = (), parameters: Sequence[Param] = ()
) -> float:
    experiment_id = client.create_experiment(experiment)
    start = time.perf_counter()
    for _ in range(runs):
        run_id = client.create_run(experiment_id).info.run_id
        if metrics or parameters:
            client.log_batch(run_id, metrics, parameters)
        client.set_terminated(run_id)
    return time.perf_counter() - start
