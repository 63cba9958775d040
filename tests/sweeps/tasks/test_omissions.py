"""`exclude`, `only` on a method, and the pairs that are skipped."""

import re

import pytest

from causal_tasks import InputError, Method
from causal_tasks.discovery.method import MethodParameters
from sweeps.spec.document import load_spec
from sweeps.tasks.column_filter import ColumnFilter
from sweeps.tasks.plan import make_plan
from sweeps.tuning.design import TuningDesign
from tests.examples import frame_of, graph
from tests.specs import SMALL_DATA, spec, write_spec

TABLE = frame_of(graph("a-->b b-->c"), rows=60)
GRID = """\
seeds: 2
datasets:
  - {graph: [asia, cancer], simulate: {rows: [50, 60]}}
methods:
  - {method: pc, alpha: [0.01, 0.1]}
  - {method: pc, alpha: 0.1, label: again}
  - {method: ges}
"""
PLAIN = {"table": "t.csv", "graph": "g.csv", "name": "plain"}
CATEGORIES = {"table": "categories.csv", "graph": "g.csv"}
SERIES = {"table": "t.csv", "time": "rows", "name": "series"}


class _OwnParameters(MethodParameters):
    only: int = 0


WITH_OWN_ONLY = Method(lambda dataset, prior, parameters, context: None, _OwnParameters)


@pytest.fixture
def plan(tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    TABLE.assign(c=["x", "y"] * 30).to_csv(tmp_path / "categories.csv", index=False)
    TABLE.assign(c=TABLE.c.mask(TABLE.index < 3)).to_csv(tmp_path / "gaps.csv", index=False)
    TABLE.assign(site=[1, 2] * 30, height=[5.5, 7.5] * 30).to_csv(tmp_path / "sites.csv", index=False)
    (tmp_path / "g.csv").write_text("cause,effect\na,b\nb,c\n")
    (tmp_path / "tiers.yaml").write_text("tiers: [[a], [b, c]]")
    (tmp_path / "wrong_tiers.yaml").write_text("tiers: [[a], [nobody]]")
    return lambda document, make=make_plan: make(load_spec(write_spec(tmp_path, document)))


def pairs(trials):
    return list(dict.fromkeys((trial.method, trial.labels.dataset) for trial in trials))


@pytest.mark.parametrize(
    ("rules", "is_excluded"),
    [
        ("{method: pc, dataset: asia}", lambda row: (row["method"], row["dataset"]) == ("pc", "asia")),
        ("{method.alpha: 1e-1, simulate.rows: [50, 60]}", lambda row: row.get("method.alpha") == 0.1),
        ("{simulate: {rows: 50}}, {alpha: null}", lambda row: row["simulate.rows"] == 50 or row["method"] == "ges"),
        ("{method: again}", lambda row: "method.label" in row),
        # The labelled entry repeats this one, so its keys depend on this one being counted.
        ("{alpha: 0.1, label: null}", lambda row: row.get("method.alpha") == 0.1 and "method.label" not in row),
        ("{method: ges, seed: 1}", lambda row: (row["method"], row["seed"]) == ("ges", 1)),
    ],
)
def test_exclude_removes_what_it_names_and_changes_no_key(plan, rules, is_excluded):
    whole = plan(GRID).trials
    expected = [(trial.key, trial.labels) for trial in whole if not is_excluded(trial.labels.get_columns())]
    assert [(trial.key, trial.labels) for trial in plan(f"{GRID}exclude: [{rules}]").trials] == expected
    assert 0 < len(expected) < len(whole)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("{alpah: 0.1}", "line 9: the trials have no column 'alpah'. Did you mean 'alpha'"),
        ("{simulate.row: 50}", "line 9: .*Did you mean 'simulate.rows'"),
        ("{dataset: [asia, cancr]}", "line 9: no trial has 'cancr' as its `dataset`. Did you mean 'cancer'"),
        ("{alpha: 0.5}", "line 9: .*Choose from '0.01', '0.1'"),
        ("{method: ges, alpha: 0.1}", "line 9: no trial has these values of 'method', 'method.alpha' together"),
        ("{}", "line 9: name at least one column"),
        ("{method: []}", "line 9: an empty list"),
        ("pc", "line 8: each of `exclude` must be like"),
        ("{rows: [50, 60]}", "line 8: The spec gives no trials"),
    ],
)
def test_a_rule_that_cannot_be_meant_is_refused(plan, rule, message):
    with pytest.raises(InputError, match=message):
        plan(f"{GRID}exclude:\n  - {rule}")


