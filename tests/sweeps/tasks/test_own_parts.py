"""`check` and `effect` as commands, and sweeps with a user's own simulator, metric, tables and objects."""

import json
import sys
from pathlib import Path

import networkx as nx
import pytest

from causal_tasks import InputError, check, effect, simulate
from sweeps import load_results, run_sweep
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from sweeps.tuning.design import TuningDesign
from tests.examples import graph
from tests.specs import spec, write_spec

DAG = graph("a-->c b-->c c-->d")
STRONG = {"weights": {"kind": "uniform", "low": 0.7, "high": 1.2}}
OWN = """
def sums(graph, rows, rng, weight=1.0):
    columns = {}
    for node in graph.causal_order():
        columns[node] = rng.normal(size=rows) + weight * sum(columns[each] for each in graph.parents()[node])
    return columns

def spread(result, truth, frame):
    return {"largest_spread": frame.std().max(), "f1": -1, "edges_over": len(result.graph.edges) - len(truth.edges)}

def broken(result, truth, frame):
    raise KeyError("oops")
"""


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    DAG.save("g.json")
    Path("own_parts.py").write_text(OWN)
    yield
    sys.modules.pop("own_parts", None)


def run(cli, document):
    assert cli("run", write_spec(Path.cwd(), {**document, "tracking": "summaries"}), "--cpus", 1)[0] == 0
    return load_results("test", graphs=True)


def test_the_commands_give_what_the_functions_do(cli):
    (frame := simulate(DAG, **STRONG)).to_csv("t.csv", index=False)
    assert cli("discover", "t.csv", "--set", "alpha=0.01", "--out", "found")[0] == 0
    assert Path("found/graph.svg").read_text().startswith("<svg")
    assert "is consistent with" in cli("check", "t.csv", "--graph", "found/edges.csv")[1]
    graph("a-->c b-->c", "d").save("less.csv")
    status, out, _ = cli("check", "t.csv", "--graph", "less.csv", "--format", "json")
    assert (status, json.loads(out)["consistent"]) == (0, False)
    assert json.loads(out)["violations"][0]["effect_size"] == pytest.approx(
        check(frame, "less.csv").violations.effect_size[0]
    )
    command = ["effect", "t.csv", "--of", "a", "--on", "d", "--format", "json"]
    assert json.loads(cli(*command, "--graph", "g.json")[1])["low"] == pytest.approx(effect(frame, "a", "d", DAG).low)
    found = json.loads(cli(*command, "--method", "pc", "--set", "alpha=0.01", "--set", "resamples=20")[1])
    assert found["high"] == pytest.approx(effect(frame, "a", "d", method="pc", alpha=0.01, resamples=20).high)
    assert "either a `--graph` or a `--method`" in cli(*command)[2]


@pytest.mark.slow
def test_own_simulators_and_metrics_and_a_new_metric_reruns_no_method(cli):
    own = {"graph": "g.json", "simulate": {"mechanism": "own_parts:sums", "options": {"weight": [1, 3]}}}
    document = spec({"method": ["pc", "empty"]}, datasets=[own, {"graph": "g.json", "simulate": STRONG}])
    before = run(cli, document)
    after = run(cli, {**document, "metrics": ["own_parts:spread", "own_parts:broken", "check", "effects"]})
    assert (after.seconds.tolist(), after.f1.tolist()) == (before.seconds.tolist(), before.f1.tolist())
    assert after.largest_spread[:4].tolist() == pytest.approx([2, 2, 172**0.5, 172**0.5], rel=0.08)
    assert (after.edges_over[1], after.check_score[4], after.check_score[5] <= 0.5) == (-3, 1, True)
    assert (after.effect_error[4] < 0.06, after.effect_error[5] > 0.4, after.effect_coverage[5]) == (True, True, 0)
    undefined = json.loads(cli("show", after.trial[0])[1])["undefined"]
    assert ("KeyError" in undefined["broken"], "only for a linear simulation" in undefined["effect_error"]) == (
        True,
        True,
    )
    assert cli("rerun", after.trial[0])[0] == cli("report", "test", "--out", "page")[0] == 0
    assert f"{after.effect_error[5]:.3f}" in cli("status", "test")[1]
    assert "effect_coverage" in Path("page/tables/metrics-1.csv").read_text()
    Path("own_parts.py").write_text(OWN.replace("largest_spread", "widest"))
    del sys.modules["own_parts"]
    edited = run(cli, {**document, "metrics": ["own_parts:spread"]})
    assert (edited.trial == after.trial).tolist() == [False] * 4 + [True] * 2
    assert ("largest_spread" in edited, edited.widest.notna().all(), edited.seconds[4]) == (
        False,
        True,
        before.seconds[4],
    )


