"""Each kind of column is recognised, and its model gives only values that the column can take."""

import numpy as np
import pandas as pd
import pyro
import pytest
import torch
from scipy import integrate, special, stats
from statsmodels.datasets import fair

from causal_tasks import InputError, dscm
from causal_tasks.dscm.mechanisms.links import Link
from causal_tasks.dscm.structure.support import Support, infer_support

ROWS = 1200
GRID = np.array([0, 1, 2, 3, 4, 5.5])
# Each column is a function of x and of normal noise, with its type and a test of what is possible.
KINDS = {
    "share": (lambda x, u: special.expit(x + u), "bounded", lambda v: (v > 0) & (v < 1)),
    "clipped": (lambda x, u: np.clip(60 + 25 * (x + u), 0, 100), "bounded", lambda v: (v >= 0) & (v <= 100)),
    "tobit": (lambda x, u: np.maximum(x + u, 0), "zero_inflated", lambda v: v >= 0),
    "income": (lambda x, u: (u > 0.5 * x) * np.exp(10 + 0.8 * x + 0.3 * u), "zero_inflated", lambda v: v >= 0),
    "change": (lambda x, u: np.sign(x + u) * np.maximum(abs(x + u) - 0.5, 0), "zero_inflated", np.isfinite),
    "children": (lambda x, u: GRID[np.digitize(x + u, [-0.5, 0, 0.8, 1.5, 2])], "ordinal", lambda v: np.isin(v, GRID)),
    "likert": (lambda x, u: np.digitize(x + u, [-1.5, -0.5, 0.5, 2]) + 1, "ordinal", lambda v: np.isin(v, range(1, 6))),
    "delay": (lambda x, u: np.round(20 * (x + u)), "rounded", lambda v: v % 1 == 0),
    "score": (lambda x, u: np.minimum(np.round(26 + 3 * (x + u)), 30), "count", lambda v: np.isin(v, range(31))),
    "loss": (lambda x, u: -np.exp((x + u) / 2), "bounded", lambda v: v < 0),
    "plain": (lambda x, u: x + u, "continuous", np.isfinite),
}


def build(x, noise):
    return pd.DataFrame({"x": x} | {name: function(x, noise[name]) for name, (function, _, _) in KINDS.items()})


@pytest.fixture(scope="module")
def noise():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, len(KINDS) + 1)), columns=["x", *KINDS])


@pytest.fixture(scope="module")
def frame(noise):
    return build(noise.x, noise)


