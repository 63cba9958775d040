"""The benchmarks of counterfactuals have the right truth, and their measures tell right answers from wrong ones."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import optimize, special, stats

from benchmarks.deep_scms import dscm_support
from benchmarks.deep_scms.counterfactual_models import Unchanged
from benchmarks.deep_scms.counterfactual_worlds import LOCATION_SCALE, NON_ADDITIVE, SHIPPED, SKEWED, build_worlds
from benchmarks.deep_scms.dscm_counterfactuals import build_tables, compute_error

OWN_WORLDS = {world.name: world for group in (NON_ADDITIVE, SKEWED, LOCATION_SCALE) for world in build_worlds(group)}
NORMAL_QUANTILES = special.ndtri((np.arange(4000) + 0.5) / 4000)


def draw_noise(world, rows):
    return world.draw_noise(rows, np.random.default_rng(0))


def infer_counterfactual(world, row, node, value):
    """Find a counterfactual from the observed row alone, by solving each equation for its noise."""
    changed = {}
    for name, (parents, function) in world.equations.items():
        noise = optimize.brentq(
            lambda u, f, inputs, y: f(*inputs, u) - y, -6, 6, (function, row[[*parents]], row[name])
        )
        changed[name] = value if name == node else function(*(changed[parent] for parent in parents), noise)
    return changed


@pytest.mark.parametrize("world", OWN_WORLDS.values(), ids=OWN_WORLDS)
def test_the_true_counterfactual_follows_from_the_observed_row(world):
    noise = draw_noise(world, 3)
    rows = world.solve(noise)
    for node in dict(world.edges):
        value = rows[node].mean()
        inferred = [infer_counterfactual(world, row, node, value) for _, row in rows.iterrows()]
        pd.testing.assert_frame_equal(world.solve(noise, {node: value}), pd.DataFrame(inferred), atol=1e-8)


@pytest.mark.parametrize("world", OWN_WORLDS.values(), ids=OWN_WORLDS)
def test_every_equation_rises_with_its_noise(world):
    rows = world.solve(draw_noise(world, 200))
    grid = np.linspace(-4, 4, 33)[:, None]
    for parents, function in world.equations.values():
        values = function(*(rows[parent].to_numpy() for parent in parents), grid)
        assert (np.diff(values, axis=0) > 0).all()


@pytest.mark.parametrize("world", build_worlds(SKEWED) + build_worlds(LOCATION_SCALE), ids=lambda world: world.name)
def test_the_skew_changes_only_in_the_worlds_that_say_so(world):
    parents, function = world.equations["y"]
    low, high = (stats.skew(function(*[value] * len(parents), NORMAL_QUANTILES)) for value in (-1.5, 1.5))
    if world.group == SKEWED:
        assert abs(high - low) > 0.5
    else:
        assert high == pytest.approx(low)


@pytest.mark.parametrize("x", [-2.0, 0.0, 1.0])
def test_the_lognormal_world_changes_neither_the_noises_mean_nor_its_spread(x):
    y = OWN_WORLDS["lognormal"].equations["y"].function(x, NORMAL_QUANTILES)
    assert (y.mean(), y.std()) == pytest.approx((x, 1), abs=0.01)


def test_the_shipped_worlds_have_the_counterfactuals_that_their_package_computes():
    scms = pytest.importorskip("causalflows.scms", reason="The package causalflows is not installed.")
    worlds = build_worlds(SHIPPED)
    families = {family.__name__ for family in scms.CausalEquations.__subclasses__()}
    assert {world.name.split(", ")[0] for world in worlds} == families
    for world in worlds:
        family, kind = world.name.split(", ")
        scm = scms.SCM(getattr(scms, family)(kind), "std-gaussian")
        noise = draw_noise(world, 20)
        rows = world.solve(noise)
        for position, node in enumerate(rows):
            value = rows[node].median()
            expected = scm.compute_counterfactual(torch.tensor(rows.to_numpy()), position, value)
            np.testing.assert_allclose(world.solve(noise, {node: value}), expected, atol=1e-6, err_msg=world.name)


@pytest.mark.parametrize("share", [0, 0.75, 1])
def test_the_error_is_the_share_of_the_true_change_that_an_answer_misses(share):
    world = OWN_WORLDS["diamond"]
    noise = draw_noise(world, 50)

    class PartlyRight(Unchanged):
        def answer(self, rows, node, value):
            return rows + share * (world.solve(noise, {node: value}) - rows)

    frame = world.solve(noise)
    assert compute_error(PartlyRight(frame, world.edges, 0), world, frame, noise) == pytest.approx(1 - share)


def test_the_ratio_to_a_peer_is_paired_by_world():
    records = [
        {"group": "g", "world": world, "model": model, "error": error * factor, "seconds": factor**2, "refusals": 0}
        for world, error in {"easy": 0.01, "hard": 0.4}.items()
        for model, factor in {"ours": 1, "gcm": 2}.items()
    ]
    *_, comparison = build_tables(pd.DataFrame(records))
    assert comparison.rows[-1] == ("all", "gcm", "0.50 (0.50 to 0.50)", "2 of 2", "0.25 (0.25 to 0.25)")


@pytest.mark.parametrize(
    ("observed", "possible", "impossible"),
    [
        (["a", "b"], ["b"], ["c"]),
        ([0, 1, 2, 5.5], [5.5], [3, 6]),
        (np.linspace(-1, 1, 50), [-9, 9], [np.inf, np.nan]),
        (np.linspace(0.5, 3, 50), [0, 9], [-0.1]),
        (np.linspace(-3, -0.5, 50), [0, -9], [0.1]),
        (np.linspace(0.2, 0.8, 50), [0, 1], [-0.1, 1.1]),
        (np.arange(-5, 45), [-9, 99], [1.5]),
        (np.linspace(-5, 5, 50).clip(-2.5, 2.5), [-2.5, 2.5], [-2.6, 2.6]),
    ],
)
def test_the_rules_of_support(observed, possible, impossible):
    support = dscm_support.find_support(pd.Series(observed))
    assert support.count_impossible(pd.Series(possible)) == 0
    assert support.count_impossible(pd.Series(impossible)) == len(impossible)


def draw_censored_rows(rows, seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, rows))
    return pd.DataFrame({"x": x, "y": np.maximum(x + noise, 0)})


@pytest.mark.parametrize(
    ("spoil", "failed_kinds"),
    [
        (lambda rows: rows, set()),
        (lambda rows: rows.assign(y=rows.y - 0.01), {"samples", "counterfactuals", "shares"}),
        (lambda rows: rows.assign(y=rows.y + 0.01), {"shares"}),
        (lambda rows: rows.assign(x=rows.x * 2), {"spreads"}),
        (lambda rows: rows.assign(x=rows.x.clip(-2, 2)), {"ends"}),
    ],
)
def test_each_check_of_support_finds_its_own_fault(monkeypatch, spoil, failed_kinds):
    class SpoiltModel:
        def sample(self, rows, seed):
            return spoil(draw_censored_rows(rows, seed))

        def counterfactual(self, frame, do, seed):
            return spoil(frame)

    monkeypatch.setattr(dscm_support.dscm, "fit", lambda *_, **__: SpoiltModel(), raising=False)
    case = dscm_support.Case("censored", draw_censored_rows(500, 1), nx.DiGraph([("x", "y")]))
    findings = dscm_support.Findings()
    dscm_support.check_case(case, 0, findings)
    assert {kind for kind, count in findings.failed.items() if count} == failed_kinds
