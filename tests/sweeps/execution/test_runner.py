"""Whole sweeps on a real Ray, mirrored to a real MLflow store."""

import io
import json
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlparse

import pandas as pd
import pytest

from causal_tasks import discover, score
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.graphs.files import read_graph_file
from sweeps import load_results, run_sweep
from sweeps.cli import main
from tests.causal_tasks.data.test_networks import BIF
from tests.examples import frame_of
from tests.specs import SCRIPTED, mlflow_runs, spec, write_spec

pytestmark = pytest.mark.usefixtures("ray_cluster")

GRID = spec(
    {"method": "pc", "test": ["fisherz", "kci"], "alpha": [0.01, 0.1]},
    {"method": ["prior_only", "pc_prior"], "prior": "bundled"},
    seeds=3,
    datasets=[{"graph": "sweden_transport", "simulate": {"mechanism": "mlp", "rows": 120}}],
    priors={"bundled": {"source": "bundled"}},
)
TIMING = ["seconds", "cpu_seconds", "peak_memory_gb", "shared_work"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory, ray_cluster):
    folder = tmp_path_factory.mktemp("sweep") / "wörk space #1 50%"
    run_sweep(GRID, folder, progress=False)
    return folder


def artifacts(run):
    return Path(unquote(urlparse(run.info.artifact_uri).path))


def test_results_equal_the_same_steps_done_by_hand(workspace):
    results, truth = load_results("test", workspace), load_graph("sweden_transport").graph.as_complete()
    assert list(results.columns[:6]) == ["trial", "status", "dataset", "seed", "method", "prior"]
    assert (len(results), set(results.status), set(results.prior)) == (18, {"ok"}, {"", "bundled"})
    for row in results[results.method == "pc"].to_dict("records"):
        frame = frame_of(truth, row["seed"], mechanism="mlp", rows=row["simulate.rows"])
        expected = score(discover(frame, test=row["method.test"], alpha=row["method.alpha"]).graph, truth).values
        assert {name: row[name] for name in expected} == expected
    assert (results[results.method == "prior_only"].f1 == results.prior_f1.max()).all()


def test_only_the_first_trial_on_a_test_is_unhelped(workspace):
    kci = load_results("test", workspace).query("`method.test` == 'kci'")
    assert kci.groupby("seed").shared_work.apply(list).tolist() == [[0, 1]] * 3


def test_one_worker_and_another_order_give_the_same_numbers(workspace, tmp_path):
    reordered = {**GRID, "seeds": [2, 1, 0], "methods": GRID["methods"][::-1], "tracking": "summaries"}
    first, second = load_results("test", workspace), run_sweep(reordered, tmp_path, cpus=1, progress=False)
    first, second = (frame.drop(columns=TIMING).set_index("trial") for frame in (first, second))
    pd.testing.assert_frame_equal(first, second, check_like=True, check_exact=True)
    assert Counter(run.data.metrics["trials"] for run in mlflow_runs(tmp_path, "test/summary")) == {3: 6}
    assert not list(tmp_path.rglob("graph.svg"))


def test_mlflow_holds_every_parameter_and_metric_with_the_graph(workspace, cli):
    results = load_results("test", workspace).set_index("trial", drop=False)
    runs = mlflow_runs(workspace)
    assert sorted(run.data.tags["trial"] for run in runs) == sorted(results.index)
    for run in runs:
        row = results.loc[run.data.tags["trial"]].drop(["status", "error"]).dropna()
        assert run.data.tags.get("contamination", "") == row.get("contamination", "")
        assert set(row.index) - {"contamination"} == {*run.data.params, *run.data.metrics}
        assert run.data.params == {name: str(row[name]) for name in run.data.params}
        assert run.data.metrics == {name: row[name] for name in run.data.metrics}
        shown = json.loads(cli("show", row.trial[:10], "--workspace", workspace)[1])
        assert [list(edge) for edge in read_graph_file(artifacts(run) / "edges.csv").graph.edges] == shown["edges"]
        assert workspace in artifacts(run).parents
        assert (artifacts(run) / "graph.svg").read_text().count('class="node"') == 11


