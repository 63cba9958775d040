"""`report` and `compare`, on real Ray and MLflow."""

import hashlib
import html
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from scipy import stats

from sweeps import load_results, run_sweep
from tests.examples import frame_of, graph
from tests.processes import wait_until
from tests.reports import reported
from tests.specs import SCRIPTED, mlflow_runs, spec, write_spec

pytestmark = pytest.mark.usefixtures("ray_cluster")


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_a_report_agrees_with_the_results_is_logged_once_and_repeats_its_sweep(cli, tmp_path):
    Path("prior.csv").write_text("cause,effect\nSmoker,Cancer\nCancer,Xray\n")
    methods, priors = [{"method": "pc"}, {"method": "pc_prior", "prior": "p"}], {"source": "file", "path": "prior.csv"}
    results = run_sweep(write_spec(tmp_path, spec(*methods, seeds=5, priors={"p": priors}, tracking="summaries")))
    for _ in range(2):
        table = reported(cli, "test", tmp_path / "out", "--with-inputs")
    f1 = results.pivot(index="seed", columns="method", values="f1")
    assert list(table("scores-1").f1) == pytest.approx(list(f1.mean()))
    assert table("hybrids").over_data_only_p[0] == pytest.approx(stats.ttest_rel(f1.pc_prior, f1.pc).pvalue)
    assert table("inputs").to_numpy().tolist() == [
        ["prior.csv", hashlib.sha256(Path("prior.csv").read_bytes()).hexdigest()]
    ]

    (run,) = mlflow_runs(tmp_path / ".causal-sweeps", "test/report")
    logged = Path(run.info.artifact_uri.removeprefix("file://"), "report.html")
    assert logged.read_bytes() == Path("out/report.html").read_bytes()
    assert "causal-sweeps run repeat/spec.yaml" in logged.read_text()
    again = run_sweep("out/repeat/spec.yaml", "elsewhere")
    assert again[["trial", "f1"]].equals(results[["trial", "f1"]])


@pytest.mark.slow
def test_a_running_sweep_is_reported_as_such(cli, tmp_path):
    document = spec({"method": "pc"}, {"method": SCRIPTED, "act": "wait", "log": str(tmp_path / "log")})
    with ThreadPoolExecutor(1) as executor:
        running = executor.submit(run_sweep, document, progress=False)
        try:
            wait_until(lambda: running.done() or ",ok," in cli("results", "test")[1])
            table = reported(cli, "test", tmp_path / "out")
        finally:
            (tmp_path / "log.go").touch()
    assert "'test' is still running" in html.unescape(Path("out/report.html").read_text())
    assert table("scores-1")[["ok", "pending"]].to_numpy().tolist() == [[1, 0], [0, 1]]
    assert set(running.result().status) == {"ok"}


def test_two_sweeps_are_compared(cli):
    for name, rows in (("few", 30), ("many", 2000)):
        run_sweep(
            spec(name=name, seeds=4, datasets=[{"graph": "asia", "simulate": {"rows": rows}}], tracking="summaries")
        )
    status, out, _ = cli("compare", "few", "many", "--metric", "recall", "--out", "both")
    assert (status, "simulate.rows 30 → 2000" in out) == (0, True)
    assert f"{load_results('many').recall.mean() - load_results('few').recall.mean():+.3f}" in out
    assert Path("both/figures/comparison.pdf").exists()
    assert "Did you mean 'recall'" in cli("compare", "few", "many", "--metric", "recal")[2]
    assert "Did you mean 'many'" in cli("compare", "few", "mny")[2]


def test_the_consensus_obeys_the_constraints_that_all_priors_share(cli, tmp_path):
    frame_of(graph("a-->b b-->c c-->d"), rows=500, scale="per_node").assign(e=[n * n % 7.5 for n in range(500)]).to_csv(
        tmp_path / "t.csv", index=False
    )
    shared = "cause,effect,constraint\na,b,forbidden\nb,a,forbidden\nb,c,forbidden\ne,a,required\n"
    for name, more in (("p", ""), ("q", "c,d,forbidden\nd,c,forbidden\n")):
        (tmp_path / f"{name}.csv").write_text(shared + more)
    priors = {name: {"source": "file", "path": f"{name}.csv"} for name in "pq"}
    methods = {"method": "pc", "alpha": [0.001, 0.01]}, {"method": "prior_only", "prior": ["p", "q"]}
    document = spec(*methods, datasets=[{"table": "t.csv"}], priors=priors, tracking="summaries")
    run_sweep(write_spec(tmp_path, document), tmp_path / "ws", cpus=1, progress=False)
    found = reported(cli, "test", tmp_path / "out", "--workspace", tmp_path / "ws")("data-1-consensus")
    assert set(found.source + found.mark.str.lstrip("'") + found.target) == {"c-->b", "c---d", "e-->a"}
