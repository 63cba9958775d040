"""The model of costs, the pilot's choices, the order and the time left, on costs that are known and only replayed."""

from collections import Counter
from datetime import timedelta
from itertools import groupby

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct

from benchmarks.planning.replay import extrapolate_mean, extrapolate_pace, replay_pilot, replay_time_left
from sweeps.execution.forecast.amounts import estimate_total
from sweeps.execution.forecast.features import build_features
from sweeps.execution.forecast.grid import TrialGrid
from sweeps.execution.forecast.pilot import make_cpu_model
from sweeps.execution.forecast.regression import Evidence, Regression, Scales
from sweeps.execution.forecast.schedule import Schedule
from sweeps.execution.progress import Progress
from sweeps.spec.document import load_spec
from sweeps.storage.trial_costs import TrialCost
from sweeps.tasks.plan import make_plan
from tests.specs import spec

LOAD = "tests.costly_methods:LOAD"
SIZES = [{"graph": {"random": {"nodes": [4, 8, 16], "degree": 1}}, "simulate": {"rows": [100, 400, 1600]}}]


def plan_with_costs(law, *methods, spread=0.2, **settings):
    """`law` takes a trial's settings, and whether it follows another in its shared work."""
    plan = make_plan(load_spec(spec(*methods, **settings)))
    rng = np.random.default_rng(0)
    seen_work = {""}
    costs = {}
    for trial in plan.trials:
        follows = bool(trial.shared_work) and trial.shared_work in seen_work
        seen_work.add(trial.shared_work)
        values = {name.rpartition(".")[2]: value for name, value in trial.labels.parameters.items()}
        seconds = law(values, follows) * rng.lognormal(0, spread)
        costs[trial.key] = TrialCost("ok", 0, seconds, seconds, used_shared_work=follows)
    return plan, costs


def by_size():
    def law(values, _):
        return 1e-5 * values["rows"] * values["nodes"] ** 2 * (4 if values["kind"] == "b" else 1)

    return plan_with_costs(law, {"method": LOAD, "kind": ["a", "b"], "number": list(range(8))}, datasets=SIZES, seeds=2)


def with_a_rare_giant():
    methods = [{"method": LOAD, "number": list(range(60))}, {"method": LOAD, "kind": "giant"}]
    return plan_with_costs(lambda values, _: 20 if values["kind"] == "giant" else 0.05, *methods, seeds=40)


def by_own_parameter():
    method = {"method": LOAD, "milliseconds": [1, 3, 10, 30, 100], "number": list(range(10))}
    return plan_with_costs(lambda values, _: values["milliseconds"] / 10, method, seeds=4)


def with_shared_work():
    def law(values, follows):
        return 0.02 if follows else values["rows"] / 100

    return plan_with_costs(law, {"method": LOAD, "shares": True, "number": list(range(30))}, datasets=SIZES, seeds=12)


def add_up(costs):
    return sum(cost.cpu_seconds for cost in costs.values())


def test_the_regression_agrees_with_scikit_learn():
    features = build_features([{"method.a": a, "method.b": b} for a in (1, 9) for b in (1, 2) * 3])
    features = type(features)(**{**vars(features), "guess": np.zeros(12)})
    rows = np.array([0, 1, 6])
    costs = np.array([1.0, 3.0, 20.0])
    fit = Regression(features, features.guess, Evidence(rows, costs, may_start_cold=False), Scales())
    pairs, smooth, own, seed = fit.scales
    points = np.hstack([features.trends, features.places]).astype(float)
    linear = DotProduct(0)(points[:, :2])
    products = 2 * DotProduct(0)(points[:, :1] * points[:, 1:2])
    kernel = 9 + linear + pairs**2 * products + 2 * smooth**2 * RBF(1)(points[:, 2:]) + own**2 * np.eye(12)
    # A dot product of the rows of a Cholesky factor is that kernel.
    inputs = np.linalg.cholesky(kernel)
    level = np.log(costs).mean()
    peer = GaussianProcessRegressor(DotProduct(0, "fixed"), alpha=seed**2, optimizer=None)
    peer.fit(inputs[rows], np.log(costs) + seed**2 / 2 - level)
    means, covariance = peer.predict(inputs, return_cov=True)
    assert fit.predict(np.arange(12)) == pytest.approx(means + level, abs=1e-3)
    assert fit.compute_covariance(np.arange(12)) == pytest.approx(covariance, abs=1e-5)


@pytest.mark.parametrize("make", [by_size, with_a_rare_giant, by_own_parameter, with_shared_work])
def test_a_twentieth_of_the_time_gives_the_total_and_a_tenth_gives_the_time_left(make):
    plan, costs = make()
    grid = TrialGrid(plan.trials, plan.tables)
    total = add_up(costs)
    pilots = [replay_pilot(grid, costs, seed) for seed in range(5)]
    assert all(1 / 1.5 < pilot.forecast.likely / total < 1.5 for pilot in pilots)
    assert np.median([pilot.spent for pilot in pilots]) < 0.05 * total
    assert sum(pilot.forecast.low < total < pilot.forecast.high for pilot in pilots) >= 4
    assert all(pilot.forecast.high < 10 * pilot.forecast.low for pilot in pilots)
    assert all(1 / 1.5 < ratio < 1.5 for ratio in replay_time_left(plan, costs, workers=2))


