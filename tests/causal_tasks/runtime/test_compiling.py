"""Processes that share a cache compile once, say so, and keep the loading of code out of their times."""

import os
import subprocess
import sys
import time
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from functools import partial

import pytest

from causal_tasks.runtime import compilation, loading, progress
from causal_tasks.runtime.workers import Part, WorkerPool, compute_part
from tests import compiled_code
from tests.compiled_code import JUMP_SECONDS, WORK_SECONDS, call_kernel, jump, list_pids, load_code, write_kernel
from tests.processes import wait_until

# The process notes when it has found the cache empty.
CALLER = """
import os, sys
from contextlib import nullcontext
from pathlib import Path
from causal_tasks.runtime.loading import watch_compiling
sys.path.insert(0, sys.argv[1])
import kernel
with watch_compiling(lambda: nullcontext(Path(sys.argv[1], f"missed-{os.getpid()}").touch())):
    assert kernel.double(21) == 42
"""


@pytest.fixture
def jumping_clocks(monkeypatch):
    monkeypatch.setattr(loading, "time", time)
    compiled_code.make_clocks_jumpable()


@pytest.fixture
def start_caller(tmp_path):
    with ExitStack() as stack:

        def start(folder, **variables):
            process = subprocess.Popen([sys.executable, "-c", CALLER, folder], env={**os.environ, **variables})
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.mark.slow
def test_workers_of_a_read_only_package_compile_once_even_if_the_first_to_try_dies(tmp_path, start_caller):
    folder = write_kernel(tmp_path / "package", is_held=True)
    # Not even root can write into this, so Numba turns to the user's cache.
    (folder / "__pycache__").touch()
    workers = [start_caller(folder, HOME=str(tmp_path), XDG_CACHE_HOME=str(tmp_path / "cache")) for _ in range(3)]
    wait_until(lambda: len(list_pids(folder, "missed")) == 3 and list_pids(folder, "compiled"), 300)
    (first,) = list_pids(folder, "compiled")
    (victim,) = [worker for worker in workers if worker.pid == first]
    victim.kill()
    victim.wait()
    (folder / "hold").unlink()
    assert [worker.wait(120) for worker in workers if worker is not victim] == [0, 0]
    assert len(list_pids(folder, "compiled")) == 2


@pytest.mark.slow
def test_a_process_that_is_stuck_with_the_lock_is_not_waited_for_without_end(tmp_path, start_caller, monkeypatch):
    stuck = write_kernel(tmp_path / "stuck", is_held=True)
    start_caller(stuck)
    wait_until(lambda: list_pids(stuck, "compiled"), 300)
    monkeypatch.setattr(compilation, "_MAX_WAIT_SECONDS", 0.3)
    call_kernel(folder := write_kernel(tmp_path / "own"))
    assert list_pids(folder, "compiled") == [os.getpid()]


def test_compiling_is_announced_and_loading_from_the_cache_is_not(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    folder = write_kernel(tmp_path)
    with progress.display_progress("Working") as report:
        # The watcher does what the display's thread would do after two seconds.
        with loading.watch_compiling(lambda: nullcontext(report.__self__.refresh())):
            call_kernel(folder)
        assert capsys.readouterr().err.startswith("Compiling code for its first use")
        with loading.watch_compiling(lambda: pytest.fail("It was compiled again.")):
            call_kernel(folder)


def test_the_clocks_stand_still_while_code_is_imported_compiled_or_read_from_the_cache(tmp_path, jumping_clocks):
    clocks = (loading.read_working_seconds, loading.read_process_cpu_seconds, loading.read_thread_cpu_seconds)
    folder = write_kernel(tmp_path)
    starts = [clock() for clock in clocks]
    with loading.count_imports():
        for _ in ("compiled", "read from the cache"):
            assert load_code(folder) > JUMP_SECONDS
    jump(WORK_SECONDS)
    for clock, start in zip(clocks, starts, strict=True):
        assert WORK_SECONDS <= clock() - start < JUMP_SECONDS


def test_a_part_reports_its_loading_apart_from_its_work(tmp_path, jumping_clocks):
    part = compute_part(lambda: partial(load_code, write_kernel(tmp_path)), None)
    assert part.cpu_seconds < JUMP_SECONDS < part.value <= part.loading_seconds


@pytest.mark.parametrize(("parts", "loading_seconds", "expected"), [(2, 3000, 1000), (1, 3000, 1000), (2, 0, 4000)])
def test_waiting_for_workers_that_load_code_side_by_side_is_not_timed(jumping_clocks, parts, loading_seconds, expected):
    class Pool(WorkerPool):
        def _start_submitting(self, function):
            return nullcontext(lambda item: Future())

        def _wait(self, futures):
            jump(4000)
            for future in futures:
                future.set_result(Part(None, 1, loading_seconds))

    start = loading.read_working_seconds()
    list(Pool(2, 2).map(str, range(parts)))
    assert loading.read_working_seconds() - start == pytest.approx(expected, abs=100)
