"""Which code a worker runs, and what a plug-in cannot do to a run."""

import importlib
import os
import random
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from causal_tasks import Graph, Method, Result, discover
from causal_tasks.libraries import find_libraries
from causal_tasks.plug_ins import loading
from sweeps import load_results, run_sweep
from sweeps.execution import dispatch
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of, random_dag
from tests.processes import PROGRAM, Started, wait_until
from tests.specs import spec, write_spec

BOTH_EXECUTORS = [1, pytest.param(2, marks=pytest.mark.slow)]


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("plug", "helper"):
        sys.modules.pop(name, None)


def write_plug_in(folder, body="pass", top="", value="0"):
    """`plug:METHOD` runs `body`, and reports `value` as a metric."""
    folder.mkdir(exist_ok=True)
    (folder / "plug.py").write_text(
        "import os, sys, time\nfrom pathlib import Path\nfrom causal_tasks import Graph, Method, Result\n"
        f"{textwrap.dedent(top)}\n"
        f"def run(dataset, prior, settings, context):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        f"    return Result(Graph(dataset.names), metrics={{'value': {value}}})\n"
        "METHOD = Method(run)\n"
    )


def write_own_spec(folder, **settings):
    return write_spec(folder, spec({"method": "plug:METHOD"}, tracking="summaries", **settings))


@pytest.mark.parametrize("cpus", BOTH_EXECUTORS)
def test_workers_run_the_code_beside_the_spec_as_it_was_hashed(tmp_path, cpus):
    study = tmp_path / "study"
    # The first trial edits both files and kills its worker, so that the next worker starts after the edit.
    body = """
        import helper
        here = Path(__file__).parent
        if not (here / "edited").exists():
            (here / "edited").touch()
            (here / "helper.py").write_text("VALUE = 200")
            (here / "plug.py").write_text("raise SystemError")
            os._exit(1)
    """
    write_plug_in(study, body, value="1 + helper.VALUE")
    (study / "helper.py").write_text("VALUE = 20")
    write_plug_in(tmp_path, value="-1")
    (tmp_path / "helper.py").write_text("VALUE = -20")
    with Started(*PROGRAM, "run", write_own_spec(study, seeds=3), "--cpus", cpus, cwd=tmp_path) as run:
        assert run.process.wait(180) == 0, run.stderr
    assert list(load_results("test").value) == [21] * 3


def test_each_spec_gets_its_own_module_as_it_is_now(tmp_path):
    def plan_in(folder):
        key = make_plan(load_spec(write_own_spec(folder))).trials[0].key
        return key, sys.modules["plug"].VALUE

    write_plug_in(tmp_path / "a", top="from helper import VALUE")
    write_plug_in(tmp_path / "b", top="from helper import VALUE")
    found = []
    for name, value in (("a", 1), ("b", 2), ("b", 3), ("b", 1)):
        (tmp_path / name / "helper.py").write_text(f"VALUE = {value}")
        found.append(plan_in(tmp_path / name))
    assert [value for _, value in found] == [1, 2, 3, 1]
    assert len(set(found)) == 3
    (tmp_path / "b" / "helper.py").write_text("VALUE = 'reloaded'")
    assert importlib.reload(sys.modules["helper"]).VALUE == "reloaded"


@pytest.mark.slow
def test_an_edit_that_a_trials_subprocess_may_have_read_stops_the_run(tmp_path, cli):
    write_plug_in(tmp_path, 'os.system(f"echo pass >> {__file__}")')
    status, _, err = cli("run", write_own_spec(tmp_path), "--cpus", 1)
    assert status == 2
    assert "plug.py was edited during the run" in err
    assert load_results("test").empty


