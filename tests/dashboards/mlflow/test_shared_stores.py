"""Several workspaces on one MLflow store, and stores other than our own."""

import json
import logging
import os
import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager
from dataclasses import replace
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from mlflow import MlflowClient
from mlflow.tracing.client import TracingClient
from PIL import Image

from dashboards.mlflow.store import Tracking
from dashboards.mlflow.ui.pages import Page
from dashboards.mlflow.writers.rows import DESCRIPTION_TAG
from tests.mlflow_stores import mirror_runs, run_of, use_client_only
from tests.processes import PROGRAM, Started, free_port, wait_until
from tests.specs import mlflow_runs


def copy(folder, *runs, part="", predates_marks=False):
    """Return the mirror's status once it has finished."""
    folder.mkdir(exist_ok=True)
    (folder / "ledger.db").touch()
    status = mirror_runs(folder, runs, part, predates_marks)
    assert not status.backlog, status.error or status.refusal
    return status


@pytest.fixture(scope="module")
def server_port(tmp_path_factory, _mlflow_schema_built_once):
    folder = tmp_path_factory.mktemp("server")
    Tracking.from_folder(folder).open_client()
    port = free_port()
    with Started(*PROGRAM, "ui", "--workspace", folder, "--port", port, cwd=folder) as ui:
        wait_until(lambda: "Ctrl-C" in ui.stderr or ui.process.poll() is not None)
        yield port


@pytest.fixture
def database(tmp_path, monkeypatch):
    (folder := tmp_path / "store").mkdir()
    Tracking.from_folder(folder).open_client()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Tracking.from_folder(folder).uri)
    return folder / "mlflow.db"


@pytest.fixture(params=["database", pytest.param("server", marks=pytest.mark.slow)])
def client(request, tmp_path, monkeypatch):
    if request.param == "server":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{request.getfixturevalue('server_port')}")
    else:
        request.getfixturevalue("database")
    return Tracking.from_folder(tmp_path).open_client()


