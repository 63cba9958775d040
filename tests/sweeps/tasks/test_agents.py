"""Agents in sweeps: real Ray, real MLflow, and a scripted LLM over HTTP."""

import json
import sqlite3
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from causal_tasks import InputError, dscm
from dashboards.mlflow.store import Tracking
from sweeps import load_results, run_sweep
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.llm_server import Response
from tests.processes import PROGRAM, Started, wait_until
from tests.reports import reported
from tests.scripted_llm import agent_script, changes
from tests.specs import mlflow_runs, write_spec

DATA = {"scm": "neuropathic_conditioned", "simulate": {"rows": 200}}
AGENT = {"method": "cma", "decide": "sample", "training": {"epochs": 3}, "max_iterations": 4}
REVISIONS = [changes("add age av45"), changes("add age tau"), changes("add av45 tau"), changes("remove age av45")]
TRUE = {("age", "av45"), ("age", "tau"), ("av45", "tau")}


def spec(server, *methods, llm=(), **settings):
    llms = {"main": server.llm(**dict(llm))}
    return {"name": "test", "datasets": [DATA], "llms": llms, "methods": list(methods), **settings}


def knowing(a, b, prompt):
    return 80 * ((a, b) in TRUE), 80 * ((b, a) in TRUE)


def held_at_revision_2(server):
    """The server keeps that reply back until the returned event is set."""
    gate, script = threading.Event(), agent_script(REVISIONS)

    def answer(seen):
        is_held = "This is revision 2" in seen.prompt and not gate.is_set()
        return Response(status=503, headers={"Retry-After": "1"}) if is_held else script(seen.prompt)

    server.answer = answer
    return gate


def steps_in_mlflow(workspace, metric):
    if not (workspace / "mlflow.db").exists():
        return []
    query = "SELECT step, status FROM metrics JOIN runs USING (run_uuid) WHERE key = ? AND lifecycle_stage = 'active'"
    query += " AND experiment_id = (SELECT experiment_id FROM experiments WHERE name = 'test')"
    with closing(sqlite3.connect(workspace / "mlflow.db", timeout=30)) as database:
        return sorted(database.execute(query, (metric,)))


@pytest.mark.slow
def test_iterations_show_in_mlflow_while_the_trial_runs(ray_cluster, server, tmp_path, cli):
    gate = held_at_revision_2(server)
    document = spec(server, AGENT | {"local_phase": False}, llm={"max_attempts": 100})
    with ThreadPoolExecutor(1) as executor:
        running = executor.submit(run_sweep, document, tmp_path, progress=False)
        try:
            wait_until(lambda: running.done() or steps_in_mlflow(tmp_path, "f1") == [(0, "RUNNING"), (1, "RUNNING")])
            assert not running.done(), running.result().error[0]
        finally:
            gate.set()
    (row,) = running.result().itertuples()
    assert (row.status, row.f1, row.best_iteration) == ("ok", 1, 2)
    reported(cli, "test", tmp_path / "report", "--workspace", tmp_path)
    assert {"agent-graph.svg", "agent-fit.svg"} <= {path.name for path in tmp_path.glob("report/figures/*")}

    (run,), client = mlflow_runs(tmp_path), Tracking.from_folder(tmp_path).open_client()
    assert (run.info.status, run.data.tags["status"], run.data.metrics["f1"]) == ("FINISHED", "ok", 1)
    history = {
        name: sorted(client.get_metric_history(run.info.run_id, name), key=lambda m: m.step)
        for name in run.data.metrics
    }
    # The curve ends at the graph that was returned. Repeating that after the last step would look like a recovery.
    assert [each.value for each in history["f1"]] == [0.5, 0.8, 1]
    assert [each.value for each in history["every_iteration.f1"]] == [0.5, 0.8, 1, 0.8]
    for name in ("log_likelihood", "training_log_likelihood", "predicted_edges", "llm_prompt_tokens"):
        assert [each.step for each in history.get(f"every_iteration.{name}", history[name])] == [0, 1, 2, 3]
    pictures = {each.path.split("+")[2] for each in client.list_artifacts(run.info.run_id, "images")}
    assert pictures == {"0", "1", "2", "3"}
    assert (
        Path(client.download_artifacts(run.info.run_id, "iterations.html", str(tmp_path))).read_text().count("<img ")
        == 4
    )
    names = {each.path.rpartition("/")[2] for each in client.list_artifacts(run.info.run_id, "iterations/002")}
    assert names == {"changes.csv", "edges.csv", "graph.svg", "memory.txt"}
    assert {"transcript.txt", "confounders.csv"} <= {each.path for each in client.list_artifacts(run.info.run_id)}
    assert dscm.load(client.download_artifacts(run.info.run_id, "model.dscm", str(tmp_path))).graph.arrows == sorted(
        TRUE
    )
    assert "The graph equals the stored one" in cli("rerun", row.trial, "--workspace", tmp_path)[2]
    assert len(json.loads(cli("show", row.trial, "--transcript", "--workspace", tmp_path)[1])["transcript"]) == 7


