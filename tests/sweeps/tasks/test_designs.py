"""Knowledge, series, experiments, groups and gaps, from the command line and in a sweep."""

import json
from pathlib import Path

import pytest

from causal_tasks import InputError
from sweeps import load_results
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of, graph
from tests.scripted_llm import knowing
from tests.specs import spec, write_spec

CHAIN, LOOP = graph("a-->b b-->c"), graph("a-->b b-->a b-->c")
STRONG = {"weights": {"kind": "uniform", "low": 0.7, "high": 1}}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame_of(CHAIN, **STRONG).to_csv("t.csv", index=False)
    for name, truth in (("chain", CHAIN), ("loop", LOOP)):
        Path(f"{name}.json").write_text(json.dumps({"nodes": truth.nodes, "edges": truth.arrows, "time": "time"}))
    Path("v.yaml").write_text("tiers: [a, [b, c]]")
    Path("hard.csv").write_text("cause,effect,constraint\nb,c,required\n")


def plan(*methods, **settings):
    return make_plan(load_spec(write_spec(Path.cwd(), spec(*methods, **settings))))


def test_a_simulated_series_goes_through_discover_and_score(cli):
    Path("s.csv").write_text(cli("simulate", "loop.json", "--set", "max_lag=2")[1])
    status, out, _ = cli("discover", "s.csv", "--time", "time", "--method", "calibrated", "--out", "found")
    assert (status, out.splitlines()[0]) == (0, "source,target,mark,probability,lags,evidence")
    assert Path("found/lags.csv").read_text().startswith("source,target,lag\na,a,1\n")
    status, out, err = cli("score", "found/edges.csv", "--truth", "loop.json")
    assert (json.loads(out)["f1"], err) == (1, "")
    assert "name it in `--time`" in cli("discover", "s.csv")[2]
    assert "--time rows" in cli("discover", "s.csv", "--exclude", "time")[2]


def test_discover_says_what_to_set_next(cli):
    assert "settle: 'b' (2.0)" in cli("discover", "t.csv", "--suggest")[2]
    frame_of(CHAIN, intervened=0.6, **STRONG).to_csv("e.csv", index=False)
    _, out, err = cli("discover", "e.csv", "--method", "pc", "--intervened", "intervened")
    assert (out.split()[1:], "No experiment would" in err) == (["a,b,-->", "b,c,-->"], True)


def test_an_llm_joins_a_file_and_tiers_and_is_asked_only_what_is_open(cli, server):
    server.answer = lambda seen: knowing(graph("a-->b c-->a c-->b"))(seen.prompt)
    Path("llm.yaml").write_text(json.dumps(server.llm()))
    command = ["discover", "t.csv", "--method", "prior_only", "--llm", "llm.yaml", "--ask", "strategy=pairwise"]
    status, out, _ = cli(*command, "--prior", "hard.csv", "--variables", "v.yaml")
    assert (status, len(server.seen)) == (0, 4)
    assert out.split()[1:] == ["a,b,-->,1.0,supported", "b,c,-->,1.0,supported"]
    Path("other.txt").write_text("/knowledge\nforbiddirect\nb c\n")
    status, _, err = cli(*command, "--prior", "hard.csv", "--prior", "other.txt")
    assert (status, "required by hard.csv but forbidden by other.txt" in err, len(server.seen)) == (2, True, 4)


def test_a_sweep_takes_every_design_and_runs_again_from_its_own_copy(cli, server):
    server.answer = lambda seen: knowing(CHAIN)(seen.prompt)
    Path("series").mkdir()
    frame_of(LOOP, max_lag=2, missing=0.05).to_csv("series/data.csv", index=False)
    Path("loop.json").rename("series/graph.json")
    frame_of(CHAIN, intervened=0.6, **STRONG).assign(site=[1, 2] * 500).to_csv("e.csv", index=False)
    datasets = [
        {"tables": "series", "missing": "testwise"},
        {"table": "t.csv", "graph": "chain.json", "variables": "v.yaml"},
        {"table": "e.csv", "graph": "chain.json", "intervened": "intervened", "group": "site"},
    ]
    priors = {
        "hard": {"source": "file", "path": "hard.csv"},
        "asked": {"source": "llm", "strategy": "pairwise", "only": "t"},
    }
    methods = {"method": "pc", "alpha": 0.001}, {"method": "prior_only", "prior": {"value": ["asked", "hard"]}}
    document = spec(*methods, datasets=datasets, priors=priors, llms={"main": server.llm()}, tracking="summaries")
    assert cli("run", write_spec(Path.cwd(), document), "--cpus", 1)[0] == 0
    results = load_results("test").set_index(["dataset", "method"])
    assert (results.f1.tolist(), len(server.seen)) == ([1] * 4, 4)
    assert results.prior["t", "prior_only"] == "asked + hard"
    assert results.prior_f1.isna()["t", "pc"]
    assert results["table.time"]["series", "pc"] == "time"
    for path in ("series/data.csv", "e.csv"):
        Path(path).unlink()
    for trial in results.trial:
        assert cli("rerun", trial)[0] == 0
    assert Path(json.loads(cli("show", results.trial["series", "pc"])[1])["files"], "lags.csv").exists()


def test_tiers_and_design_are_part_of_a_trials_key():
    frame_of(CHAIN).assign(site=[1, 2] * 500).to_csv("g.csv", index=False)
    entries = [
        {"exclude": "site"},
        {"group": "site"},
        {"exclude": "site", "time": "rows"},
        {"exclude": "site", "variables": "v.yaml"},
    ]
    assert len({plan(datasets=[{"table": "g.csv", **entry}]).trials[0].key for entry in entries}) == 4


@pytest.mark.parametrize(
    ("method", "table", "message"),
    [
        ({"method": "ica_lingam"}, {"variables": "v.yaml"}, "'ica_lingam' cannot honour tiers"),
        ({"method": "boss"}, {"time": "rows"}, "'boss' on 't'.*takes rows as independent"),
        ({"method": "ges", "prior": "expert"}, {"graph": "chain.json"}, "'ges' takes no prior, only required"),
        ({"method": "pc"}, {"time": "rows", "held_out": 0.2}, "which with `time` they are not"),
    ],
)
def test_planning_refuses_what_would_be_ignored(method, table, message):
    priors = {"expert": {"source": "simulated_expert", "precision": 1, "recall": 1}}
    with pytest.raises(InputError, match=message):
        plan(method, datasets=[{"table": "t.csv", **table}], priors=priors)
