"""The quick faults, on one machine. `make test-cluster` has the rest."""

import sys
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from mlflow import MlflowClient

from causal_tasks import InputError
from causal_tasks.io import disk_space
from cluster.execution import executor
from dashboards.mlflow.writers.sql import SqlWriter
from sweeps import load_results, run_sweep, tune
from sweeps.storage.ledger import Ledger
from tests.mlflow_stores import use_client_only
from tests.processes import free_port
from tests.specs import (
    SCRIPTED,
    WAITING,
    assert_mirrored_once,
    assert_same_results,
    hill_spec,
    mlflow_runs,
    spec,
    write_spec,
)

pytestmark = pytest.mark.usefixtures("ray_cluster")

GRID = spec({"method": "pc", "alpha": [0.01, 0.2]}, {"method": ["random", "var_sort"]}, seeds=10)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory, ray_cluster):
    return run_sweep(GRID | {"tracking": "summaries"}, tmp_path_factory.mktemp("calm"), cpus=1, progress=False)


def after_commits(monkeypatch, trials, act):
    """Do it once, as soon as the ledger has that many trials."""
    commit, seen = Ledger.commit, Counter()

    def counting(ledger, records):
        commit(ledger, records := list(records))
        seen["trials"] += len(records)
        if seen["trials"] >= trials and not seen["acts"]:
            seen["acts"] += 1
            act()

    monkeypatch.setattr(Ledger, "commit", counting)
    return seen


def test_killed_workers_cost_nothing(tmp_path, monkeypatch, undisturbed):
    killed = []

    def kill_workers():
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith(("ray::run_tasks", "ray::IDLE", "ray::Inbox")):
                    killed.append(process.kill())

    after_commits(monkeypatch, 3, kill_workers)
    assert_same_results(results := run_sweep(GRID, tmp_path, progress=False), undisturbed)
    assert killed
    assert_mirrored_once(tmp_path, results)


@pytest.mark.slow
def test_a_full_disk_stops_the_sweep_clearly_and_it_resumes(tmp_path, monkeypatch, undisturbed, cli):
    path = write_spec(tmp_path, GRID)
    with monkeypatch.context() as patch:
        after_commits(patch, 3, lambda: patch.setattr(disk_space, "_MIN_FREE_BYTES", 2**70))
        status, _, message = cli("run", path, "--workspace", tmp_path)
        assert (status, "The disk is full under the workspace" in message.splitlines()[-1]) == (2, True)
        assert 3 <= len(load_results("test", tmp_path)) < len(undisturbed)
    assert_same_results(results := run_sweep(path, tmp_path, progress=False), undisturbed)
    assert_mirrored_once(tmp_path, results)


@pytest.mark.slow
@pytest.mark.parametrize(("writer", "call"), [(SqlWriter, "apply"), (MlflowClient, "create_run")])
def test_mlflow_is_caught_up_within_the_sweep_when_answers_were_lost(tmp_path, monkeypatch, writer, call):
    write, lost = getattr(writer, call), []

    def losing_answers(*arguments):
        made = write(*arguments)
        if len(lost) < 2:
            lost.append(made)
            raise ConnectionError("the answer was lost")
        return made

    if writer is MlflowClient:
        use_client_only(monkeypatch)
    monkeypatch.setattr(writer, call, losing_answers)
    results = run_sweep(spec({"method": SCRIPTED, "seconds": 0.3}, seeds=6), tmp_path, progress=False)
    assert len(lost) == 2
    assert_mirrored_once(tmp_path, results)


@pytest.mark.slow
def test_sync_catches_up_a_search_and_its_test_without_their_spec(tmp_path, monkeypatch, cli):
    path = write_spec(tmp_path, hill_spec(trials=3))
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{free_port()}")
        with pytest.warns(UserWarning, match="runs behind.*sync"):
            tuned = tune(path, tmp_path, progress=False)
        assert cli("sync", "test/held-out", "--workspace", tmp_path)[0] == 1
    path.unlink()
    assert cli("sync", "test", "--workspace", tmp_path)[0] == 0
    assert len(mlflow_runs(tmp_path, "test/tuning")) == 4
    assert sum(run.data.metrics["trials"] for run in mlflow_runs(tmp_path, "test/held-out/summary")) == len(
        tuned.held_out
    )
    # Each summary has its table, and its picture in three forms. No trial has a run, so there are no other files.
    summaries = len(mlflow_runs(tmp_path, "test/held-out/summary"))
    files = Counter(path.name if "+" not in path.name else path.suffix for path in tmp_path.glob("mlartifacts/**/*.*"))
    summary_files = dict.fromkeys(["trials.json", "median_graph.svg", ".png", ".webp"], summaries)
    assert files == {"tuned.yaml": 1, "scores.json": 1} | summary_files
    for _ in range(2):
        assert cli("sync", "--tracking", "trials", "--workspace", tmp_path)[0] == 0
    assert_mirrored_once(tmp_path, load_results("test", tmp_path))
    assert "Did you mean 'test'" in cli("sync", "tset", "--workspace", tmp_path)[2]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces memory limits")
@pytest.mark.slow
def test_each_method_has_its_own_memory_time_and_cpus(tmp_path):
    def run(memory_gb, seconds, **options):
        methods = (
            {"method": SCRIPTED, "act": ["gorge", "modest"], "resources": {"memory_gb": memory_gb, "cpus": 2}},
            {"method": SCRIPTED, "seconds": 0.4, "resources": {"seconds": seconds}},
        )
        document = spec(*methods, limits={"trial_seconds": 60}, tracking="summaries")
        return run_sweep(document, tmp_path, progress=False, **options)

    tight, roomy = run(0.2, 0.1), run(1.5, 30, retry_failed=True)
    assert list(tight.status) == ["failed", "ok", "timeout"]
    assert list(tight.error) == ["ran out of its 0.2 GB of memory", "", "ran past the limit of 0.1 s"]
    assert (list(roomy.status), list(roomy.trial)) == (["ok"] * 3, list(tight.trial))


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"resources": {"cpus": 3}}, "No node has 3 CPU; the most that one offers is 2 CPUs"),
        ({"method": SCRIPTED, "resources": {"gpus": 64}}, r"No node has 1 CPU \+ 64 GPU"),
        ({"method": "dag_gnn", "resources": {"gpus": 1}}, "runs on the CPU"),
        ({"resources": {"memory_gb": 1e5}}, "100000 GB.*Lower the `resources` of 'pc'"),
        ({"resources": {"gpus": 1.5}}, "a whole number, or a share"),
        ({"resources": {"memory": 1}}, "Did you mean 'memory_gb'"),
        ({"method": WAITING, "resources": {"cpus": 2}}, "takes only `seconds`"),
    ],
)
def test_resources_that_cannot_be_had_are_refused_before_any_trial(tmp_path, method, message):
    with pytest.raises(InputError, match=message):
        run_sweep(spec({"method": "empty"}, {"method": "pc", **method}), tmp_path, progress=False)
    with suppress(InputError):
        assert load_results("test", tmp_path).empty


@pytest.mark.slow
def test_trials_that_share_the_agents_process_fail_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "_GRACE_SECONDS_ON_THREADS", 1)
    method = {"method": WAITING, "act": ["before", "crash", "hang", "after"], "seconds": 0.2}
    results = run_sweep(spec(method, limits={"trial_seconds": 1}, tracking="summaries"), tmp_path, progress=False)
    assert list(results.status) == ["ok", "failed", "timeout", "ok"]