@pytest.mark.slow
def test_many_agents_share_tables_and_trainers_and_replay_offline(ray_cluster, server, tmp_path, cli):
    server.answer = lambda seen: agent_script(REVISIONS, knowing)(seen.prompt)
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "a.txt").write_text("Tau rises with age.")
    retrieval = {"folder": "notes", "embedder": server.llm()}
    methods = [AGENT | {"retrieval": [None, retrieval], "watch": {"value": ["age", "tau"]}}, {"method": "pc"}]
    methods += [AGENT | {"prior": "noisy", "global_phase": False, "verify": True, "fit": ["dscm", "linear"]}]
    priors = {"noisy": {"source": "simulated_expert", "precision": 1, "recall": 0.4}}
    path = write_spec(
        tmp_path, spec(server, *methods, llm={"max_concurrency": 2}, priors=priors, seeds=6, tracking="summaries")
    )
    first, second = ("--workspace", tmp_path / "first"), ("--workspace", tmp_path / "second")
    assert "methods make up to 84 calls" in cli("plan", path, *first)[1]
    status, out, err = cli("run", path, *first)
    assert status == 0, out + err
    assert "nhd_ratio" in out
    assert "keep if there" in out
    assert set(Counter(seen.prompt for seen in server.seen if "100 points" in seen.prompt).values()) == {1}
    assert (sum("100 points" in seen.prompt for seen in server.seen), len(server.embedded)) == (24, 2)
    results = load_results("test", first[1])
    with closing(sqlite3.connect(first[1] / "families.db")) as database:
        assert results.families_trained.sum() == database.execute("SELECT count(*) FROM families").fetchone()[0]
    assert set(results["keep.age to tau"].dropna().round(6)) == {0.8}

    asked = len(server.seen)
    assert cli("cache", "export", tmp_path / "replies.jsonl", "--sweep", "test", *first)[0] == 0
    assert cli("cache", "import", tmp_path / "replies.jsonl", *second)[0] == 0
    assert cli("run", path, "--offline", "--cpus", 1, *second)[0] == 0
    same = ["trial", "f1", "log_likelihood", "best_iteration", "llm_calls"]
    assert load_results("test", second[1])[same].equals(results[same])
    assert (len(server.seen), len(server.embedded)) == (asked, 2)


@pytest.mark.slow
def test_a_cap_blocks_an_agent_and_a_bad_key_ends_the_run(ray_cluster, server, tmp_path):
    server.answer = lambda seen: agent_script(REVISIONS)(seen.prompt)
    agent = AGENT | {"local_phase": False, "fit": "none"}
    assert list(run_sweep(spec(server, agent, llm={"max_requests": 2}), tmp_path, progress=False).status) == ["blocked"]
    server.script.append(Response(status=401))
    with pytest.raises(InputError, match=r"The LLM 'main'.*refused"):
        run_sweep(spec(server, agent), tmp_path, progress=False)
    assert load_results("test", tmp_path).status[0] == "blocked"


