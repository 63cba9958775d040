"""Fitted models against the equations that made their data."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from causal_tasks import dscm
from causal_tasks.data.simulation.builtin_scms import SCMS

ROWS = 4000
EDGES = [
    *[("x", "wave"), ("x", "spread"), ("wave", "growth"), ("x", "flag"), ("flag", "shifted")],
    *[("x", "grade"), ("x", "a"), ("x", "b"), ("side", "a"), ("a", "b", "<->"), ("b", "after")],
]
GRADES = np.array(["low", "mid", "top"])


def grade_logits(x):
    return np.column_stack([-1.5 * x, np.full(len(x), 0.5), 1.5 * x])


def world(seed, rows=ROWS, **do):
    rng = np.random.default_rng(seed)

    def noise():
        return rng.normal(size=rows)

    def setting(name, natural):
        v[name] = np.broadcast_to(do.get(name, natural), rows)

    v, hidden = {}, noise()
    setting("x", noise())
    setting("side", noise())
    setting("humps", np.where(noise() > 0, 2.0, -2.0) + 0.6 * noise())
    setting("wave", 2 * np.sin(v["x"]) + 0.3 * noise())
    setting("spread", v["x"] + np.exp(0.4 * v["x"]) * noise())
    setting("growth", 1000 * np.exp(0.5 * v["wave"] + 0.2 * noise()))
    setting("flag", 2 * v["x"] + rng.logistic(size=rows) > 0)
    setting("shifted", 3.0 * v["flag"] + rng.uniform(-1, 1, rows))
    setting("grade", GRADES[(grade_logits(v["x"]) + rng.gumbel(size=(rows, 3))).argmax(1)])
    setting("a", v["x"] + v["side"] + 0.8 * hidden + 0.6 * noise())
    setting("b", -v["x"] + 0.8 * hidden + 0.6 * noise())
    setting("after", v["b"] + 0.5 * noise())
    return pd.DataFrame(v)


@pytest.fixture(scope="module")
def model():
    return dscm.fit(world(0), EDGES)


@pytest.fixture(scope="module")
def new():
    return world(1)


def test_likelihoods_are_near_the_true_ones(model, new):
    noise_a, noise_b = new.a - new.x - new.side, new.b + new.x
    chosen = np.searchsorted(GRADES, new.grade)
    true = {
        "x": stats.norm.logpdf(new.x),
        "humps": np.log(0.5 * stats.norm.pdf(new.humps, 2, 0.6) + 0.5 * stats.norm.pdf(new.humps, -2, 0.6)),
        "wave": stats.norm.logpdf(new.wave, 2 * np.sin(new.x), 0.3),
        "spread": stats.norm.logpdf(new.spread, new.x, np.exp(0.4 * new.x)),
        "growth": stats.lognorm.logpdf(new.growth, 0.2, scale=1000 * np.exp(0.5 * new.wave)),
        "flag": stats.bernoulli.logpmf(new.flag, special.expit(2 * new.x)),
        "grade": special.log_softmax(grade_logits(new.x), axis=1)[np.arange(ROWS), chosen],
        "a": stats.norm.logpdf(noise_a),
        "b": stats.norm.logpdf(noise_b, 0.64 * noise_a, np.sqrt(1 - 0.64**2)),
    }
    found, reported = model.log_likelihood(new).mean(), model.summary()
    for node, scores in true.items():
        assert -0.03 < found[node] - scores.mean() < 0.005, node
        assert abs(reported.log_likelihood[node] - found[node]) < 4 * reported.standard_error[node], node
    # A normal density would lose 0.18 on this uniform noise.
    assert found.shifted > -np.log(2) - 0.06


@pytest.mark.parametrize("node", ["humps", "wave", "spread", "growth", "shifted", "b"])
def test_densities_integrate_to_one(model, new, node):
    grid = np.geomspace(1, 1e6, 8001) if node == "growth" else np.linspace(-25, 25, 20001)
    for row in range(2):
        density = np.exp(model.log_likelihood(new.iloc[[row] * len(grid)].assign(**{node: grid}))[node])
        assert np.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)


def test_a_chains_joint_density_integrates_to_one(model, new):
    axis = np.linspace(-9, 9, 181)
    a, b = (each.ravel() for each in np.meshgrid(axis, axis))
    scores = model.log_likelihood(new.iloc[[0] * len(a)].assign(a=a, b=b))
    assert np.exp(scores.a + scores.b).sum() * 0.1**2 == pytest.approx(1, abs=1e-3)


def test_categories_have_probabilities_that_sum_to_one(model, new):
    total = sum(np.exp(model.log_likelihood(new.assign(grade=grade)).grade) for grade in GRADES)
    assert np.allclose(total, 1)


def test_a_positive_node_has_no_density_below_zero(model, new):
    assert list(model.log_likelihood(new[:2].assign(growth=[-1, 0])).growth) == [-np.inf] * 2


@pytest.mark.parametrize(
    "do", [{"x": 1.0}, {"x": -0.5, "side": 1.0}, {"wave": 1.0}, {"flag": True}, {"b": 1.0}], ids=str
)
def test_counterfactuals_are_near_the_true_ones_and_the_rest_never_moves(model, new, do):
    found, true = model.counterfactual(new, do), world(1, **do)
    for node in new:
        if true[node].equals(new[node]):
            assert found[node].equals(new[node]), node
        elif new[node].dtype == float and not (node == "shifted" and "x" in do):
            assert np.abs(found[node] - true[node]).mean() < 0.12 * np.abs(new[node] - true[node]).mean(), node
        elif new[node].dtype != float:
            shares = [each[node].value_counts(normalize=True) for each in (found, true)]
            assert shares[0].sub(shares[1], fill_value=0).abs().max() < 0.04
    assert found.dtypes.equals(new.dtypes)


def test_a_binary_childs_counterfactual_has_its_true_posterior(model, new):
    found, true = model.counterfactual(new, {"x": new.x + 0.5}), world(1, x=new.x + 0.5)
    assert found.flag[~new.flag].mean() == pytest.approx(true.flag[~new.flag].mean(), abs=0.04)
    # Raising a cause never switches its effect off, and an unchanged flag leaves its own child alone.
    assert found.flag[new.flag].all()
    assert found.shifted[found.flag == new.flag].equals(new.shifted[found.flag == new.flag])


def test_a_null_intervention_returns_the_observation(model, new):
    assert model.counterfactual(new, {}).equals(new)
    assert model.counterfactual(new, {"x": new.x, "flag": new.flag}).equals(new)
    # Not by the shortcut for unmoved parents: this goes through every abduction and prediction.
    pd.testing.assert_frame_equal(model.counterfactual(new, {"x": new.x + 1e-11}), new, rtol=1e-7, atol=1e-8)


def test_setting_one_member_of_a_chain_or_its_own_parent_leaves_the_other(model, new):
    for do in ({"a": 3.0}, {"side": 2.0}):
        assert model.counterfactual(new, do)[["b", "after"]].equals(new[["b", "after"]])
        assert model.sample(50, do).b.equals(model.sample(50).b)


def test_samples_follow_the_data_and_interventions(model, new):
    drawn = model.sample(ROWS, seed=3)
    for node in new.select_dtypes(float):
        assert stats.ks_2samp(drawn[node], new[node]).statistic < 0.06, node
    assert np.corrcoef(drawn.a - drawn.x - drawn.side, drawn.b + drawn.x)[0, 1] == pytest.approx(0.64, abs=0.05)
    assert model.sample(ROWS, {"x": 1.0}).wave.mean() == pytest.approx(2 * np.sin(1), abs=0.05)
    assert drawn.equals(model.sample(ROWS, seed=3))
    assert not drawn.x.equals(model.sample(ROWS, seed=4).x)


def test_the_printed_equations_keep_their_digits():
    """The noise of tau is 5e-5 of its spread."""
    scm = SCMS["neuropathic"]
    frame = scm.sample(2000, 0).to_frame()
    model = dscm.fit(frame, scm.build_reference_graph("").graph, epochs=30)
    true = stats.norm.logpdf(frame.tau, (frame.age**3 + frame.av45 + 110) / 6, np.sqrt(0.2) / 6)
    assert model.log_likelihood(frame).tau.mean() == pytest.approx(true.mean(), abs=0.03)
    found = model.counterfactual(frame, {"age": 56.0})
    assert np.abs(found.tau - scm.sample(2000, 0, {"age": 56.0}).to_frame().tau).mean() < 0.05


def test_the_linear_form_is_least_squares(new):
    model = dscm.fit(new[["x", "side", "a"]], [("x", "a"), ("side", "a")], form="linear")
    moved = model.counterfactual(new, {"x": new.x + 1}).a - new.a
    assert np.ptp(moved) < 1e-9
    assert moved[0] == pytest.approx(1, abs=0.05)