def test_summary_runs_hold_the_mean_and_interval(workspace):
    results = load_results("test", workspace)
    (hybrid,) = (run for run in mlflow_runs(workspace, "test/summary") if run.data.params["method"] == "pc_prior")
    f1, logged = results[results.method == "pc_prior"].f1, hybrid.data.metrics
    assert (logged["f1"], logged["trials_ok"]) == pytest.approx((f1.mean(), 3))
    assert logged["f1_high"] - logged["f1"] == pytest.approx(4.302653 * f1.sem())


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_results_in_every_format_hold_the_same_numbers(workspace, form, capsysbinary):
    assert main(["results", "test", "--format", form, "--workspace", str(workspace)]) == 0
    content = io.BytesIO(capsysbinary.readouterr().out)
    exported = pd.DataFrame(json.load(content)) if form == "json" else getattr(pd, f"read_{form}")(content)
    expected = load_results("test", workspace)
    assert list(exported) == list(expected)
    assert exported.f1.tolist() == pytest.approx(expected.f1.tolist(), abs=1e-15)


@pytest.mark.slow
def test_a_grown_grid_runs_only_its_new_cells(tmp_path, cli):
    log = tmp_path / "log"
    method = {"method": SCRIPTED, "log": str(log)}
    first = run_sweep(spec(method, seeds=2), tmp_path, progress=False)
    grown = write_spec(tmp_path, spec(method, seeds=3))
    assert "3 trials, 2 done, 0 failed, 1 to run" in cli("plan", grown, "--workspace", tmp_path)[1]
    assert "1 done, 2 reused, 0 failed" in cli("run", grown, "--workspace", tmp_path)[2]
    assert sorted(log.read_text().splitlines()) == ["succeed 0", "succeed 1", "succeed 2"]
    assert len(mlflow_runs(tmp_path)) == 3
    assert [run.data.metrics["trials"] for run in mlflow_runs(tmp_path, "test/summary")] == [3]
    pd.testing.assert_frame_equal(run_sweep(spec(method, seeds=2), tmp_path, progress=False), first)


def test_a_methods_own_figures_are_kept_but_never_replace_a_score(tmp_path):
    (row,) = run_sweep(spec({"method": SCRIPTED}), tmp_path, progress=False).to_dict("records")
    (run,) = mlflow_runs(tmp_path)
    assert row["f1"] <= 1
    assert "diverged" not in row
    assert (run.data.metrics["odd_name_1_"], run.data.metrics["loss"]) == (1, 1)
    assert run.data.tags["undefined.diverged"] == "it was not finite"


@pytest.mark.slow
def test_trials_that_raise_hang_or_crash_fail_alone_and_are_counted(tmp_path, cli):
    acts = ["raise", "succeed", "hang", "crash", "after"]
    path = write_spec(
        tmp_path, spec({"method": SCRIPTED, "act": acts, "on_seed": 1}, seeds=2, limits={"trial_seconds": 2})
    )
    status, table, messages = cli("run", path, "--workspace", tmp_path)
    results = load_results("test", tmp_path)
    broken = results[results.status != "ok"].set_index("method.act")
    assert status == 1
    assert broken.status.to_dict() == {"raise": "failed", "hang": "timeout", "crash": "failed"}
    assert set(broken.seed) == {1}
    assert broken.f1.isna().all()
    assert "7 done, 0 reused, 3 failed" in messages
    assert table.count("1/2") == 3
    for cause in ("ZeroDivisionError: scripted", "ran past the limit of 2 s", "worker process died"):
        assert cause in table
        assert cause in cli("status", "--workspace", tmp_path)[1]
    assert Counter(run.info.status for run in mlflow_runs(tmp_path)) == {"FINISHED": 7, "FAILED": 2, "KILLED": 1}
    assert sum(run.data.metrics["trials_not_ok"] for run in mlflow_runs(tmp_path, "test/summary")) == 3
    assert "scripted_methods.py" in cli("show", broken.trial["raise"], "--workspace", tmp_path)[1]
    with pytest.raises(ZeroDivisionError):
        cli("rerun", broken.trial["raise"], "--workspace", tmp_path)
    assert "0 done, 7 reused, 3 failed" in cli("run", path, "--workspace", tmp_path)[2]


