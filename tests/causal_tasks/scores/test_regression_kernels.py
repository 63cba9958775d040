"""The compiled pieces of regression, which avoid passes over the rows, give what NumPy gives on the rows."""

import math

import numpy as np
import pytest

from causal_tasks.scores.regression import single_index
from causal_tasks.scores.regression.least_squares import compute_evidence, compute_weighted_sum, select_features
from causal_tasks.scores.regression.tails import make_tails, update_tail

KNOTS = np.linspace(-2.5, 2.5, 21)
PRICE = 3.5


def standardise(features):
    centred = features - features.mean(axis=1, keepdims=True)
    return centred / centred.std(axis=1, keepdims=True)


def make_features(count, rows, seed=0):
    """Return correlated, standardised features, one in each row. The last is a bent function of the others."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(count, rows)) + rng.exponential(size=rows)
    index = standardise(rng.normal(size=(1, count)) @ inputs)[0]
    target = np.clip(index, -0.6, 1.1) + np.abs(index) / 3 + 0.1 * rng.normal(size=rows)
    return standardise(np.vstack([inputs, target]))


def regress(target, inputs):
    """Return the coefficients and the residual variance."""
    coefficients = np.linalg.lstsq(inputs.T, target)[0]
    return coefficients, np.mean((target - coefficients @ inputs) ** 2)


@pytest.mark.parametrize("count", [0, 3, 4, 11])
def test_a_weighted_sum_skips_zeros_and_features_beyond_the_weights(count):
    features = make_features(12, 70)
    used = np.random.default_rng(0).permutation(13)
    weights = np.arange(count) - 5.0
    assert compute_weighted_sum(features, used, weights) == pytest.approx(weights @ features[used[:count]], abs=1e-12)


@pytest.mark.parametrize("forced", [0, 2, 9])
def test_selection_agrees_with_forward_regression_on_the_rows(forced):
    rows = 400
    features = make_features(12, rows)
    used = np.array([7, 1, 4, 0, 11, 9, 2, 5, 8, 12])
    inputs = features[used[:-1]]
    target = features[-1]
    per_choice = 1 + math.log(max(len(inputs) - forced, 1)) / math.log(rows)

    def rate(chosen):
        parameters = forced + (len(chosen) - forced) * per_choice
        return compute_evidence(regress(target, inputs[chosen])[1], parameters, rows, PRICE)

    chosen = list(range(forced))
    while True:
        best = max([chosen] + [[*chosen, other] for other in range(len(inputs)) if other not in chosen], key=rate)
        if best == chosen:
            break
        chosen = best
    expected = np.zeros(len(inputs))
    expected[chosen], expected_variance = regress(target, inputs[chosen])

    found = select_features(features @ features.T / rows, used, forced, float(forced), rows, PRICE)
    assert len(chosen) > min(forced, 2)
    assert found[0] == pytest.approx(expected, abs=1e-10)
    assert found[1:] == pytest.approx((forced + (len(chosen) - forced) * per_choice, expected_variance))


def test_a_forced_feature_that_others_determine_gets_no_weight():
    a, b, target = make_features(2, 200)
    features = standardise(np.array([a, b, a - b, target]))
    coefficients, _, variance = select_features(features @ features.T / 200, np.arange(4), 3, 3.0, 200, PRICE)
    expected, expected_variance = regress(target, features[:2])
    assert coefficients == pytest.approx([*expected, 0])
    assert variance == pytest.approx(expected_variance)


# The longest table fills several blocks and part of another, and its flags do not fill their last word.
@pytest.mark.parametrize("rows", [5, 64, 1301])
@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_corrected_tails_equal_sums_over_their_rows(rows, count):
    rng = np.random.default_rng(0)
    features = make_features(8, rows)
    used = rng.permutation(9)[:count]
    with_constant = np.vstack([features[used], np.ones(rows)])
    tails = make_tails(features @ features.T / rows, used, rows, len(KNOTS))
    index = features[0]
    for shift in (0, 1, 0.1, 0.01, 0):
        index = index + shift * rng.normal(size=rows)
        segments = KNOTS.searchsorted(index).astype(np.uint32)
        for knot in (1, 11, 21, rng.integers(1, 22)):
            tail = with_constant[:, segments >= knot]
            update_tail(tails, features, segments, knot, float(tail.shape[1]))
            assert tails.sums[knot] == pytest.approx(tail @ tail.T, abs=1e-9)


@pytest.mark.parametrize("count", [2, 5, 12])
def test_a_single_index_takes_the_gauss_newton_steps_that_the_rows_give(count, monkeypatch):
    rows = 1301
    features = make_features(count, rows, seed=count)
    inputs = features[:-1]
    target = features[-1]
    update_weights = single_index._update_weights
    steps = []

    def check_step(weights, tail_sums, sums, curve):
        index = weights @ inputs
        is_used = curve[1:-1] != 0
        hinges = np.maximum(index - KNOTS[is_used, None], 0)
        residual = target - curve[-1] - curve[0] * index - curve[1:-1][is_used] @ hinges
        assert single_index.subtract_curve(target, index, curve) == pytest.approx(residual, abs=1e-10)
        slope = curve[0] + curve[1:-1][is_used] @ (hinges > 0)
        regressors = np.vstack([np.ones(rows), index, hinges, slope * inputs])
        products = regressors @ regressors.T
        damped = products + single_index._DAMPING * np.diag(products.diagonal())
        expected = weights + np.linalg.solve(damped, regressors @ residual)[-count:]
        update_weights(weights, tail_sums, sums, curve)
        assert weights == pytest.approx(expected, abs=1e-7)
        steps.append(expected)

    # Only the uncompiled loop looks its steps up anew, so that each can be checked.
    fit_uncompiled = getattr(single_index.fit_single_index, "py_func", single_index.fit_single_index)
    monkeypatch.setattr(single_index, "_update_weights", check_step)
    fit_uncompiled(features, features @ features.T / rows, np.arange(count + 1), regress(target, inputs)[0], PRICE)
    assert len(steps) >= 2