def test_columns_match_by_meaning():
    row = {"dataset": "2024", "a.flag": True, "a.size": 1, "b.size": 2.0, "b.layers": "[3, 5]"}
    assert ColumnFilter({"dataset": 2024, "flag": True, "b.size": 2, "layers": {"value": [3, 5]}}, row).matches(row)
    assert not ColumnFilter({"flag": 1}, row).matches(row)
    with pytest.raises(InputError, match=r"'size' may be any of the columns 'a.size', 'b.size'"):
        ColumnFilter({"size": 1}, row)


def test_exclude_covers_fits_and_memorisation_tests(plan):
    document = spec(
        fits=[{"graph": "truth", "epochs": [1, 2]}],
        memorisation=[{"graph": ["asia", "cancer"], "test": "M1"}],
        llms={"a": {"model": "openai/gpt-4o-mini"}},
        exclude=[{"epochs": 1}, {"method": "M1", "dataset": "asia"}],
    )
    trials = plan(document).trials
    assert [(trial.method, trial.labels.dataset) for trial in trials] == [
        (name, "cancer") for name in ("pc", "M1", "dscm")
    ]
    assert trials[-1].labels.parameters["fit.epochs"] == 2


def test_an_excluded_pair_is_neither_skipped_nor_at_fault(plan):
    document = spec(
        {"method": "notears"},
        {"method": "pc_prior", "prior": "p"},
        datasets=[PLAIN, CATEGORIES, SMALL_DATA],
        priors={"p": {"source": "file", "path": "g.csv"}},
    )
    with pytest.raises(InputError, match="the prior 'p' does not fit the data set 'cancer'"):
        plan(document | {"exclude": [{"dataset": "categories"}]})
    planned = plan(document | {"exclude": [{"dataset": "categories"}, {"prior": "p", "dataset": "cancer"}]})
    assert pairs(planned.trials) == [("notears", "plain"), ("pc_prior", "plain"), ("notears", "cancer")]
    assert not planned.skipped


@pytest.mark.parametrize("only", [["plain", "cancer"], {"value": ["cancer", "plain"]}])
def test_a_method_meets_only_the_data_sets_that_it_lists(plan, only):
    planned = plan(
        spec({"method": "ges", "only": only}, {"method": "pc", "only": "series"}, datasets=[PLAIN, SERIES, SMALL_DATA])
    )
    assert [(trial.method, trial.labels.dataset) for trial in planned.trials] == [
        ("ges", "plain"),
        ("pc", "series"),
        ("ges", "cancer"),
    ]
    assert not planned.skipped
    assert planned.trials[-1].key == plan(spec({"method": "ges"})).trials[0].key


@pytest.mark.parametrize(
    ("only", "message"), [("[asia, cancr]", "Did you mean 'cancer'"), ("[]", "an empty list"), ("{a: b}", "expected")]
)
def test_a_wrong_only_is_refused(plan, only, message):
    with pytest.raises(InputError, match=f"line 7: .*{message}"):
        plan(GRID.replace("ges", f"ges, only: {only}"))


def test_a_method_of_ones_own_keeps_a_parameter_called_only(plan):
    trials = plan(spec({"method": f"{__name__}:WITH_OWN_ONLY", "only": [1, 2]})).trials
    assert [trial.parameters["only"] for trial in trials] == [1, 2]


@pytest.mark.parametrize(
    ("method", "data", "reason"),
    [
        ({"method": "notears"}, CATEGORIES, "holds categories"),
        ({"method": "ges"}, {"table": "gaps.csv", "missing": "testwise"}, "needs complete rows"),
        ({"method": "ges"}, SERIES, "takes rows as independent"),
        ({"method": "notears", "lags": 12}, SMALL_DATA | {"simulate": {"rows": 20}}, "20 rows are too few"),
        ({"method": "true_cpdag"}, {"table": "t.csv"}, "whole true DAG"),
        ({"method": "ica_lingam"}, {"table": "t.csv", "variables": "tiers.yaml"}, "cannot honour tiers"),
    ],
)
def test_a_mismatch_is_skipped_unless_the_method_would_never_run(plan, method, data, reason):
    data = data | {"name": "odd"}
    planned = plan(spec(method, {"method": "pc"}, datasets=[PLAIN, data]))
    assert pairs(planned.trials) == [(method["method"], "plain"), ("pc", "plain"), ("pc", "odd")]
    (pair,) = planned.skipped
    assert (pair.method, pair.dataset, pair.is_dataset_unused) == (method["method"], "odd", False)
    assert reason in pair.reason
    with pytest.raises(InputError, match=rf"line \d+: '{method['method']}' on 'odd': .*{reason}"):
        plan(spec(method, {"method": "pc"}, datasets=[data]))


