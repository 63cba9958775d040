"""Templates, reasons, traces, active questions and the warning of contamination, in sweeps."""

import json
from pathlib import Path

import pytest

from causal_tasks import InputError, elicit, simulate
from dashboards.mlflow.store import Tracking
from dashboards.mlflow.writers.rows import RunRows
from dashboards.mlflow.writers.traces import write_traces
from sweeps import load_results, run_sweep
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import graph
from tests.llm_server import Response
from tests.scripted_llm import agent_script, knowing
from tests.specs import mlflow_runs, write_spec

TRUTH = graph("a-->b b-->c")
WORKSPACE = Path(".causal-sweeps")
ASKED = {"source": "llm", "strategy": "pairwise"}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("g.json").write_text(json.dumps({"nodes": list("abc"), "edges": TRUTH.arrows, "published": "2024-06"}))
    Path("terse.txt").write_text("In $domain, for $$5: does one of these two cause the other?\n$these\n")


def spec(server, *methods, llm=(), **settings):
    data = {"graph": "g.json", "simulate": {"rows": 200}}
    return {
        "name": "test",
        "datasets": [data],
        "llms": {"main": server.llm(**dict(llm))},
        "methods": list(methods),
        **settings,
    }


def planned(server, *methods, **settings):
    return make_plan(load_spec(write_spec(Path.cwd(), spec(server, *methods, **settings)))).trials


def thinking(seen):
    reply = json.loads(knowing(TRUTH)(seen.prompt)) | {"reason": "=It <b>is</b> so."}
    body = json.loads(Response(json.dumps(reply)).body())
    body["choices"][0]["message"]["reasoning_content"] = "Let me think."
    return Response(raw=json.dumps(body))


def test_prompts_are_an_axis_and_reasons_reach_files_report_and_traces(server, cli):
    server.answer = thinking
    priors = {"asked": ASKED | {"prompt": ["default", "terse.txt"]}}
    path = write_spec(Path.cwd(), spec(server, {"method": "pc_prior", "prior": "asked"}, priors=priors))
    assert cli("run", path, "--cpus", 1)[0] == 0
    results = load_results("test")
    assert (list(results["prior.prompt"]), list(results.f1), len(server.seen)) == (["default", "terse.txt"], [1, 1], 12)
    (own, *_) = [seen.prompt for seen in server.seen if seen.prompt.startswith('In "", for $5')]
    assert own.endswith('and then "answer".')
    assert (
        "a,b,'=It <b>is</b> so.,Let me think.,True"
        in (WORKSPACE / "trials" / results.trial[0] / "reasons.csv").read_text()
    )
    assert cli("report", "test", "--out", "page")[0] == 0
    assert "=It &lt;b&gt;is&lt;/b&gt; so." in Path("page/report.html").read_text()
    assert "'=It" in Path("page/tables/reasons-1.csv").read_text()

    client, run = Tracking.from_folder(WORKSPACE).open_client(), mlflow_runs(WORKSPACE, "test/priors")[0]
    (trace,) = client.search_traces(locations=[run.info.experiment_id], run_id=run.info.run_id)
    assert len(trace.data.spans) == 7
    assert {span.outputs["choices"][0]["message"]["reasoning"] for span in trace.data.spans if span.parent_id} == {
        "Let me think."
    }
    assert "reasons.csv" in {each.path for each in client.list_artifacts(run.info.run_id)}
    entries = [{"prompt": "p", "reply": "r", "unusable": "it was empty"}] * 201
    for _ in range(2):
        rows = RunRows(run.info.run_id, "again", "RUNNING", run.info.start_time, None, {}, [], {}, None)
        write_traces(client.tracking_uri, run.info.experiment_id, rows, entries)
    traces = client.search_traces(locations=[run.info.experiment_id], run_id=run.info.run_id)
    assert sorted(len(each.data.spans) for each in traces) == [2, 201]
    assert sorted(path.name for path in Path.cwd().iterdir() if path.name.startswith("ml")) == []


def test_reasons_and_reasoning_reach_elicit_and_discover_through_an_exported_cache(server, cli):
    server.answer = thinking
    for strategy in ("bfs", "triplet", "pairwise"):
        prior = elicit("abc", server.llm(), strategy=strategy)
        assert prior.reasons == tuple((*edge, "=It <b>is</b> so.", "Let me think.") for edge in TRUTH.arrows)
    elicit("abc", server.llm(), strategy="pairwise", prompt="terse.txt")
    assert cli("cache", "export", "r.jsonl")[0] == cli("cache", "import", "r.jsonl", "--workspace", "other")[0] == 0
    simulate(TRUTH).to_csv("t.csv", index=False)
    Path("llm.json").write_text(json.dumps(server.llm()))
    command = "discover t.csv --method pc_prior --llm llm.json --offline --workspace other --out found"
    assert cli(*command.split(), "--ask", "strategy=pairwise", "--ask", "prompt=terse.txt")[0] == 0
    assert "Let me think." in Path("found/reasons.csv").read_text()