@pytest.mark.slow
def test_a_killed_agent_pays_for_no_reply_or_fit_again(server, tmp_path):
    gate, workspace = held_at_revision_2(server), tmp_path / ".causal-sweeps"
    path = write_spec(tmp_path, spec(server, AGENT | {"local_phase": False}, llm={"max_attempts": 100}))

    def kill(processes):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def agent_runs():
        with closing(sqlite3.connect(workspace / "mlflow.db")) as database:
            return database.execute("SELECT count(*) FROM runs").fetchone()[0]

    with Started(*PROGRAM, "run", path, cwd=tmp_path) as run:
        wait_until(lambda: len(steps_in_mlflow(workspace, "f1")) == 2)
        # First the agents' actor alone, which starts the trial again; then everything.
        agents = [process for process in run.family() if "IoBoundWorker" in process.name() + "".join(process.cmdline())]
        assert len(agents) == 1
        kill(agents)
        wait_until(lambda: agent_runs() == 2 and len(steps_in_mlflow(workspace, "f1")) == 2)
        kill(run.family())
    gate.set()
    with Started(*PROGRAM, "run", path, cwd=tmp_path) as run:
        assert run.process.wait(200) == 0, run.stderr
    (row,) = load_results("test", workspace).itertuples()
    assert (row.f1, row.llm_calls, row.llm_cache_hits, row.families_trained) == (1, 7, 3, 2)
    assert {
        count for prompt, count in Counter(s.prompt for s in server.seen).items() if "revision 2" not in prompt
    } == {1}
    # MLflow shows a metric's last step, so the score's own history ends at the iteration that was returned.
    assert (row.best_iteration, row.iterations) == (2, 4)
    assert steps_in_mlflow(workspace, "f1") == [(step, "FINISHED") for step in range(3)]
    assert steps_in_mlflow(workspace, "every_iteration.f1") == [(step, "FINISHED") for step in range(4)]


def test_an_agents_key_follows_its_model_topic_and_documents(server, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "a.txt").write_text("One.")
    (tmp_path / "v.yaml").write_text("domain: another")
    reading = AGENT | {"retrieval": {"folder": str(notes), "embedder": "openai/e"}}

    def key(method=AGENT, **changes):
        (trial,) = make_plan(load_spec(spec(server, method, **changes))).trials
        return trial.key

    alone = AGENT | {"local_phase": False}
    keys = [key(), key(reading), key(alone), key(alone, llm={"temperature": 1})]
    keys.append(key(alone, datasets=[DATA | {"variables": str(tmp_path / "v.yaml")}]))
    (notes / "a.txt").write_text("Two.")
    assert len({*keys, key(reading)}) == 6
    assert key(llm={"max_concurrency": 1}) == keys[0]
    # Without the global phase nothing reads the memory, so it is off unless it is given.
    assert key(AGENT | {"global_phase": False}) == key(AGENT | {"global_phase": False, "memory": False})


@pytest.mark.parametrize(
    ("method", "changes", "message"),
    [
        ({}, {"llms": {}}, "needs an LLM.*set `global_phase` to false"),
        ({"llm": "mian"}, {}, "Did you mean 'main'"),
        ({"retrieval": {"folder": "gone", "embedder": "openai/e"}}, {}, "gone is not a folder"),
        ({"retrieval": {"folder": "."}}, {}, "needs 'retrieval.embedder'"),
        ({}, {"datasets": [{"graph": {"random": {"nodes": 4, "edges": 3}}, "simulate": {}}]}, "mean nothing"),
    ],
)
def test_a_bad_agent_is_refused_at_planning(server, tmp_path, method, changes, message):
    with pytest.raises(InputError, match=rf"line \d+: .*{message}"):
        make_plan(load_spec(write_spec(tmp_path, spec(server, AGENT | method, **changes))))


@pytest.mark.slow
def test_findings_and_answers_reach_the_results_and_the_page_of_iterations(ray_cluster, server, tmp_path):
    server.answer = lambda seen: agent_script([changes("add age av45")], knowing)(seen.prompt)
    (row,) = run_sweep(spec(server, {"method": "cma", "fit": "linear"}), tmp_path, progress=False).itertuples()
    assert (row.status, row.f1, row.violated_independences, row.unanswered_questions) == ("ok", 1, 0, 0)
    (run,), client = mlflow_runs(tmp_path), Tracking.from_folder(tmp_path).open_client()
    page = Path(client.download_artifacts(run.info.run_id, "iterations.html", str(tmp_path))).read_text()
    assert "The draft implies that" in page
    assert "<td>violated independence</td><td>av45 -&gt; tau</td>" in page
