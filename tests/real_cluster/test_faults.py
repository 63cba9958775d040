"""Each fault must end with the results of an undisturbed run on one core, once in the ledger and once in MLflow."""

import random
import subprocess
import time

import psutil
import pytest

from causal_tasks.graphs.builtin_graphs import load_graph
from tests.llm_server import LlmServer, Response
from tests.mlflow_stores import MlflowServer, postgresql
from tests.processes import ROOT, wait_until
from tests.real_cluster.network import named
from tests.real_cluster.sweeping import GRID, Sweep, run_alone
from tests.scripted_llm import knowing
from tests.specs import SCRIPTED, spec


@pytest.fixture
def sweep(project, cluster, mlflow):
    return Sweep(project, cluster)


def test_killed_workers(sweep, cluster, undisturbed):
    with sweep.run() as run:
        for trials, node in zip((5, 25, 50), [*cluster.nodes, cluster.nodes[0]], strict=True):
            sweep.reach(trials, run)
            wait_until(lambda node=node: [worker.kill() for worker in node.workers()])
        sweep.assert_whole(undisturbed, run)


def test_every_node_killed_and_another_added(sweep, cluster, undisturbed):
    with sweep.run() as run:
        for trials in (5, 30):
            sweep.reach(trials, run)
            cluster.kill(cluster.nodes[0])
        wait_until(lambda: "waiting for a node with 1 CPU" in run.stderr)
        cluster.add_node()
        sweep.assert_whole(undisturbed, run)


def test_a_node_added_while_the_others_are_busy_gets_work(project, cluster, mlflow, undisturbed):
    cluster.kill(cluster.nodes[1])
    sweep = Sweep(project, cluster)
    with sweep.run() as run:
        sweep.reach(1, run)
        added = cluster.add_node()
        wait_until(lambda: added.workers() or run.process.poll() is not None)
        assert run.process.poll() is None
        sweep.assert_whole(undisturbed, run)


def test_a_node_cut_off_for_a_moment_and_then_for_good(sweep, cluster, undisturbed):
    node = cluster.nodes[1]
    with sweep.run() as run:
        sweep.reach(10, run)
        node.cut_off()
        time.sleep(3)
        node.reconnect()
        sweep.reach(sweep.done() + 15, run)
        wait_until(node.workers)
        node.cut_off()
        try:
            # Sooner than a silent worker is given up.
            wait_until(lambda: sweep.done() == len(undisturbed), 100, pause=1)
            sweep.assert_whole(undisturbed, run)
        finally:
            cluster.kill(node)


def test_the_driver_killed_at_random_moments(sweep, undisturbed):
    moments, progress = random.Random(0), []
    for has_begun in (False, False, False, True, True, True):
        with sweep.run() as run:
            if has_begun:
                sweep.reach(progress[-1] + 1, run)
            time.sleep(moments.uniform(0, 2 if has_begun else 12))
        progress.append(sweep.done())
    assert any(0 < done < len(undisturbed) for done in progress)
    with sweep.run() as run:
        sweep.assert_whole(undisturbed, run)


def test_a_killed_trainer_llm_pool_and_agents_process(project, cluster, mlflow):
    answer = knowing(load_graph("cancer").graph)
    with LlmServer() as llm:
        llm.answer = lambda seen: Response(answer(seen.prompt), delay=0.2)
        document = spec(
            {"method": "cma", "prior": "asked", "global_phase": False, "verify": True, "max_iterations": 3},
            seeds=3,
            llms={"main": llm.llm(max_concurrency=1)},
            priors={"asked": {"source": "llm", "strategy": "pairwise"}},
        )
        expected, asked_before = run_alone(project, document), len(llm.seen)
        sweep, with_gpu = Sweep(project, cluster, document), cluster.add_node("--num-gpus=1")
        with sweep.run() as run:
            wait_until(lambda: len(llm.seen) > asked_before + 5)
            named(cluster.head.family(), "ray::_LlmPool")[0].kill()
            for title, node in (
                ("GpuWorker", with_gpu.ray),
                ("RayTrainer", cluster.head),
                ("IoBoundWorker", cluster.head),
            ):
                wait_until(lambda: named(with_gpu.ray.family(), "ray::GpuWorker.train"))
                named(node.family(), f"ray::{title}")[0].kill()
                time.sleep(1)
            sweep.assert_whole(expected, run)
        assert len(llm.seen) <= 2 * asked_before + 1


def test_mlflow_on_postgresql_down_for_a_while(project, cluster, undisturbed, tmp_path, monkeypatch):
    sweep = Sweep(project, cluster, GRID | {"limits": {}})
    with postgresql() as store, MlflowServer(tmp_path, store) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        with sweep.run() as run:
            sweep.reach(15, run)
            server.kill()
            sweep.reach(20, run)
            # Or the sweep would end before the server is back.
            for worker in (
                workers := [worker for node in cluster.nodes for worker in named(node.ray.family(), "ray::")]
            ):
                worker.suspend()
            wait_until(lambda: "MLflow is down" in run.stderr)
            server.start()
            for worker in workers:
                worker.resume()
            sweep.assert_whole(undisturbed, run)


def test_mlflow_down_until_after_the_sweep(sweep, mlflow, undisturbed):
    with sweep.run() as run:
        sweep.reach(20, run)
        mlflow.kill()
        assert (run.process.wait(300), "runs behind" in run.stderr) == (0, True)
    mlflow.start()
    sweep.path.unlink()
    with sweep.command("sync", "--workspace", sweep.workspace) as syncing:
        sweep.assert_whole(undisturbed, syncing)


def test_a_full_disk(sweep, undisturbed):
    sweep.workspace.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", sweep.workspace], check=True)
    try:
        with sweep.run() as run:
            sweep.reach(10, run)
            with pytest.raises(OSError, match="No space left"):
                (sweep.workspace / "filler").write_bytes(bytes(2**25))
            assert run.process.wait(60) == 2
            assert "The disk is full under the workspace" in run.stderr.splitlines()[-1]
        assert sweep.done() >= 10
        with sweep.run() as run:
            assert (run.process.wait(60), "The disk is full" in run.stderr) == (2, True)
        (sweep.workspace / "filler").unlink()
        with sweep.run() as run:
            sweep.assert_whole(undisturbed, run)
    finally:
        subprocess.run(["umount", "--lazy", sweep.workspace], check=True)


def test_trials_that_hang_crash_or_exhaust_a_node_fail_alone(project, cluster, mlflow):
    for node in list(cluster.nodes):
        cluster.kill(node)
    memory = psutil.virtual_memory()
    # Ray ends the largest worker at this share of the machine's memory: here, 2 GB from now.
    node = cluster.add_node(RAY_memory_usage_threshold=str((memory.total - memory.available + 2**31) / memory.total))
    acts = {"before": "ok", "hang": "timeout", "crash": "failed", "gorge": "failed", "after": "ok"}
    sweep = Sweep(
        project, cluster, spec({"method": SCRIPTED, "act": list(acts), "gorge_gb": 4}, limits={"trial_seconds": 20})
    )
    try:
        with sweep.command(
            "run", sweep.path, "--address", cluster.address, "--workspace", "ws", PYTHONPATH=str(ROOT)
        ) as run:
            assert run.process.wait(400) == 1, run.stderr
    finally:
        cluster.kill(node)
    results = sweep.results().set_index("method.act")
    assert results.status.to_dict() == acts
    assert "its node ran out of memory" in results.error["gorge"]
