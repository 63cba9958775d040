"""Patterns that unrelated series share, long lags and calendars."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from benchmarks.worlds.designs import IN_TIME, PATTERNS
from causal_tasks import Graph, check, discover, effect
from causal_tasks.data.design.series import Series
from causal_tasks.data.loading.user_table import make_user_table


def load(frame, **keys):
    return make_user_table(frame, None, **keys).load_dataset()


@pytest.mark.parametrize("name", PATTERNS)
def test_a_shared_pattern_makes_no_edge_and_hides_none(name):
    unrelated, related = (PATTERNS[name](np.random.default_rng(1), effect=size, columns="abc") for size in (0, 1))
    assert not discover(unrelated, "pc", alpha=0.001, **IN_TIME).graph.edges
    assert check(unrelated, Graph("abc"), alpha=0.005, permutations=0, **IN_TIME).consistent
    assert {edge[:2] for edge in discover(related, "pc", alpha=0.001, **IN_TIME).graph.edges} & {("a", "b"), ("b", "a")}
    assert not check(related, Graph("abc"), permutations=0, **IN_TIME).consistent


def test_a_column_of_two_values_loses_the_season_too():
    rng = np.random.default_rng(0)
    weekend = np.arange(700) % 7 > 4
    columns = {name: np.where(rng.random(700) < 0.1 + 0.7 * weekend, "on", "off") for name in "ab"}
    assert not discover(pd.DataFrame(columns), "pc", time="rows", alpha=0.001).graph.edges
    assert discover(pd.DataFrame(columns), "pc", time="rows", alpha=0.001, detrend=False).graph.edges


def test_a_switch_explains_the_shift_that_it_causes():
    is_on = np.arange(400) >= 200
    frame = pd.DataFrame({"x": is_on, "y": np.random.default_rng(0).normal(3 * is_on)})
    assert not Series(load(frame, time="rows")).patterns.describe()


def test_a_column_that_all_units_share_can_be_a_cause():
    rng = np.random.default_rng(0)
    price = np.tile(rng.normal(size=40), 20)
    frame = pd.DataFrame({"unit": np.repeat(range(20), 40), "t": np.tile(range(40), 20), "x": price})
    frame["y"] = rng.normal(price + rng.normal(size=20)[frame.unit])
    assert discover(frame, "pc", alpha=0.001, **IN_TIME).graph.edges
    found = effect(frame, "x", "y", [("x", "y")], lag=0, **IN_TIME)
    assert 0.7 < found.low < 1 < found.high < 1.3


def test_cointegrated_walks_keep_their_levels():
    steps, noise = np.random.default_rng(0).normal(size=(2, 500))
    frame = pd.DataFrame({"x": steps.cumsum(), "y": lfilter([0, 0.3], [1, -0.7], steps.cumsum()) + noise})
    assert not any("random walks" in note for note in Series(load(frame, time="rows")).notes)


def make_delayed(lag, rows=600):
    x, y = lfilter([1], [1, -0.5], np.random.default_rng(0).normal(size=(2, rows)))
    return pd.DataFrame({"x": x, "y": y + 0.8 * np.r_[np.zeros(lag), x[:-lag]]})


@pytest.mark.parametrize("lag", [6, 12])
def test_a_long_lag_is_reached(lag):
    assert ("x", "y", lag) in discover(make_delayed(lag), time="rows").lags
    assert not check(make_delayed(lag), Graph("xy"), time="rows", permutations=0).consistent
    found = effect(make_delayed(lag), "x", "y", [("x", "y")], time="rows")
    assert 0 < found.low < 0.8 < found.high


def test_a_lag_that_is_out_of_reach_is_named():
    assert "'x' foretells 'y' 40 steps later, which `max_lag`" in str(
        discover(make_delayed(40), "pc", time="rows").notes
    )
    assert Series(load(make_delayed(6), time="rows"), max_lag=2).max_lag == 2
    assert Series(load(make_delayed(2), time="rows")).max_lag == 3


MONTHS = pd.period_range("1990-06", periods=60, freq="M")
WEEKS = pd.date_range("2020-06-01", periods=60, freq="7D")
TOKYO = pd.bdate_range("2021-01-04", periods=60, tz="Asia/Tokyo")


@pytest.mark.parametrize(
    "times",
    [
        TOKYO,
        TOKYO.astype(str),
        TOKYO.tz_convert("UTC"),
        pd.bdate_range("2021-03-01", periods=60, tz="Europe/Berlin"),
        pd.bdate_range("2021-03-01", periods=60, freq="C", weekmask="Sun Mon Tue Wed Thu"),
        pd.bdate_range("2021-12-01", periods=60).strftime("%Y%m%d").astype(int),
        MONTHS.strftime("%Y%m").astype(int),
        MONTHS.strftime("%Y%m"),
        MONTHS.strftime("%YM%m"),
        [f"{month.year}m{month.month}" for month in MONTHS],
        pd.period_range("2001Q1", periods=60, freq="Q").strftime("%Y%q").astype(int),
        WEEKS.strftime("%G-W%V"),
        WEEKS.strftime("%G%V").astype(int),
        np.arange(1990, 2050),
    ],
)
def test_ordinary_calendars_have_no_gaps(times):
    frame = make_delayed(1, rows=60).assign(t=times).sample(frac=1, random_state=0)
    assert load(frame, time="t").design.steps.tolist() == list(range(60))
