"""Pilots, the order of trials and their peak memory, in real workers."""

import json
import time

import pytest

from cluster.processes import memory
from sweeps import load_results, run_sweep
from sweeps.execution import dispatch
from sweeps.execution.forecast import pilot
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from tests.llm_server import PRICE
from tests.specs import assert_mirrored_once, assert_same_results, hill_spec, spec, write_spec

LOAD = "tests.costly_methods:LOAD"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def forecast(cli, tmp_path):
    def call(document):
        status, out, err = cli("plan", write_spec(tmp_path, document), "--pilot", "--format", "json", "--cpus", 1)
        assert status == 0, err
        return json.loads(out)

    return call


def run(document, **options):
    return run_sweep({"tracking": "summaries", **document}, cpus=1, progress=False, **options)


def read_log(path):
    return [tuple(map(float, line.split())) for line in path.read_text().splitlines()]


@pytest.mark.slow
def test_a_pilot_forecasts_the_sweep_which_then_reuses_its_trials(forecast, tmp_path):
    log = tmp_path / "log"
    document = spec({"method": LOAD, "milliseconds": [1, 10, 100], "log": str(log)}, seeds=40, tracking="summaries")
    answer = forecast(document)
    assert answer["pilot"]["trials"] == len(read_log(log)) == answer["trials"] - answer["trials_left"]
    assert answer["dearest"][0]["settings"] == {"method.milliseconds": 100}
    assert not (tmp_path / ".causal-sweeps" / "mlflow.db").exists()
    assert forecast(document)["pilot"]["cpu_seconds"] < 0.01 * answer["cpu_seconds"]

    results = run(document)
    assert len(read_log(log)) == len(set(read_log(log))) == 120
    total = results.cpu_seconds.sum()
    assert 1 / 1.5 < answer["cpu_seconds"] / total < 1.5
    assert answer["pilot"]["cpu_seconds"] < 0.06 * total
    assert answer["peak_memory_gb"] == pytest.approx(results.peak_memory_gb.max(), rel=0.2)
    finished = forecast(document)
    assert (finished["pilot"]["trials"], finished["wall_seconds"]) == (0, 0)
    assert finished["ranges"]["cpu_seconds"] == pytest.approx([total, total])


@pytest.mark.slow
def test_a_pilot_leaves_the_stored_sweep_of_its_name_alone(cli, tmp_path):
    before = run(spec({"method": LOAD}, seeds=2, tracking="trials"))
    workspace = Workspace.from_folder(None)
    with Ledger(workspace) as ledger:
        stored_spec = ledger.read_spec("test")
    other = spec({"method": LOAD, "kind": ["usual", "broken"]}, {"method": "empty"}, seeds=30)
    status, out, _ = cli("plan", write_spec(tmp_path, other), "--pilot", "--cpus", 64)
    assert status == 0
    assert "wall time left on 64 cores" in out
    assert "failed or timed out" in out
    with Ledger(workspace) as ledger:
        assert ledger.read_spec("test") == stored_spec
    assert_same_results(load_results("test"), before)
    assert_mirrored_once(workspace.folder, before)


@pytest.mark.slow
def test_a_pilot_calls_no_llm_and_keeps_no_result_that_lacks_its_answers(forecast, server, cli, tmp_path):
    priors = {"asked": {"source": "llm", "llm": "main", "strategy": "pairwise"}}
    methods = [{"method": "pc_prior", "prior": "asked"}, {"method": "cma", "fit": "linear"}]
    document = spec(*methods, seeds=5, llms={"main": server.llm(price=PRICE)}, priors=priors)
    answer = forecast(document)
    assert not server.seen
    assert answer["pilot"]["trials"] > 0
    assert answer["trials_left"] == 10
    assert min(answer["llm_usd"], answer["llm_calls"], answer["max_agent_calls"]) > 0
    assert "No trial of 'cma' has been timed" in " ".join(answer["notes"])
    assert "0 done, 0 failed, 10 to run" in cli("plan", write_spec(tmp_path, document))[1]
    assert not (tmp_path / ".causal-sweeps" / "trials").exists()


