"""Codes for missing values, imputation, and gaps that other columns decide."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from causal_tasks import InputError, check, discover
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.loading.missing_codes import find_missing_codes
from causal_tasks.data.preprocessing.gaps import find_informative_gaps
from tests.examples import graph

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=1000)
ANSWERS = RNG.integers(1, 6, 1000)


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        (NORMAL, [-999]),
        (NORMAL, [-9999, 9999]),
        (NORMAL, [-999.25]),
        (NORMAL, [-99.9]),
        (NORMAL, [9.96921e36]),
        (np.exp(NORMAL + 10), [-9]),
        (RNG.integers(18, 90, 1000), [-1]),
        (RNG.integers(18, 90, 1000), [998, 999]),
        (ANSWERS, [77, 99]),
        (ANSWERS, [7, 9]),
        (ANSWERS, [-9, -8]),
        (ANSWERS > 3, [-999]),
    ],
)
def test_codes_are_found(values, codes):
    assert find_missing_codes(np.r_[values, np.repeat(codes, 10)]) == codes


@pytest.mark.parametrize(
    "values",
    [
        RNG.integers(0, 100, 1000),
        RNG.integers(0, 1000, 5000),
        RNG.integers(-1, 2, 1000),
        RNG.integers(-9, 10, 1000),
        RNG.integers(-1, 20, 1000),
        np.r_[RNG.poisson(1, 1000).clip(0, 5), 7, 9],
        np.minimum(RNG.integers(20, 120, 1000), 99),
        RNG.choice([1, 3, 9], 1000),
        RNG.choice([0, 999], 1000),
        np.r_[NORMAL, 1234.5],
    ],
)
def test_measurements_are_not_taken_for_codes(values):
    assert find_missing_codes(values * 1.0) == []


def test_a_code_is_a_gap_unless_the_column_is_declared():
    frame = pd.DataFrame({"a": NORMAL, "b": RNG.normal(NORMAL)})
    coded = frame.mask(np.eye(1000, 2, dtype=bool), -999)
    with pytest.raises(InputError, match=r"lacks 1 of its 1000 values.*-999"):
        build_dataset(coded)
    assert build_dataset(coded, missing="drop").content_hash() == build_dataset(frame[2:]).content_hash()
    assert build_dataset(coded, types=dict.fromkeys("ab", "continuous")).values.min() == -999


def make_collider(seed=0):
    """`c` decides which values of `a` are lost."""
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 2000))
    c = rng.normal(a + b, 0.5)
    return pd.DataFrame({"a": np.where(rng.random(2000) < expit(3 * c - 1), np.nan, a), "b": b, "c": c})


def test_imputation_keeps_the_distribution_and_ignores_the_order_of_columns():
    frame = make_collider().assign(kind=lambda each: np.where(each.b > 0, "high", "low"))
    frame.loc[::5, "kind"] = None
    filled = build_dataset(frame, missing="impute").to_frame()
    assert (filled.a.mean(), filled.a.var(), filled.a.cov(filled.b)) == pytest.approx((0, 1, 0), abs=0.1)
    assert frame.a.mean() < -0.3
    assert ((filled.kind == "high") == (filled.b > 0))[::5].mean() > 0.9
    assert build_dataset(frame.iloc[:, ::-1], missing="impute").to_frame()[list(frame)].equals(filled)


def test_only_gaps_that_depend_on_a_column_are_informative():
    frame = make_collider()
    frame.loc[RNG.random(2000) < 0.2, "b"] = np.nan
    assert find_informative_gaps(build_dataset(frame, missing="testwise")).tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("method", "missing"),
    [("pc", "testwise"), ("fci", "impute"), ("calibrated", "testwise"), ("calibrated", "impute"), ("ges", "impute")],
)
def test_gaps_that_a_column_decides_make_no_edge(method, missing):
    def find_pairs(missing):
        return {frozenset(edge[:2]) for edge in discover(make_collider(), method, missing=missing).graph.edges}

    assert find_pairs(missing) == {frozenset("ac"), frozenset("bc")}
    assert method != "pc" or frozenset("ab") in find_pairs("drop")


def test_check_allows_for_such_gaps_and_still_rejects_a_wrong_graph():
    assert check(make_collider(), graph("a-->c b-->c"), missing="testwise").consistent
    assert not check(make_collider(), graph("a-->c c-->b"), missing="testwise").consistent


@pytest.mark.parametrize("spread", [1.5, 1.8, 2, 2.2])
def test_the_negative_half_of_a_rounded_difference_is_not_a_set_of_codes(spread):
    for seed in range(10):
        assert find_missing_codes(np.random.default_rng(seed).normal(0, spread, size=500).round()) == []


def test_a_two_sided_scale_without_a_zero_has_no_codes():
    rng = np.random.default_rng(0)
    assert find_missing_codes(rng.choice([-3.0, -2, -1, 1, 2, 3], 300)) == []
    assert find_missing_codes(rng.choice([-2.0, -1, 1, 2, 3, 4, 5], 300)) == [-2, -1]
