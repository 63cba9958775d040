"""A sweep runs PC at the alphas 0.001, 0.005, 0.01, 0.05, 0.1 and 0.2 on simulations of 1,000 rows, scores each graph
and logs it to MLflow. The peer is a script on Ray Tune, Andrey's `pc` and MLflow. It makes each data set once and puts
it in Ray's object store, reuses its actors, and logs each trial's scores in one batch, with its graph as a file. It
searches afresh at each alpha, because Andrey keeps no test results between calls. Our trials on one data set share
theirs. We also compute more scores, keep a ledger, and write a summary with pictures for each configuration.

Both sides run to the end on the same rows and the same two cores, with one thread for each trial. Each starts its own
Ray in the same way, and creates its own SQLite store of MLflow. Wall seconds last from the command's start until it
ends, with every run in MLflow. CPU seconds are those of all its processes, Ray's included, read four times a second.
Our compiled code is already on disk, as it is after its first use. Starting takes the same time for a sweep of any
size, so each test has a small sweep and one that is five times as large.
"""

import argparse
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.cases import MECHANISMS, simulate_dataset
from benchmarks.scale import threshold_sweep_peer as peer
from benchmarks.scale.whole_runs import Project, open_project
from benchmarks.speed.shared_work import ALPHAS
from benchmarks.tables import Table
from causal_tasks import discover
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace

TITLE = "A sweep of thresholds"
PEERS = ("andrey-core", "ray", "mlflow")

_NAME = "thresholds"
_CORES = 2
_TESTS = {"kci": "KCI", "fisherz": "Fisher's z"}
# The other benchmarks of speed have random graphs of this mean degree too.
_MEAN_DEGREE = 4.4
_COUNT_FINISHED_RUNS = (
    "SELECT count(*) FROM runs JOIN experiments USING (experiment_id) "
    f"WHERE experiments.name = '{_NAME}' AND status = 'FINISHED' AND runs.lifecycle_stage = 'active'"
)

# A trial is named by its data set, its seed and its alpha.
Skeletons = dict[tuple[str, int, float], set[frozenset[str]]]


def add_options(parser: argparse.ArgumentParser) -> None:
    """Declare the benchmark's options."""
    parser.add_argument("--tests", nargs="+", choices=_TESTS, default=list(_TESTS), help="the sweeps to run")
    parser.add_argument(
        "--kci-graphs", nargs="+", default=["alzheimers", "sweden_transport"], help="the built-in graphs for KCI"
    )
    parser.add_argument(
        "--kci-seeds", nargs="+", type=int, default=[1, 5], help="the number of seeds in each sweep with KCI"
    )
    parser.add_argument(
        "--fisherz-nodes", nargs="+", type=int, default=[20, 63], help="the sizes of the random graphs for Fisher's z"
    )
    parser.add_argument("--fisherz-seeds", nargs="+", type=int, default=[100, 500], help="the same for Fisher's z")
    parser.add_argument("--rows", type=int, default=1000, help="the rows of each data set")


def run(
    tests: list[str],
    kci_graphs: list[str],
    kci_seeds: list[int],
    fisherz_nodes: list[int],
    fisherz_seeds: list[int],
    rows: int,
) -> Iterator[Table]:
    """Run each sweep with our command and with the peer's script, and compare their times and skeletons."""
    datasets = {"kci": _describe_built_in_data(kci_graphs, rows), "fisherz": _describe_random_data(fisherz_nodes, rows)}
    seed_counts = {"kci": kci_seeds, "fisherz": fisherz_seeds}
    grids = {
        "kci": f"KCI has linear and MLP rows from {_join(kci_graphs)}.",
        "fisherz": f"Fisher's z has linear rows from random graphs of {_join(fisherz_nodes)} nodes and mean degree "
        f"{_MEAN_DEGREE}.",
    }
    times = ["ours (s)", "peer (s)", "speed-up", "our CPU (s)", "peer's CPU (s)", "CPU ratio"]
    table = Table(
        ["test", "seeds", "trials", *times, "same skeleton", "shared edges"],
        caption=" ".join(grids[test] for test in tests),
        note="The last column counts the edges that both skeletons have, of those that either has, over all trials.",
    )
    for test in tests:
        # This compiles our code, if nothing has used it since it was installed.
        discover(simulate_dataset("sweden_transport", 0, rows=rows).to_frame(), "pc", test=test)
        for seeds in seed_counts[test]:
            cells = _compare_sweeps(_make_spec(test, datasets[test], seeds))
            table.add_row(_TESTS[test], seeds, *cells)
    yield table


