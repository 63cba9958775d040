"""Racing: its test against SciPy's, its error rate, and whole raced sweeps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causal_tasks import InputError
from dashboards.statistics.ranking import compute_rankings
from dashboards.statistics.sweep_view import sort_competitors
from sweeps import load_results, run_sweep
from sweeps.execution.racing.elimination import find_losers, list_round_sizes
from sweeps.execution.racing.race import Race
from sweeps.spec.document import load_spec
from sweeps.storage.ledger import Ledger
from sweeps.storage.workspace import Workspace
from sweeps.tasks.plan import make_plan
from tests.reports import reported, sweep_of, trials
from tests.specs import assert_mirrored_once, assert_same_results, mlflow_runs, spec

NAN = np.nan
METHODS = [{"method": "pc", "alpha": [1e-30, 0.01, 0.05]}, {"method": "empty"}, {"method": "true_cpdag"}]
RACED = spec(*METHODS, datasets=[{"graph": "asia", "simulate": {"rows": 300}}], seeds=12, race={"min_seeds": 4})


def losers(*rows, may_lead=None, max_seeds=50):
    leads = np.array(may_lead or [True] * len(rows))
    return find_losers(np.array(rows, dtype=float), leads, max_seeds, 0.05).tolist()


def race_on(scores):
    """The share of the trials that run, and the rows that survive."""
    alive, seeds = np.arange(len(scores)), np.full(len(scores), scores.shape[1])
    for size in list_round_sizes(5, scores.shape[1])[:-1]:
        is_loser = find_losers(scores[alive, :size], np.ones(len(alive), bool), scores.shape[1], 0.05)
        seeds[alive[is_loser]] = size
        alive = alive[~is_loser]
    return seeds.sum() / scores.size, alive


def test_with_many_seeds_a_pair_is_judged_as_by_a_paired_t_test():
    rng = np.random.default_rng(0)
    pairs = rng.normal(size=(200, 2, 400)) + np.array([0.1, 0])[:, None]
    expected = [bool(stats.ttest_rel(*pair).pvalue < 0.05) for pair in pairs]
    assert 30 < sum(expected) < 170
    assert [any(losers(*pair, max_seeds=10**9)) for pair in pairs] == expected


def test_hard_seeds_hide_no_gap_and_a_tie_is_never_dropped():
    seeds = np.array([0.1, 0.9, 0.3, 0.7, 0.5])
    worse = seeds - [0.05, 0.06, 0.04, 0.05, 0.05]
    assert losers(seeds, worse, seeds) == [False, True, False]
    assert losers(seeds, np.roll(worse, 1)) == [False, False]
    assert losers(seeds, seeds, seeds) == [False] * 3


def test_failures_and_oracles_drop_nobody_else():
    steady = [0.5, 0.6, 0.5, 0.6, 0.5]
    assert losers(steady, [0.9, 1.0, 0.9, NAN, NAN], [NAN] * 5) == [False, False, True]
    assert losers(steady, [1] * 5, [0] * 5, may_lead=[True, False, False]) == [False, False, True]
    assert losers([NAN] * 5, [NAN] * 5) == [False, False]


def test_a_race_saves_most_trials_and_keeps_a_near_best_but_equals_last_longer():
    rng = np.random.default_rng(1)

    def repeat(means):
        scores = means[:, None] + rng.normal(0, 0.2, 50) + rng.normal(0, 0.05, (40, 50))
        share, alive = race_on(scores)
        return share, scores.mean(1).max() - scores[alive].mean(1).max() <= 0.01

    share, kept = np.mean([repeat(np.linspace(0, 0.3, 40)) for _ in range(100)], axis=0)
    assert (share < 1 / 3, kept >= 0.95) == (True, True)
    assert np.mean([repeat(np.zeros(40))[0] for _ in range(30)]) > 1.5 * share


@pytest.fixture(scope="module")
def raced(tmp_path_factory):
    workspace = tmp_path_factory.mktemp("raced")
    return workspace, run_sweep(RACED, workspace, cpus=1, progress=False)


def test_hopeless_configurations_stop_early_and_are_marked_everywhere(raced, cli, tmp_path):
    workspace, results = raced
    by_name = results.fillna({"method.alpha": 0}).groupby(["method", "method.alpha"])
    seeds, marks = by_name.seed.count(), by_name.dropped_after.max()
    assert (seeds["empty", 0], seeds["pc", 1e-30], seeds["true_cpdag", 0], seeds["pc"].max()) == (4, 4, 12, 12)
    assert marks.fillna(12).tolist() == seeds.tolist()
    assert_same_results(load_results("test", workspace), results)
    assert_mirrored_once(workspace, results)
    summaries = {run.info.run_name: run.data for run in mlflow_runs(workspace, "test/summary")}
    empty = next(data for name, data in summaries.items() if name.startswith("empty"))
    assert (empty.tags["race"], empty.metrics["trials"]) == ("dropped after 4 seeds", 4)
    status = cli("status", "test", "--workspace", workspace)[1]
    assert ("finished" in status, "4/4 dropped" in status) == (True, True)
    reported(cli, "test", tmp_path, "--workspace", workspace)
    assert pd.read_csv(tmp_path / "summary.csv").dropped_after.count() == marks.count()
    assert "A race on F1 dropped" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_an_interrupted_race_and_one_on_a_full_sweeps_results_end_the_same(raced, tmp_path, monkeypatch):
    _, expected = raced
    document = RACED | {"tracking": "summaries"}
    commit, committed = Ledger.commit, []

    def stop_midway(ledger, records):
        records = list(records)[: 23 - len(committed)]
        commit(ledger, records)
        committed.extend(records)
        if len(committed) == 23:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "commit", stop_midway)
        with pytest.raises(KeyboardInterrupt):
            run_sweep(document, tmp_path, cpus=1, progress=False)
    assert_same_results(run_sweep(document, tmp_path, cpus=1, progress=False), expected)
    full = run_sweep(document | {"race": None}, tmp_path, cpus=1, progress=False)
    assert (len(full), "dropped_after" in full) == (60, False)
    assert_same_results(run_sweep(document, tmp_path, cpus=1, progress=False), expected)


def test_the_order_in_which_trials_end_changes_no_decision(raced):
    workspace, expected = raced
    plan = make_plan(load_spec(RACED))
    rng = np.random.default_rng(0)
    with Ledger(Workspace(workspace)) as ledger:
        race = Race(plan.trials, range(12), plan.spec.settings.race, lambda key: ledger.read_record(key).outcome)
        running, ended = [trial.key for trial in race.start().released], []
        while running:
            ended.append(running.pop(rng.integers(len(running))))
            running += [trial.key for trial in race.advance(ended[-1:]).released]
    assert sorted(ended) == sorted(expected.trial)


def dropped(records, seeds):
    return [replace(each, labels=replace(each.labels, dropped_after=seeds, dropped_on="f1")) for each in records]


def test_a_dropped_configuration_is_not_ranked_up_by_its_easy_seeds():
    easy_then_hard = [0.9, 0.9, 0.9, 0.3, 0.3, 0.3]
    groups = []
    for data in "de":
        groups += [trials("pc", easy_then_hard, data=data), dropped(trials("ges", [0.8] * 3, data=data), 3)]
    sweep = sweep_of(*groups)
    assert [each.method for each in sort_competitors(sweep.by_data["d"], "f1")] == ["pc", "ges"]
    (ranking,) = compute_rankings(sweep.configurations)
    assert [(each.method, each.overall.mean) for each in ranking.standings] == [
        ("pc", pytest.approx(0.6)),
        ("ges", pytest.approx(0.5)),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"race": {"metric": "f11"}}, "Did you mean 'f1'"),
        ({"race": {"metric": "seconds"}}, "could not be repeated"),
        ({"race": {}, "tune": {"trials": 2}}, "`race` and `tune`"),
    ],
)
def test_a_race_that_cannot_work_is_refused(changes, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_sweep(spec(**changes), tmp_path)


@pytest.mark.slow
def test_a_metric_that_no_trial_has_drops_nothing_and_says_so(tmp_path):
    document = spec(*METHODS[:1], seeds=3, race={"metric": "mine", "direction": "maximise", "min_seeds": 2})
    with pytest.warns(UserWarning, match="No trial has the metric 'mine'"):
        assert len(run_sweep(document | {"tracking": "summaries"}, tmp_path, cpus=1, progress=False)) == 9
