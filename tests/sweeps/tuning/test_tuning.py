"""Searches on real Ray, Optuna and MLflow."""

import json
import re
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from causal_tasks.graphs.builtin_graphs import load_graph
from sweeps import load_results, run_sweep, tune
from tests.processes import PROGRAM, Started, free_port, wait_until
from tests.scripted_llm import knowing
from tests.specs import HILL, hill_spec, mlflow_runs, spec, write_spec

pytestmark = pytest.mark.usefixtures("ray_cluster")
X = {"x": {"low": 0, "high": 1}}
ALPHA = {"alpha": {"low": 0.001, "high": 0.3, "log": True}}


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_a_search_finds_the_top_prunes_is_tested_on_other_seeds_and_can_be_looked_at(cli, tmp_path):
    search = {**X, "kind": ["low", "high"], "count": {"low": 1, "high": 9}}
    path = write_spec(tmp_path, hill_spec(seeds=5, trials=40, search=search, in_flight=1))
    status, out, _ = cli("tune", path)
    tuned, workspace = tune(path), tmp_path / ".causal-sweeps"
    (winner,), trials = tuned.winners[HILL], tuned.trials
    assert (status, len(trials), trials.x[0], winner["kind"]) == (0, 40, 0.9, "high")
    assert winner["x"] == pytest.approx(0.3, abs=0.05)
    assert trials.groupby("state").seeds.unique().map(list).to_dict() == {"complete": [5], "pruned": [3]}
    assert len(load_results("test")) == trials.seeds.sum()
    gain = 0.7 - abs(winner["x"] - 0.3)
    assert re.search(rf"tuned +\S+ ± 0.064 +\+{gain:.3f} \(on every seed\) +2/2", out)
    assert sorted(tuned.held_out.seed) == [5, 5, 6, 6]

    again = run_sweep(tuned.spec_path)
    assert list(again.trial) == list(tuned.held_out[tuned.held_out["tune.settings"] == "tuned"].trial)
    assert [file.name for file in tmp_path.glob("*tuned*")] == ["test-tuned.yaml"]

    runs = {run.info.run_name: run for run in mlflow_runs(workspace, "test/tuning")}
    study = runs.pop(f"{HILL} study")
    assert (len(runs), sum("height" in run.data.metrics for run in runs.values())) == (40, trials.height.count())
    assert study.data.metrics["best_height"] == trials.height.max()
    assert study.data.metrics["importance.height.x"] > 0.7

    port = free_port()
    dashboard = Path(PROGRAM[0]).with_name("optuna-dashboard")
    with Started(dashboard, workspace / "optuna.log", "--host", "127.0.0.1", "--port", port, cwd=tmp_path):
        pages = []

        def answers():
            with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/api/studies/0") as page:
                pages.append(json.load(page))
            return pages

        wait_until(answers, 60)
    assert len(pages[0]["trials"]) == 40


@pytest.mark.slow
def test_a_search_in_two_parts_equals_one_whole_and_spares_an_edited_spec():
    whole = tune(hill_spec(trials=14, in_flight=1), "whole")
    whole.spec_path.write_text("# mine")
    tune(hill_spec(trials=6, in_flight=1), "parts")
    parts = tune(hill_spec(trials=14, in_flight=1), "parts")
    assert parts.trials.equals(whole.trials)
    assert whole.spec_path.read_text() == "# mine"


@pytest.mark.slow
def test_a_slow_trial_holds_up_no_other(tmp_path):
    document = hill_spec({"log": f"{tmp_path}/log", "seconds_at_default": 600}, trials=12, test_seeds=1)
    tuned = tune({**document, "limits": {"trial_seconds": 10}})
    assert list(tuned.trials.state) == ["fail"] + ["complete"] * 11
    ended = {run.info.run_name: run.info.end_time for run in mlflow_runs(tmp_path / ".causal-sweeps", "test/tuning")}
    assert max(ended[f"{HILL} #{number}"] for number in range(1, 12)) < ended[f"{HILL} #0"]


@pytest.mark.slow
def test_trials_share_test_results_and_the_ledger_with_a_sweep():
    document = spec({"method": "pc", "test": "kci"}, {"method": "empty"}, seeds=2, tracking="summaries")
    swept = run_sweep({**document, "name": "before"})
    tuned = tune({**document, "tune": {"search": ALPHA, "trials": 8, "test_seeds": 1}})
    results = load_results("test")
    assert list(results.seconds[results["tune.trial"] == 0]) == list(swept.seconds[swept.method == "pc"])
    # Two from the sweep, and the search's first on each seed.
    assert (len(results), (results.shared_work == 0).sum()) == (16, 4)
    assert list(tuned.held_out["tune.settings"]) == ["baseline", "default", "tuned"]


@pytest.mark.slow
def test_several_objectives_give_a_front_and_times_are_not_shared():
    tuned = tune(hill_spec(trials=20, objective={"height": "max", "x": "min"}))
    assert 1 < len(tuned.winners[HILL]) == tuned.spec_path.read_text().count("method:")
    assert sum(winner["x"] > 0.3 for winner in tuned.winners[HILL]) <= 1
    timed = {"search": ALPHA, "trials": 4, "objective": ["f1", "seconds"], "test_seeds": 1}
    tune(spec(seeds=1, tracking="summaries", tune=timed))
    assert list(load_results("test").shared_work) == [0] * 4


@pytest.mark.slow
def test_without_a_truth_rows_are_held_out_and_the_test_is_called_too_kind(cli):
    Path("t.csv").write_text(cli("simulate", "cancer", "--set", "rows=500")[1])
    settings = {"search": {"prune_fraction": [0.75, 0, 0.5]}, "trials": 6, "objective": "oct", "test_seeds": 2}
    with pytest.warns(UserWarning, match="are optimistic"):
        tuned = tune(spec(datasets=[{"table": "t.csv"}], tracking="summaries", tune=settings))
    results = load_results("test")
    assert (tuned.winners["pc"], set(results.rows)) == ([{"prune_fraction": 0}], {400})
    assert results[results["method.prune_fraction"] == 0].oct.nunique() == 5
    assert list(run_sweep(tuned.spec_path).rows) == [500]


def test_failures_are_counted_with_their_cause(cli, tmp_path):
    status, out, _ = cli("tune", write_spec(tmp_path, hill_spec(trials=3, search={"kind": ["broken"]})))
    assert (status, "3 failed: failed: ZeroDivisionError: scripted" in out) == (1, True)
    assert not list(tmp_path.glob("*tuned*"))


@pytest.mark.slow
def test_an_llm_is_asked_once_for_all_trials_and_its_cap_pauses_the_search(server, cli, tmp_path):
    server.answer = lambda seen: knowing(load_graph("cancer").graph)(seen.prompt)
    for cap, status in ((2, 1), (6, 0)):
        document = spec(
            {"method": "pc_prior"},
            llms={"main": server.llm(max_requests=cap)},
            priors={"asked": {"source": "llm"}},
            tune={"search": {**ALPHA, "prior": ["asked"]}, "trials": 4, "test_seeds": 1},
            tracking="summaries",
        )
        assert (cli("tune", write_spec(tmp_path, document))[0], len(server.seen)) == (status, cap)
    assert set(load_results("test").prior_f1) == {1}
