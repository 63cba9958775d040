"""Each kind of sweep can be exported and verified: with LLMs, searches, fits, DataFrames and the catalogue."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from causal_tasks import Graph
from causal_tasks.graphs.builtin_graphs import load_graph
from sweeps import load_results, run_sweep, tune
from tests.archives import PRIVATE_VALUE, find_members, follow_report, make_table, read_members, tamper, without_mlflow
from tests.scripted_llm import agent_script, changes, knowing
from tests.specs import SMALL_DATA, assert_same_results, spec, write_spec

pytestmark = pytest.mark.slow
KEY = "made-up-key-0123456789"


@pytest.fixture(autouse=True)
def author(tmp_path, monkeypatch):
    (tmp_path / "author").mkdir()
    monkeypatch.chdir(tmp_path / "author")
    monkeypatch.setattr("sweeps.cli.running._describe_mlflow", lambda *_: "")
    with without_mlflow():
        yield tmp_path / "author"


@pytest.fixture
def hand_over(author, cli, tmp_path, monkeypatch):
    """Export the sweep with and without its tables, and leave the author's machine for good."""

    def export():
        for arguments in (["--out", "../private.zip"], ["--out", "../whole.zip", "--tables"]):
            status, _, err = cli("export", "test", *arguments)
            assert status == 0, err
        monkeypatch.chdir(tmp_path)
        shutil.rmtree(author)

    return export


def run(document, **options):
    return run_sweep(document, cpus=1, progress=False, **options)


def assert_verified(cli, count, *arguments):
    status, out, err = cli("verify", *arguments, "--cpus", 1)
    assert status == 0, out + err
    assert out.endswith(f"Ran {count} again: no result differs.\n"), out
    return out


def test_llm_replies_are_replayed_without_a_key(server, cli, author, hand_over, tmp_path, monkeypatch):
    cancer = knowing(load_graph("cancer").graph)
    shares = agent_script(shares=lambda *_: (70, 10))
    server.answer = lambda seen: (shares if "Share 100" in seen.prompt else cancer)(seen.prompt)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    (tmp_path / "papers").mkdir()
    (tmp_path / "papers" / "one.txt").write_text("Smoking causes cancer.")
    make_table().to_csv("rows.csv", index=False)
    retrieval = {"folder": str(tmp_path / "papers"), "embedder": "openai/embedder"}
    priors = {"asked": {"source": "llm", "strategy": "probabilities", "retrieval": retrieval, "only": "cancer"}}
    priors["plain"] = {"source": "llm", "strategy": "pairwise", "only": "cancer"}
    datasets = [SMALL_DATA, {"table": "rows.csv"}]
    memorisation = [{"graph": "cancer", "test": "M1"}]
    document = spec({"method": "prior_only", "prior": ["asked", "plain"]}, priors=priors, memorisation=memorisation)
    path = write_spec(author, document | {"datasets": datasets, "methods": [*document["methods"], {"method": "pc"}]})
    other = spec({"method": "prior_only", "prior": "plain"}, priors={"plain": priors["plain"]}, name="other")
    run(other, llms={"m": {"model": "openai/other-model"}})
    assert cli("run", path, "--llm", "openai/scripted", "--cpus", 1)[0] == 0
    results = load_results("test")
    assert cli("report", "test", "--out", "../report", "--with-inputs")[0] == 0
    hand_over()
    shutil.rmtree("papers")
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/the-readers-own")
    requests = len(server.seen), len(server.embedded)

    for text in (KEY, "other-model", tmp_path):
        assert find_members("whole.zip", text) == []
    assert assert_verified(cli, "5 of 5 trials", "whole.zip").count("\n") == 1
    assert "cannot be planned without" in assert_verified(cli, "4 of 5 trials", "private.zip")

    def change_answers(text):
        header, *entries = map(json.loads, text.splitlines())
        for entry in entries:
            entry["reply"]["text"] = entry["reply"]["text"].replace(
                '"forwards": 70, "backwards": 10', '"forwards": 60, "backwards": 10'
            )
        return "".join(f"{json.dumps(entry)}\n" for entry in (header, *entries))

    status, out, _ = cli("verify", tamper("whole.zip", "forged.zip", "llm-replies.jsonl", change_answers))
    assert status == 1
    assert "replies give another prior" in out

    make_table().to_csv("rows.csv", index=False)
    workspace = follow_report(cli, tmp_path / "report", tmp_path / "copy", monkeypatch, tmp_path)
    assert_same_results(
        load_results("test", workspace).drop(columns="prior.retrieval"), results.drop(columns="prior.retrieval")
    )
    assert (len(server.seen), len(server.embedded)) == requests


