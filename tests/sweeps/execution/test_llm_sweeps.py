"""Sweeps that ask an LLM, on real Ray, MLflow, LiteLLM and HTTP."""

import json
import re
from pathlib import Path

import pytest

from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.priors.files.prior_files import read_prior
from sweeps import load_results, run_sweep
from tests.llm_server import PRICE, Response
from tests.reports import reported
from tests.scripted_llm import changes, knowing
from tests.specs import mlflow_runs, spec, write_spec

pytestmark = pytest.mark.usefixtures("ray_cluster")
CANCER = load_graph("cancer").graph
KEY = "sk-made-up-0123456789abcdef"


@pytest.fixture(autouse=True)
def _set_up(server, tmp_path, monkeypatch):
    server.answer = lambda seen: knowing(CANCER)(seen.prompt)
    monkeypatch.chdir(tmp_path)


def asking(server, strategy="pairwise", **llm):
    priors = {"asked": {"source": "llm", "llm": "main", "strategy": strategy}}
    methods = [{"method": "pc"}, {"method": ["prior_only", "pc_prior"], "prior": "asked"}]
    return spec(*methods, seeds=2, llms={"main": server.llm(price=PRICE, **llm)}, priors=priors)


def artifact(run, name):
    return Path(run.info.artifact_uri.removeprefix("file://"), name)


