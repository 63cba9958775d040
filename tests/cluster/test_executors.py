"""What both executors promise, and what only Ray's does."""

import os
import re
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

import pytest

from cluster.execution import ray_executor
from cluster.execution.executor import ExecutorSettings
from cluster.execution.local_executor import LocalExecutor
from cluster.execution.ray_executor import RayExecutor
from cluster.execution.startup import Startup
from cluster.resources import IO_BOUND, Resources
from cluster.software import read_versions
from cluster.task import Failure
from tests.processes import wait_until
from tests.scripted_tasks import Constant, Counting, Sum, drain


@pytest.fixture(params=[LocalExecutor, RayExecutor])
def executor_of(request, tmp_path):
    if request.param is RayExecutor:
        request.getfixturevalue("ray_cluster")
    return lambda **settings: request.param(ExecutorSettings(tmp_path, **settings))


def joined(monkeypatch, connection):
    """As if the tests' Ray were another's cluster."""
    monkeypatch.setattr(ray_executor, "connect", lambda *_: nullcontext(connection))


def test_room_counts_whole_workers_node_by_node():
    nodes = [{"CPU": 3, "memory": 2**33}, {"CPU": 8, "GPU": 2, "memory": 2**32}, {}]
    shapes = (1,), (2,), (1, 0, 3), (1, 0.4), (0, 0.1), (1, 2), (9,)
    assert [Resources(*shape).count_slots(nodes) for shape in shapes] == [11, 5, 3, 4, 20, 1, 0]


def test_short_tasks_go_in_batches_and_those_that_crash_or_hang_among_them_fail_alone(executor_of, tmp_path):
    acts, log = {700: "crash", 850: "hang"}, tmp_path / "crashes"
    with executor_of() as executor:
        start, batches = executor._start, []
        executor._start = lambda batch, *rest: batches.append(batch) or start(batch, *rest)
        tasks = [Sum(n, Constant(n // 100), acts.get(n, ""), log, Resources(seconds=0.5)) for n in range(1000)]
        found = {task.number: value for task, value in drain(executor, tasks)}
    assert len(batches) < 100
    failures = {number: value.cause for number, value in found.items() if isinstance(value, Failure)}
    assert set(failures) == {*range(300, 400), 700, 850}
    assert "past the limit" in failures[850]
    assert ("ValueError: three" in failures[300], "died each time" in failures[700]) == (True, True)
    assert all(value == number // 100 + number for number, value in found.items() if number not in failures)
    assert 3 <= len(log.read_text()) <= 4


@pytest.mark.slow
def test_a_need_that_crashes_fails_only_the_tasks_that_have_it(executor_of):
    with executor_of() as executor:
        found = dict(drain(executor, tasks := [Sum(n, Constant(need)) for n, need in enumerate([-1, 1, -1])]))
    assert [getattr(found[task], "status", found[task]) for task in tasks] == ["failed", 2, "failed"]


@pytest.mark.parametrize("keeps_work", [False, True])
def test_shared_work_outlives_its_batch_only_on_request(executor_of, keeps_work):
    with executor_of(keeps_work=keeps_work) as executor:
        # More labels than a process keeps whole, so that the pickles are needed.
        rounds = [
            drain(executor, [Counting(f"{n}", label) for n in range(2) for label in "abcdefgh"]) for _ in range(2)
        ]
    assert [sorted({count for _, count in found}) for found in rounds] == [[1, 2], [3, 4] if keeps_work else [1, 2]]


def test_tasks_that_wait_run_side_by_side_and_report_steps(executor_of, tmp_path):
    with executor_of() as executor:
        executor.submit(Sum(n, Constant(1), "wait", tmp_path / "go", IO_BOUND) for n in range(20))
        steps = []
        wait_until(lambda: steps.extend(executor.poll()[1]) or len(steps) == 20)
        assert all(step == [task.number] for task, step in steps)
        (tmp_path / "go").touch()
        assert sorted(value for _, value in drain(executor)) == list(range(1, 21))


def test_workers_that_cannot_start_end_the_run(executor_of):
    with executor_of(startup=Startup(warm_up=partial(os.stat, "no such file"))) as executor:
        ((_, failure),) = drain(executor, [Constant(1)])
    assert (failure.status, failure.cause[:40]) == ("fatal", "Workers cannot start: FileNotFoundError:")


def test_work_that_fits_no_node_asks_for_one_and_is_then_blocked_alone(ray_cluster, tmp_path, monkeypatch):
    joined(monkeypatch, replace(ray_cluster, can_grow=True))
    with RayExecutor(ExecutorSettings(tmp_path), wait_for_nodes=1) as executor:
        executor.submit(Sum(n, Constant(n), resources=Resources(64 if n > 4 else 1)) for n in range(4, 45))
        found = executor.poll()[0]
        assert (executor.unplaced, len(executor._sent) + len(found)) == ([Resources(64)], 17)
        found = {task.number: value for task, value in found + drain(executor)}
    assert found.pop(4) == 8
    assert [(value.status, value.cause[:18]) for value in found.values()] == [("blocked", "No node has 64 CPU")] * 40


def test_a_worker_with_other_software_is_named_before_it_runs_anything(ray_cluster, tmp_path, monkeypatch):
    joined(monkeypatch, replace(ray_cluster, software=read_versions(["numpy"]) | {"numpy": "0.1"}))
    with RayExecutor(ExecutorSettings(tmp_path)) as executor:
        ((_, failure),) = drain(executor, [Constant(1)])
    assert failure.status == "fatal"
    assert re.match(r"The node .* has numpy [\d.]+ \(the driver: 0.1\)\. Install", failure.cause)


def test_a_gpu_task_fits_a_clusters_node_that_offers_no_cpus(ray_cluster, tmp_path, monkeypatch):
    joined(monkeypatch, replace(ray_cluster, can_grow=True))
    with RayExecutor(ExecutorSettings(tmp_path)) as executor:
        wanted = Resources(), Resources(gpus=0.5), Resources(cpus=4, gpus=1)
        assert [executor.to_reservation(each).count_slots([{"GPU": 1}]) for each in wanted] == [0, 2, 0]
