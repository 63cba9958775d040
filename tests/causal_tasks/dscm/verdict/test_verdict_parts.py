"""The baselines and the checks of a verdict, against known answers."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from causal_tasks import Dataset
from causal_tasks.dscm.structure.description import Node
from causal_tasks.dscm.structure.variables import Column, Variable, build_column
from causal_tasks.dscm.verdict.baselines.scoring import score_baselines
from causal_tasks.dscm.verdict.checks.calibration import check_calibration
from causal_tasks.dscm.verdict.checks.independence import check_independence
from causal_tasks.dscm.verdict.checks.likelihood import check_likelihood
from causal_tasks.dscm.verdict.checks.outcome import estimate_mean
from causal_tasks.dscm.verdict.node_rows import NodeRows

FITTED = 2000


def baselines_of(x, y):
    """The baselines' scores of the rows after the first 2,000."""
    child = build_column(Dataset(("y",), y[:, None]), Node("y"))
    numbers = np.arange(len(y))
    return score_baselines(
        NodeRows(child, (Column(Variable("x"), x),), numbers >= FITTED, numbers, None, None, None), 0
    )


def with_noise(x, noise, units=None):
    units = np.arange(len(x)) if units is None else units
    inputs = (Column(Variable("x"), x),)
    return NodeRows(Column(Variable("y"), noise), inputs, np.ones(len(x), bool), units, None, noise, None)


def uneven_and_heavy(x):
    return stats.t(3, loc=2 * np.sin(2 * x), scale=np.exp(0.5 * x))


def counts(x):
    return stats.poisson(np.exp(1 + np.sin(2 * x)))


def log_normal(x):
    return stats.lognorm(0.5, scale=np.exp(x))


@pytest.mark.parametrize(("world", "is_linear"), [(uneven_and_heavy, False), (counts, False), (log_normal, True)])
def test_the_baselines_come_close_to_the_true_likelihood(world, is_linear):
    rng = np.random.default_rng(0)
    x = rng.normal(size=2 * FITTED)
    y = world(x).rvs(random_state=rng).astype(float)
    truth = world(x[FITTED:])
    best = (truth.logpmf if world is counts else truth.logpdf)(y[FITTED:]).mean()
    scores = baselines_of(x, y)
    assert best - 0.06 < scores.boosted.mean() < best + 0.01
    assert (best - scores.linear.mean() < 0.01) if is_linear else (best - scores.linear.mean() > 0.2)


@pytest.mark.parametrize("kind", ["count", "listed", "positive", "share", "zero-inflated", "piled"])
def test_a_baseline_spends_a_probability_of_exactly_one(kind):
    rng = np.random.default_rng(1)
    x, noise = rng.normal(size=(2, FITTED))
    positive = np.exp(0.5 * (x + noise))
    edges = np.exp(np.linspace(-9, 9, 3001))
    if kind == "count":
        y, grid, widths = rng.poisson(positive).astype(float), np.arange(2000.0), 1
    elif kind == "listed":
        grid, widths = np.exp(np.arange(30) / 7), 1
        y = grid[np.digitize(x + noise, np.linspace(-2.5, 2.5, 29))]
    elif kind == "share":
        edges /= 1 + edges
        y, grid, widths = positive / (1 + positive), (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    else:
        y, grid, widths = positive, (edges[1:] + edges[:-1]) / 2, np.diff(edges)
    if kind in ("zero-inflated", "piled"):
        atom = 0 if kind == "zero-inflated" else 1.5
        y, grid, widths = np.where(rng.random(FITTED) < 0.4, y, atom), np.append(atom, grid), np.append(1, widths)
    scores = baselines_of(np.append(x, np.full(len(grid), 0.3)), np.append(y, grid))
    for log_likelihoods in (scores.linear, scores.boosted):
        assert (np.exp(log_likelihoods) * widths).sum() == pytest.approx(1, abs=2e-3)


@pytest.mark.slow
def test_listed_values_that_follow_no_order_are_classified():
    rng = np.random.default_rng(0)
    x = rng.integers(7, size=FITTED + 500)
    # Each value of x allows two values of y, at random places in its range.
    y = np.exp(rng.permutation(14) / 4)[2 * x + rng.integers(2, size=len(x))]
    assert baselines_of(x.astype(float), y).boosted.mean() == pytest.approx(-np.log(2), abs=0.03)


def test_standard_errors_agree_with_statsmodels():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 5)
    values = rng.normal(size=30)[groups] + rng.normal(size=150)
    clustered = sm.OLS(values, np.ones(150)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    assert estimate_mean(values, groups) == pytest.approx((clustered.params[0], clustered.bse[0], 29))
    assert estimate_mean(values, np.arange(150)).standard_error == pytest.approx(stats.sem(values))


@pytest.mark.parametrize("aspect", ["mean", "spread", "shape", None])
def test_dependence_is_found_and_named(aspect):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1000))
    # This noise has the same mean and variance on both sides of x = 0.
    skewed = np.sign(x) * (rng.exponential(size=1000) - 1)
    noises = {"mean": noise + 0.4 * x**2, "spread": noise * np.exp(0.4 * x), "shape": skewed, None: noise}
    outcome = check_independence(with_noise(x, noises[aspect]), np.empty((1000, 0)))
    if aspect:
        assert outcome.p_value < 1e-6
        assert outcome.finding.startswith(f"The {aspect} of its noise depends on 'x'")
    else:
        assert (outcome.p_value > 0.05, outcome.excludes_serious) == (True, True)


def test_groups_cause_false_alarms_only_if_they_are_ignored():
    groups = np.repeat(np.arange(40), 25)
    alarms = np.zeros((2, 2))
    for seed in range(60):
        x, shared = np.random.default_rng(seed).normal(size=(2, 40))[:, groups]
        noise = 0.9 * shared + np.sqrt(0.19) * np.random.default_rng(seed + 100).normal(size=1000)
        for row, units in enumerate((groups, None)):
            rows = with_noise(x, noise, units)
            outcomes = check_calibration(rows), check_independence(rows, np.empty((1000, 0)))
            alarms[row] += [outcome.p_value < 0.05 for outcome in outcomes]
    assert alarms[0].max() <= 5
    assert alarms[1].min() >= 18


def test_one_outlier_makes_a_node_neither_poor_nor_good():
    rng = np.random.default_rng(0)
    values, units = rng.normal(size=1000), np.arange(1000)
    for outlier, usual, expected in ((1000, 0, (False, False)), (-20, 0.2, (True, False)), (0, 0, (False, True))):
        shortfalls = np.append(outlier, rng.normal(usual, 0.1, 999))
        outcome = check_likelihood({"baseline": shortfalls}, values, units)
        assert (outcome.p_value < 0.05, outcome.excludes_serious) == expected
