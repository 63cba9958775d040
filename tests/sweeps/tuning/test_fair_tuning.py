"""A final test is independent of its search, or says that it is not. Each method can have a space of its own."""

from pathlib import Path

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from causal_tasks import InputError
from causal_tasks.graphs.builtin_graphs import load_graph
from causal_tasks.io.yaml_files import parse_yaml
from dashboards.mlflow.store import Tracking
from dashboards.plots.figures import use_report_style
from dashboards.report.findings import describe_findings
from dashboards.report.parts.performance.tuning import report_tuning
from sweeps import load_results, tune
from sweeps.spec.document import load_spec
from sweeps.storage.reporting import read_sweep
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from sweeps.tuning.design import TuningDesign
from sweeps.tuning.selection import choose_sparse_setting
from sweeps.tuning.space import spread_settings
from sweeps.tuning.tuned_spec import format_tuned_spec
from tests.specs import mlflow_runs, spec, write_spec

PEAK = "tests.sweeps.tuning.peaks:PEAK"
HEIGHT = {"height": "maximise"}
EXPERT = {"source": "simulated_expert", "precision": 0.8, "recall": 0.8}
FILE = {"source": "file", "path": "prior.csv"}
TABLE = {"table": "t.csv", "graph": "cancer"}


def simulated(graph, rows=50):
    return {"graph": graph, "simulate": {"rows": rows}}


CANCER = simulated("cancer")


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_prior_and_a_table(tmp_path, monkeypatch):
    """The prior gives every true edge of `cancer` 0.6 or 0.4, so that a lower threshold fits it better."""
    monkeypatch.chdir(tmp_path)
    graph = load_graph("cancer").graph
    rows = [f"{cause},{effect},{0.6 if row < 2 else 0.4}" for row, (cause, effect) in enumerate(graph.arrows)]
    Path("prior.csv").write_text("\n".join(["source,target,probability", *rows]))
    values = np.random.default_rng(0).normal(size=(60, len(graph.nodes)))
    np.savetxt("t.csv", values, delimiter=",", header=",".join(graph.nodes), comments="")


def design_of(*methods, datasets=(CANCER,), priors=None, **settings):
    settings = {"search": {"alpha": [0.01, 0.05]}, "test_seeds": 1} | settings
    return TuningDesign(load_spec(spec(*methods, seeds=2, datasets=datasets, priors=priors or {}, tune=settings)))


def test_a_label_wins_over_a_method_and_that_over_a_bare_name():
    methods = [{"method": ["ges", "boss", "pc", PEAK]}, {"method": "ges", "label": "v1.2"}]
    search = {"v1.2.penalty": [3], "ges.penalty": [2], "penalty": [1], f"{PEAK}.x": [4], "boss": {"restarts": [5]}}
    design = design_of(*methods, search=search)
    spaces = {each.name: {name: value.choices for name, value in each.space.items()} for each in design.tuned_methods}
    assert spaces == {
        "ges": {"penalty": (2,)},
        "boss": {"penalty": (1,), "restarts": (5,)},
        PEAK: {"x": (4,)},
        "ges (2)": {"penalty": (3,)},
    }
    assert [baseline.name for baseline in design.baselines] == ["pc"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("search:\n    gse.penalty: [1]", "line 5: .*no method or label 'gse'.*Did you mean 'ges'"),
        ("search:\n    ges.penalti: [1]", "line 5: 'ges' has no 'penalti'.*Did you mean 'penalty'"),
        ("search:\n    penalty: [1]\n    ges.penalty: [-1]", "line 6: 'penalty'"),
        ("search: {penalty: [1]}\n  hold_out: datasets", "line 5: .*needs two"),
    ],
)
def test_a_bad_space_or_test_is_refused_at_its_line(tmp_path, settings, message):
    text = f"datasets: [{{graph: cancer, simulate: {{}}}}]\nmethods: [{{method: ges}}]\ntune:\n  {settings}\n"
    with pytest.raises(InputError, match=message):
        TuningDesign(load_spec(write_spec(tmp_path, text)))


def test_data_sets_that_share_a_graph_or_a_table_form_one_group():
    random = {"graph": {"random": {"nodes": 5, "edges": 4}}, "simulate": {"rows": [50, 60]}}
    sachs = [simulated("sachs"), simulated("sachs_network")]
    datasets = [simulated("asia", [50, 60]), CANCER, random, TABLE | {"name": "t"}, *sachs]
    groups = design_of(datasets=datasets).groups
    assert [len(group.sources) for group in groups] == [2, 2, 2, 2]
    assert [groups[0].name, groups[1].name] == ["asia", "cancer, t"]


