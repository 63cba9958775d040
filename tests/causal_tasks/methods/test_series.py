"""Time series: reading them, simulating them, and the methods that take them."""

import andrey
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter
from statsmodels.tsa.api import VAR

from causal_tasks import Graph, InputError, discover, score
from causal_tasks.data.design.columns import DesignColumns
from causal_tasks.data.design.series import Series
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.data.simulation.time_series import draw_lagged_edges
from causal_tasks.graphs.random_dag import RandomDag
from causal_tasks.methods.calibrated.series.stepwise import select_features
from causal_tasks.methods.time_series.granger import compute_p_values
from tests.examples import frame_of, graph
from tests.scripted_llm import agent_script, changes

LAGS = {("a", "b", 1), ("b", "a", 2), ("b", "c", 3)}
TRUTH = graph("a-->b b-->a b-->c", isolated="d")
CMA = {"global_phase": False, "local_phase": False, "fit": "linear", "verify": True, "max_iterations": 3}
METHODS = {name: {"alpha": 0.001} for name in ("pc", "granger", "pcmci_plus")} | {"calibrated": {}, "var_lingam": {}}


def series(rows=600, seed=0, within=0.0):
    """Feedback between a and b, and d on its own unless c acts on it `within` a step."""
    values = np.random.default_rng(seed).uniform(-1, 1, (rows + 50, 4))
    for t in range(3, len(values)):
        values[t] += 0.4 * values[t - 1] + [-0.4 * values[t - 2, 1], 0.6 * values[t - 1, 0], 0.6 * values[t - 3, 1], 0]
        values[t, 3] += within * values[t, 2]
    return pd.DataFrame(values[50:], columns=list("abcd"))


def between(result):
    return {edge for edge in result.lags if edge.source != edge.target}


def steps(times, **columns):
    frame = series(len(times)).assign(t=times)
    return build_dataset(frame, design_columns=DesignColumns(time="t", **columns)).design.steps.tolist()


@pytest.mark.parametrize("method", [*METHODS, "cma"])
def test_feedback_is_found_with_its_lags(method):
    result = discover(series(), method, time="rows", **METHODS.get(method, CMA))
    assert (result.graph, between(result)) == (TRUTH, LAGS)
    assert {("a", "a", 1), ("d", "d", 1)} <= set(result.lags)
    assert b"b,a,2" in result.files["lags.csv"]


@pytest.mark.parametrize("method", ["pc", "pcmci_plus", "calibrated", "var_lingam"])
def test_the_past_directs_an_edge_within_a_step(method):
    assert between(discover(series(within=0.7), method, time="rows", **METHODS[method])) == LAGS | {("c", "d", 0)}


@pytest.mark.parametrize("method", METHODS)
def test_no_lag_crosses_a_gap_or_joins_two_series_and_rows_may_come_in_any_order(method):
    parts = [
        series(150, seed).assign(site=f"s{seed}", day=pd.date_range("2020-01-01", periods=150)) for seed in range(5)
    ]
    for number, part in enumerate(parts):
        part[list("abcd")] += 9 * number
    frame = pd.concat(parts).drop(index=[40, 41, 90])
    result = discover(frame, method, time="day", group="site", **METHODS[method])
    assert between(result) == LAGS
    assert "10 gaps" in result.notes[0]
    assert discover(frame.sample(frac=1, random_state=0), method, time="day", group="site", **METHODS[method]) == result


def test_trends_and_seasons_are_removed_and_named():
    time = np.arange(600)[:, None]
    frame = series() + 0.02 * time * [1, -1, 1, 2] + 3 * np.sin(2 * np.pi * time / 12 + [0, 1, 2, 3])
    result = discover(frame, "granger", time="rows", alpha=0.001)
    assert (result.graph, "a linear trend and seasons of 12 steps" in result.notes[0]) == (TRUTH, True)
    assert len(discover(frame, "granger", time="rows", alpha=0.001, detrend=False).graph.edges) > 6


@pytest.mark.parametrize("past", [[0.0], [0.95], [1.0], [1.2, -0.7]])
def test_a_series_own_dynamics_are_taken_for_no_trend_or_season(past):
    def notes(seed):
        frame = pd.DataFrame(
            lfilter([1], [1, *-np.array(past)], np.random.default_rng(seed).normal(size=(400, 3)), axis=0)
        )
        return Series(
            build_dataset(frame.add_prefix("x"), design_columns=DesignColumns(time="rows"))
        ).patterns.describe()

    assert sum(bool(notes(seed)) for seed in range(20)) <= 1


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2019-11-30", periods=40, freq="ME"),
        pd.date_range("2019-01-01", periods=40, freq="MS").strftime("%d/%m/%Y"),
        pd.date_range("2019-01-01", periods=40, freq="MS").strftime("%m/%d/%Y"),
        pd.date_range("2019-01-01", periods=40).strftime("%d.%m.%Y"),
        pd.bdate_range("2021-03-01", periods=40).strftime("%Y-%m-%d"),
        pd.date_range("2021-03-27", periods=40, freq="h", tz="Europe/Oslo").astype(str),
        pd.period_range("2001Q1", periods=40, freq="Q"),
        pd.period_range("2001Q1", periods=40, freq="Q").astype(str),
        pd.date_range("2021-01-01 08:00", periods=40, freq="5min").strftime("%H:%M"),
        1990 + np.arange(40) / 12,
    ],
)
def test_calendars_have_even_steps(times):
    assert steps(times) == list(range(40))