@pytest.mark.slow
def test_ctrl_c_gives_the_forecast_so_far(cli, tmp_path, monkeypatch):
    def interrupt(runner, _):
        if runner.pilot.costs:
            raise KeyboardInterrupt

    monkeypatch.setattr(pilot._PilotRunner, "_watch", interrupt)
    path = write_spec(tmp_path, spec({"method": LOAD}, seeds=100))
    status, out, _ = cli("plan", path, "--pilot", "--format", "json")
    assert (status, json.loads(out)["trials_left"]) == (130, 99)
    assert "1 done" in cli("plan", path)[1]


@pytest.mark.parametrize(
    ("document", "arguments", "complaint"),
    [
        (hill_spec(), ["--pilot"], "cannot forecast a search"),
        (spec(), ["--pilot", "--cpus", 0], "1 or more"),
        (spec(), ["--format", "json"], "Add --pilot"),
        (spec(), ["--cpus", 4], "Add --pilot"),
    ],
)
def test_what_a_pilot_cannot_do_is_refused(cli, tmp_path, document, arguments, complaint):
    status, out, err = cli("plan", write_spec(tmp_path, document), *arguments)
    assert (status, out) == (2, "")
    assert complaint in err
    assert not (tmp_path / ".causal-sweeps").exists()


@pytest.mark.slow
def test_first_seeds_run_first_whatever_their_limits_and_rows_keep_the_specs_order(tmp_path):
    log = tmp_path / "log"
    method = {"method": LOAD, "log": str(log)}
    data = {"graph": "cancer", "simulate": {"rows": [50, 5000]}}
    results = run(spec(method, {**method, "number": 1, "resources": {"seconds": 50}}, datasets=[data], seeds=3))
    started = read_log(log)
    assert [entry[:2] for entry in started[:4]] == [(0, 5000), (0, 5000), (0, 50), (0, 50)]
    rows = list(zip(results["simulate.rows"], results.seed, results["method.number"], strict=True))
    assert rows == sorted(rows)


@pytest.mark.slow
def test_a_trials_memory_and_time_are_its_own():
    methods = [
        {"method": LOAD, "megabytes": 300, "leaks": [False, True]},
        {"method": LOAD, "loading_seconds": 0.3},
        {"method": LOAD, "megabytes": 100, "shares": True, "number": [0, 1]},
    ]
    results = run(spec(*methods, seeds=2))
    extra_megabytes = (results.peak_memory_gb - results.peak_memory_gb.min()) * 1024
    assert extra_megabytes.tolist() == pytest.approx(results["method.megabytes"].tolist(), abs=15)
    assert results.cpu_seconds[results["method.loading_seconds"] > 0].max() < 0.1


@pytest.mark.parametrize("can_reset", [True, False])
def test_a_peak_is_measured_after_a_higher_one(monkeypatch, can_reset):
    if not can_reset:
        monkeypatch.setattr(memory, "_RESET_FILE", "/no/such/file")
    peaks = []
    for megabytes in (200, 0, 80):
        with memory.MemoryMeter() as meter:
            block = b"x" * megabytes * 2**20
            time.sleep(0.1)
            del block
        peaks.append(meter.peak_gb * 1024)
    assert [peak - peaks[1] for peak in peaks] == pytest.approx([200, 0, 80], abs=15)


@pytest.mark.slow
def test_a_long_pilot_moves_to_several_cores(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(pilot, "_MIN_SECONDS_FOR_RAY", 0)
    monkeypatch.setattr(pilot, "count_cores", lambda: 2)
    opened = []
    open_executor = dispatch.open_executor

    def note_cpus(plan, folder, options, keeps_work):
        opened.append(options.cpus)
        return open_executor(plan, folder, options, keeps_work)

    monkeypatch.setattr(dispatch, "open_executor", note_cpus)
    path = write_spec(tmp_path, spec({"method": LOAD, "milliseconds": 20}, seeds=300))
    answer = json.loads(cli("plan", path, "--pilot", "--format", "json", "--cpus", 64)[1])
    assert opened == [1, 2]
    assert 6 < answer["cpu_seconds"] < 10