@pytest.mark.parametrize(
    ("datasets", "prior", "settings", "test"),
    [
        ([CANCER], EXPERT, {}, "new seeds"),
        ([CANCER], FILE, {}, "not independent"),
        ([simulated("cancer", [50, 60])], FILE, {}, "not independent"),
        ([TABLE], EXPERT, {}, "not independent"),
        ([CANCER], FILE, {"test_datasets": [simulated("cancer", 60)]}, "not independent"),
        ([CANCER], EXPERT, {"test_datasets": [simulated("cancer", 60)], "test_seeds": [0]}, "not independent"),
        ([CANCER], EXPERT, {"test_datasets": [simulated("asia")], "test_seeds": [0]}, "test data sets"),
        ([simulated(["auto_mpg", "alzheimers"])], {"source": "bundled"}, {}, "left-out data sets"),
        ([simulated(["auto_mpg", "alzheimers"])], {"source": "bundled"}, {"hold_out": "seeds"}, "not independent"),
        ([simulated(["cancer", "asia"])], EXPERT, {"hold_out": "seeds"}, "new seeds"),
        ([simulated(["cancer", "asia"])], FILE | {"only": "cancer"}, {}, "not independent"),
    ],
)
def test_only_an_independent_test_is_called_one(datasets, prior, settings, test):
    design = design_of({"method": "pc_prior", "prior": "p"}, datasets=datasets, priors={"p": prior}, **settings)
    assert design.tuned_methods[0].test == test
    header = format_tuned_spec(design, {"pc_prior": [{"alpha": 0.01}]})
    assert ("did not use" in header) == (test in ("new seeds", "test data sets"))


@pytest.mark.parametrize(("member", "test"), [(EXPERT, "new seeds"), (FILE, "not independent")])
def test_an_ensemble_is_drawn_anew_only_if_all_its_members_are(member, test):
    priors = {"a": EXPERT, "b": member, "mean": {"source": "ensemble", "of": {"value": ["a", "b"]}}}
    assert design_of({"method": "pc_prior", "prior": "mean"}, priors=priors).tuned_methods[0].test == test


def test_the_tuned_spec_has_only_the_test_data_sets_and_can_be_planned():
    priors = {"mine": FILE | {"only": "cancer"}, "expert": EXPERT | {"only": {"value": ["cancer", "asia"]}}}
    methods = [{"method": "pc_prior", "prior": ["mine", "expert"]}, {"method": "ges", "only": ["cancer"]}]
    design = design_of(*methods, priors=priors, test_datasets=[simulated("asia")])
    text = format_tuned_spec(design, {method.name: [{"alpha": 0.01}] for method in design.tuned_methods})
    trials = make_plan(load_spec(parse_yaml(text, ""))).trials
    assert [(trial.labels.dataset, trial.method, trial.labels.prior) for trial in trials] == [
        ("asia", "pc_prior", "expert")
    ]
    assert "# This meets none of them: {method: pc_prior, prior: mine, alpha: 0.01}" in text


def test_spread_settings_cover_a_small_grid_and_only_grow_at_the_end():
    grid = {"a": CategoricalDistribution(["x", None]), "b": FloatDistribution(0, 0.3, step=0.1)}
    grid["c"] = IntDistribution(1, 3, log=True)
    first = {"a": None, "b": 0.3, "c": 2}
    settings = spread_settings(grid, [first], 50, seed=0)
    assert settings[0] == first
    assert sorted(map(str, settings)) == sorted(
        str({"a": a, "b": b, "c": c}) for a in ("x", None) for b in (0.0, 0.1, 0.2, 0.3) for c in (1, 2, 3)
    )
    line = {"alpha": FloatDistribution(1e-4, 1, log=True)}
    eight = spread_settings(line, [], 8, seed=0)
    assert spread_settings(line, [], 20, seed=0)[:8] == eight
    assert sorted(int(-2 * np.log10(each["alpha"])) for each in eight) == list(range(8))


