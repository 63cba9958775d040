import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy import optimize, stats

from causal_tasks import dscm
from causal_tasks.dscm.training.interval_regression import fit_interval_regression


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    x, frailty = rng.normal(size=(2, 2000))
    visits = (rng.random(2000) < 0.4) * rng.poisson(np.exp(1.5 + 0.5 * x))
    mates = {name: rng.poisson(np.exp(2 + 0.7 * frailty)) for name in "ab"}
    return pd.DataFrame({"x": x, "visits": visits, **mates})


@pytest.fixture(scope="module", params=["flow", "linear"])
def model(frame, request, tmp_path_factory):
    path = tmp_path_factory.mktemp("counts") / "model.dscm"
    dscm.fit(frame, ["x --> visits", "a <-> b"], form=request.param, epochs=80).save(path)
    return dscm.load(path)


def test_samples_and_counterfactuals_are_counts_with_the_right_share_of_zeros(frame, model):
    drawn = model.sample(5000)
    fewer, more = (model.counterfactual(frame, {"x": frame.x + change}).visits for change in (-1, 0.5))
    assert [(each.dtype.kind, each.min()) for each in (drawn.visits, fewer)] == [("i", 0)] * 2
    assert (drawn.visits == 0).mean() == pytest.approx((frame.visits == 0).mean(), abs=0.04)
    assert fewer.mean() < frame.visits.mean() < more.mean()
    assert drawn.a.corr(drawn.b, method="spearman") > 0.6
    assert model.counterfactual(frame, {"x": frame.x + 1e-9}).visits.equals(frame.visits)


def test_the_probabilities_of_all_counts_sum_to_one(frame, model):
    every = frame.loc[[0] * 3000].assign(visits=range(3000))
    assert np.exp(model.log_likelihood(every).visits).sum() == pytest.approx(1, abs=1e-4)


def test_pyro_draws_and_scores_counts(model):
    pyro.set_rng_seed(0)
    trace = pyro.poutine.trace(model.pyro_model).get_trace(2000)
    trace.compute_log_prob()
    drawn = pd.DataFrame({name: trace.nodes[name]["value"].numpy() for name in model.variables})
    assert torch.allclose(trace.nodes["visits"]["log_prob"], torch.tensor(model.log_likelihood(drawn).visits))
    assert (trace.log_prob_sum().isfinite(), drawn.a.corr(drawn.b, method="spearman") > 0.6) == (True, True)


def test_interval_regression_finds_the_maximum_likelihood():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    counts = np.maximum((3 * x + 2 * noise).round(), 0)
    ends = np.column_stack([np.where(counts > 0, counts - 0.5, -np.inf), counts + 0.5])

    def loss(guess):
        return -np.log(np.diff(stats.norm.cdf(ends, (guess[0] + guess[1] * x)[:, None], guess[2]))).sum()

    best = optimize.minimize(loss, [0, 3, 2], method="Nelder-Mead").x
    assert np.hstack(fit_interval_regression(x[None], ends, counts)) == pytest.approx(best, abs=0.01)


def test_whole_numbers_can_be_declared_continuous(frame):
    found = dscm.fit(frame, [("x", "a")], form="linear", types={"a": "continuous"})
    assert (found.variables["a"].type, found.variables["b"].type) == ("continuous", "count")
