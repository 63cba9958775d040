"""Effects, their adjustment sets and their intervals."""

import math
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from causal_tasks import Graph, InputError, discover, effect, simulate
from causal_tasks.data.simulation.from_graph import compute_total_effects
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.effects.identification.adjustment import identify
from causal_tasks.graphs.algorithms.dag_to_pag import compute_pag
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from tests.examples import graph, random_dag

CONFOUNDED = graph("z-->x z-->y x-->m m-->y w-->y i-->x")


def table(seed=0, rows=1000):
    """The effect of x on y is 1.5."""
    z, w, i, x, m, y = np.random.default_rng(seed).normal(size=(6, rows))
    x = x + z + i
    m = m + 3 * x
    return pd.DataFrame({"z": z, "w": w, "i": i, "x": x, "m": m, "y": y + 0.5 * m + 2 * z + w})


def test_it_equals_least_squares_on_the_best_set():
    found, frame = effect(table(), "x", "y", CONFOUNDED, estimator="linear"), table()
    inputs = sm.add_constant(frame[["x", "w", "z"]])
    fitted, plain = sm.OLS(frame.y, inputs).fit(cov_type="HC2", use_t=True), sm.OLS(frame.y, inputs).fit()
    assert (found.adjustment, found.estimate) == (("w", "z"), pytest.approx(fitted.params.x))
    assert (found.low, found.high) == pytest.approx(tuple(fitted.conf_int().loc["x"]), abs=1e-4)
    size = abs(plain.tvalues.x) / math.sqrt(plain.df_resid)
    assert found.robustness == pytest.approx((math.sqrt(size**4 + 4 * size**2) - size**2) / 2)