@pytest.mark.slow
def test_they_reach_rays_workers(ray_cluster):
    own = {"graph": "g.json", "simulate": {"mechanism": "own_parts:sums"}}
    results = run_sweep(spec(datasets=[own], metrics="own_parts:spread", tracking="summaries"))
    assert results.largest_spread[0] == pytest.approx(2, rel=0.08)


def test_files_as_seeds_and_hidden_nodes(cli):
    for seed in range(11):
        simulate(DAG, seed, rows=100 + seed).to_csv(f"run_{seed}.csv", index=False)
    graph("a-->b h-->b h-->c d-->c").save("h.json")
    hidden = {"graph": "h.json", "simulate": {"hidden": "h", **STRONG}}
    results = run(
        cli, spec({"method": "fci", "alpha": 0.001}, datasets=[{"table": "run_*.csv", "graph": "g.json"}, hidden])
    )
    assert results[results.dataset == "run"].rows.tolist() == list(range(100, 111))
    assert (results.truth.iloc[0], results.truth.iloc[-1]) == (DAG, graph("ao->b b<->c do->c"))
    assert (results.graph.iloc[-1], results.endpoint_f1.iloc[-1]) == (results.truth.iloc[-1], 1)
    assert cli("report", "test")[0] == 0
    with pytest.raises(InputError, match="files for seeds 0 to 1, and none for seed 2"):
        make_plan(load_spec(spec(datasets=[{"table": {"value": ["run_0.csv", "run_1.csv"]}}], seeds=3)))


def test_objects_in_a_spec_are_the_same_trials_as_their_files():
    (frame := simulate(DAG).round(6)).to_csv("t.csv", index=False)

    def trials(table, truth):
        datasets = [{"table": table, "graph": truth}, {"graph": truth, "simulate": {}}]
        document = spec(
            {"method": "pc_prior", "prior": "p"}, datasets=datasets, priors={"p": {"source": "file", "path": truth}}
        )
        return make_plan(load_spec(document)).trials

    found = trials(frame, nx.DiGraph(DAG.arrows))
    assert [each.key for each in found] == [each.key for each in trials("t.csv", "g.json")]
    assert [each.labels.dataset for each in found] == ["table 1", "graph 1"]


def test_the_checks_score_is_an_objective_that_needs_no_truth():
    simulate(DAG).to_csv("t.csv", index=False)
    tune = {"objective": "check_score", "search": {"alpha": {"low": 0.01, "high": 0.2}}}
    trial = TuningDesign(load_spec(spec(datasets=[{"table": "t.csv"}], tune=tune))).plan.trials[0]
    assert (trial.metrics, trial.data.held_out) == (("check 3",), None)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"metrics": ["efects"]}, "Unknown metric 'efects'. Did you mean 'effects'"),
        ({"metrics": ["own_parts:none"]}, "Cannot import the metric"),
        ({"datasets": [{"graph": "g.json", "simulate": {"mechanism": "own_parts:broken"}}]}, "failed: KeyError"),
        ({"datasets": [{"table": "no_*.csv"}]}, "no file matches"),
    ],
)
def test_planning_names_the_fault(changes, message):
    with pytest.raises(InputError, match=message):
        make_plan(load_spec(spec(**changes)))
