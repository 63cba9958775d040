"""A sweep's workers compile once, tell the driver, and neither time nor limit the loading of code."""

import time
from dataclasses import dataclass
from pathlib import Path

import pytest

from cluster.execution.executor import ExecutorSettings
from cluster.execution.local_executor import LocalExecutor
from cluster.execution.ray_executor import RayExecutor
from cluster.execution.startup import Startup
from cluster.execution.worker import GRACE_SECONDS
from cluster.resources import Resources
from sweeps import run_sweep
from tests.compiled_code import JUMP_SECONDS, WORK_SECONDS, call_kernel, list_pids, write_kernel
from tests.scripted_tasks import drain
from tests.specs import spec

pytestmark = pytest.mark.slow
LIMIT_SECONDS = 2


@dataclass(frozen=True)
class CallKernel:
    key: str
    folder: Path
    resources = Resources(seconds=LIMIT_SECONDS)
    needs = ()
    llms = ()
    shared_work = ""

    @property
    def duration_class(self):
        return self.key

    def run(self, services):
        call_kernel(self.folder)
        return "done"


def start_numba():
    """Its first use takes longer than the task's limit."""
    from numba import njit

    njit(lambda: 0)()


@pytest.mark.parametrize(("executor_type", "workers"), [(LocalExecutor, 1), (RayExecutor, 2)])
def test_a_node_compiles_once_outside_the_time_limit_and_the_driver_knows(executor_type, workers, tmp_path, request):
    if executor_type is RayExecutor:
        request.getfixturevalue("ray_cluster")
    folder = write_kernel(tmp_path / "package", is_held=True)
    with executor_type(ExecutorSettings(tmp_path, startup=Startup(warm_up=start_numba))) as executor:
        executor.submit([CallKernel(str(number), folder) for number in range(workers)])
        while sum(sent.is_compiling for sent in executor._sent.values()) < workers:
            assert executor.poll() == ([], [])
        time.sleep(LIMIT_SECONDS + GRACE_SECONDS + 0.5)
        assert executor.is_compiling
        (folder / "hold").unlink()
        assert [value for _, value in drain(executor, [])] == ["done"] * workers
        assert not executor.is_compiling
    assert len(list_pids(folder, "compiled")) == 1


@pytest.mark.parametrize("cpus", [1, 2])
def test_no_trial_is_charged_for_loading_code(cpus, tmp_path, request):
    if cpus > 1:
        request.getfixturevalue("ray_cluster")
    method = {"method": "tests.compiled_code:LOADING", "folder": str(write_kernel(tmp_path / "package"))}
    document = spec(method, seeds=2, tracking="summaries", limits={"trial_seconds": 2 * WORK_SECONDS})
    results = run_sweep(document, tmp_path / "workspace", cpus=cpus, progress=False)
    assert list(results.status) == ["ok", "ok"]
    assert (results.jumped > JUMP_SECONDS).all()
    for column in ("seconds", "cpu_seconds"):
        assert results[column].between(WORK_SECONDS, JUMP_SECONDS).all()
