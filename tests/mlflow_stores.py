"""Runs to write, a real MLflow server that can be stopped and started, and PostgreSQL for it."""

import sys
import urllib.request
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial

import pytest

from benchmarks.tracking.servers import find_postgresql, start_postgresql
from causal_tasks.records import Labels, Outcome, TrialRecord
from dashboards.mlflow.mirror import Mirror
from dashboards.mlflow.runs import TrialSources, build_trial_run
from dashboards.mlflow.store import Tracking
from tests.examples import graph
from tests.processes import Started, free_port, wait_until


def run_of(key, dataset="d", truth=None, **changes):
    outcome = replace(Outcome("ok", 1.0, 2.0, {"f1": 0.5}, graph=graph("a-->b")), **changes)
    record = TrialRecord(key, Labels(dataset, 0, "pc", "", {}), outcome)
    return build_trial_run(record, f"pc · {dataset}", TrialSources(lambda: truth))


def mirror_runs(folder, runs, part="", predates_marks=False, name="test"):
    """Copy runs to the workspace's store, and return the mirror's last status."""
    mirror = Mirror(Tracking.from_folder(folder), name, predates_marks)
    mirror.add(part, [partial(replace, run) for run in runs])
    mirror.close()
    mirror.start()
    assert mirror.wait(120)
    return mirror.status


def use_client_only(monkeypatch):
    """Make the schema of every database in this process an unknown one."""
    monkeypatch.setattr("dashboards.mlflow.writers.sql._KNOWN_REVISIONS", ())


class MlflowServer(AbstractContextManager):
    """MLflow's own server, or with `is_ours` the one of the Compose file."""

    def __init__(self, folder, store=None, is_ours=False):
        self._folder, self._store, self._port = folder, store or f"sqlite:///{folder}/mlflow.db", free_port()
        self._options = ["--artifacts-destination", folder / "artifacts"]
        if is_ours:
            destination = f"causal-sweeps+{(folder / 'artifacts').as_uri()}"
            self._options = ["--app-name", "causal-sweeps", "--artifacts-destination", destination]
        self.url, self._server = f"http://127.0.0.1:{self._port}", None
        self.start()

    def start(self):
        if self._server is None:
            command = [sys.executable, "-m", "mlflow", "server", "--workers", 1, "--port", self._port]
            command += ["--backend-store-uri", self._store, *self._options]
            quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
            self._server = Started(*command, cwd=self._folder, **quiet)
            wait_until(self._answers)

    def __exit__(self, *_):
        if self._server:
            self._server = self._server.__exit__()

    kill = __exit__

    def _answers(self):
        assert self._server.process.poll() is None, self._server.stderr
        try:
            return urllib.request.urlopen(f"{self.url}/health", timeout=2).status == 200
        except OSError:
            return False


def postgresql():
    """A context manager that gives its URL."""
    if find_postgresql() is None:
        pytest.skip("needs PostgreSQL's server programs")
    return start_postgresql()
