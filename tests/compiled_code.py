"""A small kernel in a folder of its own, and a method that loads it while the clocks jump."""

import importlib
import os
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from causal_tasks import Graph, Method, MethodParameters, Result
from causal_tasks.runtime import loading

# The module notes each process that compiles it, and holds that process for as long as the file `hold` exists.
KERNEL = """
import os, time
from pathlib import Path
from numba.core import event
from causal_tasks.runtime.compilation import compile_in_place_kernel

FOLDER = Path(__file__).parent

@compile_in_place_kernel
def double(number):
    return 2 * number

class Notes(event.Listener):
    def on_start(self, happening):
        if happening.data["dispatcher"] is double:
            (FOLDER / f"compiled-{os.getpid()}").touch()
            while (FOLDER / "hold").exists():
                time.sleep(0.05)

    def on_end(self, happening):
        pass

event.register("numba:compile", Notes())
"""
JUMP_SECONDS = 10_000
WORK_SECONDS = 500
_offset = 0


def write_kernel(folder, is_held=False):
    folder.mkdir(exist_ok=True)
    (folder / "kernel.py").write_text(KERNEL)
    (folder / "slow_library.py").write_text(f"import {__name__} as tools\ntools.jump(tools.JUMP_SECONDS)\n")
    if is_held:
        (folder / "hold").touch()
    return folder


def call_kernel(folder):
    sys.modules.pop("kernel", None)
    with mock.patch.object(sys, "path", [str(folder), *sys.path]):
        kernel = importlib.import_module("kernel")
    assert kernel.double(21) == 42


def list_pids(folder, event):
    return [int(path.name.partition("-")[2]) for path in Path(folder).glob(f"{event}-*")]


def jump(seconds):
    global _offset
    _offset += seconds


def make_clocks_jumpable():
    """Let `jump` move the clocks that runs are timed by. No test then depends on how long anything takes."""
    names = ("perf_counter", "process_time", "thread_time")
    loading.time = SimpleNamespace(**{name: partial(_read_clock, getattr(time, name)) for name in names})


def _read_clock(clock):
    return clock() + _offset


@contextmanager
def _jump_while_numba_loads():
    from numba.core import event

    class Jumper(event.Listener):
        def on_start(self, happening):
            jump(JUMP_SECONDS)

        def on_end(self, happening):
            pass

    # Numba takes this lock both to compile and to load from its cache.
    with event.install_listener("numba:llvm_lock", Jumper()):
        yield


def load_code(folder, _item=None):
    """Import a module and call a kernel, which both make the clocks jump. Return how far they did."""
    make_clocks_jumpable()
    before = _offset
    with mock.patch.object(sys, "path", [str(folder), *sys.path]):
        importlib.invalidate_caches()
        sys.modules.pop("slow_library", None)
        import slow_library  # noqa: F401
    with _jump_while_numba_loads():
        call_kernel(folder)
    return _offset - before


class LoadingParameters(MethodParameters):
    folder: str


def _run(dataset, prior, parameters, context):
    jumped = load_code(parameters.folder)
    jump(WORK_SECONDS)
    return Result(Graph(dataset.names), metrics={"jumped": jumped})


def _run_kernel(dataset, prior, parameters, context):
    from causal_tasks.runtime import compilation  # noqa: F401

    Path(parameters.folder, f"arrived-{os.getpid()}").touch()
    call_kernel(parameters.folder)
    return Result(Graph(dataset.names))


LOADING = Method(_run, LoadingParameters)
COMPILING = Method(_run_kernel, LoadingParameters)
