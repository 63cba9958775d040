"""One run on several cores gives what it gives on one."""

import io
import os
import re
import time
from functools import partial

import pytest

from causal_tasks import InputError, Method, discover
from causal_tasks.runtime import progress
from causal_tasks.runtime.workers import ProcessPool
from cluster.resources import Resources
from sweeps import run_sweep
from tests.examples import frame_of, random_dag
from tests.specs import spec

FRAME = frame_of(random_dag(1, 7, 11), rows=250, mechanism="mlp")
SPREAD = [
    {"method": "pc", "test": "kci", "prune_fraction": 0.2},
    {"method": "fci", "test": "rcot"},
    {"method": "pc", "bootstrap": 5},
    {"method": "boss", "restarts": 3},
    {"method": "calibrated", "restarts": 3, "samples": 10},
]


def slow_when_even(offset, number):
    time.sleep(0.3 * (number % 2 == 0))
    return offset + number, os.getpid()


def test_processes_give_values_in_order_and_draw_items_late():
    drawn = []
    values = ProcessPool(2).map(partial(slow_when_even, 100), (drawn.append(each) or each for each in range(14)))
    first = next(values)
    assert len(drawn) <= 8
    numbers, processes = zip(first, *values, strict=True)
    assert numbers == tuple(range(100, 114))
    assert len(set(processes) - {os.getpid()}) == 2


@pytest.mark.parametrize("entry", SPREAD, ids=lambda entry: " ".join(map(str, entry.values())))
def test_discover_gives_the_same_result_on_two_cores(entry):
    assert discover(FRAME, **entry, cpus=2) == discover(FRAME, **entry)


def test_an_error_in_a_part_is_the_runs_error():
    def refusing(dataset, prior, parameters, context):
        raise InputError(f"Not in process {os.getpid()}.")

    with pytest.raises(InputError, match=f"Not in process (?!{os.getpid()})"):
        discover(FRAME, Method(refusing), bootstrap=3, cpus=2)


def test_the_command_takes_cpus_and_tells_of_progress(cli, tmp_path, monkeypatch):
    FRAME.to_csv(path := tmp_path / "t.csv", index=False)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    status, out, err = cli("discover", path, "--method", "pc", "--set", "bootstrap=4", "--cpus", "2")
    assert (status, out) == cli("discover", path, "--method", "pc", "--set", "bootstrap=4")[:2]
    # If the workers are slow to start, a line comes before the first resample has ended.
    assert re.fullmatch(r"((Resampling: \d+%|Running pc: .*)\n)+", err)
    assert cli("discover", path, "--cpus", "0")[0] == 2


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "xterm"}.items():
        monkeypatch.setenv(name, value)
    with progress.display_progress() as report:
        report("Training", 0.4)
    assert "Training" in screen.getvalue()
    assert "40%" in screen.getvalue()


@pytest.mark.slow
def test_a_trial_spreads_over_more_cpus_than_a_node_has(ray_cluster, tmp_path):
    def results(cpus):
        methods = [{**entry, "resources": {"cpus": cpus}} for entry in (SPREAD[0], *SPREAD[2:4])]
        document = spec(
            *methods, seeds=1, tracking="summaries", datasets=[{"graph": "asia", "simulate": {"rows": 200}}]
        )
        found = run_sweep(document, tmp_path / str(cpus), progress=False).set_index("trial").sort_index()
        return found.drop(columns=["seconds", "cpu_seconds", "peak_memory_gb", "shared_work"])

    spread = results(3)
    assert set(spread.status) == {"ok"}
    assert spread.equals(results(1))


def test_room_for_trials_that_spread_counts_all_nodes():
    nodes = [{"CPU": 4}] * 3
    assert [Resources(cpus, is_parallel=True).count_slots(nodes) for cpus in (6, 100)] == [2, 1]
    assert Resources(6).count_slots(nodes) == 0