def test_two_people_with_one_name_keep_their_own_runs_notes_and_files(client, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    copy(first, run_of("trial"))
    (original,) = mlflow_runs(first)
    client.set_tag(original.info.run_id, DESCRIPTION_TAG, "my note")
    for _ in range(2):
        copy(second, run_of("trial", dataset="other"))
        copy(first, run_of("trial"))
    copy(second, run_of("summary"), part="summary")
    (kept,) = mlflow_runs(first)
    assert (kept.info.run_id, kept.data.tags[DESCRIPTION_TAG]) == (original.info.run_id, "my note")
    assert [len(mlflow_runs(second, name)) for name in ("test (2)", "test (2)/summary")] == [1, 1]
    if not Tracking.from_folder(first).is_server:
        assert [len(list(folder.rglob("graph.svg"))) for folder in (first, second)] == [1, 2]

    twin = shutil.copytree(first, tmp_path / "twin")
    copy(first, run_of("later"))
    copy(twin, run_of("later", dataset="other"))
    assert "d" in [run.data.params["dataset"] for run in mlflow_runs(first) if run.data.tags["trial"] == "later"]

    copy(first, run_of("trial", dataset="renamed"))
    (successor,) = [run for run in mlflow_runs(first) if run.data.tags["trial"] == "trial"]
    assert (successor.data.params["dataset"], successor.data.tags[DESCRIPTION_TAG]) == ("renamed", "my note")


def test_a_moved_workspace_keeps_its_runs_in_a_named_database(database, tmp_path):
    copy(tmp_path / "old", run_of("first"))
    new = (tmp_path / "old").rename(tmp_path / "new")
    copy(new, run_of("first"), run_of("second"))
    assert [run.info.artifact_uri.startswith(new.as_uri()) for run in mlflow_runs(new)] == [True, True]
    assert not (tmp_path / "old").exists()


def test_runs_without_marks_are_taken_up_when_equal_and_never_deleted(database, tmp_path):
    own = tmp_path / "own"
    copy(own, run_of("same"), run_of("changed"))
    with closing(sqlite3.connect(database)) as connection, connection:
        for table in ("tags", "experiment_tags"):
            connection.execute(f"DELETE FROM {table} WHERE key LIKE 'mlflow.causal_sweeps.%'")
    (own / "mlflow_marks.jsonl").unlink()
    assert list(copy(tmp_path / "newcomer", run_of("same")).experiment_ids.values()) != ["1"]
    copy(own, run_of("same"), run_of("changed", dataset="other"), predates_marks=True)
    copy(own, run_of("same", dataset="other"), predates_marks=True)
    found = sorted((run.data.tags["trial"], run.data.params["dataset"]) for run in mlflow_runs(own))
    assert found == [("changed", "d"), ("changed", "other"), ("same", "other")]


def test_a_write_that_is_tried_again_doubles_no_table_or_picture(tmp_path, monkeypatch):
    page = Page("", {0: lambda: Image.new("RGB", (400, 300))}, {"trials.json": {"seed": [0, 1]}})
    terminate, attempts = MlflowClient.set_terminated, []

    def fail_once(*arguments):
        attempts.append(arguments)
        return terminate(*arguments) if len(attempts) > 1 else 1 / 0

    use_client_only(monkeypatch)
    monkeypatch.setattr(MlflowClient, "set_terminated", fail_once)
    copy(tmp_path, replace(run_of("summary"), page=lambda place: page))
    (run,) = mlflow_runs(tmp_path)
    table = Tracking.from_folder(tmp_path).open_client().load_table(run.info.experiment_id, "trials.json")
    assert (len(attempts), list(table.seed)) == (2, [0, 1])
    assert sorted(path.suffix for path in tmp_path.glob("mlartifacts/*/artifacts/images/*")) == [".png", ".webp"]


def test_the_callers_environment_and_logging_are_left_as_they_were(tmp_path):
    before = dict(os.environ), logging.getLogger("urllib3").level
    copy(tmp_path, run_of("trial"))
    assert (dict(os.environ), logging.getLogger("urllib3").level) == before
    assert "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ


@pytest.mark.parametrize(
    ("uri", "is_server"),
    [
        ("azureml://region.example/mlflow/v1.0/subscriptions/x", True),
        ("arn:aws:sagemaker:eu-west-1:000000000000:mlflow-tracking-server/lab", True),
        ("databricks", True),
        ("databricks://profile", True),
        ("https://lab.example", True),
        ("postgresql+psycopg://lab.example/mlflow", False),
        ("sqlite:///databricks.db", False),
    ],
)
def test_only_a_database_keeps_its_files_in_the_workspace(tmp_path, uri, is_server):
    assert (Tracking(tmp_path, uri).artifact_location is None) == is_server


@contextmanager
def start_proxy(port, answers):
    """Pass requests on to a real server, but for the paths in `answers`, which have a status and a body."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = next((found for path, found in answers.items() if path in self.path), (None, None))
            if status is None:
                with closing(HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request(self.command, self.path, body, {"Content-Type": "application/json"})
                    response = connection.getresponse()
                    status, content = response.status, response.read().decode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content.encode())))
            self.end_headers()
            self.wfile.write(content.encode())

        do_GET = do_POST = do_PATCH = do_PUT = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}"
        finally:
            proxy.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("has_traces", [True, False])
def test_a_server_that_takes_no_spans_still_gets_whole_runs(server_port, tmp_path, monkeypatch, has_traces):
    transcript = [{"prompt": "Why?", "reply": "So.", "unusable": None}]
    answers = {"/version": (200, "3.1.4")} | ({} if has_traces else {"/traces": (404, "Not Found")})
    with start_proxy(server_port, answers) as address:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
        (experiment,) = copy(tmp_path, replace(run_of("asked"), transcript=lambda: transcript)).experiment_ids.values()
        assert [run.info.status for run in MlflowClient(address).search_runs([experiment])] == ["FINISHED"]
        if has_traces:
            (trace,) = TracingClient(address).search_traces(locations=[experiment])
            assert "Why?" in json.dumps(trace.data.spans[1].inputs)


@pytest.mark.slow
def test_experiments_on_databricks_lie_in_the_users_folder(server_port, tmp_path, monkeypatch):
    with start_proxy(server_port, {"/scim/v2/Me": (200, '{"userName": "me@lab.example"}')}) as address:
        settings = {"MLFLOW_TRACKING_URI": "databricks", "DATABRICKS_HOST": address, "DATABRICKS_TOKEN": "made-up"}
        for name, value in (settings | {"MLFLOW_ENABLE_DB_SDK": "false"}).items():
            monkeypatch.setenv(name, value)
        # The stand-in serves files in a way that Databricks does not, so the run has none.
        copy(tmp_path, replace(run_of("summary"), files=dict), part="summary")
        assert MlflowClient(address).get_experiment_by_name("/Users/me@lab.example/test - summary")
        monkeypatch.setenv("CAUSAL_SWEEPS_MLFLOW_FOLDER", "/Shared/lab/")
        assert Tracking.from_folder(tmp_path).name_experiment("test") == "/Shared/lab/test"