def test_global_generators_follow_the_seed_and_are_given_back():
    import torch

    def draw_from_each():
        return {"a": random.random(), "b": np.random.rand(), "c": torch.rand(1).item()}  # noqa: NPY002

    def draw(dataset, prior, settings, context):
        return Result(Graph(dataset.names), metrics=draw_from_each())

    def list_states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    frame = frame_of(random_dag(0), rows=30)
    found = []
    for seed in (1, 1, 2):
        # The caller's own draws must not matter.
        draw_from_each()
        before = list_states()
        found.append(discover(frame, Method(draw), seed=seed).metrics)
        assert list_states() == before
    assert found[0] == found[1]
    assert all(found[0][name] != found[2][name] for name in "abc")


@pytest.mark.slow
def test_a_wrapped_library_gives_one_graph_and_rerun_fails_on_another(tmp_path, cli):
    body = """
        import torch
        from causallearn.search.PermutationBased.GRaSP import grasp
        found = grasp(dataset.values.copy(), verbose=False).graph
        names = dataset.names
        edges = [(a, b, "---") for i, a in enumerate(names) for j, b in enumerate(names[:i]) if found[i, j]]
        metrics = {"torch": torch.rand(1).item(), "hash": hash("name") % 1000}
        return Result(Graph(names, [] if Path("differ").exists() else edges), metrics=metrics)
    """
    write_plug_in(tmp_path, body)
    path = write_own_spec(tmp_path, seeds=3, datasets=[{"graph": "child", "simulate": {"rows": 60}}])
    first, second = (run_sweep(path, name, cpus=1, progress=False) for name in ("first", "second"))
    columns = ["torch", "hash", "shd", "skeleton_f1"]
    assert first[columns].equals(second[columns])
    assert first.torch.nunique() == 3
    assert cli("rerun", first.trial[2], "--workspace", "first")[0] == 0
    Path("differ").touch()
    status, _, err = cli("rerun", first.trial[2], "--workspace", "first")
    assert status == 1
    assert "DIFFERS" in err


def test_the_libraries_are_those_that_our_code_and_a_plug_in_import(tmp_path):
    write_plug_in(tmp_path, "import jsonschema")
    own = {library.name for library in find_libraries({})}
    assert {"andrey-core", "causal-learn", "scikit-learn", "statsmodels", "pyro-ppl", "torch"} <= own
    assert own.isdisjoint({"litellm", "rich"})
    code = make_plan(load_spec(write_own_spec(tmp_path))).code
    assert {library.name for library in find_libraries(code)} - own == {"jsonschema"}


def test_andrey_stays_on_the_cpu_whatever_its_environment_says(monkeypatch):
    import andrey

    backends = []
    search = andrey.gies
    monkeypatch.setenv("ANDREY_BACKEND", "cuda")
    monkeypatch.setattr(andrey, "gies", lambda *a, **k: backends.append(andrey.config.backend) or search(*a, **k))
    discover(frame_of(random_dag(0), rows=50), "gies")
    assert (backends, andrey.config.backend) == (["numpy"], "cuda")


POOL = """
    import subprocess
    from concurrent.futures import ProcessPoolExecutor
    def burn(seconds):
        end = time.process_time() + seconds
        while time.process_time() < end:
            pass
"""


@pytest.mark.parametrize("cpus", BOTH_EXECUTORS)
def test_a_trials_processes_count_and_end_with_it(tmp_path, cpus):
    body = """
        with ProcessPoolExecutor(1) as pool:
            if context.seed == 0:
                stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
                Path("pids").write_text(f"{stray.pid} {pool.submit(os.getpid).result()}")
                pool.submit(time.sleep, 600).result()
            pool.submit(burn, 0.4).result()
    """
    write_plug_in(tmp_path, body, POOL)
    path = write_own_spec(tmp_path, seeds=2, limits={"trial_seconds": 3})
    with Started(*PROGRAM, "run", path, "--cpus", cpus, cwd=tmp_path) as run:
        assert run.process.wait(100) == 1, run.stderr
        wait_until(lambda: not run.family(), 3)
    results = load_results("test")
    assert list(results.status) == ["timeout", "ok"]
    assert results.cpu_seconds[1] >= 0.4
    assert len(Path("pids").read_text().split()) == 2


