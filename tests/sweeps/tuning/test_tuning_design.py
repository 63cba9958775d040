import numpy as np
import pytest

from causal_tasks import InputError
from causal_tasks.io.yaml_files import format_yaml, parse_yaml, restore_written_text
from sweeps.spec.document import load_spec
from sweeps.tuning.design import TuningDesign
from sweeps.tuning.selection import apply_one_standard_error_rule
from tests.specs import write_spec

GOOD = """seeds: 3
datasets: [{graph: asia, simulate: {}}]
methods:
  - {method: pc}
tune:
  objective: f1
  test_seeds: 2
  search:
    alpha: {low: 1e-3, high: 0.2, log: true}
"""


def design_of(tmp_path, text):
    return TuningDesign(load_spec(write_spec(tmp_path, text)))


@pytest.mark.parametrize(
    ("old", "new", "seeds"),
    [
        ("", "", range(20)),
        ("test_seeds: 2", "test_seeds: [19, 20]", [*range(19), 21]),
        ("graph: asia", "graph: [asia, cancer]", range(5)),
        ("methods:", "llms: {main: {model: openai/m}}\nmethods:", range(5)),
    ],
)
def test_one_graph_gets_more_seeds_by_default_unless_they_could_cost_money(tmp_path, old, new, seeds):
    design = design_of(tmp_path, GOOD.replace("seeds: 3\n", "").replace(old, new))
    assert design.seeds == tuple(seeds)
    assert set(design.seeds).isdisjoint(design.test_seeds)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("alpha:", "alpah:", "line 9: .*Did you mean 'alpha'"),
        ("high: 0.2", "high: 2", "line 9: 'alpha' .*less than 1"),
        ("high: 0.2", "hihg: 2", "Did you mean 'high'"),
        ("low: 1e-3", "low: 0", "line 9: .*above 0"),
        ("low: 1e-3", "low: 0.5", "must be below"),
        ("log: true", "step: 0.07", "must divide"),
        ("alpha: {low: 1e-3", "max_depth: {low: 1e-3", "whole numbers"),
        ("{low: 1e-3, high: 0.2, log: true}", "0.05", "list of choices"),
        ("alpha: {low: 1e-3, high: 0.2, log: true}", "test: [kci, chisq]", "chisq"),
        ("objective: f1", "objective: F1", "line 6: .*Did you mean 'f1'"),
        ("objective: f1", "objective: {f1: up}", "maximise"),
        ("test_seeds: 2", "test_seeds: [2, 3]", "line 7: seed 2 is also"),
        ("test_seeds: 2", "test_datasets: [{graph: asia, simulate: {}}]", "must differ"),
        ("method: pc}", "method: pc, alpha: [0.1, 0.2]}", "cannot be a list too"),
        ("{graph: asia, simulate: {}}", "{table: t.csv}", "needs a true graph.*held_out_likelihood"),
    ],
)
def test_a_bad_tuning_spec_is_refused_with_its_cause(tmp_path, cli, old, new, message):
    (tmp_path / "t.csv").write_text(cli("simulate", "cancer", "--set", "rows=30")[1])
    with pytest.raises(InputError, match=message):
        design_of(tmp_path, GOOD.replace(old, new))


def test_a_study_is_the_same_with_more_trials_and_another_on_other_data(tmp_path):
    changes = [("", ""), ("test_seeds: 2", "trials: 99"), ("asia", "cancer"), ("0.2", "0.3"), ("f1", "shd")]
    keys = [design_of(tmp_path, GOOD.replace(*change)).tuned_methods[0].key for change in changes]
    assert (keys[0] == keys[1], len(set(keys))) == (True, 4)


def test_held_out_graphs_are_tested_and_never_searched(tmp_path):
    design = design_of(tmp_path, GOOD.replace("test_seeds: 2", "test_datasets: [{graph: cancer, simulate: {}}]"))
    (subject,) = design.tuned_methods
    assert {trial.labels.dataset for trial in design.plan_trials(subject, {}, 0, design.seeds)} == {"asia"}
    assert {trial.labels.dataset for trial in design.plan_test({"pc": [{"alpha": 0.1}]}).trials} == {"cancer"}


def test_plan_counts_a_studys_trials(tmp_path, cli):
    assert cli("plan", write_spec(tmp_path, GOOD))[1].splitlines()[1].split() == ["pc", "alpha", "50", "3", "150"]


def test_the_sparsest_setting_within_a_paired_standard_error_wins():
    level = np.array([0, 100, 200, 300])
    scores = level + np.array([[1, 1, 1, 1], [1.5, 0.2, 1.4, 0.5], [0.9, 0.9, 0.9, 0.9]])
    assert apply_one_standard_error_rule(scores, np.array([30, 20, 10])) == 1


def test_a_written_spec_reads_back_the_same():
    value = {
        "no": ["null", "1e-3", "007", "", "a: b", "β #", "x\ny", "yes"],
        "n": [1e-7, 3, True, None],
        "m": {"k": []},
    }
    assert parse_yaml(format_yaml(value), "") == value
    assert list(map(restore_written_text, parse_yaml(format_yaml(parse_yaml("[007, 1.10]", "")), ""))) == [
        "007",
        "1.10",
    ]
