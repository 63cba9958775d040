"""Rows with gaps, against closed forms, enumeration and quadrature."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy import special, stats

from causal_tasks import InputError, dscm
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.simulation.builtin_scms import SCMS
from causal_tasks.dscm.fitting import Fitter
from causal_tasks.dscm.local import train_locally
from causal_tasks.dscm.settings import Training
from causal_tasks.dscm.structure.description import Node

EDGES = [("a", "b"), ("a", "c"), ("b", "c"), ("c", "d")]


def linear(rows, noise=1.0, seed=0):
    a, b, c, d = np.random.default_rng(seed).normal(size=(4, rows))
    b = b + 0.8 * a
    c = a - 2 * b + noise * c
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": d + 0.5 * c})


def with_gaps(frame, share):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < share)


def read_normal(model):
    """Return the mean and covariance of a linear model, from its quadratic log-density at a few complete rows."""
    unit = np.eye(4)
    points = [np.zeros(4), *unit, *(first + second for first, second in itertools.product(unit, unit))]
    logs = model.log_likelihood(pd.DataFrame(points, columns=[*"abcd"])).sum(axis=1).to_numpy()
    precision = logs[1:5, None] + logs[1:5] - logs[5:].reshape(4, 4) - logs[0]
    covariance = np.linalg.inv(precision)
    return covariance @ (logs[1:5] - logs[0] + precision.diagonal() / 2), covariance


def score_normal(row, mean, covariance):
    seen = ~np.isnan(row)
    return stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(row[seen]) if seen.any() else 0


@pytest.mark.parametrize("noise", [1, 1e-3])
def test_draws_and_likelihoods_are_those_of_the_closed_form(noise):
    model = dscm.fit(linear(300, noise), EDGES, form="linear")
    mean, covariance = read_normal(model)
    frame = with_gaps(linear(200, noise, seed=1), 0.35)
    scores = []
    for row, filled in zip(frame.to_numpy(), model.impute(frame).to_numpy(), strict=True):
        gap = np.isnan(row)
        assert (filled[~gap] == row[~gap]).all()
        slopes = np.linalg.solve(covariance[~gap][:, ~gap], covariance[~gap][:, gap]).T
        root = np.linalg.cholesky(covariance[gap][:, gap] - slopes @ covariance[~gap][:, gap])
        scores += list(np.linalg.solve(root, filled[gap] - mean[gap] - slopes @ (row - mean)[~gap]))
    assert stats.kstest(scores, "norm").pvalue > 0.01
    assert np.abs(scores).max() < 4.5

    found = model.log_likelihood(frame)
    assert found.isna().equals(frame.isna())
    for count in (3, 4):
        earlier = frame.to_numpy()[:, :count]
        exact = [score_normal(row, mean[:count], covariance[:count, :count]) for row in earlier]
        errors = found.iloc[:, :count].sum(axis=1) - exact
        assert abs(errors.mean()) < 0.06
        assert errors.std() < 0.3


def test_a_child_gives_away_its_missing_parent_and_so_the_counterfactual():
    whole = linear(300, noise=1e-3)
    frame = whole.assign(b=whole.b.mask(whole.index % 3 == 0), d=whole.d.mask(whole.index % 5 == 0))
    model = dscm.fit(frame, EDGES, form="linear")
    changed = model.counterfactual(frame, {"b": 0})
    assert np.allclose(changed.c, whole.c + 2 * whole.b, atol=0.01)
    assert changed.notna().all(axis=None)
    shifted = model.counterfactual(frame, {"b": lambda b: b + 0.5}, seed=3)
    assert np.allclose(shifted.b, whole.b + 0.5, atol=0.01)
    assert np.allclose((shifted - model.impute(frame, seed=3)).d, -0.5, atol=0.05)
    # A gap that the intervention cannot reach stays a gap.
    assert model.counterfactual(frame, {"c": 0}).b.equals(frame.b)
    with pytest.raises(InputError, match=r"no value for 'b' in row 0.*lambda"):
        model.counterfactual(frame, {"b": frame.b + 0.5})


def test_missing_categories_follow_exact_enumeration():
    rng = np.random.default_rng(0)
    kind = rng.choice(3, 3000, p=[0.7, 0.297, 0.003])
    flag = rng.random(3000) < np.array([0.2, 0.7, 0.5])[kind]
    level = 20.0 * (kind == 2) + kind + flag + rng.normal(size=3000)
    frame = pd.DataFrame({"kind": np.array(["p", "q", "rare"])[kind], "flag": flag, "level": level})
    model = dscm.fit(frame, [("kind", "flag"), ("kind", "level"), ("flag", "level")], form="linear", epochs=10)
    cases = pd.DataFrame(itertools.product(["p", "q", "rare"], [False, True]), columns=["kind", "flag"])
    for value in (1.2, 22.4):
        joint = model.log_likelihood(cases.assign(level=value)).sum(axis=1)
        rows = pd.DataFrame({"kind": None, "flag": np.nan, "level": [value] * 300})
        counts = model.impute(rows, draws=10).value_counts(["kind", "flag"], normalize=True)
        shares = counts.reindex(pd.MultiIndex.from_frame(cases), fill_value=0)
        assert np.allclose(shares, special.softmax(joint), atol=0.03)
        assert model.log_likelihood(rows).level.mean() == pytest.approx(special.logsumexp(joint), abs=0.05)


def test_a_missing_parent_with_two_explanations_gets_both():
    x, noise = np.random.default_rng(0).normal(size=(2, 1000))
    model = dscm.fit(pd.DataFrame({"x": x + 0.3, "y": np.abs(x + 0.3) + 0.05 * noise}), [("x", "y")], epochs=40)
    grid = np.linspace(-4, 4, 8001)
    density = special.softmax(model.log_likelihood(pd.DataFrame({"x": grid, "y": 1.2})).sum(axis=1))
    assert 0.1 < density[grid < 0].sum() < 0.5
    drawn = model.impute(pd.DataFrame({"x": np.nan, "y": [1.2] * 500})).x
    assert stats.kstest(drawn, partial(np.interp, xp=grid, fp=density.cumsum())).pvalue > 0.01


@pytest.mark.parametrize("missing", ["amount", "visits"])
def test_a_member_of_a_chain_tells_of_the_other(missing):
    rng = np.random.default_rng(0)
    age, hidden, noise = rng.normal(size=(3, 600))
    whole = pd.DataFrame({"age": age, "amount": age + hidden + 0.3 * noise})
    whole["visits"] = np.maximum(np.round(20 + 5 * hidden), 0)
    frame = whole.assign(**{missing: whole[missing].mask(whole.index % 3 == 0)})
    model = dscm.fit(frame, [("age", "amount"), ("amount", "visits", "<->")], form="linear")
    errors = (model.impute(frame) - whole)[missing][::3] / (5 if missing == "visits" else 1)
    # Alone, each member is known to within 1. Two draws given the other lie about 0.3 times the root of 2 apart.
    assert errors.std() == pytest.approx(0.43, abs=0.08)


def test_inference_is_seeded_and_leaves_the_global_state_alone():
    frame = with_gaps(linear(100), 0.15)
    before = torch.get_rng_state()
    model = dscm.fit(frame, EDGES, form="linear")
    first = model.impute(frame, seed=1)
    assert first.equals(model.impute(frame, seed=1, draws=3).iloc[:100])
    assert not first.equals(model.impute(frame, seed=2))
    with pyro.poutine.trace() as tracer:
        model.impute(frame)
    assert not tracer.trace.nodes
    assert torch.equal(before, torch.get_rng_state())


def test_each_node_uses_the_rows_that_are_complete_for_it(caplog, tmp_path):
    frame = linear(300)
    frame.loc[:99, "a"] = np.nan
    frame.loc[280:, "d"] = np.nan
    model = dscm.fit(frame, EDGES, form="linear")
    assert model.summary().rows.to_dict() == {"a": 200, "b": 200, "c": 200, "d": 280}
    assert "Of 300 rows, that is 200 for 'a', 200 for 'b', 200 for 'c', 280 for 'd'" in caplog.text
    assert set(dscm.fit(frame, EDGES, form="linear", missing="drop").summary().rows) == {180}
    model.save(tmp_path / "m.dscm")
    assert dscm.load(tmp_path / "m.dscm").summary().equals(model.summary())
    with pytest.raises(InputError, match="lacks 100 of its 300 values"):
        dscm.fit(frame, EDGES, missing="error")
    frame.loc[110:, "b"] = np.nan
    with pytest.raises(InputError, match="10 of 300 rows are complete in 'b', 'a', which is too few to fit 'b'"):
        dscm.fit(frame, EDGES)


def hard_rows():
    """`idle` causes nothing, but is missing wherever `y` is hard to predict."""
    x, idle, noise = np.random.default_rng(0).normal(size=(3, 1500))
    return pd.DataFrame({"x": x, "idle": np.where(np.abs(noise) > 1, np.nan, idle), "y": x + noise})


def test_a_graph_does_not_win_by_dropping_the_hard_rows():
    def score(edges):
        return dscm.fit(hard_rows(), edges, form="linear").summary().log_likelihood.sum()

    assert score([("x", "y")]) > score([("x", "y"), ("idle", "y")]) + 0.1
    assert score([("x", "y")]) > score([("idle", "x")]) + 0.1


def test_equivalent_graphs_score_alike_although_they_lose_other_rows():
    frame = with_gaps(linear(1500)[["a", "b"]], [0.4, 0])
    forward, backward = (dscm.fit(frame, [edge], form="linear").summary() for edge in (("a", "b"), ("b", "a")))
    assert forward.log_likelihood.sum() == pytest.approx(backward.log_likelihood.sum(), abs=0.01)


def test_cross_validation_scores_all_families_on_the_same_rows():
    frame = hard_rows()
    fitter = Fitter(build_dataset(frame, missing="testwise"), Training(form="linear"), 0, partial(train_locally, "cpu"))
    families = [(Node("y"), [Node("x")]), (Node("y"), [Node("x"), Node("idle")])]
    true, false = (np.concatenate([fit.held_out for fit in folds]) for folds in fitter.cross_validate(families, 2))
    assert len(true) == len(false) == frame.idle.count()
    assert np.corrcoef(true, false)[0, 1] > 0.98
    assert abs((false - true).mean()) < 0.01
    (gains,) = fitter.cross_validate_couplings([[families[0], (Node("idle"), [])]], 2)
    assert gains.shape == true.shape


def test_a_code_for_a_missing_value_is_a_gap_in_every_query():
    frame = with_gaps(linear(200), [0, 0.2, 0, 0])
    coded = frame.fillna(-999)
    model = dscm.fit(coded, EDGES, form="linear")
    row = [frame.b.isna().idxmax()]
    assert model.counterfactual(coded.loc[row], {"b": 0}).equals(model.counterfactual(frame.loc[row], {"b": 0}))


@pytest.mark.slow
def test_an_image_tells_of_its_missing_parent():
    brains = SCMS["synthetic_brains"]
    frame = brains.sample(600, 0).to_frame()[["ventricle_volume", "brain_volume", "synthetic_image"]]
    frame.loc[:9, "ventricle_volume"] = np.nan
    edges = [("ventricle_volume", "synthetic_image"), ("brain_volume", "synthetic_image")]
    model = dscm.fit(frame, edges, epochs=10, image_epochs=16)
    new = brains.sample(30, 1).to_frame()
    drawn = model.impute(new.assign(ventricle_volume=np.nan)).ventricle_volume
    assert np.corrcoef(drawn, new.ventricle_volume)[0, 1] > 0.7
    with pytest.raises(InputError, match="'synthetic_image' has no value in row 0"):
        model.impute(new.assign(synthetic_image=new.synthetic_image.mask(new.index == 0)))


@pytest.mark.slow
def test_every_type_of_node_is_drawn_from_its_posterior():
    rng = np.random.default_rng(0)
    cause = rng.normal(size=800)
    latent = cause + rng.normal(size=800)
    columns = {
        "count": rng.poisson(np.exp(1.5 + 0.5 * latent)),
        "ordinal": np.digitize(latent, [-1.5, -0.5, 0.5, 1.5]),
        "bounded": special.expit(latent),
        "zero_inflated": np.where(rng.random(800) < 0.4, 0, np.exp(0.5 * latent)),
    }
    for kind, values in columns.items():
        frame = pd.DataFrame({"cause": cause, "node": values})
        frame["child"] = values / values.std() + 0.3 * rng.normal(size=800)
        nodes = {"cause": {}, "node": {"parents": ["cause"], "type": kind}, "child": {"parents": ["node"]}}
        model = dscm.fit(with_gaps(frame, 0.1), {"nodes": nodes}, epochs=10)
        row = pd.DataFrame({"cause": 0.2, "node": np.nan, "child": [frame.child.quantile(0.45)] * 400})
        # With so many particles, plain weighting of the prior's draws is exact enough.
        prior = model.sample(20_000, {"cause": 0.2}).node.to_numpy()
        log_weights = model.log_likelihood(row.iloc[[0] * 20_000].assign(node=prior)).child
        expected = rng.choice(prior, 4000, p=special.softmax(log_weights))
        assert stats.ks_2samp(model.impute(row).node, expected).pvalue > 0.01, kind