def test_a_confounder_of_the_stated_strength_would_erase_it():
    z, x, y = np.random.default_rng(0).normal(size=(3, 100_000))
    # z explains half of x, and a third of what x leaves of y. The value is the equal pair with the same bias.
    strength = effect(pd.DataFrame({"x": x + z, "y": y + z}), "x", "y", [("x", "y")]).robustness
    assert strength**2 / (1 - strength) == pytest.approx((1 / 2) * (1 / 3) / (1 - 1 / 2), abs=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_every_adjustment_gives_the_true_effect_in_the_population(seed):
    dag, rng = random_dag(seed, 7, 10), np.random.default_rng(seed)
    weights, at = np.zeros((7, 7)), dag.nodes.index
    for a, b in dag.arrows:
        weights[at(a), at(b)] = rng.uniform(0.5, 1.5)
    total = np.linalg.inv(np.eye(7) - weights)
    covariance, hidden = total.T @ total, Simulation(hidden=1).find_hidden_nodes(dag, seed)
    visible = [node for node in dag.nodes if node not in hidden]

    def values(form, x, y, observed):
        for given in identify(form, x, y, observed).adjustments:
            inputs = [at(name) for name in (x, *(given or ()))]
            yield (
                0
                if given is None
                else np.linalg.solve(covariance[np.ix_(inputs, inputs)], covariance[inputs, at(y)])[0]
            )

    for x, y in permutations(visible, 2):
        true = pytest.approx(total[at(x), at(y)], abs=1e-9)
        assert list(values(dag, x, y, dag.nodes)) == [true]
        assert true in list(values(compute_cpdag(dag), x, y, dag.nodes))
        assert list(values(dag, x, y, visible)) in ([], [true])
        assert list(values(compute_pag(dag, hidden), x, y, visible)) in ([], [true])


@pytest.mark.parametrize("text", ["x<->y", "xo-oy", "xo->y", "u-->x u-->y x-->y", "x-->m m-->y x<->y", "x-->y y-->x"])
def test_an_unidentified_effect_has_no_number(text):
    found = effect(table(), "x", "y", graph(text))
    assert (found.estimate, found.low, found.high, found.adjustment) == (None,) * 4
    assert "unidentified" in str(found)


def test_a_visible_edge_of_a_pag_is_identified():
    found = effect(table(), "x", "m", graph("zo->x io->x x-->m"))
    assert found.adjustment == ("i", "z")
    assert found.estimate == pytest.approx(3, abs=3 * found.standard_error)
    assert found.high - found.low < 0.2


def test_undirected_edges_give_a_range():
    found = effect(table(), "x", "m", graph("x---m"))
    assert (found.low, found.high > 3, sorted(found.candidates.estimate.round())) == (0, True, [0, 3])
    assert (found.robustness, "range" in found.reason) == (None, True)
    assert effect(table(), "y", "x", CONFOUNDED).high == 0


@pytest.mark.parametrize("scale", ["raw", "per_node"])
def test_intervals_cover_the_simulators_true_effects(scale):
    covered = []
    for seed in range(100):
        dag, settings = random_dag(seed, 5, 6), {"rows": 200, "scale": scale}
        true = compute_total_effects(dag, Simulation(**settings), seed)
        x, y = [pair for pair in true if true[pair]][seed % 6]
        found = effect(simulate(dag, seed, **settings), x, y, dag)
        covered.append(found.low <= true[x, y] <= found.high)
    assert 90 <= sum(covered) <= 99


@pytest.mark.parametrize("method", ["pc", "calibrated"])
def test_discovery_widens_the_interval_where_the_data_cannot_tell_and_knowledge_narrows_it(method):
    frame = table()[["x", "m"]]
    unsure, sure = (effect(frame, "x", "m", method=method, tiers=tiers) for tiers in ((), [["x"], ["m"]]))
    assert unsure.low <= 0 < 2.9 < sure.low < 3 < min(sure.high, unsure.high)
    found = effect(table(), "x", "y", method=method, estimator="linear")
    assert (found.low < 1.5 < found.high, found.estimate) == (True, pytest.approx(1.5, abs=0.1))


def test_a_wrong_prior_is_doubted():
    wrong = [("m", "x")]
    taken = effect(table(), "x", "y", discover(table(), "pc_prior", wrong))
    doubted = effect(table(), "x", "y", method="pc_prior", prior=wrong, resamples=30)
    assert taken.high < 1.5 < doubted.high
    assert "takes this graph to be right" in str(taken)
    assert effect(table()[["x", "m"]], "x", "m", method="fci", resamples=10).estimate is None


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.slow
def test_the_doubly_robust_estimator_removes_a_curved_confounder(is_binary):
    rng = np.random.default_rng(0)
    z, x, y = rng.uniform(-2, 2, 1500), *rng.normal(size=(2, 1500))
    x = np.where(x + 0.5 * z**2 > 0.7, "yes", "no") if is_binary else x + z**2
    frame = pd.DataFrame({"z": z, "x": x, "y": y + 2 * z**2 + (x == "yes" if is_binary else x)})
    plain, robust = (
        effect(frame, "x", "y", graph("z-->x z-->y x-->y"), estimator=each) for each in ("linear", "doubly_robust")
    )
    assert 0.6 < robust.low < 1 < robust.high < 1.4 < plain.low
    assert "Use the estimator 'doubly_robust'" in str(plain)
    assert robust == effect(frame, "x", "y", graph("z-->x z-->y x-->y"), estimator="doubly_robust")


def test_groups_gaps_and_experiments():
    frame, site = table(), np.arange(1000) % 7
    shifted = (
        frame.add(site, axis=0).assign(site=site, id=range(1000)).mask(np.eye(1000, 8, dtype=bool) & (np.arange(8) < 6))
    )
    found = effect(shifted, "x", "y", CONFOUNDED, group="site", missing="testwise")
    assert (found.low < 1.5 < found.high, found.rows) == (True, 996)
    dag, settings = graph("u-->x u-->y x-->m m-->y"), {"intervened": 0.6, "hidden": ["u"], "rows": 2000}
    true = compute_total_effects(dag, Simulation(**settings), 0)["x", "y"]
    found = effect(simulate(dag, **settings), "x", "y", dag, intervened="intervened")
    assert (found.low < true < found.high, found.rows) == (True, 400)
    # Rows in which x was set come first, even where the graph identifies the effect.
    assert effect(simulate(dag, intervened=0.8), "x", "y", dag, intervened="intervened").rows == 200
    elsewhere = simulate(dag, intervened=0.8).query("intervened != 'x'")
    assert effect(elsewhere, "x", "y", dag, intervened="intervened").rows == 400


def test_in_a_series_the_effect_of_a_pulse():
    values = np.random.default_rng(0).normal(size=(3000, 3))
    for t in range(1, 3000):
        z, x, y = values[t - 1]
        values[t] += [0.8 * z, 0.5 * x + 0.7 * z, 0.5 * y + 0.6 * x + z]
    frame, truth = pd.DataFrame(values, columns=list("zxy")), graph("z-->x z-->y x-->y")
    for settings, true in (({"lag": 1}, 0.6), ({"lag": 2}, 0.6), ({"max_lag": 2}, 1.2)):
        found = effect(frame, "x", "y", truth, time="rows", **settings)
        assert true - 0.25 < found.low < true < found.high < true + 0.25
    found = effect(frame, "x", "y", method="calibrated", time="rows", lag=1)
    assert found.low < 0.6 < found.high


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "either a `graph` or a `method`"),
        ({"graph": CONFOUNDED, "prior": [("x", "y")]}, "'prior' can go only with a `method`"),
        ({"graph": CONFOUNDED, "estimater": "linear"}, "'estimater' can go only"),
        ({"graph": Graph("xz")}, "no node 'y'"),
        ({"graph": CONFOUNDED, "lag": 1}, "is for a time series"),
        ({"graph": CONFOUNDED, "types": {"y": "categorical"}}, "categories"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(settings, message):
    with pytest.raises(InputError, match=message):
        effect(table().round(), "x", "y", **settings)