def _describe_built_in_data(graphs: list[str], rows: int) -> list[dict[str, Any]]:
    return [
        {"name": f"{graph}_{mechanism}", "graph": graph, "simulate": {"mechanism": mechanism, "rows": rows}}
        for graph, mechanism in product(graphs, MECHANISMS)
    ]


def _describe_random_data(sizes: list[int], rows: int) -> list[dict[str, Any]]:
    return [
        {
            "name": f"random_{nodes}",
            "graph": {"random": {"nodes": nodes, "degree": _MEAN_DEGREE}},
            "simulate": {"mechanism": "linear", "rows": rows},
        }
        for nodes in sizes
    ]


def _make_spec(test: str, datasets: list[dict[str, Any]], seeds: int) -> dict[str, Any]:
    method = {"method": "pc", "test": test, "alpha": ALPHAS}
    return {"name": _NAME, "seeds": seeds, "datasets": datasets, "methods": [method]}


def _join(items: list[Any]) -> str:
    return " and ".join(f"`{item}`" if isinstance(item, str) else str(item) for item in items)


def _compare_sweeps(spec: dict[str, Any]) -> list[str]:
    """Run both sides on the spec, and return the cells of its row."""
    trials = len(spec["datasets"]) * spec["seeds"] * len(ALPHAS)
    with open_project(spec) as project:
        ours = project.measure_module("sweeps", "run", "spec.yaml", "--cpus", str(_CORES), cores=_CORES)
        _check_runs(project.workspace / "mlflow.db", trials)
        our_skeletons = _read_our_skeletons(project)
        peers = project.measure_module(peer.__name__, "spec.yaml", str(_CORES), cores=_CORES)
        _check_runs(project.folder / peer.DATABASE, trials)
        peer_skeletons = _read_peer_skeletons(project)
    pairs = [(skeleton, peer_skeletons[trial]) for trial, skeleton in our_skeletons.items()]
    equal_skeletons = sum(first == second for first, second in pairs)
    edges_in_both = sum(len(first & second) for first, second in pairs)
    edges_in_either = sum(len(first | second) for first, second in pairs)
    return [
        f"{trials:,}",
        f"{ours.wall_seconds:,.1f}",
        f"{peers.wall_seconds:,.1f}",
        f"{peers.wall_seconds / ours.wall_seconds:.1f}x",
        f"{ours.cpu_seconds:,.0f}",
        f"{peers.cpu_seconds:,.0f}",
        f"{peers.cpu_seconds / ours.cpu_seconds:.1f}x",
        f"{equal_skeletons:,}/{len(pairs):,}",
        f"{edges_in_both:,}/{edges_in_either:,}",
    ]


def _check_runs(path: Path, trials: int) -> None:
    """Raise an error unless the MLflow store has a finished run for every trial."""
    with closing(sqlite3.connect(path)) as database:
        (runs,) = database.execute(_COUNT_FINISHED_RUNS).fetchone()
    if runs != trials:
        raise RuntimeError(f"{path.name} has {runs} finished runs, but the sweep has {trials} trials.")


def _read_our_skeletons(project: Project) -> Skeletons:
    with Ledger(Workspace(project.workspace)) as ledger:
        records = ledger.read_records(_NAME)
    skeletons: Skeletons = {}
    for record in records:
        labels = record.labels
        assert record.outcome.graph is not None
        trial = (labels.dataset, labels.seed, labels.parameters["method.alpha"])
        skeletons[trial] = {frozenset((edge.source, edge.target)) for edge in record.outcome.graph.edges}
    return skeletons


def _read_peer_skeletons(project: Project) -> Skeletons:
    """Return the skeletons of the graphs that the peer has logged to MLflow."""
    skeletons: Skeletons = {}
    with closing(sqlite3.connect(project.folder / peer.DATABASE)) as database:
        for run_folder in (project.folder / peer.ARTIFACTS_FOLDER).iterdir():
            settings = dict(database.execute("SELECT key, value FROM params WHERE run_uuid = ?", (run_folder.name,)))
            edges = json.loads((run_folder / "artifacts" / peer.GRAPH_FILE).read_text())
            trial = (settings["dataset"], int(settings["seed"]), float(settings["alpha"]))
            skeletons[trial] = {frozenset((source, target)) for source, target, _ in edges}
    return skeletons