@pytest.mark.parametrize(
    ("method", "data", "message"),
    [
        ({"method": "notears", "lagz": 1}, CATEGORIES, "unknown key 'lagz'"),
        ({"method": "pc_prior", "prior": "p"}, SMALL_DATA, "does not fit the data set 'cancer'"),
        ({"method": "notears", "resources": {"gpus": 1}}, CATEGORIES, "runs on the CPU"),
        ({"method": "pc"}, {"table": "t.csv", "variables": "wrong_tiers.yaml"}, "nobody"),
        ({"method": "pc"}, {"table": "sites.csv", "group": "site"}, "constant within each `group`"),
        ({"method": "pc", "test": ["fisherz", "chisq"]}, SMALL_DATA, "none of its other data sets"),
    ],
)
def test_a_fault_is_never_skipped(plan, method, data, message):
    with pytest.raises(InputError, match=message):
        plan(spec(method, datasets=[data, PLAIN], priors={"p": {"source": "file", "path": "g.csv"}}))


def test_only_the_settings_that_do_not_fit_are_skipped(plan):
    method = {"method": "pc", "test": ["fisherz", "mixed"], "alpha": [0.01, 0.1], "label": "mine"}
    (pair,) = plan(spec(method, datasets=[SMALL_DATA, CATEGORIES | {"held_out": 0.2}], seeds=3)).skipped
    assert (pair.method, pair.dataset, pair.configurations, pair.remaining) == ("mine", "categories", 2, 2)


def test_an_agent_skips_data_that_mean_nothing_and_a_fit_data_without_a_truth(plan):
    random = {"graph": {"random": {"nodes": 3, "edges": 2}}, "simulate": {}, "name": "drawn"}
    llms = {"a": {"model": "openai/gpt-4o-mini"}}
    datasets = [SMALL_DATA, random, {"table": "t.csv"}]
    planned = plan(spec({"method": "cma"}, datasets=datasets, fits=[{"graph": "truth"}], llms=llms))
    assert [(pair.method, pair.dataset) for pair in planned.skipped] == [("cma", "drawn"), ("dscm", "t")]


def test_a_search_scores_all_its_settings_on_the_same_data(plan):
    document = spec(
        {"method": "pc", "test": "fisherz"}, datasets=[PLAIN, CATEGORIES], tune={"search": {"alpha": [0.1]}}
    )
    design = plan(document, TuningDesign)
    assert pairs(design.plan_trials(design.tuned_methods[0], {"alpha": 0.1}, 0, [0])) == [("pc", "plain")]
    assert [(pair.method, pair.dataset) for pair in design.plan.skipped] == [("pc", "categories")]
    with pytest.raises(InputError, match="holds categories"):
        plan(document | {"tune": {"search": {"test": ["fisherz", "mixed"]}}}, TuningDesign)
    with pytest.raises(InputError, match=r"line \d+: a search takes no `exclude`"):
        plan(document | {"exclude": [{"dataset": "categories"}]}, TuningDesign)


@pytest.mark.slow
def test_plan_run_and_the_report_list_the_skipped_pairs(plan, tmp_path, cli):
    path = write_spec(tmp_path, spec({"method": "ges"}, datasets=[PLAIN, SERIES], tracking="summaries"))
    workspace = ["--workspace", tmp_path / "workspace"]
    for command in (["plan"], ["run", "--cpus", 1]):
        status, out, _ = cli(*command, path, *workspace)
        assert status == 0
        assert re.search(r"series +ges +1 of 1 +The method 'ges' takes rows as independent", out)
        assert "No method runs on 'series'" in out
    assert cli("report", "test", "--out", tmp_path / "report", *workspace)[0] == 0
    report = (tmp_path / "report" / "report.md").read_text()
    assert "No method ran on the data set 'series'" in report
    assert re.search(r"series *\| *ges *\| .*takes rows as independent", report)