@pytest.fixture(scope="module")
def model(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("support") / "model.dscm"
    dscm.fit(frame, [("x", name) for name in KINDS], epochs=60).save(path)
    return dscm.load(path)


@pytest.fixture(scope="module")
def drawn(model):
    return model.sample(10_000)


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_is_found_and_its_samples_are_possible_and_like_the_data(frame, model, drawn, name):
    _, kind, is_possible = KINDS[name]
    assert model.variables[name].type == kind
    assert is_possible(drawn[name]).all()
    assert stats.ks_2samp(drawn[name], frame[name]).statistic < 0.05


@pytest.mark.parametrize("change", [-1, 1])
def test_counterfactuals_are_possible_and_have_the_true_mean(frame, noise, model, change):
    found = model.counterfactual(frame, {"x": frame.x + change})
    truth = build(noise.x + change, noise)
    for name, (_, _, is_possible) in KINDS.items():
        assert is_possible(found[name]).all(), name
        assert abs(found[name].mean() - truth[name].mean()) < 0.13 * frame[name].std(), name


def test_the_noise_of_a_value_gives_that_value_back(frame, model):
    pd.testing.assert_frame_equal(model.counterfactual(frame, {"x": frame.x + 1e-12}), frame, atol=1e-6)


def test_a_linear_model_keeps_to_the_support_too(frame):
    drawn = dscm.fit(frame, [("x", name) for name in KINDS], form="linear", epochs=20).sample(3000)
    assert [name for name, (_, _, is_possible) in KINDS.items() if not is_possible(drawn[name]).all()] == []


def test_an_unbounded_node_goes_beyond_its_data(frame, drawn):
    assert drawn.plain.min() < frame.plain.min() < frame.plain.max() < drawn.plain.max()


@pytest.mark.parametrize(
    ("name", "masses", "between"),
    [
        ("share", [], special.expit(np.linspace(-12, 12, 3000))),
        ("clipped", [0, 100], np.linspace(1e-6, 100 - 1e-6, 3000)),
        ("income", [0], np.geomspace(1e-3, 1e7, 6000)),
        ("change", [0], np.linspace(-12, 12, 6000)),
        ("children", GRID, []),
        ("likert", range(1, 6), []),
        ("score", range(31), []),
    ],
)
def test_probabilities_and_densities_add_up_to_one(frame, model, name, masses, between):
    rows = frame.loc[[0] * (len(masses) + len(between))].assign(**{name: [*masses, *between]})
    likelihoods = np.exp(model.log_likelihood(rows)[name].to_numpy())
    of_masses, of_densities = np.split(likelihoods, [len(masses)])
    assert of_masses.sum() + integrate.trapezoid(of_densities, between) == pytest.approx(1, abs=2e-3)


def test_a_censored_node_has_the_likelihood_of_the_true_tobit_model(frame, model):
    truth = np.where(frame.tobit == 0, stats.norm.logcdf(-frame.x), stats.norm.logpdf(frame.tobit - frame.x))
    assert model.log_likelihood(frame).tobit.mean() == pytest.approx(truth.mean(), abs=0.02)


def test_pyro_scores_every_kind_as_the_model_does(model):
    pyro.set_rng_seed(0)
    trace = pyro.poutine.trace(model.pyro_model).get_trace(200)
    trace.compute_log_prob()
    rows = pd.DataFrame({name: trace.nodes[name]["value"].numpy() for name in model.variables})
    expected = model.log_likelihood(rows.assign(likert=rows.likert + 1))
    for name in KINDS:
        assert trace.nodes[name]["log_prob"].numpy() == pytest.approx(expected[name].to_numpy(), abs=1e-6), name


def test_ties_give_no_spike_so_a_useless_parent_gains_nothing():
    rng = np.random.default_rng(0)
    y = np.where(rng.random(1500) < 0.6, 0, rng.lognormal(size=1500))
    frame = pd.DataFrame({"x": rng.normal(size=1500), "y": y})
    alone, joined = (dscm.fit(frame, {"x": {}, "y": {"parents": parents}}).summary() for parents in ([], ["x"]))
    assert joined.log_likelihood.y == pytest.approx(alone.log_likelihood.y, abs=0.02)
    truth = -stats.bernoulli(0.6).entropy() - 0.4 * stats.lognorm(1).entropy()
    assert alone.log_likelihood.y == pytest.approx(truth, abs=3 * alone.standard_error.y)


def test_codes_without_an_order_stay_unordered():
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(2, 1000))
    frame = pd.DataFrame({"x": x, "job": np.array([3, 1, 4, 2])[np.digitize(x + 0.3 * u, [-1, 0, 1])]})
    assert dscm.fit(frame, [("x", "job")], epochs=60).variables["job"].type == "discrete"


def test_the_fair_table_gives_nothing_negative():
    frame = fair.load_pandas().data[["age", "children", "rate_marriage", "affairs"]].iloc[::3]
    model = dscm.fit(frame, ["age -> children", "children -> affairs", "rate_marriage -> affairs"], epochs=20)
    assert (model.variables["affairs"].type, model.variables["children"].type) == ("zero_inflated", "ordinal")
    happier = model.counterfactual(frame, {"rate_marriage": 5})
    assert happier.affairs.min() == 0
    assert (happier.affairs == 0).mean() > (frame.affairs == 0).mean()
    assert set(model.sample(3000).children) == set(frame.children)
    assert (model.summary().log_likelihood < 0).all()


@pytest.mark.parametrize("seed", range(5))
def test_ordinary_columns_get_no_bounds_or_atoms(seed):
    rng = np.random.default_rng(seed)
    for rows in (50, 500, 20_000):
        normal = infer_support(rng.normal(0, 3, rows).round(2))
        counts = infer_support(1.0 * rng.poisson(30, rows))
        assert (normal.type, normal.atoms) == ("continuous", ())
        assert (counts.type, counts.lower, counts.upper) == ("count", 1, np.inf)


