"""This is the script that a careful researcher would write for a sweep of thresholds, on Ray Tune, Andrey and MLflow.

Run it in a folder with `python -m benchmarks.scale.threshold_sweep_peer SPEC CORES`. It reads its grid from the JSON
spec that our own command runs. It takes only two things from causal-sweeps: the simulator, so that both sides have the
same rows, and the start of a private Ray, so that it reaches nothing off the machine.
"""

import json
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.cases import simulate_dataset
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.random_dag import RandomDag

DATABASE = "peer.db"
ARTIFACTS_FOLDER = "peer-artifacts"
GRAPH_FILE = "graph.json"
_ENVIRONMENT = {
    "ANDREY_BACKEND": "numpy",
    "ANDREY_NUM_WORKERS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # MLflow has the results, so Tune need not write them as CSV, JSON and TensorBoard files too.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
}


class _Case(NamedTuple):
    """A `_Case` holds simulated rows, the names of their columns, and the true edges with causes in rows."""

    values: np.ndarray
    names: tuple[str, ...]
    truth: np.ndarray


def _simulate_case(entry: dict[str, Any], seed: int) -> _Case:
    described = entry["graph"]
    dag = load_graph(described).graph if isinstance(described, str) else RandomDag(**described["random"]).draw(seed)
    dataset = simulate_dataset(dag, seed, **entry["simulate"])
    names = tuple(dataset.names)
    truth = np.zeros((len(names), len(names)), np.int8)
    for cause, effect in dag.arrows:
        truth[names.index(cause), names.index(effect)] = 1
    return _Case(np.ascontiguousarray(dataset.values), names, truth)


def _define_trial(references: dict[tuple[str, int], Any]) -> type:
    """Return Tune's class of trial, which finds its case in the object store through these references."""
    import ray
    from ray import tune

    class PcTrial(tune.Trainable):
        """A class costs Tune less than a function, which gets a thread and a second round trip in every trial."""

        def step(self) -> dict[str, Any]:
            import andrey
            from andrey.metrics import score

            settings = self.config["trial"]
            case = ray.get(references[settings["dataset"], settings["seed"]])
            found = andrey.pc(case.values, alpha=settings["alpha"], indep_test=settings["test"]).structure
            scores = {name: value for name, value in score(found, case.truth).items() if name != "family"}
            edges = [(case.names[a], case.names[b], kind) for a, b, kind in found.oriented_edges(index=True)]
            # Tune would flatten and copy a list of edges several times, and leaves text alone.
            return {"done": True, "scores": scores, "graph": json.dumps(edges)}

        def reset_config(self, new_config: dict[str, Any]) -> bool:
            return True

    return PcTrial


def _open_logger() -> Any:
    """Create the MLflow store, and return Tune's callback that gives each trial a run in it.

    The driver is the only writer, because several would queue for SQLite's lock.
    """
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param
    from ray import tune

    with closing(sqlite3.connect(DATABASE)) as database:
        database.execute("PRAGMA journal_mode = WAL")
    client = MlflowClient(f"sqlite:///{DATABASE}")
    experiment_id = client.create_experiment("thresholds", Path(ARTIFACTS_FOLDER).resolve().as_uri())

    class Logger(tune.Callback):
        """Tune's own callback for MLflow would make a transaction of every metric."""

        def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
            result = trial.last_result
            run = client.create_run(experiment_id).info
            metrics = [Metric(name, value, run.start_time, 0) for name, value in result["scores"].items()]
            parameters = [Param(name, str(value)) for name, value in trial.config["trial"].items()]
            client.log_batch(run.run_id, metrics, parameters)
            client.log_text(run.run_id, result["graph"], GRAPH_FILE)
            client.set_terminated(run.run_id)

    return Logger()


def _run_sweep(spec: dict[str, Any], cores: int) -> None:
    """Run every trial of the spec's one method, and log each to MLflow."""
    os.environ.update(_ENVIRONMENT)
    from cluster.connection import connect

    (method,) = spec["methods"]
    seeds = range(spec["seeds"])
    # The workers of this Ray have one thread each.
    with connect(cpus=cores):
        import ray
        from ray import tune

        references = {
            (entry["name"], seed): ray.put(_simulate_case(entry, seed)) for entry in spec["datasets"] for seed in seeds
        }
        # The slowest trials go first, so that none keeps a core alone at the end.
        grid = [
            {"dataset": dataset, "seed": seed, "alpha": alpha, "test": method["test"]}
            for alpha in sorted(method["alpha"], reverse=True)
            for dataset, seed in references
        ]
        run_config = tune.RunConfig(
            storage_path=str(Path("peer-tune").resolve()),
            callbacks=[_open_logger()],
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
        )
        tuner = tune.Tuner(
            _define_trial(references),
            param_space={"trial": tune.grid_search(grid)},
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=cores),
            run_config=run_config,
        )
        if errors := tuner.fit().errors:
            raise errors[0]


if __name__ == "__main__":
    _run_sweep(json.loads(Path(sys.argv[1]).read_text()), int(sys.argv[2]))
