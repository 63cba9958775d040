"""Ensembles of priors, controls with swapped names, and a user's own method that asks an LLM, in sweeps."""

import json
import re
from pathlib import Path

import pytest

from causal_tasks import Graph, InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from sweeps import load_results, run_sweep
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.llm_server import PRICE
from tests.reports import reported, words_in
from tests.scripted_llm import knowing
from tests.specs import SMALL_DATA, mlflow_runs, spec, write_spec

CANCER = load_graph("cancer").graph
WRONG = Graph(CANCER.nodes, [("Smoker", "Cancer"), ("Xray", "Smoker")])
EXPERT = {"source": "simulated_expert", "precision": 0.5, "recall": 0.5}
FILES = {
    "one": "Smoker,Cancer,0.9,\nXray,Smoker,0.6,\nCancer,Xray,unknown,",
    "two": "Smoker,Cancer,0.3,\nCancer,Xray,0.8,\nCancer,Smoker,,forbidden",
    "rules": "Pollution,Cancer,,required",
}
OWN_METHOD = """
from causal_tasks import Graph, Method, Result

def ask(dataset, prior, settings, context):
    answers = context.ask(f"Name the effect of {name}." for name in dataset.names)
    return Result(Graph(dataset.names, [pair for pair in zip(dataset.names, answers) if pair[1] in dataset.names]))

ASK = Method(ask, llm_calls=lambda variables: variables)
"""


@pytest.fixture(autouse=True)
def _write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in FILES.items():
        Path(f"{name}.csv").write_text(f"cause,effect,probability,constraint\n{rows}\n")


def ensemble(*members, **keys):
    return {"source": "ensemble", "of": {"value": list(members)}, **keys}


def planned(prior="mean", settings=(), **priors):
    files = {name: {"source": "file", "path": f"{name}.csv"} for name in FILES}
    document = spec({"method": "prior_only", "prior": prior}, priors=files | priors, **dict(settings))
    return make_plan(load_spec(document)).trials


def drawn(trial):
    return trial.prior.draw(CANCER, trial.seed, {})


def test_an_ensemble_is_a_weighted_mean_that_keeps_constraints_and_skips_unknown_pairs():
    prior = drawn(planned(mean=ensemble("one", "two", "rules", weights={"value": [1, 2, 50]}))[0])
    soft = {("Smoker", "Cancer"): 0.5, ("Xray", "Smoker"): 0.2, ("Cancer", "Xray"): 0.8}
    assert prior.stated(0) == soft | {("Pollution", "Cancer"): 1}
    assert prior.constrained("forbidden") == [("Cancer", "Smoker")]


def test_files_that_a_method_takes_beside_an_expert_add_to_it_and_a_nested_ensemble_counts_once():
    perfect = {"source": "simulated_expert", "precision": 1, "recall": 1}
    together = drawn(planned({"value": ["one", "two", "perfect", "rules"]}, perfect=perfect)[0])
    assert together.stated(0)["Smoker", "Cancer"] == pytest.approx(((0.9 + 0.3) / 2 + 1) / 2)
    assert together.stated(0)["Cancer", "Dyspnoea"] == 1
    nested = drawn(planned(mean=ensemble("files", "perfect"), files=ensemble("one", "two"), perfect=perfect)[0])
    assert nested.stated(0)["Smoker", "Cancer"] == pytest.approx((0.6 + 1) / 2)


def test_simulated_experts_in_an_ensemble_err_independently_and_each_cell_keeps_its_row():
    trials = planned(mean=ensemble("a", "b"), a=EXPERT, b=EXPERT | {"recall": [0.5, 1]}, settings={"seeds": 3})
    assert [trial.labels.parameters["prior.2.recall"] for trial in trials] == [0.5, 1] * 3
    assert all(0.5 in drawn(trial).stated(0).values() for trial in trials[::2])
    assert "simulated_expert" in trials[0].labels.prior_sources


def test_an_ensemble_is_only_for_the_data_that_all_its_members_are_for():
    datasets = [SMALL_DATA, {"graph": "asia", "simulate": {"rows": 50}}]
    trials = planned(mean=ensemble("a", "b"), a=EXPERT, b=EXPERT | {"only": "asia"}, settings={"datasets": datasets})
    assert {trial.labels.dataset for trial in trials} == {"asia"}


def test_a_member_is_asked_as_it_is_on_its_own_whatever_the_tiers_and_the_other_members():
    Path("v.yaml").write_text("tiers: [[Smoker], ['*']]")
    data = {"graph": "cancer", "simulate": {"rows": 50}, "variables": "v.yaml"}
    settings = {"datasets": [data], "llms": {"main": {"model": "openai/m"}}}
    priors = {"asked": {"source": "llm", "repeats": 2}, "mean": ensemble("asked", "two", "rules")}
    alone, mean = planned(["asked", "mean"], settings, **priors)[:2]
    assert alone.prior_tasks[0].elicitation.settled
    assert [task.key for task in mean.prior_tasks] == [alone.prior_tasks[0].key]
    assert ("Xray", "Smoker") in mean.prior.build_constraints().constrained("forbidden")