@pytest.mark.slow
def test_a_worker_that_dies_once_costs_no_trial(tmp_path):
    method = {"method": SCRIPTED, "act": ["before", "crash_once", "after"], "log": str(tmp_path / "log")}
    assert list(run_sweep(spec(method), tmp_path, progress=False).status) == ["ok"] * 3


@pytest.mark.slow
def test_a_timeout_is_taken_up_again_under_a_higher_limit_or_on_request(tmp_path):
    log = tmp_path / "log"

    def run(limit, **options):
        document = spec({"method": SCRIPTED, "seconds": 0.3, "log": str(log)}, limits={"trial_seconds": limit})
        return run_sweep(document, tmp_path, progress=False, **options).status[0], len(log.read_text().splitlines())

    outcomes = [run(0.1), run(0.1), run(0.1, retry_failed=True), run(30)]
    assert outcomes == [("timeout", 1), ("timeout", 1), ("timeout", 2), ("ok", 3)]
    assert [run.info.status for run in mlflow_runs(tmp_path)] == ["FINISHED"]


@pytest.mark.slow
def test_data_that_cannot_be_made_fail_their_own_trials(tmp_path):
    # Planning tries the first rows only; the largest of many more overflows.
    noise = {"kind": "laplace", "sd": [1, 1.5e149]}
    datasets = [{"graph": {"random": {"nodes": 2, "edges": 1}}, "simulate": {"rows": 200_000, "noise": noise}}]
    results = run_sweep(spec(datasets=datasets), tmp_path, progress=False)
    assert list(results.status) == ["ok", "failed"]
    assert "overflow" in results.error[1]


def test_a_table_without_truth_runs_and_reruns_after_its_file_is_gone(tmp_path, cli):
    frame_of(load_graph("cancer").graph, rows=60).to_csv(tmp_path / "=1+1.csv")
    assert cli("run", write_spec(tmp_path, spec(datasets=[{"table": "=1+1.csv"}])), "--workspace", tmp_path)[0] == 0
    (tmp_path / "=1+1.csv").unlink()
    (row,) = pd.read_csv(io.StringIO(cli("results", "test", "--workspace", tmp_path)[1])).itertuples()
    assert (row.dataset, pd.isna(row.f1)) == ("'=1+1", True)
    assert "equals the stored one" in cli("rerun", row.trial, "--workspace", tmp_path)[2]


def test_real_tables_with_complete_cyclic_and_partial_truth(tmp_path, shared_data, cli):
    names = ["sachs", "arctic_sea_ice", "sweden_transport_real5"]
    datasets = [
        {"table": str(shared_data / name / "data.csv"), "graph": str(shared_data / name / "graph.json")}
        for name in names
    ]
    results = run_sweep(spec(datasets=datasets, seeds=3), tmp_path, progress=False)
    assert list(results.dataset) == names
    assert list(results.rows) == [853, 468, 2179]
    assert (results.f1 > 0.1).all()
    assert list(results.shd.notna()) == [True, True, False]
    assert list(results.cpdag_f1.notna()) == [True, False, False]
    assert "The truth of 'sweden_transport_real5' is partial" in cli("status", "test", "--workspace", tmp_path)[1]


def test_networks_oracles_and_bootstrap_in_a_sweep(tmp_path, cli):
    (tmp_path / "lawn.bif").write_text(BIF)
    (tmp_path / "t.csv").write_text(cli("simulate", tmp_path / "lawn.bif", "--set", "rows=500")[1])
    document = spec(
        {"method": "pc", "test": "chisq", "bootstrap": [0, 5]},
        {"method": "true_cpdag"},
        seeds=2,
        datasets=[{"graph": "lawn.bif", "simulate": {"rows": 500}}, {"table": "t.csv", "graph": "lawn.bif"}],
    )
    status, table, _ = cli("run", write_spec(tmp_path, document), "--workspace", tmp_path)
    results = load_results("test", tmp_path)
    assert (status, table.count("true_cpdag (oracle)")) == (0, 2)
    assert results.groupby("dataset").size().to_dict() == {"lawn": 6, "t": 4}
    assert set(results[results.method == "true_cpdag"].f1) == {1}
    assert set(results[results.method == "pc"].skeleton_recall) == {1}
    assert len(list(tmp_path.rglob("probabilities.csv"))) == 4
    assert "equals the stored one" in cli("rerun", results.trial[1], "--workspace", tmp_path)[2]