def test_uneven_steps_are_named():
    times = np.random.default_rng(0).uniform(0.3, 1.7, 600).cumsum()
    result = discover(series().assign(t=times), "calibrated", time="t")
    assert (result.graph, "steps in time are uneven" in result.notes[0]) == (TRUTH, True)


@pytest.mark.parametrize("missing", ["drop", "testwise"])
@pytest.mark.parametrize("method", ["pc", "calibrated"])
def test_missing_values_in_a_series(method, missing):
    frame = series(1500, seed=1).mask(np.random.default_rng(1).random((1500, 4)) < 0.06)
    assert between(discover(frame, method, time="rows", missing=missing, **METHODS[method])) == LAGS


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (
            series(40).assign(t=[*range(20)] * 2),
            {"time": "t"},
            "'0' comes again in row 20. If there are several series",
        ),
        (series(40).assign(t=[None, *range(39)]), {"time": "t"}, "'t' is empty in row 0"),
        (series(40).assign(t=["2020-01-01", "soon"] * 20), {"time": "t"}, "The time 'soon'"),
        (series(40), {"time": "tim"}, "`time` names 'tim'"),
        (series(40), {"time": "rows", "max_lag": 35}, "Only 5 rows have the 35 before them"),
        (series(40), {"time": "rows", "method": "ges"}, "takes rows as independent"),
        (
            series(40).pipe(lambda f: f.assign(d=np.roll(f.a, 1))),
            {"time": "rows", "method": "pcmci_plus"},
            "cannot tell",
        ),
        (series(40), {"method": "granger"}, "is for time series"),
        (series(40).assign(day=pd.date_range("2020", periods=40)), {}, "name it in `time`"),
    ],
)
def test_a_series_that_cannot_be_used_says_why(frame, settings, message):
    with pytest.raises(InputError, match=message):
        discover(frame, **settings)


def test_autocorrelated_rows_without_time_get_advice_and_sorted_ones_do_not(caplog):
    frame = frame_of(graph("a-->b b-->c"))
    discover(frame), discover(frame.sort_values("b")), discover(series(), time="rows")
    assert not caplog.text
    discover(series())
    assert "autocorrelated in 4 of 4 columns" in caplog.text
    assert "`time: rows`" in caplog.text


@pytest.mark.parametrize("method", ["pc", "pc_prior", "calibrated", "granger", "var_lingam", "cma"])
def test_constraints_speak_of_the_summary_graph_and_may_require_feedback(method):
    prior = {("b", "a"): "forbidden", ("c", "d"): "required", ("d", "c"): "required"}
    result = discover(series(within=0.7), method, prior, time="rows", **CMA if method == "cma" else {})
    assert ("b", "a") not in {edge[:2] for edge in result.lags}
    assert {("a", "b"), ("c", "d"), ("d", "c")} <= set(result.graph.arrows) & {edge[:2] for edge in result.lags}
    assert not Graph(
        "abcd", [edge[:2] for edge in result.lags if not edge.lag and edge[:2] in result.graph.arrows]
    ).has_cycle


def test_pc_prior_keeps_a_stated_edge_at_one_lag():
    result = discover(series(), "pc_prior", [("a", "b"), ("b", "a"), ("d", "a")], time="rows", alpha=0.001)
    assert [edge[:2] for edge in between(result) - LAGS] == [("d", "a")]


def test_calibrated_overrules_a_wrong_prior_and_can_be_kept_from_cycles():
    prior = [("a", "b"), ("b", "a"), ("c", "b")]
    result = discover(series(), "calibrated", prior, time="rows")
    assert (result.graph, result.probabilities["b", "a"] > 0.9 < result.probabilities["a", "b"]) == (TRUTH, True)
    assert not discover(series(), "calibrated", prior, time="rows", feedback=False).graph.has_cycle


def test_calibrated_finds_a_curve_that_has_no_linear_part():
    frame = series()
    frame["d"] += lfilter([1], [1, -0.4], 1.5 * frame.c.shift(2, fill_value=0) ** 2)
    assert between(discover(frame, "calibrated", time="rows")) == LAGS | {("c", "d", 2)}


def test_calibrated_finds_little_in_independent_series():
    noise = np.random.default_rng(0).normal(size=(10, 500, 6))
    frames = (pd.DataFrame(lfilter([1], [1, -0.9], each, axis=0)).add_prefix("x") for each in noise)
    assert sum(len(discover(frame, "calibrated", time="rows").graph.edges) for frame in frames) <= 4


