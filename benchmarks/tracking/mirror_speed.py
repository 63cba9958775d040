"""`sync` copies a finished sweep of `pc` on 11 nodes into a new store. MLflow's own client then writes some of the same
runs to that store, in the fewest calls that it offers: once with their files, which are drawn beforehand, and once
without. Before that, the client downloads the graph of a run that `sync` wrote.

Figures are runs a second of wall time, with the database and the server on the same cores. The time of `sync` includes
reading the ledger and writing the summaries. It leaves out the start of the process, which is the time that `sync`
takes for a sweep of one trial.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, RunTag

from benchmarks.scale.whole_runs import Project, open_project
from benchmarks.tables import Table
from benchmarks.tracking.servers import start_postgresql, start_ui
from dashboards.mlflow.store import Tracking, use_mlflow_settings

TITLE = "Writing to MLflow"
PEERS = ("mlflow", "psycopg")

_ALPHAS = [0.001, 0.005, 0.01, 0.05, 0.1]
_CLIENT_RUNS = 100


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--trials", type=int, default=10_000)


def run(trials: int) -> Iterator[Table]:
    """Time each writer on each store."""
    header = ["store", "`sync`", "client, with files", "ratio", "client, without files", "ratio"]
    table = Table(header)
    spec = {
        "name": "many",
        "seeds": trials // len(_ALPHAS),
        "datasets": [{"graph": "alzheimers", "simulate": {"rows": 50}}],
        "methods": [{"method": "pc", "alpha": _ALPHAS}],
        "tracking": "summaries",
    }
    with open_project(spec) as project, use_mlflow_settings():
        project.time_command("run", "spec.yaml")
        single = spec | {"name": "one", "seeds": 1, "methods": [{"method": "pc"}]}
        project.write_spec("one.yaml", single)
        project.time_command("run", "one.yaml")
        for store, uri in _start_stores(project):
            project.time_command("sync", "one", tracking_uri=uri)
            start_up_seconds = project.time_command("sync", "one", "--tracking", "trials", tracking_uri=uri)
            seconds = project.time_command("sync", "many", "--tracking", "trials", tracking_uri=uri)
            rate = trials / (seconds - start_up_seconds)
            tracking = Tracking(project.workspace, uri)
            sample = _read_samples(tracking.open_client())[0].data
            with_files, without_files = _time_client(tracking, project.folder / "client")
            figures = [f"{with_files:.1f}", f"{rate / with_files:.0f}x", f"{without_files:.1f}"]
            table.add_row(store, f"{rate:,.0f}", *figures, f"{rate / without_files:.0f}x")
    counts = f"{len(sample.metrics)} metrics, {len(sample.params)} parameters and {len(sample.tags)} tags"
    table.caption = f"`sync` writes {trials:,} runs, and the client {_CLIENT_RUNS}. A run has {counts}."
    yield table


def _start_stores(project: Project) -> Iterator[tuple[str, str | None]]:
    """Yield the name and the address of each store, while it runs."""
    yield "embedded SQLite", None
    with start_postgresql() as database:
        yield "PostgreSQL", database
    for store, is_on_postgresql in (("SQLite", False), ("PostgreSQL", True)):
        with tempfile.TemporaryDirectory() as folder, start_postgresql() as database:
            Tracking(Path(folder), None).open_client()
            with start_ui(Path(folder), database if is_on_postgresql else None) as address:
                yield f"HTTP to `ui`, on {store}", address


def _read_samples(client: Any) -> Sequence[Any]:
    return client.search_runs([client.get_experiment_by_name("many").experiment_id], max_results=_CLIENT_RUNS)


def _time_client(tracking: Tracking, folder: Path) -> tuple[float, float]:
    """Return the runs that the client writes in a second, with their files and without."""
    client = tracking.open_client()
    samples = _read_samples(client)
    files = Path(client.download_artifacts(samples[0].info.run_id, ""))
    if not (files / "graph.svg").read_text(encoding="utf-8").startswith("<svg"):
        raise RuntimeError("A run that `sync` wrote has no graph.")
    rates = []
    for has_files in (True, False):
        experiment_id = client.create_experiment(f"client {has_files}", None if tracking.is_server else folder.as_uri())
        start = time.perf_counter()
        for sample in samples:
            run_id = client.create_run(experiment_id, run_name=sample.info.run_name).info.run_id
            if has_files:
                client.log_artifacts(run_id, files)
            client.log_batch(
                run_id,
                metrics=[Metric(name, value, timestamp=0, step=0) for name, value in sample.data.metrics.items()],
                params=[Param(name, value) for name, value in sample.data.params.items()],
                tags=[RunTag(name, value) for name, value in sample.data.tags.items() if "packed" not in name],
            )
            client.set_terminated(run_id)
        rates.append(len(samples) / (time.perf_counter() - start))
    return rates[0], rates[1]