def test_a_prompt_counts_by_its_words_and_only_where_it_is_sent(server, cli):
    Path("same.yaml").write_text(cli("prompts")[1])
    Path("note.yaml").write_text("memory: Say $verdict")
    Path("table.yaml").write_text("assess: Share 100 points. $options")
    files = [None, "default", "same.yaml", "note.yaml", "table.yaml"]
    trials = [planned(server, {"method": "cma", "prompt": each})[0] for each in files]
    assert [trial.key == trials[0].key for trial in trials] == [True, True, True, False, False]
    assert [trial.prior_tasks[0].key == trials[0].prior_tasks[0].key for trial in trials] == [
        True,
        True,
        True,
        True,
        False,
    ]
    server.answer = lambda seen: agent_script()(seen.prompt.replace("Say ", "Write a note"))
    simulate(TRUTH).to_csv("t.csv", index=False)
    Path("llm.json").write_text(json.dumps(server.llm()))
    command = "discover t.csv --method cma --llm llm.json --set fit=none --set prompt=note.yaml"
    assert cli(*command.split())[0] == 0
    assert any(seen.prompt.startswith("Say There is no fit") for seen in server.seen)


@pytest.mark.parametrize(
    ("name", "text", "strategy", "message"),
    [
        ("p.txt", "$abuot", "pairwise", r"no field \$abuot. Did you mean 'about'"),
        ("p.txt", "Which?", "pairwise", "must say what is asked about"),
        ("p.txt", "$about for 5$", "pairwise", r"Write `\$\$`"),
        ("p.txt", "$cause", "bfs", "is one text, but the prompts are 'roots', 'effects'"),
        ("p.yaml", "pairwize: $about", "pairwise", "Did you mean 'pairwise'"),
        ("p.yaml", "triplet: $about", "pairwise", "none of the prompts that are sent here"),
        ("p.yaml", "- a", "pairwise", "must give a text"),
    ],
)
def test_a_bad_template_is_refused_at_planning(server, name, text, strategy, message):
    Path(name).write_text(text)
    with pytest.raises(InputError, match=message):
        planned(
            server, {"method": "prior_only", "prior": "p"}, priors={"p": ASKED | {"strategy": strategy, "prompt": name}}
        )


@pytest.mark.slow
def test_experts_of_each_kind_answer_in_a_sweep(ray_cluster, server, cli):
    server.answer = lambda seen: knowing(TRUTH)(seen.prompt)
    priors = {"sure": {"source": "simulated_expert", "accuracy": 1}, "terse": ASKED | {"prompt": "terse.txt"}}
    method = {"method": "calibrated", "ask": {"expert": ["sure", "main", "terse"], "questions": 2}}
    results = run_sweep(spec(server, method, priors=priors), progress=False)
    assert (list(results.questions), list(results.f1), len(server.seen)) == ([2] * 3, [1] * 3, 8), results.error
    assert (results["method.ask.accuracy"][0], results["method.prompt"][2]) == (1, "terse.txt")
    client = Tracking.from_folder(WORKSPACE).open_client()
    for run in mlflow_runs(WORKSPACE):
        assert [len(client.get_metric_history(run.info.run_id, name)) for name in ("f1", "questions")] == [3, 3]
    assert all("equals the stored one" in cli("rerun", key)[2] for key in results.trial)
    assert cli("report", "test", "--out", "page")[0] == 0
    assert Path("page/figures/questions.svg").exists()


def test_an_expert_counts_by_what_it_is_and_must_exist(server):
    def key(name, accuracy):
        priors = {name: {"source": "simulated_expert", "accuracy": accuracy}}
        return planned(server, {"method": "calibrated", "ask": {"expert": name}}, priors=priors)[0].key

    assert key("one", 0.9) == key("other", 0.9) != key("one", 0.8)
    for name, message in (("mian", "Did you mean 'main'"), ("me", "no terminal")):
        with pytest.raises(InputError, match=message):
            planned(server, {"method": "calibrated", "ask": {"expert": name}})


@pytest.mark.parametrize(
    ("cutoff", "expected"), [("2025", "possible"), ("2024", "possible"), ("2024-05", "none"), (None, "unknown")]
)
@pytest.mark.slow
def test_a_model_that_may_know_the_graph_is_flagged_everywhere(server, cli, cutoff, expected):
    server.answer = lambda seen: knowing(TRUTH)(seen.prompt)
    methods = {"method": "prior_only", "prior": "p"}, {"method": "pc"}
    path = write_spec(Path.cwd(), spec(server, *methods, llm={"training_cutoff": cutoff}, priors={"p": ASKED}))
    told = [cli("plan", path)[1]]
    if cutoff in ("2025", "2024-05"):
        told += [
            cli("run", path, "--cpus", 1)[1],
            cli("report", "test", "--out", "page") and Path("page/report.html").read_text(),
        ]
        assert list(load_results("test").contamination) == [expected, ""]
        assert {run.data.tags.get("contamination") for run in mlflow_runs(WORKSPACE)} == {expected, None}
    assert {"may have been trained on the true graph" in text for text in told} == {expected != "none"}
    assert ("is not known" in told[0]) == (expected == "unknown")


@pytest.mark.parametrize(("preset", "subject"), [("sgb-llms", "gpt-4o' may"), ("demo", "labelled the prior may")])
def test_the_presets_are_flagged(cli, preset, subject):
    assert f"{subject} have been trained on the true graph of '" in cli("plan", preset)[1]