def test_agents_and_fits_keep_their_models_and_pictures_private(server, cli, hand_over):
    script = agent_script([changes("add a b")])
    server.answer = lambda seen: script(seen.prompt)
    make_table().to_csv("rows.csv", index=False)
    Path("chain.csv").write_text("source,target\na,b\nb,c\n")
    agent = {"method": "cma", "decide": "sample", "training": {"epochs": 2}, "max_iterations": 2}
    fit = {"graph": "chain.csv", "epochs": 2, "do": "a=1"}
    results = run(spec(agent, datasets=[{"table": "rows.csv"}], fits=[fit], llms={"main": server.llm()}))
    assert list(results.status) == ["ok", "ok"]
    hand_over()

    def list_trial_files(path):
        return {Path(name).name for name in read_members(path) if name.startswith("trials/")}

    assert list_trial_files("private.zip") == {"effects.csv", "reasons.csv"}
    assert {"model.dscm", "samples.png"} < list_trial_files("whole.zip")
    status, _, err = cli("verify", "private.zip")
    assert status == 2
    assert "Nothing was verified" in err
    assert "'rows.csv' with --data" in err
    make_table().to_csv("rows.csv", index=False)
    assert_verified(cli, "2 of 2 trials", "private.zip", "--data", ".")


OWN_AGENT = """
from causal_tasks import Graph, LlmUse, Method, Result
from causal_tasks.llm.chat import Request


def ask(dataset, prior, settings, context):
    (reply,) = context.services.chat([Request(({"role": "user", "content": dataset.to_frame().head().to_csv()},))])
    return Result(Graph(dataset.names), metrics={"length": len(reply.text)})


ASKING = Method(ask, waits=True, llm_use=lambda settings: LlmUse(max_calls=lambda size: 1))
"""


def test_the_prompts_of_an_own_method_count_as_rows_of_its_table(ray_cluster, server, cli, hand_over):
    Path("own_agent.py").write_text(OWN_AGENT)
    make_table().to_csv("rows.csv", index=False)
    datasets = [SMALL_DATA, {"table": "rows.csv"}]
    results = run(spec({"method": "own_agent:ASKING"}, datasets=datasets, llms={"main": server.llm()}))
    assert list(results.status) == ["ok", "ok"]
    hand_over()
    assert find_members("private.zip", PRIVATE_VALUE) == []
    make_table().to_csv("rows.csv", index=False)
    assert "prompts may quote a table" in assert_verified(cli, "1 of 2 trials", "private.zip", "--data", ".")
    assert_verified(cli, "2 of 2 trials", "whole.zip")
    assert len(server.seen) == 2


def test_a_search_is_verified_with_its_final_test(cli, hand_over):
    search = {"trials": 3, "test_seeds": 2, "search": {"alpha": {"low": 0.01, "high": 0.2}}}
    tune(spec(seeds=1, tracking="summaries", tune=search), cpus=1, progress=False)
    count = len({*load_results("test").trial, *load_results("test/held-out").trial})
    hand_over()
    assert "search itself was not repeated" in assert_verified(cli, f"{count} of {count} trials", "private.zip")
    assert cli("report", "private.zip", "--out", "report")[0] == 0
    assert Path("report/tables/tuned-settings.csv").exists()


def test_dataframes_and_changed_tables_are_taken_from_the_workspace(cli, hand_over):
    make_table().iloc[:50].to_csv("changed.csv", index=False)
    truth = Graph("abc", [("a", "b"), ("b", "c")])
    run(spec(datasets=[{"table": make_table(), "graph": truth}, {"table": "changed.csv"}]))
    Path("changed.csv").write_text("edited,later\n")
    hand_over()
    assert find_members("private.zip", PRIVATE_VALUE) == find_members("whole.zip", "edited,later") == []
    assert not any(name.startswith("tables/") for name in read_members("private.zip"))
    assert_verified(cli, "2 of 2 trials", "whole.zip")
    make_table().to_csv("supplied.csv", index=False)
    assert "NOT CHECKED: 1 trial" in assert_verified(cli, "1 of 2 trials", "private.zip", "--data", ".")


def test_the_catalogue_is_fetched_and_never_packed(catalogue, cli, hand_over):
    make_table().to_csv("rows.csv", index=False)
    network = {"graph": "asia", "simulate": {"mechanism": "network", "rows": 500}}
    run(spec(datasets=[network, {"table": ["sachs", "rows.csv"]}]))
    hand_over()
    members = read_members("whole.zip")
    assert {name for name in members if not name.startswith("ledger/")} == {
        "archive.json",
        "inputs/spec.yaml",
        "inputs/rows.csv",
    }
    assert not any(json.loads(line)["content"]["network"] for line in members["ledger/recipes.jsonl"].splitlines())
    assert_verified(cli, "3 of 3 trials", "whole.zip")
    assert_verified(cli, "2 of 3 trials", "private.zip")


def test_only_the_sweeps_own_trials_and_metrics_are_exported(cli, hand_over):
    Path("other_metric.py").write_text("def unshared(result, truth, frame):\n    return 1\n")
    run(spec(seeds=3))
    run(spec({"method": "pc", "label": "unshared"}, {"method": "empty"}, name="other", metrics="other_metric:unshared"))
    # A race, or `forget`, takes trials off a sweep's list.
    with closing(sqlite3.connect(".causal-sweeps/ledger.db")) as database, database:
        database.execute("DELETE FROM sweep_trials WHERE sweep = 'test' AND position = 2")
    hand_over()
    assert find_members("private.zip", "unshared") == find_members("private.zip", '"empty"') == []
    assert_verified(cli, "2 of 2 trials", "private.zip")
