"""DAGMA and GOLEM, against known answers and independent numerics."""

import numpy as np
import pytest
import torch
from scipy.linalg import expm

from causal_tasks import discover, score
from causal_tasks.methods.continuous import compiled_steps, golem
from causal_tasks.methods.continuous.dagma import fit_dagma
from causal_tasks.priors.constraints import Constraints
from tests.examples import frame_of, random_dag

WEIGHTS = np.array([[0, 1.5, 0, -0.8], [0, 0, -1.0, 0], [0, 0, 0, 0.7], [0, 0, 0, 0]])
NO_CONSTRAINTS = Constraints(None, "abcd")


def make_exact_values(weights, noise_scales=1.0):
    """Return rows whose covariance is exactly that of the linear model."""
    noise = np.linalg.qr(np.random.default_rng(0).normal(size=(100, len(weights))))[0] * 10
    return (noise * noise_scales) @ np.linalg.inv(np.eye(len(weights)) - weights)


@pytest.mark.parametrize("name", ["dagma", "golem"])
def test_a_linear_dag_is_recovered_only_from_raw_variances(name):
    dag = random_dag(1, 8, 10)
    frame = frame_of(dag, weights={"kind": "uniform", "low": 0.6, "high": 1.5})
    assert discover(frame, name, standardise=False).graph == dag
    assert score(discover(frame, name).graph, dag).values["f1"] < 0.8


def test_dagma_without_a_penalty_finds_the_true_weights():
    assert fit_dagma(make_exact_values(WEIGHTS), NO_CONSTRAINTS, 0.0) == pytest.approx(WEIGHTS, abs=0.01)


def test_dagma_shrinks_a_weight_as_the_lasso_does_unless_it_is_required():
    values = make_exact_values(np.array([[0, 1.5], [0, 0]]))
    constraints = Constraints(None, "ab")
    assert fit_dagma(values, constraints, 0.2)[0, 1] == pytest.approx(1.3, abs=0.01)
    assert fit_dagma(values, constraints.replace_required([(0, 1)]), 0.2)[0, 1] == pytest.approx(1.5, abs=0.01)


def test_dagma_ends_near_a_dag_when_large_variances_push_it_out_of_its_domain():
    weights = fit_dagma(1000 * make_exact_values(WEIGHTS), NO_CONSTRAINTS, 0.03)
    assert np.abs(np.linalg.eigvals(weights**2)).max() < 1.1
    assert np.isfinite(weights).all()


@pytest.mark.parametrize("equal_variances", [True, False])
def test_under_unequal_noise_the_truth_is_stationary_only_for_unequal_variances(equal_variances):
    values = make_exact_values(WEIGHTS, np.array([0.6, 1, 1.5, 3]))
    gradient = golem._compute_likelihood_gradient(WEIGHTS, values.T @ values / 100, equal_variances)
    is_stationary = np.abs(gradient[NO_CONSTRAINTS.allowed]).max() < 1e-9
    assert is_stationary != equal_variances


@pytest.mark.parametrize("equal_variances", [True, False])
def test_golem_takes_the_steps_of_torch_on_the_published_objective(equal_variances):
    values = make_exact_values(WEIGHTS)
    start = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 4)) * NO_CONSTRAINTS.allowed
    raw = torch.tensor(start, requires_grad=True)
    rows = torch.tensor(values)
    optimiser = torch.optim.Adam([raw], lr=1e-3)
    for _ in range(50):
        weights = raw * (1 - torch.eye(4))
        squares = (rows - rows @ weights).square().sum(dim=0)
        fit = 2 * squares.sum().log() if equal_variances else squares.log().sum() / 2
        penalties = 0.02 * weights.abs().sum() + 5 * torch.matrix_exp(weights * weights).trace()
        optimiser.zero_grad()
        (fit - torch.slogdet(torch.eye(4) - weights)[1] + penalties).backward()
        optimiser.step()
    allowed = np.ascontiguousarray(NO_CONSTRAINTS.allowed)
    golem._minimise(start, values.T @ values / 100, np.full((4, 4), 0.02), allowed, equal_variances, 5.0, 50, 0.0)
    assert start == pytest.approx(raw.detach().numpy(), abs=1e-6)


@pytest.mark.slow
def test_golem_stops_early_at_the_weights_of_a_full_run():
    values = make_exact_values(WEIGHTS)
    early, full = (
        golem.fit_golem(values, NO_CONSTRAINTS, golem.GolemParameters(equal_variances=True, tolerance=tolerance))
        for tolerance in (0.005, 0)
    )
    assert 0 < np.abs(early - full).max() < 0.01


@pytest.mark.parametrize("scale", [0.01, 0.3, 3])
def test_the_exponential_equals_scipys(scale):
    matrix = np.random.default_rng(0).uniform(0, scale, (6, 6))
    assert compiled_steps.exponentiate(matrix) == pytest.approx(expm(matrix), rel=1e-4)
