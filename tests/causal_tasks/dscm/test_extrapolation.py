"""Beyond its data a model goes on sensibly, says so, and refuses where nothing supports an answer."""

import numpy as np
import pandas as pd
import pytest

from causal_tasks import dscm


def fit_function(function, seed=0, noise=0.3):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.1, 1, 1000)
    frame = pd.DataFrame({"x": x, "y": function(x) + noise * rng.normal(size=1000)})
    return frame, dscm.fit(frame, [("x", "y")], epochs=20)


@pytest.mark.parametrize("seed", range(4))
def test_a_line_among_positive_values_goes_on_as_a_line(seed, caplog):
    frame, model = fit_function(lambda x: 10 + 3 * x, seed)
    change = (model.counterfactual(frame, {"x": 3}).y - frame.y).mean()
    assert change == pytest.approx(3 * (3 - frame.x.mean()), rel=0.04)
    assert "In 1,000 of 1,000 rows, the intervention takes 'x' beyond its data" in caplog.text


def test_within_the_data_nothing_is_said_and_far_away_even_a_line_is_refused(caplog):
    frame, model = fit_function(lambda x: 10 + 3 * x)
    model.counterfactual(frame, {"x": 0.95})
    model.counterfactual(frame, {"x": frame.x + 0.05})
    assert not caplog.text
    with pytest.raises(dscm.BeyondData, match="nothing shows how 'y' responds"):
        model.counterfactual(frame, {"x": 30})
    with pytest.raises(dscm.BeyondData, match="`extrapolate`"):
        model.sample(10, {"x": -30})
    assert model.sample(500, {"x": 30}, extrapolate=True).y.mean() == pytest.approx(100, rel=0.04)
    assert "nothing shows" in caplog.text


def test_a_curve_goes_on_as_at_its_edge_and_not_far():
    frame, model = fit_function(lambda x: 3 * np.tanh(6 * x) - 2, noise=0.05)
    # The least-squares line would add 0.3.
    assert model.counterfactual(frame, {"x": 1.3}).y.mean() == pytest.approx(1, abs=0.05)
    with pytest.raises(dscm.BeyondData):
        model.counterfactual(frame, {"x": 2})


def test_a_mediator_that_leaves_its_data_is_noticed():
    rng = np.random.default_rng(0)
    x, u, v = rng.uniform(-1, 1, (3, 1000))
    frame = pd.DataFrame({"x": x, "m": x + 0.1 * u}).assign(y=lambda rows: np.cos(3 * rows.m) + 0.1 * v)
    with pytest.raises(dscm.BeyondData, match="takes 'm' beyond its data"):
        dscm.fit(frame, ["x -> m", "m -> y"], epochs=10).counterfactual(frame, {"x": 4})


@pytest.mark.parametrize(("spread", "is_refused"), [(1e-3, True), (0.2, False)])
def test_a_value_in_range_is_refused_if_the_parents_never_came_apart(spread, is_refused, caplog):
    rng = np.random.default_rng(0)
    a, u, v = rng.normal(size=(3, 500))
    frame = pd.DataFrame({"a": a, "b": a + spread * u}).assign(y=lambda rows: rows.b + v)
    model = dscm.fit(frame, ["a -> b", "a -> y", "b -> y"], epochs=10)
    assert model.counterfactual(frame, {"a": 1}).y.mean() == pytest.approx(1, abs=0.2)
    assert not caplog.text
    if is_refused:
        with pytest.raises(dscm.BeyondData, match="move together too closely"):
            model.counterfactual(frame, {"b": 1})
    else:
        assert model.counterfactual(frame, {"b": 1}).y.mean() == pytest.approx(1, abs=0.5)
        assert "a combination unlike any in the data" in caplog.text


def test_an_outlying_parent_does_not_make_a_positive_child_explode():
    rng = np.random.default_rng(0)
    x = rng.standard_t(2, 1000)
    frame = pd.DataFrame({"x": x, "y": np.exp(2 * np.tanh(x) + 0.5 * rng.normal(size=1000))})
    model = dscm.fit(frame, [("x", "y")], epochs=20)
    assert model.sample(1000, {"x": 1e4}, extrapolate=True).y.max() < 1e3 * frame.y.max()
    assert model.sample(20_000).y.mean() == pytest.approx(frame.y.mean(), rel=0.2)