def test_a_scale_that_ends_abruptly_is_bounded_there():
    rng = np.random.default_rng(0)
    for decimals in (1, 2):
        support = infer_support(rng.uniform(1, 4, 5000).round(1) + (decimals - 1) * 0.05)
        assert (support.lower, support.upper) == pytest.approx((1, 4), abs=0.06)


def test_the_description_can_state_bounds_and_an_order():
    rng = np.random.default_rng(0)
    x, u = rng.normal(size=(2, 300))
    stage = np.array(["mild", "moderate", "severe"])[np.digitize(x + u, [-0.5, 1])]
    frame = pd.DataFrame({"x": x, "ph": 5 + 4 * special.expit(x + u), "stage": stage})
    levels = ["none", "Mild", "moderate", "severe"]
    nodes = {"x": {}, "ph": {"parents": ["x"], "bounds": [5, 9]}, "stage": {"parents": ["x"], "levels": levels}}
    model = dscm.fit(frame, nodes, epochs=20)
    assert model.variables["stage"].levels == ("none", "mild", "moderate", "severe")
    assert model.sample(2000, {"x": 2.5}).ph.between(5, 9).all()
    positions = model.variables["stage"].levels.index
    worse = model.counterfactual(frame, {"x": frame.x + 1}).stage.map(positions) - frame.stage.map(positions)
    assert (worse.min(), worse.max() > 0) == (0, True)
    with pytest.raises(InputError, match="sets 'ph' to 10, but its `bounds` are 5 and 9"):
        model.counterfactual(frame, {"ph": 10}, extrapolate=True)
    ordered = frame.assign(stage=pd.Categorical(stage, ["severe", "moderate", "mild"], ordered=True))
    found = dscm.fit(ordered, [("x", "stage")], form="linear").variables["stage"]
    assert (found.type, found.levels) == ("ordinal", ("severe", "moderate", "mild"))


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("plain", {"bounds": [0, None]}, "has the `bounds` 0 and inf, but holds -"),
        ("plain", {"bounds": [1, 0]}, "a lower and a higher number"),
        ("plain", {"bounds": "0 to 1"}, "a lower and a higher number"),
        ("plain", {"type": "bounded"}, "Give it `bounds`"),
        ("plain", {"type": "zero-inflated"}, "holds no 0"),
        ("plain", {"type": "ordinal"}, "an ordinal node may have 100"),
        ("word", {"type": "ordinal"}, "List its `levels`"),
        ("word", {"levels": ["high", "middle"]}, "holds 'low', which its `levels` do not list"),
        ("word", {"levels": ["low", "low"]}, "must list different values"),
        ("word", {"bounds": [0, 1]}, "holds categories"),
    ],
)
def test_a_description_that_contradicts_the_data_is_named(frame, name, entry, message):
    with pytest.raises(InputError, match=message):
        dscm.fit(frame.assign(word=np.where(frame.x > 0, "high", "low")), {name: entry})


@pytest.mark.parametrize("softness", [1e-3, 0.5, np.inf])
@pytest.mark.parametrize("bounds", [(1, np.inf), (-np.inf, 3), (1, 3)])
def test_a_link_can_be_inverted_and_knows_its_slope(bounds, softness):
    link = Link(*bounds, softness, knee=np.inf if bounds == (1, 3) else 1.0)
    values = torch.linspace(1.0001, 2.9999, 50, dtype=torch.float64, requires_grad=True)
    mapped, log_slopes = link.apply(values)
    torch.testing.assert_close(link.invert(mapped), values)
    torch.testing.assert_close(log_slopes.exp(), torch.autograd.grad(mapped.sum(), values)[0])
    lowest, highest = link.invert(torch.tensor([-1e6, 1e6], dtype=torch.float64))
    assert bounds[0] < lowest < highest < bounds[1]


@pytest.mark.parametrize("name", ["tobit", "clipped", "share", "score"])
def test_a_node_can_be_described_as_a_plain_density(frame, name):
    model = dscm.fit(frame, {name: {"type": "continuous", "positive": False}}, form="linear")
    assert model.variables[name].support == Support()
