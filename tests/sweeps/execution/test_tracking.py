"""MLflow follows a sweep while it runs, and shows it as it is now."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from dashboards.mlflow.store import Tracking
from dashboards.mlflow.writers.rows import DESCRIPTION_TAG
from sweeps import run_sweep
from sweeps.execution.tracking import copier, tracker
from sweeps.storage.reporting import read_sweep
from sweeps.storage.workspace import Workspace
from tests.mlflow_stores import use_client_only
from tests.processes import wait_until
from tests.specs import assert_mirrored_once, mlflow_runs, spec, write_spec

PLUG_IN = """
import time
from pathlib import Path
from causal_tasks import Graph, Method, MethodParameters, Result

def run(dataset, prior, settings, context):
    # While the gate is there, two trials end, slowly enough to be reported one by one.
    while Path({gate!r}).exists():
        time.sleep(0.6)
        if context.seed < 2:
            break
    return Result(Graph(dataset.names, [("Smoker", "Cancer"), ("Cancer", "Xray")][:{edges}]))

OWN = Method(run, MethodParameters)
"""


@pytest.fixture(autouse=True)
def _quick_and_without_ray(monkeypatch):
    monkeypatch.setattr(copier, "_MIN_REFRESH_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr("sweeps.execution.executors._needs_ray", lambda *_: False)


def write_plug_in(folder, module, edges):
    (folder / f"{module}.py").write_text(PLUG_IN.format(gate=str(folder / "gate"), edges=edges))


def sweep(document, folder):
    return run_sweep(write_spec(folder, document), folder / "w", cpus=1, progress=False)


def count_ok_so_far(folder):
    if not (folder / "w/mlflow.db").exists():
        return None
    with closing(sqlite3.connect(folder / "w/mlflow.db", timeout=30)) as database:
        return database.execute("SELECT sum(value) FROM latest_metrics WHERE key = 'trials_ok'").fetchone()[0]


def read_description(folder):
    return Tracking.from_folder(folder / "w").open_client().get_experiment_by_name("test/summary").tags[DESCRIPTION_TAG]


@pytest.mark.parametrize("in_bulk", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_summaries_follow_a_running_sweep_and_keep_a_note_written_meanwhile(tmp_path, monkeypatch, in_bulk):
    if not in_bulk:
        use_client_only(monkeypatch)
    write_plug_in(tmp_path, "gated", edges=2)
    (tmp_path / "gate").touch()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(sweep, spec({"method": "gated:OWN"}, seeds=4), tmp_path)
        try:
            wait_until(lambda: running.done() or count_ok_so_far(tmp_path) == 2, seconds=60)
            (live,) = mlflow_runs(tmp_path / "w", "test/summary")
            description = read_description(tmp_path)
            Tracking.from_folder(tmp_path / "w").open_client().set_tag(live.info.run_id, DESCRIPTION_TAG, "my note")
        finally:
            (tmp_path / "gate").unlink()
        results = running.result()
    assert (live.info.status, live.data.metrics["f1"]) == ("RUNNING", pytest.approx(results.f1[:2].mean()))
    assert (live.data.metrics["trials_pending"], live.data.metrics["trials_not_ok"]) == (2, 0)
    assert "2 of 4 trials have ended" in description
    (final,) = mlflow_runs(tmp_path / "w", "test/summary")
    assert (final.info.status, final.data.metrics["trials_ok"]) == ("FINISHED", 4)
    assert (final.data.tags[DESCRIPTION_TAG], final.info.run_id == live.info.run_id) == ("my note", in_bulk)
    assert "not finished" not in read_description(tmp_path)


@pytest.mark.parametrize("in_bulk", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_edited_plug_in_and_a_removed_configuration_leave_no_runs_but_the_users_own(tmp_path, monkeypatch, in_bulk):
    if not in_bulk:
        use_client_only(monkeypatch)
    workspace = tmp_path / "w"
    module = f"edited_{in_bulk}"
    write_plug_in(tmp_path, module, edges=2)
    both = spec({"method": f"{module}:OWN"}, {"method": "pc"}, seeds=2)
    before = sweep(both, tmp_path)
    client = Tracking.from_folder(workspace).open_client()
    (noted,) = [run for run in mlflow_runs(workspace, "test/summary") if run.data.params["method"] == "pc"]
    client.set_tag(noted.info.run_id, DESCRIPTION_TAG, "my note")
    users_run = client.create_run(noted.info.experiment_id).info.run_id

    write_plug_in(tmp_path, module, edges=1)
    after = sweep(spec({"method": f"{module}:OWN"}, seeds=2), tmp_path)
    assert after.f1[0] < before.f1[0]
    assert_mirrored_once(workspace, after)
    summaries = {run.info.run_id: run.data.metrics.get("f1") for run in mlflow_runs(workspace, "test/summary")}
    assert (summaries.pop(users_run), list(summaries.values())) == (None, [pytest.approx(after.f1.mean())])
    assert "pc" not in read_description(tmp_path)

    sweep(both, tmp_path)
    (back,) = [run for run in mlflow_runs(workspace, "test/summary") if run.data.params.get("method") == "pc"]
    assert back.data.tags[DESCRIPTION_TAG] == "my note"


def test_runs_have_the_reports_names_and_are_renamed_in_place(tmp_path):
    workspace = tmp_path / "w"
    sweep(spec({"method": "pc", "alpha": 0.01}, seeds=1), tmp_path)
    (first,) = mlflow_runs(workspace)
    sweep(spec({"method": "pc", "alpha": [0.01, 0.1]}, seeds=1), tmp_path)
    configurations = read_sweep("test", Workspace(workspace)).configurations
    names = sorted(f"{each.name} · {each.data}".replace("=", " ") for each in configurations)
    assert sorted(run.info.run_name for run in mlflow_runs(workspace, "test/summary")) == names
    renamed = {run.info.run_id: run.info.run_name for run in mlflow_runs(workspace)}[first.info.run_id]
    assert (renamed, renamed != first.info.run_name) == (f"{names[0]} seed 0", True)


def find_copiers():
    return [child for child in psutil.Process().children() if "tracking.process" in " ".join(child.cmdline())]


@pytest.mark.slow
def test_a_large_sweep_is_copied_by_a_process_whose_death_costs_only_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(tracker, "_MAX_TRIALS_IN_THREAD", 0)
    write_plug_in(tmp_path, "large", edges=2)
    document = spec({"method": "large:OWN"}, seeds=copier.MAX_TRIALS_DRAWN_AT_ONCE + 1)
    (tmp_path / "gate").touch()

    def kill_copier():
        try:
            wait_until(lambda: count_ok_so_far(tmp_path) == 2, seconds=60)
            (process,) = find_copiers()
            process.kill()
        finally:
            (tmp_path / "gate").unlink()

    with ThreadPoolExecutor(1) as pool, pytest.warns(UserWarning, match="process that copies.*sync"):
        results = [pool.submit(kill_copier), sweep(document, tmp_path)][1]
    assert set(results.status) == {"ok"}
    assert_mirrored_once(tmp_path / "w", sweep(document, tmp_path))
    assert (find_copiers(), list(tmp_path.glob("w/mlartifacts/*/artifacts/graph.svg"))) == ([], [])
    client = Tracking.from_folder(tmp_path / "w").open_client()
    run_id = mlflow_runs(tmp_path / "w")[0].info.run_id
    assert [each.path for each in client.list_artifacts(run_id)] == ["edges.csv", "graph.svg"]
