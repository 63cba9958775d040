import pytest
from scipy import stats

from causal_tasks.records import Labels, Outcome, TrialRecord
from dashboards.statistics.summary import estimate_mean, find_distinguishing_columns, summarise


def test_the_interval_is_students():
    values = [0.2, 0.5, 0.55, 0.9]
    found = estimate_mean(values)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert (found.mean - found.half_width, found.mean + found.half_width) == pytest.approx(expected)
    assert estimate_mean([0.2]).half_width is None


def test_failures_are_counted_but_not_averaged():
    outcomes = [
        Outcome("ok", metrics={"f1": 0.4, "precision": 1}),
        Outcome("ok", metrics={"f1": 0}),
        Outcome("timeout"),
    ]
    (summary,) = summarise(TrialRecord("", Labels("d", seed, "pc", "", {}), each) for seed, each in enumerate(outcomes))
    assert summary.statuses == {"ok": 2, "timeout": 1}
    assert {name: (found.mean, found.count) for name, found in summary.estimates.items()} == {
        "f1": (0.2, 2),
        "precision": (1, 1),
    }


def test_only_parameters_that_tell_rows_apart_are_shown():
    rows = [
        {
            "dataset": "d",
            "simulate.mechanism": mechanism,
            "simulate.high": high,
            "method.alpha": alpha,
            "method.test": "kci",
        }
        for mechanism, high in [("linear", 2), ("mlp", 1)]
        for alpha in (0.01, 0.05)
    ]
    assert find_distinguishing_columns(rows) == ["dataset", "simulate.mechanism", "method", "method.alpha", "prior"]
