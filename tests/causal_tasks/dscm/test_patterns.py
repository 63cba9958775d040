"""A mechanism has a curve, a changing scale or a changing shape where the data have one, and only there."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn.gaussian_process.kernels import Matern

from causal_tasks import dscm
from causal_tasks.dscm.mechanisms import tails
from causal_tasks.dscm.mechanisms.curves import compute_kernels
from causal_tasks.dscm.training.patterns import Basis, finds_changing_shape
from causal_tasks.dscm.training.regression import fit_mean


def skew(x, u):
    return np.sinh(np.arcsinh(u) + np.tanh(x))


def fit_world(function, rows=2000):
    x, u = np.random.default_rng(0).normal(size=(2, rows))
    frame = pd.DataFrame({"x": x, "y": function(x, u)})
    model = dscm.fit(frame, [("x", "y")])
    truth = function(1.0, u)
    found = model.counterfactual(frame, {"x": 1}).y
    error = np.sqrt(np.mean((found - truth) ** 2) / np.mean((truth - frame.y) ** 2))
    return model._fit.mechanisms["y"].arrays, error, (found - frame.y).mean() / (truth - frame.y).mean()


def test_noise_whose_skew_depends_on_a_parent_gets_a_conditional_spline():
    arrays, error, effect_ratio = fit_world(lambda x, u: x / 2 + skew(x, u))
    assert "weights.spline_changes" in arrays
    assert error < 0.12
    assert effect_ratio == pytest.approx(1, abs=0.06)


def test_noise_of_one_skew_keeps_one_spline():
    arrays, error, _ = fit_world(lambda x, u: x + np.exp(x / 3) * skew(0.7, u))
    assert "weights.spline_changes" not in arrays
    assert error < 0.08


def test_one_outlier_does_not_dominate_a_likelihood():
    rng = np.random.default_rng(0)
    model = dscm.fit(pd.DataFrame({"y": rng.standard_t(2, 2000)}), {"y": {}})
    found = model.log_likelihood(pd.DataFrame({"y": [0, 100.0]})).y
    assert found[0] == pytest.approx(stats.t(2).logpdf(0), abs=0.15)
    assert found[1] > 3 * stats.t(2).logpdf(100)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, z, u: x - z + u, (False, False)),
        (lambda x, z, u: x - z + np.exp(u), (False, False)),
        (lambda x, z, u: x + np.exp(z / 3) * u, (False, True)),
        (lambda x, z, u: np.sin(2 * x) + u, (True, False)),
        (lambda x, z, u: x * z / 2 + u, (True, False)),
    ],
)
def test_a_curve_and_a_changing_scale_are_found_where_they_are(function, expected):
    found = []
    for seed in range(20):
        *features, u = np.random.default_rng(seed).normal(size=(3, 600))
        regression, needs_network = fit_mean(Basis(np.array(features)), function(*features, u), 500)
        found.append((regression.curve is not None, needs_network))
    assert found.count(expected) >= 17


def test_a_changing_shape_is_seldom_found_in_independent_noise():
    draws = (np.random.default_rng(seed).normal(size=(3, 500)) for seed in range(60))
    assert sum(finds_changing_shape(Basis(draw[:2]), draw[2]) for draw in draws) <= 3


def test_a_curve_does_not_learn_groups_by_heart():
    rng = np.random.default_rng(0)
    *traits, level = np.repeat(rng.normal(size=(3, 40)), 15, axis=1)
    regression, _ = fit_mean(Basis(np.array(traits)), level + 0.1 * rng.normal(size=600), training_rows=480)
    assert regression.curve is None


def test_the_kernel_is_scikit_learns():
    centres, rows = np.random.default_rng(0).normal(size=(2, 5, 3))
    found = compute_kernels(centres, np.full((5, 3), 0.5), torch.tensor(rows.T))
    assert found.numpy() == pytest.approx(Matern(2 * np.sqrt(5), nu=2.5)(centres, rows))


def test_the_tail_map_is_sinh_arcsinh_and_can_be_inverted():
    tail_map = tails.TailMap(torch.tensor([[[0.7], [-0.4]]], dtype=torch.float64))
    values = torch.linspace(-50, 50, 101, dtype=torch.float64)[None]
    outputs = tails.ForwardPass(tail_map, values).outputs
    torch.testing.assert_close(outputs, (tail_map.power * values.asinh() - tail_map.skew).sinh())
    torch.testing.assert_close(tail_map.invert(outputs), values)