@pytest.mark.slow
def test_a_sweep_is_planned_asked_once_tracked_and_reproduced_without_a_key(server, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_KEY", KEY)
    path = write_spec(tmp_path, asking(server, ["pairwise", "bfs", "triplet"], api_key_env="STUDY_KEY"))
    assert re.search(r"main +openai/scripted +0 +36 ", cli("plan", path)[1])
    assert not server.seen

    status, out, err = cli("run", path)
    assert (status, len(server.seen), {seen.key for seen in server.seen}) == (0, 36, {KEY})
    assert "36 requests ($0.72) in this run" in err
    results = load_results("test")
    alone = results[results.method == "prior_only"]
    assert (list(alone.f1), sorted(alone.llm_calls)) == ([1] * 6, [6, 6, 10, 10, 20, 20])
    workspace = tmp_path / ".causal-sweeps"
    priors = {run.data.params["prior.strategy"]: run for run in mlflow_runs(workspace, "test/priors")}
    assert (priors["bfs"].data.metrics["llm_usd"], priors["bfs"].data.metrics["llm_prompt_tokens"]) == (
        pytest.approx(0.12),
        60,
    )
    assert artifact(priors["bfs"], "transcript.txt").read_text().count("REPLY") == 6
    assert set(read_prior(artifact(priors["bfs"], "prior.csv")).stated(1)) == set(CANCER.arrows)
    assert KEY not in out + err
    assert not any(KEY.encode() in file.read_bytes() for file in workspace.rglob("*") if file.is_file())
    trial = alone.trial.iloc[0]
    assert len(json.loads(cli("show", trial, "--transcript")[1])["transcript"]) == 20
    assert "equals the stored" in cli("rerun", trial)[2]

    monkeypatch.delenv("STUDY_KEY")
    assert cli("cache", "export", "replies.jsonl", "--sweep", "test")[0] == 0
    missed = run_sweep(path, "theirs", offline=True)
    assert missed.status.value_counts().to_dict() == {"blocked": 12, "ok": 2}
    assert cli("cache", "import", "replies.jsonl", "--workspace", "theirs")[0] == 0
    columns = ["trial", "status", "f1", "llm_usd"]
    assert run_sweep(path, "theirs", offline=True)[columns].equals(results[columns])
    assert len(server.seen) == 36


@pytest.mark.slow
def test_at_the_cap_the_rest_finishes_and_a_higher_cap_resumes(server, cli, tmp_path):
    status, out, _ = cli("run", write_spec(tmp_path, asking(server, max_requests=7)))
    assert (status, len(server.seen), "max_requests (7)" in out) == (1, 7, True)
    assert list(load_results("test").status) == ["ok", "blocked", "blocked"] * 2
    assert set(run_sweep(asking(server, max_requests=20)).status) == {"ok"}
    assert len(server.seen) == 20
    assert [run.info.status for run in mlflow_runs(tmp_path / ".causal-sweeps")] == ["FINISHED"] * 6


@pytest.mark.slow
def test_a_bad_key_is_one_message_and_no_failed_trial(server, cli, tmp_path):
    server.answer = lambda _: Response("Incorrect API key", 401)
    status, _, err = cli("run", write_spec(tmp_path, asking(server, ["pairwise", "bfs", "triplet"])))
    assert (status, err.count("Incorrect API key"), len(server.seen)) == (2, 1, 1)
    assert set(load_results("test").status) <= {"ok"}


@pytest.mark.slow
def test_an_audit_tests_each_model_within_shared_limits(server, cli, tmp_path):
    server.delay = 0.02
    server.script.extend([Response(status=500), Response(status=429), Response(raw="{")])
    graph = {"nodes": CANCER.nodes, "edges": CANCER.arrows, "published": "2024-03", "title": "Our new study"}
    Path("ours.json").write_text(json.dumps(graph))
    Path("late.yaml").write_text(json.dumps(server.llm(training_cutoff="2025-01", max_concurrency=3)))
    status, out, _ = cli("audit", "ours.json", "--llm", "late.yaml", "--seeds", 2)
    assert (status, server.most_at_once) == (0, 3)
    assert re.search(r"ours +2024-03 +5 +4 +1 +0 +1 +2 +2\n", out)
    assert re.search(r"late +openai/scripted +2025-01 +YES", out)
    assert re.search(r"late +M3 edges +1.00 +1.00 +1.00 +1.00\n", out)
    assert re.search(r"late +anonymised +M2 edges +0.00 +0.00 +0.00 +0.00\n", out)
    assert {"Our new study" in seen.prompt for seen in server.seen} == {True, False}
    runs = mlflow_runs(tmp_path / ".causal-sweeps", "audit-ours")
    assert len(runs) == 72
    recalled = reported(cli, "audit-ours", tmp_path / "report")("memorisation").groupby("memorisation.control").edge_f1
    assert (recalled.min()["none"], recalled.max()["anonymised"]) == (1, 0)
    assert (runs[0].data.params["graph.published"], runs[0].data.params["llm.training_cutoff"]) == (
        "2024-03",
        "2025-01",
    )
    assert "published causal graph" in artifact(runs[0], "transcript.txt").read_text()
    assert json.loads(cli("rerun", runs[0].data.tags["trial"])[1])["metrics"]["f1"] == runs[0].data.metrics["f1"]


@pytest.mark.slow
def test_recorded_answers_on_the_real_arctic_data(catalogue, shared_data):
    results = run_sweep("arctic-recorded", progress=False)
    assert set(results.status) == {"ok"}
    run = json.loads((shared_data / "arctic_sea_ice/llm_answers.json").read_text())["runs"][0]
    said = {(x["a"], x["b"]) for x in run["answers"] if x["answer"] in ("a->b", "both")}
    said |= {(x["b"], x["a"]) for x in run["answers"] if x["answer"] in ("b->a", "both")}
    right = len(said.intersection(load_graph("arctic_sea_ice").graph.arrows))
    assert results[results["prior.run"] == run["id"]].prior_f1.iloc[0] == pytest.approx(2 * right / (len(said) + 48))


@pytest.mark.slow
def test_work_without_answers_is_blocked_and_asked_again_once_the_server_is_mended(server, cli, tmp_path):
    document = asking(server) | {
        "seeds": 1,
        "tracking": "summaries",
        "memorisation": [{"graph": "cancer", "test": "M1"}],
    }
    document["methods"].append({"method": "cma", "local_phase": False, "fit": "none", "max_iterations": 1})
    right, server.answer = server.answer, lambda _: ""
    status, out, _ = cli("run", path := write_spec(tmp_path, document))
    assert (status, "no usable answer to 20 of 20" in out) == (1, True)
    assert list(load_results("test").status) == ["ok", *["blocked"] * 4]
    server.answer = lambda seen: changes("add Smoker Cancer") if '"changes"' in seen.prompt else right(seen)
    assert cli("run", path)[0] == 0
    assert load_results("test").set_index("method").f1[["prior_only", "cma", "M1"]].tolist() == [1, 0.4, 1]
