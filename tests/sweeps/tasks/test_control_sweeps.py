"""Sweeps and searches on tables with `controls`."""

import json

import pandas as pd
import pytest

from causal_tasks import InputError
from cluster.task import Services
from sweeps import load_results
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from sweeps.tuning.design import TuningDesign
from tests.examples import frame_of, graph
from tests.reports import reported
from tests.specs import mlflow_runs, spec, write_spec

DAG = graph("a-->c b-->c c-->d d-->e")
CONTROLS = {"decoys": 2, "planted": 3}
PRIORS = {
    "file": {"source": "file", "path": "prior.csv"},
    "expert": {"source": "simulated_expert", "precision": 0.7, "recall": 0.7},
}
METRICS = ["decoys_kept", "planted_found", "control_f1"]


@pytest.fixture(autouse=True)
def _tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["one", "two"]):
        frame_of(DAG, seed, rows=300).to_csv(f"{name}.csv", index=False)
    (tmp_path / "truth.csv").write_text("cause,effect\n" + "".join(f"{a},{b}\n" for a, b in DAG.arrows))
    (tmp_path / "prior.csv").write_text("cause,effect,probability\na,c,0.95\nb,c,0.6\na,e,0.7\n")


def run_here(document):
    plan = make_plan(load_spec(document))
    return [trial.run(Services(plan.tables.__getitem__, [])) for trial in plan.trials]


def test_other_metrics_ignore_the_added_columns():
    def measure(controls):
        table = {"table": "one.csv", "graph": "truth.csv", "held_out": 0.2, "controls": controls}
        methods = {"method": "prior_only", "prior": ["file", "expert"]}, {"method": ["empty", "true_cpdag"]}
        return run_here(spec(*methods, datasets=[table], priors=PRIORS, seeds=1, metrics=["check"]))

    controlled = measure(CONTROLS)
    assert [[outcome.metrics[name] for name in METRICS] for outcome in controlled] == [
        [1, 0, 0],
        [1, 0, 0],
        [0, 0, 0],
        [0, 1, 1],
    ]
    for plain, outcome in zip(measure(None), controlled, strict=True):
        assert (outcome.graph, outcome.probabilities) == (plain.graph, plain.probabilities)
        for name in plain.metrics.keys() - {"seconds", "cpu_seconds", "peak_memory_gb"}:
            assert outcome.metrics[name] == plain.metrics[name], name


def test_a_method_with_only_tiers_is_told_of_no_decoy(tmp_path):
    (tmp_path / "variables.yaml").write_text("tiers: [[a, b], [c, d, e]]")
    table = {"table": "one.csv", "variables": "variables.yaml", "controls": CONTROLS}
    (outcome,) = run_here(spec({"method": "pc", "alpha": 0.001}, datasets=[table], seeds=1))
    assert outcome.metrics["decoys_kept"] == 0
    assert outcome.metrics["planted_found"] > 0


def test_an_llm_is_asked_the_same_with_and_without_controls():
    document = spec(
        {"method": "prior_only", "prior": "asked"},
        datasets=[{"table": "one.csv", "controls": [None, CONTROLS]}],
        priors={"asked": {"source": "llm"}},
        llms={"main": {"model": "openai/any", "api_base": "http://127.0.0.1:9"}},
        seeds=2,
    )
    trials = make_plan(load_spec(document)).trials
    assert len({trial.key for trial in trials}) == 3
    assert len({trial.prior_tasks[0].key for trial in trials}) == 1
    (skipped,) = make_plan(load_spec(document | {"methods": [{"method": "cma"}]})).skipped
    assert "never asked about control columns" in skipped.reason


@pytest.mark.slow
def test_controls_reach_the_score_table_results_mlflow_the_report_and_rerun(tmp_path, cli):
    document = spec(
        {"method": "pc"},
        {"method": "prior_only", "prior": "file"},
        datasets=[{"table": ["one.csv", "two.csv"], "graph": "truth.csv", "controls": [None, CONTROLS]}],
        priors=PRIORS,
        seeds=1,
    )
    status, out, _ = cli("run", write_spec(tmp_path, document), "--cpus", 1)
    assert (status, "decoys_kept  planted_found  control_f1" in out) == (0, True)
    results = load_results("test")
    results["method"] = results.method.replace({"prior_only": "prior_only file"})
    plain = results[results.decoys_kept.isna()]
    controlled = results[results.decoys_kept.notna()]
    table = reported(cli, "test", tmp_path / "report")
    assert list(table("ranking").data_sets) == [2, 2]
    assert table("ranking").set_index("method").f1.to_dict() == pytest.approx(
        plain.groupby("method").f1.mean().to_dict()
    )
    pd.testing.assert_frame_equal(
        table("controls").set_index("method")[METRICS], controlled.groupby("method")[METRICS].mean(), check_dtype=False
    )
    trial = controlled.iloc[0]
    (run,) = [run for run in mlflow_runs(tmp_path / ".causal-sweeps") if run.data.tags["trial"] == trial.trial]
    assert run.data.metrics["planted_found"] == trial.planted_found
    listed = pd.read_csv(json.loads(cli("show", trial.trial)[1])["files"] + "/controls.csv")
    assert (listed[listed.role.str.startswith("planted")].joined == "yes").mean() == trial.planted_found
    (tmp_path / "one.csv").unlink()
    _, out, err = cli("rerun", trial.trial)
    assert (json.loads(out)["metrics"]["control_f1"], "equals" in err) == (trial.control_f1, True)


def design_search(objective, **table):
    tune = {"objective": objective, "search": {"alpha": {"low": 0.001, "high": 0.5}}}
    return TuningDesign(load_spec(spec({"method": "pc"}, datasets=[table], tune=tune)))


def test_a_search_on_controls_needs_no_truth_and_adds_them_if_need_be():
    design = design_search(METRICS, table="one.csv")
    assert list(design.objectives.values()) == [-1, 1, 1]
    assert design.sources[0].recipe.controls.planted == 3
    assert design_search("decoys_kept", table="one.csv", controls={"decoys": 1}).sources[0].recipe.controls.decoys == 1
    with pytest.raises(InputError, match="needs `planted` above 0"):
        design_search("control_f1", table="one.csv", controls={"decoys": 1})
    with pytest.raises(InputError, match="'asia' is simulated"):
        design_search("control_f1", graph="asia", simulate={})


@pytest.mark.parametrize(
    ("controls", "message"), [({"decoy": 2}, "Did you mean 'decoys'"), ({}, "above 0"), (2, "expected a mapping")]
)
def test_mistakes_in_controls_are_named(controls, message):
    with pytest.raises(InputError, match=message):
        make_plan(load_spec(spec(datasets=[{"table": "one.csv", "controls": controls}])))


def test_init_scores_a_table_without_a_truth_on_controls(cli):
    assert cli("init", "one.csv")[0] == 0
    assert all(trial.data.controls for trial in make_plan(load_spec("one.yaml")).trials)