def test_naive_estimates_miss_the_same_grids():
    plan, costs = with_a_rare_giant()
    seconds = np.array([costs[trial.key].cpu_seconds for trial in plan.trials])
    ratios = np.array([extrapolate_mean(seconds, 0.05, seed) for seed in range(40)]) / seconds.sum()
    assert np.mean(np.abs(np.log(ratios)) > np.log(1.5)) > 0.4
    plan, costs = by_size()
    assert extrapolate_pace(np.array([costs[trial.key].cpu_seconds for trial in plan.trials])) < 0.1


def test_a_first_trial_that_loads_code_does_not_inflate_the_forecast():
    plan, _ = plan_with_costs(lambda *_: 0.01, {"method": LOAD}, seeds=100, spread=0)
    model = make_cpu_model(TrialGrid(plan.trials, plan.tables))
    for number, seconds in enumerate([3, 0.01, 0.01]):
        model.record(number, TrialCost("ok", 0, seconds, seconds))
    assert estimate_total(model).likely == pytest.approx(3 + 99 * 0.01, rel=0.1)


def test_timeouts_count_at_their_limit_and_failures_at_their_own_time():
    method = {"method": LOAD, "milliseconds": [1, 10, 100, 1000]}
    plan, costs = plan_with_costs(
        lambda values, _: min(values["milliseconds"], 10), method, seeds=100, spread=0, limits={"trial_seconds": 10}
    )
    model = make_cpu_model(TrialGrid(plan.trials, plan.tables))
    for number in (0, 4, 1, 5):
        model.record(number, costs[plan.trials[number].key])
    model.refit()
    assert model.predict_trials()[[2, 3]].tolist() == [10, 10]
    for number in (8, 9, 12, 13):
        model.record(number, TrialCost("failed", 0, 0, 0))
    model.refit()
    assert model.predict_trials()[[2, 3]].tolist() == [5, 5]


def test_a_grid_too_small_to_sample_gets_its_cheapest_trial_and_a_wide_range():
    plan, costs = plan_with_costs(lambda values, _: values["milliseconds"], {"method": LOAD, "milliseconds": [9, 3]})
    pilot = replay_pilot(TrialGrid(plan.trials, plan.tables), costs, seed=0)
    assert list(pilot.costs) == [plan.trials[1].key]
    assert pilot.forecast.low < add_up(costs) < pilot.forecast.high


def test_first_seeds_come_first_and_the_largest_data_lead():
    plan, _ = plan_with_costs(lambda *_: 1, {"method": LOAD}, datasets=SIZES, seeds=[7, 3, 5])
    order = Schedule(plan.trials, plan.tables).start(plan.trials, workers=1)
    assert [trial.seed for trial in order] == [7] * 9 + [3] * 9 + [5] * 9
    sizes = [(trial.data.random.nodes, trial.data.simulation.rows) for trial in order]
    assert (sizes[0], sizes[8]) == ((16, 1600), (4, 100))


def test_shared_work_stays_together_and_in_its_order():
    plan, _ = with_shared_work()
    order = Schedule(plan.trials, plan.tables).start(plan.trials, workers=4)
    groups = [list(members) for _, members in groupby(order, key=lambda trial: trial.shared_work)]
    assert [[trial.parameters["number"] for trial in group] for group in groups] == [list(range(30))] * 108


def test_a_long_trial_of_the_last_seed_does_not_start_last():
    methods = [{"method": LOAD, "number": list(range(100))}, {"method": LOAD, "kind": "giant"}]
    plan, costs = plan_with_costs(lambda values, _: 50 if values["kind"] == "giant" else 1, *methods, seeds=4)
    first_seed = {trial.key: costs[trial.key] for trial in plan.trials if trial.seed == 0}
    later = [trial for trial in plan.trials if trial.seed]
    order = Schedule(plan.trials, plan.tables, first_seed).start(later, workers=8)
    assert [trial.parameters["kind"] for trial in order[:3]] == ["giant"] * 3


def test_skipped_trials_leave_the_total_and_the_time_left(capsys):
    plan, costs = plan_with_costs(lambda *_: 60, {"method": LOAD}, seeds=100, spread=0)
    now = 0
    schedule = Schedule(plan.trials, plan.tables, clock=lambda: now)
    with Progress(100, 0, 0, schedule=schedule) as progress:
        for trial in schedule.start(plan.trials[:10], workers=1):
            now += 60
            schedule.record(trial.key, costs[trial.key])
            schedule.update(1, 0)
            progress.advance(Counter(ok=1))
        assert schedule.seconds_left == pytest.approx(90 * 60, rel=0.02)
        progress.skip(plan.trials[40:])
        now += 1
        schedule.update(1, 1)
    assert schedule.seconds_left == pytest.approx(30 * 60, rel=0.02)
    assert f"10/40 trials: 10 done, 0 reused, 0 failed, {timedelta(seconds=round(schedule.seconds_left))} left" in (
        capsys.readouterr().err
    )


def test_a_follower_is_evidence_only_after_its_neighbour_in_each_setting():
    method = {"method": LOAD, "shares": True, "number": [0, 1, 2, 3], "megabytes": [0, 1, 2]}
    plan, _ = plan_with_costs(lambda *_: 1, method, seeds=2)
    grid = TrialGrid(plan.trials, plan.tables)
    assert set(grid.find_neighbours(8)) == {7, 5}
    model = make_cpu_model(grid)
    # Trial 7 does the work of trial 4, which has not run.
    seconds_by_trial = {0: 1, 5: 9, 6: 9, 7: 9, 8: 0.5}
    model.start(np.array(list(seconds_by_trial)))
    for number, seconds in seconds_by_trial.items():
        model.record(number, TrialCost("ok", 0, seconds, seconds))
    model.refit()
    assert model.predict_trials()[12 + 8] == pytest.approx(0.5, rel=0.1)