def test_without_a_truth_the_defaults_give_way_only_to_a_setting_that_is_better_or_surely_sparser():
    scores = np.array([[1.0, 2, 3, 4], [1.1, 1.9, 3.1, 3.9]])
    assert choose_sparse_setting(scores, np.array([[9.0, 9, 9, 9], [5, 11, 11, 8]]), 0) == 0
    assert choose_sparse_setting(scores, np.array([[9.0, 9, 9, 9], [6, 7, 6, 7]]), 0) == 1
    assert choose_sparse_setting(scores + np.array([[0], [1]]), np.array([[9.0] * 4, [12] * 4]), 0) == 1


@pytest.mark.slow
def test_a_threshold_that_only_fits_one_prior_is_not_called_a_held_out_gain(cli, tmp_path):
    settings = {"search": {"prior_threshold": [0.3]}, "trials": 1, "test_seeds": 2}
    document = spec({"method": "prior_only", "prior": "p"}, seeds=2, priors={"p": FILE}, tracking="summaries")
    path = write_spec(tmp_path, document | {"tune": settings})
    status, out, err = cli("tune", path, "--cpus", 1)
    assert (status, "+0.333" in out, "optimistic and are no test" in out) == (0, True, True)
    assert "For an independent test, search on a second graph" in err
    with pytest.warns(UserWarning, match="are optimistic, because the prior"):
        tuned = tune(path, cpus=1, progress=False)
    assert (tuned.tests, set(tuned.held_out["tune.test"])) == ({"prior_only": "not independent"}, {"not independent"})
    assert "optimistic" in tuned.spec_path.read_text()
    # The defaults lie outside the space, and are scored all the same.
    assert set(load_results("test").query("`tune.trial` == -1")["method.prior_threshold"]) == {0.5}

    findings = next(describe_findings(read_sweep("test", Workspace.from_folder(None)), []))
    assert ("With no independent test" in findings, "significant" in findings) == (True, False)
    client = Tracking.from_folder(tmp_path / ".causal-sweeps").open_client()
    for name in ("test/tuning", "test/held-out/summary"):
        assert "no independent test" in client.get_experiment_by_name(name).tags["mlflow.note.content"]


def tune_peak(on_asia, trials=6, objective=HEIGHT):
    settings = {"objective": objective, "trials": trials, "test_seeds": 1, "search": {"x": {"low": 0, "high": 1}}}
    datasets = [simulated("asia", [50, 60]), CANCER, simulated("survey")]
    document = spec({"method": PEAK, "on_asia": on_asia}, seeds=1, datasets=datasets, tracking="summaries")
    return tune(document | {"tune": settings}, cpus=1, progress=False)


@pytest.mark.slow
def test_left_out_data_influence_neither_the_proposals_nor_the_choice(tmp_path):
    tune_peak("same", trials=3)
    same = tune_peak("same")
    top = min(same.trials.x, key=lambda x: abs(x - 0.3))
    assert same.winners == {PEAK: [{"x": top}]}
    sweep = read_sweep("test", Workspace.from_folder(None))
    assert f"by {0.6 - abs(top - 0.3):+.3f} on each of the 3 folds" in next(describe_findings(sweep, []))
    assert {
        run.data.tags["ranked_by"] for run in mlflow_runs(tmp_path / ".causal-sweeps", "test/held-out/summary")
    } == {"height"}

    for on_asia in ("fails", "opposite"):
        changed = tune_peak(on_asia)
        assert list(changed.trials.x) == list(same.trials.x)
        chosen = changed.held_out[changed.held_out["tune.settings"] == "tuned"]
        assert list(chosen["method.x"][chosen.fold == "asia"]) == [top, top]
        assert min(chosen["method.x"][chosen.fold != "asia"]) > 0.5

    # The folds chose different settings, which the report still treats as one method.
    sweep = read_sweep("test", Workspace.from_folder(None))
    assert sweep.methods == [f"{PEAK} default", f"{PEAK} tuned"]
    with use_report_style():
        (table,) = (block for block in report_tuning(sweep) if getattr(block, "name", "") == "tuning-folds")
    assert [row[1] for row in table.parts[""]] == ["asia", "cancer", "survey"]


@pytest.mark.slow
def test_with_several_objectives_each_fold_tests_a_choice_for_each():
    tuned = tune_peak("same", objective=HEIGHT | {"x": "minimise"})
    chosen = tuned.held_out.groupby("tune.settings")["method.x"].unique().map(list).to_dict()
    top = min(tuned.trials.x, key=lambda x: abs(x - 0.3))
    assert chosen == {"default": [0.9], "tuned for height": [top], "tuned for x": [tuned.trials.x.min()]}