@pytest.mark.slow
@pytest.mark.parametrize("cpus", [1, 2])
def test_a_stopped_worker_is_replaced(tmp_path, cpus):
    body = f"""
        if not Path("stopped").exists():
            Path("stopped").write_text(str(os.getpid()))
            os.kill(os.getpid(), {int(signal.SIGSTOP)})
    """
    write_plug_in(tmp_path, body, value="os.getpid()")
    with Started(*PROGRAM, "run", write_own_spec(tmp_path), "--cpus", cpus, cwd=tmp_path) as run:
        assert run.process.wait(100) == 0, run.stderr
    assert load_results("test").value[0] != int(Path("stopped").read_text())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("act", "message"),
    [("time.sleep(600)", "has been loading 'plug:METHOD' for 3 s"), ("os._exit(0)", "keep dying as they load")],
)
def test_a_worker_that_cannot_get_past_an_import_is_named(tmp_path, monkeypatch, cli, act, message):
    write_plug_in(tmp_path, top=f"if os.getpid() != {os.getpid()}: {act}")
    monkeypatch.setattr(dispatch, "SLOW_IMPORT_SECONDS", 1)
    monkeypatch.setattr("sweeps.execution.progress._LOG_EVERY_SECONDS", 0.5)
    status, _, err = cli("run", write_own_spec(tmp_path, limits={"start_seconds": 3}), "--cpus", 1)
    assert status == 2
    assert message in err.splitlines()[-1]
    assert ("a worker has been importing 'plug:METHOD'" in err) == ("sleep" in act)
    assert load_results("test").empty


def test_a_slow_import_in_the_driver_is_named(tmp_path, monkeypatch, caplog):
    write_plug_in(tmp_path, top="time.sleep(0.3)")
    monkeypatch.setattr(loading, "SLOW_IMPORT_SECONDS", 0.05)
    make_plan(load_spec(write_own_spec(tmp_path)))
    assert "Still importing 'plug'" in caplog.text


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces memory limits")
@pytest.mark.parametrize("cpus", [1, 2])
def test_memory_that_trials_leak_stays_within_the_limit_and_fails_none(tmp_path, cpus):
    write_plug_in(tmp_path, "HOARD.append(bytearray(60 * 2**20))", "HOARD = []", "60 * len(HOARD)")
    path = write_own_spec(tmp_path, seeds=10, limits={"memory_gb": 0.2})
    with Started(*PROGRAM, "run", path, "--cpus", cpus, cwd=tmp_path) as run:
        assert run.process.wait(200) == 0, run.stdout + run.stderr
    assert 120 <= load_results("test").value.max() <= 0.2 * 1024


def test_sys_exit_in_a_plug_in_is_an_error(tmp_path, cli):
    frame_of(random_dag(0), rows=30).to_csv("t.csv", index=False)
    write_plug_in(tmp_path, top="sys.exit(0)")
    status, _, err = cli("run", write_own_spec(tmp_path))
    assert status == 2
    assert "it called sys.exit(0)" in err
    write_plug_in(tmp_path, "sys.exit(0)")
    assert cli("discover", "t.csv", "--method", "plug:METHOD")[:2] == (2, "")


def test_nothing_that_a_plug_in_prints_reaches_the_data(tmp_path):
    frame_of(random_dag(0), rows=30).to_csv("t.csv", index=False)
    body = "print('noise'); os.system('echo noise'); ctypes.CDLL(None).puts(b'noise')"
    write_plug_in(tmp_path, body, "import atexit, ctypes; print('noise'); atexit.register(print, 'noise')")
    finished = subprocess.run(
        [*PROGRAM, "discover", "t.csv", "--method", "plug:METHOD"], capture_output=True, text=True
    )
    assert (finished.returncode, finished.stderr.count("noise")) == (0, 5)
    assert finished.stdout.startswith("source,target,mark")
    assert "noise" not in finished.stdout
