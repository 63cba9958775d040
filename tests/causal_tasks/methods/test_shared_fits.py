"""Runs that differ only in a final cut share a fit, and no other runs do."""

import pytest

from causal_tasks import Prior
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.discovery.context import Context
from causal_tasks.discovery.running import run_method
from causal_tasks.methods.registry import find_method
from causal_tasks.priors.constraints import Constraints
from sweeps import run_sweep
from sweeps.spec.document import load_spec
from sweeps.tasks.plan import make_plan
from tests.examples import frame_of, random_dag
from tests.specs import spec

DATA = build_dataset(frame_of(random_dag(0, 4, 4), rows=100))
# Each method has its usual settings, two cuts that give different graphs, and a change to its fit.
CASES = {
    "notears": ({}, {"threshold": 0.1}, {"threshold": 5}, {"l1": 0.3}),
    "dagma": ({}, {"threshold": 0.1}, {"threshold": 5}, {"standardise": False}),
    "golem": ({"steps": 1000}, {"threshold": 0.1}, {"threshold": 5}, {"equal_variances": True}),
    "cam": ({}, {"alpha": 0.9}, {"alpha": 1e-100}, {"max_neighbours": 1}),
    "score": ({}, {"alpha": 0.9}, {"alpha": 1e-100}, {"ridge": 0.1}),
    "tcdf": ({"epochs": 30}, {"significance": 1}, {"significance": 0}, {"kernel_size": 2}),
    "dag_gnn": ({"epochs": 1}, {"threshold": 1e-9}, {"threshold": 5}, {"patience": 3}),
}


def run(name, settings, work, seed=0, prior=None):
    method = find_method(name)
    context = Context(DATA, seed, work)
    result = run_method(method, prior, method.parameters(**CASES[name][0], **settings), context)
    return result, context.used_shared_work


@pytest.mark.parametrize("name", CASES)
def test_another_cut_reuses_the_fit_and_gives_the_result_of_a_lone_run(name):
    _, loose, strict, other_fit = CASES[name]
    work = {}
    sparse, _ = run(name, strict, work)
    dense, is_shared = run(name, loose, work)
    alone, _ = run(name, loose, {})
    assert is_shared
    assert (dense, dense.steps) == (alone, alone.steps)
    assert len(dense.graph.edges) > len(sparse.graph.edges)
    assert not run(name, loose | other_fit, work)[1]


@pytest.mark.parametrize(("name", "is_shared"), [("tcdf", False), ("dagma", True)])
def test_only_a_fit_that_ignores_the_seed_is_shared_across_seeds(name, is_shared):
    work = {}
    run(name, {}, work, seed=0)
    assert run(name, {}, work, seed=1)[1] == is_shared


def test_a_fit_is_not_shared_across_constraints():
    work = {}
    free, _ = run("cam", {}, work)
    prior = Prior(((*free.graph.arrows[0], None, "forbidden"),))
    constrained, is_shared = run("cam", {}, work, prior=prior)
    assert not is_shared
    assert not Constraints(prior, DATA.names).find_violations(constrained.graph)


def test_a_plan_keeps_cuts_together_but_spreads_fits_and_seeds(tmp_path):
    DATA.to_frame().to_csv(tmp_path / "table.csv", index=False)
    methods = {"method": "notears", "model": "mlp", "l1": [0.01, 0.1], "threshold": [0.1, 0.2, 0.3]}
    trials = make_plan(load_spec(spec(methods, datasets=[{"table": str(tmp_path / "table.csv")}], seeds=2))).trials
    groups = {(trial.shared_work, trial.parameters["l1"], trial.seed) for trial in trials}
    assert (len(trials), len(groups), len({trial.shared_work for trial in trials})) == (12, 4, 4)


@pytest.mark.slow
def test_a_sweep_of_cuts_makes_one_fit_for_each_seed(tmp_path):
    methods = [{"method": "dagma", "threshold": [0.1, 0.2, 0.3]}, {"method": "cam", "alpha": [0.001, 0.01, 0.1]}]
    results = run_sweep(spec(*methods, seeds=2, tracking="summaries"), tmp_path, cpus=1, progress=False)
    assert set(results.status) == {"ok"}
    assert results.groupby(["method", "seed"]).shared_work.apply(sorted).tolist() == [[0, 1, 1]] * 4
