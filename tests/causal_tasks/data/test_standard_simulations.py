"""The simulations of the literature have the distributions that they claim, and no setting is silently ignored."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process.kernels import RBF

import causal_tasks
from causal_tasks import InputError
from causal_tasks.data.simulation.from_graph import compute_total_effects
from causal_tasks.data.simulation.mechanisms.gaussian_process import apply_additive_process, apply_joint_process
from causal_tasks.data.simulation.settings import Simulation
from tests.examples import frame_of, graph, random_dag

FORK = graph("a-->c b-->c")
POINTS = np.array([[0, 0], [0.5, 0], [1, 1], [0, 2], [-3, 0], [40, 40], [40.5, 39]])
NO_NOISE = {"sd": 1e-12}


@pytest.mark.parametrize(
    ("process", "kernel"),
    [
        (apply_joint_process, RBF(1)(POINTS)),
        (apply_additive_process, RBF(1)(POINTS[:, :1]) + RBF(1)(POINTS[:, 1:])),
    ],
)
def test_a_process_is_normal_with_the_exact_kernel(process, kernel):
    draws = np.array([process("c", {"a": POINTS[:, 0], "b": POINTS[:, 1]}, seed) for seed in range(2000)])
    whitened = np.linalg.solve(np.linalg.cholesky(kernel), draws.T)
    # An entry's standard error is at most 0.032.
    np.testing.assert_allclose(whitened @ whitened.T / len(draws), np.eye(len(POINTS)), atol=0.11)
    assert stats.kstest(whitened.ravel(), "norm").pvalue > 0.001


@pytest.mark.parametrize(
    ("mechanism", "process"), [("gp", apply_joint_process), ("gp_additive", apply_additive_process)]
)
def test_the_function_stays_when_rows_or_noise_change(mechanism, process):
    short = frame_of(FORK, 1, mechanism=mechanism, rows=50, noise=NO_NOISE)
    pd.testing.assert_frame_equal(frame_of(FORK, 1, mechanism=mechanism, rows=99, noise=NO_NOISE).head(50), short)
    noisy = frame_of(FORK, 1, mechanism=mechanism, noise={"kind": "exponential", "sd": 0.01}, roots="normal")
    np.testing.assert_allclose(noisy.c[:50], short.c, atol=0.08)
    np.testing.assert_allclose(short.c, process("c", {"b": short.b.values, "a": short.a.values}, 1), atol=1e-9)


def test_the_numbers_behind_stored_keys_have_not_changed():
    """If this fails, raise SIMULATOR_VERSION."""
    cases = [
        {"mechanism": "gp"},
        {"mechanism": "gp_additive"},
        {"weights": {"kind": "signed"}, "noise": {"kind": "gumbel"}},
    ]
    totals = [frame_of(FORK, 0, rows=50, **settings).c.sum() for settings in cases]
    assert totals == pytest.approx([2.164858985421751, -32.53546601317866, 17.160984042176267], rel=1e-12)


@pytest.mark.parametrize(
    ("noise", "roots", "expected", "expected_root"),
    [
        ({"kind": "gumbel", "sd": 1.2825}, None, stats.gumbel_r(-np.euler_gamma), None),
        ({"kind": "exponential", "sd": 2}, None, stats.expon(-2, 2), None),
        ({"kind": "exponential"}, "normal", stats.expon(-1), stats.norm()),
        ({"kind": "laplace"}, None, stats.laplace(0, 0.5**0.5), stats.norm()),
        ({"kind": "laplace"}, "noise", stats.laplace(0, 0.5**0.5), None),
    ],
)
def test_noise_and_roots_agree_with_scipy(noise, roots, expected, expected_root):
    simulation = Simulation(noise=noise, roots=roots, weights=NO_NOISE, rows=20_000)
    assert Simulation.model_validate(simulation.model_dump(exclude_none=True)) == simulation
    frame = frame_of(FORK, **simulation.model_dump())
    assert stats.kstest(frame.c, expected.cdf).pvalue > 0.001
    assert stats.kstest(frame.a, (expected_root or expected).cdf).pvalue > 0.001


def test_signed_weights_are_uniform_on_both_sides():
    weights = Simulation(weights={"kind": "signed"}).weights.draw(np.random.default_rng(0), (100, 100)).ravel()
    assert np.mean(weights > 0) == pytest.approx(0.5, abs=0.02)
    for side in (weights[weights > 0], -weights[weights < 0]):
        assert stats.kstest(side, stats.uniform(0.5, 1.5).cdf).pvalue > 0.001


@pytest.mark.parametrize("scale", ["raw", "per_node", "standardised"])
def test_true_effects_are_those_of_the_table(scale):
    dag = graph("a-->b b-->c a-->c c-->d")
    settings = {"weights": {"kind": "signed"}, "noise": {"kind": "gumbel"}, "scale": scale, "rows": 50_000}
    frame = frame_of(dag, 2, **settings)
    effects = compute_total_effects(dag, Simulation(**settings), 2)
    for outcome in "bcd":
        assert effects["a", outcome] == pytest.approx(np.polyfit(frame.a, frame[outcome], 1)[0], abs=0.04)
    assert compute_total_effects(dag, Simulation(mechanism="gp"), 2) is None


def test_standardising_afterwards_keeps_the_correlations_and_per_node_does_not():
    raw, afterwards, per_node = (frame_of(random_dag(0), scale=scale) for scale in ("raw", "standardised", "per_node"))
    pd.testing.assert_frame_equal(afterwards, (raw - raw.mean()) / raw.std())
    assert not np.allclose(per_node.corr(), raw.corr(), atol=0.01)


@pytest.mark.parametrize(
    "settings",
    [
        {"mechanism": "gp", "hidden": 1, "intervened": 0.3, "missing": 0.1, "scale": "per_node"},
        {"mechanism": "gp_additive", "hidden_causes": 0.5, "varying_noise": 1, "selection": 0.3, "ordinal": 0.5},
        {"mechanism": "mlp", "weights": {"kind": "signed"}, "noise": {"kind": "gumbel"}, "autocorrelation": 0.5},
        {"max_lag": 2, "weights": {"kind": "signed"}, "noise": {"kind": "exponential"}, "intervened": 0.2},
    ],
)
def test_every_setting_of_a_combination_has_an_effect(settings):
    combined = causal_tasks.simulate("asia", rows=60, **settings)
    assert len(combined) == 60
    for name in settings:
        others = {key: value for key, value in settings.items() if key != name}
        assert not causal_tasks.simulate("asia", rows=60, **others).equals(combined), name


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mechanism": "gp", "max_lag": 1}, "a series has the mechanism 'linear' or 'mlp'"),
        ({"max_lag": 1, "roots": "normal"}, "leave out `roots`"),
        ({"noise": {"kind": "signed"}}, "for weights, not noise"),
        ({"weights": {"kind": "signed", "low": -2}}, "low must be 0 or more"),
        ({"mechanism": "gp", "weights": {"kind": "signed"}}, "`weights` has no effect with the mechanism 'gp'"),
        ({"layers": 4}, "set `mechanism` to 'mlp'"),
        ({"mechanism": "mine:waves", "units": 4}, "`units` has no effect"),
        ({"mechanism": "mine:waves", "roots": "noise"}, "acts inside a built-in mechanism"),
        ({"mechanism": "mine:waves", "scale": "per_node"}, "use `scale: standardised`"),
    ],
)
def test_a_setting_that_cannot_be_obeyed_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        causal_tasks.simulate(FORK, **settings)