def test_the_agent_may_draft_feedback_and_its_model_is_of_a_window(server, tmp_path):
    script = agent_script([changes("add a b", "add b a", "add c b"), changes("reverse c b")])
    server.answer = lambda seen: script(seen.prompt)
    settings = {"fit": "linear", "local_phase": False, "max_iterations": 2, "llm": server.llm(), "workspace": tmp_path}
    result = discover(series(), "cma", time="rows", **settings)
    assert (result.graph, "no cycle" in server.seen[0].prompt) == (TRUTH, False)
    assert ("b[t-2]", "a") in result.model.graph.arrows


def test_a_bootstrap_keeps_runs_of_rows_and_the_lags():
    result = discover(series(), "granger", time="rows", alpha=0.001, bootstrap=8)
    assert (result.graph, between(result), result.probabilities["b", "a"]) == (TRUTH, LAGS, 1)


def test_grangers_p_values_equal_statsmodels():
    frame = series(120)
    windows = Series(build_dataset(frame, design_columns=DesignColumns(time="rows")), 2).build_windows()
    fitted = VAR(frame.to_numpy()).fit(2)
    # Its test has the whole system's degrees of freedom, so the statistics are compared.
    statistics = [fitted.test_causality(0, cause).test_statistic for cause in range(4)]
    assert compute_p_values(windows.values, 4, 0, np.arange(4))[0] == pytest.approx(
        stats.f.sf(statistics, 2, fitted.df_resid)
    )


def test_var_lingam_and_pcmci_plus_equal_their_libraries_on_an_unbroken_series():
    lingam = pytest.importorskip("lingam")
    frame = frame_of(RandomDag(nodes=6, edges=8, feedback=0.2).draw(1), max_lag=2, noise={"kind": "laplace"}).drop(
        columns="time"
    )
    names, settings = list(frame), {"time": "rows", "max_lag": 2, "detrend": False}
    weights = (
        lingam.VARLiNGAM(2, criterion=None).fit(((frame - frame.mean()) / frame.std()).to_numpy()).adjacency_matrices_
    )
    theirs, ours = (
        {(names[a], names[b], lag) for lag, b, a in np.argwhere(weights)},
        discover(frame, "var_lingam", **settings),
    )
    assert len(theirs ^ set(ours.lags)) <= 1
    structure = andrey.pcmciplus(frame, tau_max=2).structure
    theirs = {(a, b, lag) for lag in range(3) for a, b, _ in structure.lag(lag).oriented_edges()}
    assert set(discover(frame, "pcmci_plus", **settings).lags) == theirs


def test_stepwise_evidence_is_the_bic_of_least_squares():
    values = np.random.default_rng(0).normal(size=(300, 6))
    values[:, 0] += values[:, 2] + 0.5 * values[:, 4]
    values = (values - values.mean(axis=0)) / values.std(axis=0)
    handicaps, entries = np.array([np.inf, 0, 0, 0, 0, 0]), np.full(6, 0.5)
    found, chosen, gains = select_features(
        values.T @ values / 300, 0, np.array([1]), handicaps, np.arange(6), entries, 300, 3.0
    )

    def likelihood(*columns):
        return -150 * np.log(np.linalg.lstsq(values[:, columns], values[:, 0])[1][0] / 300)

    assert sorted(chosen) == [1, 2, 4]
    assert found == pytest.approx(likelihood(1, 2, 4) - 3 * 3 * 300 / 295 - 1.5)
    assert gains[4] == pytest.approx(likelihood(1, 2, 4) - likelihood(1, 2))
    assert gains[5] == pytest.approx(likelihood(1, 2, 4, 5) - likelihood(1, 2, 4))


def test_the_simulator_has_the_lags_that_it_says_and_stays_bounded():
    truth = RandomDag(nodes=5, edges=6, feedback=0.5).draw(3)
    data = simulate(truth, Simulation(max_lag=2, rows=20_000), 3)
    windows = Series(data, 2, detrend=False).build_windows().to_frame()
    edges = {*draw_lagged_edges(truth, 2, 3), *((node, node, 1) for node in truth.nodes)}
    assert (truth.has_cycle, len(truth.edges), {edge[2] for edge in edges}) == (True, 9, {0, 1, 2})
    for node in truth.nodes:
        parents = [f"{a}[t-{lag}]" if lag else a for a, b, lag in edges if b == node]
        inputs = windows[[*parents, *windows.filter(like="[").columns.difference(parents)]]
        weights = np.abs(np.linalg.lstsq(inputs, windows[node])[0])
        assert weights[: len(parents)].min() > 0.1 > 0.05 > weights[len(parents) :].max()
    strong = simulate(truth, Simulation(max_lag=2, weights={"kind": "uniform", "low": 2, "high": 3}), 3)
    assert np.abs(strong.values).max() < 1e3


@pytest.mark.parametrize("mechanism", ["linear", "mlp"])
def test_calibrated_recovers_simulated_series(mechanism):
    truth = RandomDag(nodes=8, edges=10, feedback=0.3).draw(0)
    found = discover(frame_of(truth, max_lag=3, mechanism=mechanism), "calibrated", time="time").graph
    assert score(found, truth).values["f1"] > 0.9
