"""CAM and SCORE, against known answers and the R packages on which their authors build."""

import numpy as np
import pandas as pd
import pytest

from causal_tasks import discover, score
from causal_tasks.data.dataset import standardise
from causal_tasks.methods.functional.additive import score as score_matching
from causal_tasks.methods.functional.additive.neighbourhoods import select_neighbourhoods
from causal_tasks.methods.functional.additive.regression import AdditiveRegressions
from tests.examples import graph, random_dag


def draw_additive(dag, seed, rows=500):
    """Return a table in which each effect is a sum of sines of its parents, plus Gaussian noise."""
    rng = np.random.default_rng(seed)
    columns = {}
    for node in dag.causal_order():
        effects = [np.sin(2 * columns[cause] + rng.normal()) for cause, effect in dag.arrows if effect == node]
        columns[node] = sum(effects) + rng.normal(size=rows) * (0.5 if effects else 1)
    return pd.DataFrame(columns)


def draw_table_for_r():
    values = np.random.default_rng(0).normal(size=(300, 5))
    values[:, 1] += values[:, 0]
    values[:, 4] += np.sin(2 * values[:, 0]) + 0.2 * values[:, 1] + 0.12 * values[:, 2] ** 2
    return values


@pytest.mark.parametrize("settings", [{}, {"max_neighbours": None}])
def test_cam_recovers_an_additive_model_in_any_units(settings):
    dag = random_dag(0, 6, 7)
    assert discover(draw_additive(dag, 0) * np.geomspace(1e4, 1e-4, 6), "cam", **settings).graph == dag


@pytest.mark.parametrize("settings", [{}, {"standardise": False}, {"block_rows": 300}])
def test_score_recovers_most_of_an_additive_model(settings):
    dag = graph("a-->b b-->c a-->d c-->d")
    found = [discover(draw_additive(dag, seed, rows=600), "score", **settings).graph for seed in range(3)]
    assert np.mean([score(each, dag).values["f1"] for each in found]) >= 0.75


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cam", "score"])
def test_directions_in_linear_gaussian_data_are_a_matter_of_chance(name):
    right = 0
    for seed in range(30):
        cause, noise = np.random.default_rng(seed).normal(size=(2, 120))
        arrows = discover(pd.DataFrame({"a": cause, "b": cause + noise}), name).graph.arrows
        assert len(arrows) == 1
        right += arrows == [("a", "b")]
    assert 8 <= right <= 22


@pytest.mark.slow
def test_score_needs_normalised_variances_on_standardised_data():
    gains = []
    for seed in range(6):
        dag = random_dag(seed, 8, 10)
        frame = draw_additive(dag, seed)
        default, plain = (discover(frame, "score", **settings).graph for settings in ({}, {"normalise": False}))
        gains.append(score(default, dag).values["f1"] - score(plain, dag).values["f1"])
    assert np.mean(gains) > 0.05


def test_a_regression_agrees_with_mgcv():
    """The figures are those of mgcv 1.9's `gam`, with `s(x, k = 10)` for each cause."""
    fit = AdditiveRegressions(draw_table_for_r()).fit(4, range(4))
    p_values = fit.compute_p_values()
    assert fit.unexplained == pytest.approx(0.5680, rel=0.005)
    assert p_values[:2].max() < 1e-5
    assert p_values[2:] == pytest.approx([0.30, 0.91], abs=0.1)


def test_neighbourhoods_equal_those_of_mboost():
    """The lists hold the columns that `gamboost` picks more than twice, at its defaults."""
    allowed = ~np.eye(5, dtype=bool)
    selected = select_neighbourhoods(draw_table_for_r(), allowed, 10)
    assert [np.flatnonzero(column).tolist() for column in selected.T] == [
        [1, 2, 3, 4],
        [0, 2, 3, 4],
        [0, 1, 3, 4],
        [0, 1, 2, 4],
        [0, 1, 2],
    ]
    assert select_neighbourhoods(draw_table_for_r(), allowed, 1).sum(axis=0).tolist() == [1] * 5


def test_pruning_rejects_unrelated_columns_at_about_the_stated_level():
    regressions = AdditiveRegressions(np.random.default_rng(0).normal(size=(150, 30)))
    fits = [regressions.fit(effect, range(start, start + 3)) for effect in range(15) for start in range(15, 30, 3)]
    p_values = np.concatenate([fit.compute_p_values() for fit in fits])
    assert 0.02 < np.mean(p_values < 0.05) < 0.12
    assert 0.4 < np.mean(p_values < 0.5) < 0.65


def test_columns_with_few_values_are_fitted_by_their_means_or_not_at_all():
    rng = np.random.default_rng(0)
    flag = rng.integers(2, size=200)
    effect = flag + rng.normal(size=200)
    fit = AdditiveRegressions(np.column_stack([effect, flag, np.ones(200)])).fit(0, [1, 2])
    assert fit.unexplained == pytest.approx(1 - np.corrcoef(flag, effect)[0, 1] ** 2)
    assert fit.compute_p_values()[1] == 1


def test_the_hessian_of_a_gaussian_is_minus_its_precision():
    covariance = np.array([[1, 0.6], [0.6, 2]])
    values = np.random.default_rng(0).multivariate_normal([0, 0], covariance, 1000)
    estimates = score_matching.estimate_hessian_diagonal(values, 0.001)
    assert np.median(estimates, axis=0) == pytest.approx(-np.linalg.inv(covariance).diagonal(), rel=0.15)


def test_the_stein_estimate_equals_the_formula_on_all_differences():
    values = standardise(np.random.default_rng(0).normal(size=(42, 3)))
    differences = values[:, None] - values
    distances = np.linalg.norm(differences, axis=2)
    width = np.median(distances[np.triu_indices(42, 1)])
    kernel = np.exp(-(distances**2) / (2 * width**2)) / width
    inverse = np.linalg.inv(kernel + 0.001 * np.eye(42))
    first = inverse @ (kernel[:, :, None] * -differences / width**2).sum(axis=1)
    second = inverse @ (kernel[:, :, None] * (differences**2 / width**4 - 1 / width**2)).sum(axis=1)
    assert score_matching.estimate_hessian_diagonal(values, 0.001) == pytest.approx(second - first**2, abs=1e-7)


def test_a_long_table_is_split_into_small_blocks_that_ignore_the_order_of_the_rows():
    values = np.random.default_rng(0).normal(size=(10_999, 2))
    blocks = score_matching._split_rows(values, 1000)
    assert sorted(map(len, blocks)) == [1099] + [1100] * 9
    assert len(np.unique(np.vstack(blocks), axis=0)) == len(values)
    assert np.array_equal(np.vstack(blocks), np.vstack(score_matching._split_rows(values[::-1], 1000)))
