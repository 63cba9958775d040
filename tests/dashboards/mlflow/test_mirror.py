import shutil
import urllib.request
from contextlib import closing
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection

import pytest
from mlflow import MlflowClient

from causal_tasks import InputError
from dashboards.mlflow.mirror import Mirror
from dashboards.mlflow.server import list_host_names
from dashboards.mlflow.store import Tracking
from tests.mlflow_stores import mirror_runs, run_of, use_client_only
from tests.processes import PROGRAM, Started, free_port, wait_until
from tests.specs import mlflow_runs


def copy(folder, *runs):
    status = mirror_runs(folder, runs)
    return (status.error or status.refusal) if status.backlog else None


@pytest.fixture(scope="module")
def _mlflow_schema_built_once():
    """Here it is built for real."""


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirrored")
    (folder / "mlflow.0000.partial").write_text("left by a driver killed while creating the schema")
    assert copy(folder, run_of("first")) is None
    assert not list(folder.glob("*.partial"))
    return folder


@pytest.fixture
def workspace(mirrored, tmp_path):
    return shutil.copytree(mirrored, tmp_path / "copy")


def test_runs_that_cannot_be_copied_hold_up_no_others(workspace):
    mirror = Mirror(Tracking.from_folder(workspace), "test")
    mirror.add("summary", [lambda: 1 / 0])
    bad = [replace(run_of(f"bad{n}"), files=lambda: {"a": "", "a/b": ""}) for n in range(4)]
    mirror.add_trials(partial(replace, run) for run in (*bad, run_of("good")))
    mirror.close()
    mirror.start()
    assert mirror.wait(120)
    assert (mirror.status.backlog, mirror.status.error, "Cannot write" in mirror.status.refusal) == (5, None, True)
    whole = {run.data.tags["trial"] for run in mlflow_runs(workspace) if run.info.status == "FINISHED"}
    assert (whole, len(mlflow_runs(workspace))) == ({"first", "good"}, 6)


@pytest.mark.parametrize("ends_in_bulk", [False, True])
@pytest.mark.parametrize("step", ["log_batch", "set_terminated"])
def test_a_run_cut_short_at_any_step_is_completed_in_place(workspace, monkeypatch, step, ends_in_bulk):
    stepped = run_of("second", steps=[{"loss": 2.0}, {"loss": 1.0}])
    with monkeypatch.context() as patch:
        use_client_only(patch)
        patch.setattr(MlflowClient, step, lambda *_, **__: 1 / 0)
        assert "ZeroDivisionError" in copy(workspace, stepped)
    started = {run.info.run_id for run in mlflow_runs(workspace)}
    if not ends_in_bulk:
        use_client_only(monkeypatch)
    assert copy(workspace, run_of("first"), stepped) is None
    runs, client = mlflow_runs(workspace), Tracking.from_folder(workspace).open_client()
    assert {run.info.run_id for run in runs} == started
    assert [(run.info.status, len(client.list_artifacts(run.info.run_id))) for run in runs] == [("FINISHED", 2)] * 2
    assert sorted(len(client.get_metric_history(run.info.run_id, "loss")) for run in runs) == [0, 2]


def test_a_relabelled_trial_replaces_its_run(workspace):
    assert copy(workspace, run_of("first", dataset="renamed")) is None
    assert [run.data.params["dataset"] for run in mlflow_runs(workspace)] == ["renamed"]


def test_a_copied_workspace_keeps_its_own_artifacts(workspace, mirrored):
    assert copy(workspace, run_of("second")) is None
    assert [len(list(folder.rglob("graph.svg"))) for folder in (mirrored, workspace)] == [1, 2]
    assert all(run.info.artifact_uri.startswith(workspace.as_uri()) for run in mlflow_runs(workspace))


def test_a_value_too_long_for_mlflow_says_that_it_was_cut(workspace):
    assert copy(workspace, replace(run_of("first"), revision="new", parameters={"note": "x" * 9000})) is None
    assert mlflow_runs(workspace)[0].data.params["note"].endswith("x [cut]")


def searching(port, host, origin):
    """The status of a search on this machine, from a browser that calls it `host` and shows a page of `origin`."""
    headers = {"Host": f"{host}:{port}", "Origin": f"http://{origin}:{port}", "Content-Type": "application/json"}
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", "/ajax-api/2.0/mlflow/runs/search", '{"experiment_ids": ["1"]}', headers)
        return connection.getresponse().status


def test_a_ui_on_every_address_answers_to_this_machines_names_and_takes_no_pattern(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "Node7")
    monkeypatch.setattr("socket.getfqdn", lambda: "node7.lab")
    assert list_host_names("0.0.0.0", [])[:2] == ["node7", "node7.lab"]
    assert list_host_names("127.0.0.1", []) == ["127.0.0.1", "localhost"]
    with pytest.raises(InputError, match="one name or address"):
        list_host_names("0.0.0.0", ["*"])


@pytest.mark.slow
def test_an_outage_is_reported_without_credentials_and_caught_up_over_http(workspace, tmp_path, monkeypatch):
    port = free_port()
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://user:secret@127.0.0.1:{port}")
        error = copy(tmp_path, run_of("second"))
    assert f"127.0.0.1:{port}" in error
    assert "secret" not in error

    options = "--workspace", workspace, "--port", port, "--allowed-host", "127.0.0.1", "--allowed-host", "Lab"
    with Started(*PROGRAM, "ui", *options, cwd=tmp_path) as ui:
        wait_until(lambda: "Ctrl-C" in ui.stderr or ui.process.poll() is not None)
        assert f"http://127.0.0.1:{port}/#/experiments/1/runs?workflowType=machine_learning" in ui.stdout
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        assert copy(workspace, run_of("first"), run_of("second")) is None
        runs = mlflow_runs(tmp_path)
        assert sorted(run.data.tags["trial"] for run in runs) == ["first", "second"]
        picture = f"http://127.0.0.1:{port}/get-artifact?path=graph.svg&run_uuid={runs[0].info.run_id}"
        assert urllib.request.build_opener(urllib.request.ProxyHandler({})).open(picture).read().startswith(b"<svg")
        searches = [
            searching(port, host, origin) for host, origin in (("lab", "lab"), ("lab", "evil"), ("evil", "evil"))
        ]
        assert searches == [200, 403, 403]
        assert len(ui.family()) > 2
        ui.process.kill()
        wait_until(lambda: not ui.family(), 20)


def test_summaries_go_ahead_of_a_backlog_and_a_refused_run_holds_up_no_other(workspace):
    mirror, order = Mirror(Tracking.from_folder(workspace), "test"), []

    def making(key, **changes):
        return lambda: order.append(key) or replace(run_of(key), **changes)

    mirror.add_trials([making("refused", metrics=[("f1", "no number", 0)]), making("a"), making("b")])
    mirror.add("summary", [making("summary")])
    mirror.close()
    mirror.start()
    assert mirror.wait(120)
    assert (order[0], mirror.status.written, mirror.status.backlog) == ("summary", 3, 1)
