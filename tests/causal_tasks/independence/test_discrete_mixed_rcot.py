"""The discrete, mixed and random-feature tests of independence."""

import numpy as np
import pandas as pd
import pytest
from causallearn.utils.cit import CIT
from scipy import stats
from statsmodels.multivariate.manova import MANOVA

from causal_tasks import Dataset, InputError, discover
from causal_tasks.discovery.context import Context
from causal_tasks.independence import make_test
from tests.examples import frame_of, graph, random_dag


@pytest.mark.parametrize("name", ["chisq", "gsq"])
def test_discrete_tests_equal_causal_learns_where_cells_are_full(name):
    values = frame_of(random_dag(0, 7, 5), rows=6000, scale="per_node").round().clip(-1, 1).to_numpy()
    ours, peer = make_test(name, values), CIT(values, name)
    for given in ([], [2], [2, 3]):
        assert ours.p_value(0, 1, given) == pytest.approx(peer(0, 1, given), abs=1e-9)


def test_the_mixed_test_agrees_with_manova_and_with_fisher_z():
    rng = np.random.default_rng(0)
    z, y = rng.normal(size=(2, 400))
    group = np.digitize(z + rng.normal(size=400), [-1, 0, 1])
    y += z + 0.15 * (group == 2)
    values = np.column_stack([group, y, z, z + rng.normal(size=400)])
    test = make_test("mixed", values, categorical=[0])
    manova = MANOVA(np.eye(4)[group, 1:], np.column_stack([y, z, np.ones(400)])).mv_test()
    assert test.p_value(0, 1, [2]) == pytest.approx(manova["x0"]["stat"].loc["Wilks' lambda", "Pr > F"], abs=1e-3)
    assert test.p_value(1, 3, [2]) == pytest.approx(make_test("fisherz", values).p_value(1, 3, [2]), abs=2e-3)


def test_pc_on_a_table_of_both_kinds():
    frame = frame_of(graph("a-->c b-->c"), rows=1000, weights={"kind": "uniform", "low": 1, "high": 2})
    frame["a"] = pd.cut(frame.a, [-9, -0.5, 0.5, 9], labels=["mid", "zero", "abc"]).astype(str)
    assert discover(frame, test="mixed").graph == graph("a-->c b-->c")
    with pytest.raises(InputError, match=r"has 1000 distinct values.*`test: mixed`"):
        discover(frame, test="chisq")


def confounded(seed, rows, depth):
    rng = np.random.default_rng(seed)
    z, (x, y) = rng.normal(size=(rows, depth)), rng.normal(size=(2, rows))
    common = np.tanh(z).sum(axis=1) + (z**2).sum(axis=1) / 2
    return np.column_stack([common + x, common + y, common + y + x**2, z])


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.slow
def test_rcot_has_uniform_p_values_under_the_null_and_sees_nonlinear_dependence(depth):
    tests, given = (
        [make_test("rcot", confounded(seed, 1000, depth), seed=seed) for seed in range(100)],
        range(3, 3 + depth),
    )
    assert stats.kstest([test.p_value(0, 1, given) for test in tests], "uniform").pvalue > 0.01
    assert max(test.p_value(0, 2, given) for test in tests) < 1e-3


@pytest.mark.parametrize(("rows", "depth", "noise", "runs"), [(1000, 4, 0.2, 100), (10_000, 2, 0.05, 12)])
@pytest.mark.slow
def test_rcot_holds_its_level_where_its_regression_misses_a_kink(rows, depth, noise, runs):
    rejected = found = 0
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        z, own = rng.normal(size=(rows, depth)), noise * rng.normal(size=(rows, 2))
        x, y = (np.abs(z).sum(axis=1, keepdims=True) + np.maximum(z @ rng.uniform(size=(depth, 2)), 0) + own).T
        test, given = make_test("rcot", np.c_[x, y, y + own[:, 0], z], seed=seed), range(3, 3 + depth)
        rejected += test.p_value(0, 1, given) < 0.05
        found += test.p_value(0, 2, given) < 0.05
    assert rejected <= 0.1 * runs
    assert found >= 0.75 * runs


def test_rcot_follows_its_seed_and_nothing_else():
    values = confounded(0, 300, 1)
    busy = make_test("rcot", values, seed=1)
    busy.p_value(1, 2, [3])
    assert busy.p_value(0, 1, [3]) == make_test("rcot", values, seed=1).p_value(1, 0, [3])
    assert busy.p_value(0, 1, [3]) != make_test("rcot", values, seed=2).p_value(0, 1, [3])


def test_rcot_takes_100_000_rows():
    test = make_test("rcot", confounded(0, 100_000, 1))
    assert test.p_value(0, 1, [3]) > 0.001
    assert -np.inf < test.log_p_value(0, 1) < -1000


def test_runs_share_a_seeded_test_only_under_one_seed():
    data, shared = Dataset(tuple("abcd"), confounded(0, 100, 1)), {}
    first = Context(data, 0, shared).test("rcot")
    assert Context(data, 0, shared).test("rcot") is first
    assert Context(data, 1, shared).test("rcot").seed == 1
