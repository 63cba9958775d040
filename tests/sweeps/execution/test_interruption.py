"""The real command, stopped the ways people stop it."""

import os
import re
import signal
from collections import Counter
from pathlib import Path

import pytest

from causal_tasks.graphs.builtin_graphs import load_graph
from sweeps import load_results, tune
from tests.llm_server import Response
from tests.processes import PROGRAM, Started, wait_until
from tests.scripted_llm import knowing
from tests.specs import SCRIPTED, hill_spec, mlflow_runs, spec, write_spec


@pytest.mark.parametrize("stop", ["ctrl-c", "kill -9"])
@pytest.mark.slow
def test_running_again_finishes_with_nothing_lost_repeated_doubled_or_left(tmp_path, stop):
    log, workspace = tmp_path / "log", tmp_path / ".causal-sweeps"
    path = write_spec(tmp_path, spec({"method": SCRIPTED, "seconds": 0.3, "log": str(log)}, seeds=30))
    with Started(*PROGRAM, "run", path, "--cpus", 2, cwd=tmp_path) as run:
        wait_until(lambda: log.exists() and len(log.read_text().splitlines()) >= 12)
        assert len(run.family()) > 4
        if stop == "ctrl-c":
            os.killpg(run.process.pid, signal.SIGINT)
            assert run.process.wait(60) == 130
            assert run.stderr.endswith("run the same command to resume.\n")
            assert "Traceback" not in run.stderr
        else:
            run.process.kill()
        wait_until(lambda: not run.family(), 15)
    kept = load_results("test", workspace)
    assert 0 < len(kept) < 30

    with Started(*PROGRAM, "run", path, "--cpus", 2, cwd=tmp_path) as run:
        assert run.process.wait(180) == 0
        wait_until(lambda: not run.family(), 10)
    results, times_run = load_results("test", workspace), Counter(log.read_text().splitlines())
    assert list(results.seed) == list(range(30))
    assert all(times_run[f"succeed {seed}"] == 1 for seed in kept.seed)
    assert sorted((run.data.tags["trial"], run.info.status) for run in mlflow_runs(workspace)) == sorted(
        (key, "FINISHED") for key in results.trial
    )
    assert all(re.search("trials: |MLflow|report", line) for line in run.stderr.split("\n") if line)
    assert "chatter" not in run.stdout + run.stderr


@pytest.mark.slow
def test_no_reply_is_bought_twice_and_the_cap_holds_when_the_pool_and_then_the_driver_are_killed(server, tmp_path):
    answer, stalled = knowing(load_graph("cancer").graph), {6, 7, 12, 13}
    server.answer = lambda seen: Response(answer(seen.prompt), delay=300 * (len(server.seen) in stalled))

    def started(max_requests):
        llms = {"main": server.llm(max_concurrency=2, max_requests=max_requests)}
        priors = {"asked": {"source": "llm", "strategy": "pairwise"}}
        path = write_spec(tmp_path, spec({"method": "prior_only", "prior": "asked"}, llms=llms, priors=priors))
        return Started(*PROGRAM, "run", path, "--cpus", 2, cwd=tmp_path)

    with started(100) as run:
        wait_until(lambda: len(server.seen) == 7)
        (pool,) = [process for process in run.family() if "ray::_LlmPool" in "".join(process.cmdline())]
        pool.kill()
        wait_until(lambda: len(server.seen) == 13)
        assert run.stdout == ""
        run.process.kill()
        wait_until(lambda: not run.family(), 15)
    for cap, status in ((15, 1), (24, 0)):
        with started(cap) as run:
            assert (run.process.wait(180), len(server.seen)) == (status, cap)
    answered = [seen.prompt for number, seen in enumerate(server.seen, 1) if number not in stalled]
    assert len(set(answered)) == len(answered) == 20
    assert list(load_results("test", tmp_path / ".causal-sweeps").f1) == [1]


@pytest.mark.slow
def test_a_killed_search_resumes_to_the_same_total_without_repeating_itself(tmp_path):
    log, workspace = tmp_path / "log", tmp_path / ".causal-sweeps"
    path = write_spec(tmp_path, hill_spec({"seconds": 0.2, "log": str(log)}, seeds=2, trials=20))
    with Started(*PROGRAM, "tune", path, "--cpus", 2, cwd=tmp_path) as run:
        wait_until(lambda: log.exists() and len(log.read_text().splitlines()) >= 11)
        run.process.kill()
        wait_until(lambda: not run.family(), 15)
    kept = load_results("test", workspace)
    assert 0 < len(kept) < 40
    # As if it had died in the middle of a write.
    with (workspace / "optuna.log").open("a") as journal:
        journal.write('{"op_code":')
    (workspace / "optuna.log.lock").touch()

    trials = tune(path, workspace, cpus=2, progress=False).trials
    assert (list(trials.number), set(trials.state), trials.x.nunique()) == (list(range(20)), {"complete"}, 20)
    times_run = Counter(log.read_text().splitlines())
    assert all(times_run[f"{x} {seed}"] == 1 for x, seed in zip(kept["method.x"], kept.seed, strict=True))
    assert (len(load_results("test", workspace)), len(mlflow_runs(workspace, "test/tuning"))) == (40, 21)


@pytest.mark.slow
def test_one_cpu_needs_no_ray_and_survives_a_crash_and_a_kill(tmp_path):
    log = tmp_path / "log"
    path = write_spec(tmp_path, spec({"method": SCRIPTED, "act": ["crash_once", "wait"], "log": str(log)}))
    command = PROGRAM[0], "-X", "importtime", *PROGRAM[1:], "run", path, "--cpus", 1
    with Started(*command, cwd=tmp_path) as run:
        wait_until(
            lambda: (
                log.exists() and "wait" in log.read_text() and len(load_results("test", tmp_path / ".causal-sweeps"))
            )
        )
        run.process.kill()
        wait_until(lambda: not run.family(), 15)
    Path(f"{log}.go").touch()
    with Started(*command, cwd=tmp_path) as run:
        assert run.process.wait(180) == 0
    assert log.read_text().split()[::2] == ["crash_once", "crash_once", "wait", "wait"]
    assert not re.search(r"\| +ray\b|chatter", run.stdout + run.stderr)


@pytest.mark.slow
def test_a_finished_sweep_runs_again_without_ray(tmp_path):
    path = write_spec(tmp_path, spec())
    for has_ray in (True, False):
        with Started(PROGRAM[0], "-X", "importtime", *PROGRAM[1:], "run", path, cwd=tmp_path) as run:
            assert run.process.wait(180) == 0
        assert ("ray._private" in run.stderr) == has_ray