def test_swapped_names_move_beliefs_by_seed_and_leave_constraints():
    trials = planned(mean={"source": "file", "path": "two.csv", "swap_names": True}, settings={"seeds": 4})
    priors = list(map(drawn, trials))
    assert len({tuple(prior.stated(0)) for prior in priors}) > 1
    assert all(("Cancer", "Xray") not in prior.stated(0.8) for prior in priors)
    assert all(prior.constrained("forbidden") == [("Cancer", "Smoker")] for prior in priors)
    assert all(trial.labels.is_control for trial in trials)
    assert planned(mean=ensemble("one", "control"), control=EXPERT | {"swap_names": True})[0].labels.is_control


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"mean": ensemble("one", "b"), "b": ensemble("two", "mean")}, "'mean' contains 'b' contains 'mean'"),
        ({"mean": ensemble("one", "too")}, "has no 'too'.*'two'"),
        ({"mean": {"source": "ensemble", "of": ["one", "two"]}}, r"write `of: \{value"),
        ({"mean": ensemble("one", "one")}, "names a prior twice"),
        ({"mean": ensemble("one", "two", weights=[1, 2])}, "write the `weights` as"),
        ({"mean": ensemble("one", "two", weights={"value": [1]})}, "a number for each of the 2"),
        ({"mean": ensemble("one", "two", weights={"value": [1, 0]})}, "greater than 0"),
        ({"mean": {"source": "file", "path": "rules.csv", "swap_names": True}}, "only required and forbidden"),
    ],
)
def test_faulty_priors_name_the_fix(priors, message):
    with pytest.raises(InputError, match=message):
        planned(**priors)


@pytest.fixture
def study(server, tmp_path):
    def answer(seen):
        if named := re.fullmatch(r"Name the effect of (\w+)\.", seen.prompt):
            return "Cancer" if named[1] in ("Smoker", "Pollution") else "none"
        return knowing(CANCER if seen.body["model"] == "wise" else WRONG)(seen.prompt)

    server.answer = answer
    Path("asking_method.py").write_text(OWN_METHOD)
    llms = {name: server.llm(model=f"openai/{name}", price=PRICE) for name in ("wise", "rash")}
    priors = {
        "a": {"source": "llm", "llm": "wise", "swap_names": [False, True]},
        "b": {"source": "llm", "llm": "wise"},
        "c": {"source": "llm", "llm": "rash", "strategy": "pairwise"},
        "mean": ensemble("b", "c", weights={"value": [3, 1]}),
    }
    methods = [{"method": ["prior_only", "pc_prior"], "prior": ["a", "mean"]}, {"method": "pc"}]
    methods.append({"method": "asking_method:ASK", "llm": "wise"})
    return spec(*methods, seeds=2, llms=llms, priors=priors)


@pytest.mark.slow
def test_members_are_paid_for_once_and_all_of_it_is_planned_reported_and_verified(study, server, cli, tmp_path):
    path = write_spec(tmp_path, study)
    out = cli("plan", path)[1]
    assert re.search(r"wise +openai/wise +0 +6 .*\n *rash +openai/rash +0 +20 ", out)
    assert re.search(r"up to 10 calls to 'wise'.* 12,000 tokens and \$14.00", out)
    assert cli("run", path, "--cpus", 1)[0] == 0
    assert len(server.seen) == 6 + 20 + 5

    results = load_results("test")
    mean = results[(results.prior == "mean") & (results.method == "prior_only")]
    assert mean[["f1", "llm_calls", "llm_usd"]].values.tolist() == [pytest.approx([1, 26, 0.52])] * 2
    own = results[results.method == "asking_method:ASK"]
    assert own[["predicted_edges", "llm_calls", "llm_usd"]].values.tolist() == [pytest.approx([2, 5, 0.1])] * 2
    assert len(json.loads(cli("show", mean.trial.iloc[0], "--transcript")[1])["transcript"]) == 26
    assert "equals the stored" in cli("rerun", mean.trial.iloc[0])[2]
    prior_runs = mlflow_runs(tmp_path / ".causal-sweeps", "test/priors")
    calls = {run.data.params["llm.model"]: run.data.metrics["llm_calls"] for run in prior_runs}
    assert calls == {"openai/wise": 6, "openai/rash": 20}

    table = reported(cli, "test", report := tmp_path / "report")
    controls = table("swapped-names").set_index("method")
    assert controls.real_minus_swapped["prior_only a (names swapped)"] > 0.4
    summary = (report / "summary.csv").read_text().splitlines()
    assert [",control," in line for line in summary if "(names swapped)" in line] == [True, True]
    assert not any("swapped" in name for name in table("hybrids").hybrid)
    words = " ".join(words_in((report / "figures" / "f1-by-llm-cost.svg").read_text()))
    assert ("wise + rash" in words, "swapped" in words) == (True, False)

    assert cli("export", "test", "--out", "study.zip")[0] == 0
    status, out, err = cli("verify", "study.zip", "--cpus", 1)
    assert (status, len(server.seen)) == (0, 31), out + err


@pytest.mark.slow
def test_a_blocked_member_blocks_its_ensemble_once_and_shards_pay_once(study, server, cli, tmp_path):
    study["tracking"] = "summaries"
    study["llms"]["rash"]["max_requests"] = 3
    results = run_sweep(study, cpus=1, progress=False)
    assert list(results.status == "blocked") == list(results.prior == "mean")

    del study["llms"]["rash"]["max_requests"]
    path = write_spec(tmp_path, study)
    assert cli("run", path, "--priors-only")[0] == 0
    for shard in ("1/2", "2/2"):
        assert cli("run", path, "--shard", shard, "--spread-priors", "--cpus", 1)[0] == 0
    assert cli("merge")[0] == 0
    assert (set(load_results("test").status), len(server.seen)) == ({"ok"}, 31)


@pytest.mark.slow
def test_an_ensemble_and_an_own_method_ask_through_rays_actors(study, server, ray_cluster):
    methods = [{"method": "prior_only", "prior": "mean"}, {"method": "asking_method:ASK", "llm": "wise"}]
    results = run_sweep(study | {"methods": methods, "tracking": "summaries"}, progress=False)
    assert (list(results.predicted_edges), list(results.llm_calls), len(server.seen)) == ([4, 2] * 2, [26, 5] * 2, 31)
