"""RCD and LPCMCI, against known answers and the lingam package."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from causal_tasks import InputError, discover
from causal_tasks.data.design.columns import DesignColumns
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.independence.kernels import hsic
from causal_tasks.methods.adapters.andrey_internals import MarkedLink
from causal_tasks.methods.adapters.third_party import HAS_LINGAM
from causal_tasks.methods.time_series.lpcmci import LpcmciParameters, summarise_links
from tests.examples import graph

needs_lingam = pytest.mark.skipif(not HAS_LINGAM, reason="The lingam package is not installed.")


def draw_confounded(rows=500, power=3):
    """Return a -> b -> c, and d <- hidden -> e. The noise is a power of Gaussian noise."""
    a, b, c, d, e, hidden = np.random.default_rng(0).normal(size=(6, rows)) ** power
    return pd.DataFrame({"a": a, "b": a + b, "c": a + b + c, "d": hidden + d, "e": hidden + e})


def draw_series(rows=1000):
    """Return a series in which a hidden cause joins x and y within a step, and y acts on z two steps later."""
    x, y, z, hidden = np.random.default_rng(0).normal(size=(4, rows))
    x, y = lfilter([1], [1, -0.6], [x + hidden, y + hidden])
    return pd.DataFrame({"x": x, "y": y, "z": z + 0.7 * np.roll(y, 2)})


def test_rcd_tells_effects_from_a_hidden_cause():
    result = discover(draw_confounded(), "rcd")
    assert result.graph == graph("a-->b b-->c d<->e")
    assert not result.notes


def test_rcd_directs_nothing_under_gaussian_noise_and_says_so():
    result = discover(draw_confounded(power=1), "rcd")
    assert result.graph == graph("a<->b a<->c b<->c d<->e")
    assert "Gaussian noise" in result.notes[0]


def test_rcd_does_not_depend_on_the_order_of_the_rows():
    frame = draw_confounded()
    assert discover(frame.sort_values("b"), "rcd").graph == discover(frame, "rcd").graph


def test_rcd_needs_no_matrix_of_rows_by_rows(monkeypatch):
    monkeypatch.delattr("andrey.core.independence._gram_gamma")
    frame = draw_confounded(rows=4000)[["a", "b"]]
    assert discover(frame, "rcd").graph == graph("a-->b")
    assert len(hsic.make_column_kernel(frame[["a"]].to_numpy()).factor) < len(frame) / 10


@pytest.mark.slow
@needs_lingam
def test_rcd_equals_lingams():
    import lingam

    frame = draw_confounded()
    weights = pd.DataFrame(lingam.RCD().fit(frame).adjacency_matrix_, frame.columns, frame.columns)
    edges = [
        f"{cause}{'<->' if np.isnan(weights[cause][effect]) else '-->'}{effect}"
        for cause in frame
        for effect in frame
        if weights[cause][effect] != 0
    ]
    assert discover(frame, "rcd").graph == graph(" ".join(edges))


@pytest.mark.slow
@needs_lingam
@pytest.mark.parametrize("strength", [0, 0.1, 0.5])
def test_hsic_is_lingams_at_the_same_width(strength, monkeypatch):
    from lingam.hsic import get_kernel_width, hsic_test_gamma

    monkeypatch.setattr(hsic, "_choose_width", get_kernel_width)
    x, y = np.random.default_rng(1).laplace(size=(2, 500, 1))
    y += strength * np.abs(x)
    statistic, p_value = hsic.compute_hsic(hsic.make_column_kernel(x), hsic.make_column_kernel(y), 500)
    their_statistic, their_p_value = hsic_test_gamma(x, y)
    assert statistic == pytest.approx(their_statistic, rel=1e-4)
    # The two estimate the variance under independence in different ways.
    assert p_value == pytest.approx(their_p_value, abs=0.02)


def test_lpcmci_tells_a_lagged_effect_from_a_hidden_cause():
    result = discover(draw_series(), "lpcmci", time="rows", max_lag=2, alpha=0.01)
    assert result.graph == graph("x<->y y-->z")
    assert result.graph.kind == "pag"
    assert result.lags == [("x", "x", 1), ("y", "y", 1), ("y", "z", 2)]
    links = result.files["lagged_pag.csv"].decode().split()
    assert links[0] == "source,target,lag,mark"
    assert "y,z,2,-->" in links
    assert len({"x,y,0,<->", "y,x,0,<->"}.intersection(links)) == 1


@pytest.mark.parametrize(
    ("links", "summary", "lags"),
    [
        ("a-->b1 b-->a2", "a-->b b-->a", "ab1 ba2"),
        ("a-->b1 bo->a2 ao->b3 a<->b0", "a-->b", "ab1 ab3"),
        ("bo->a1 ao-ob0", "bo->a", "ba0 ba1"),
        ("ao->b1 bo->a2", "ao-ob", "ab1 ba2"),
        ("ao-ob0 a<->b1", "ao-ob", "ab0 ba0"),
        ("b<->a1 ao->a1 b<->b1", "a<->b", "aa1"),
    ],
)
def test_a_pair_is_summarised_by_its_most_causal_link(links, summary, lags):
    marked = [MarkedLink(word[0], word[4], int(word[5]), word[1:4]) for word in links.split()]
    expected_lags = [(word[0], word[1], int(word[2])) for word in lags.split()]
    assert summarise_links("ab", marked) == (graph(summary), expected_lags)


def test_lpcmci_refuses_a_table_that_is_no_series_or_is_too_short_before_it_runs():
    with pytest.raises(InputError, match="is for time series"):
        discover(draw_series(), "lpcmci")
    short = build_dataset(draw_series(rows=22), design_columns=DesignColumns(time="rows"))
    with pytest.raises(InputError, match="Only 14 rows have the 8 before them"):
        LpcmciParameters(max_lag=4).check_data(short)


def test_lpcmci_names_a_long_lag_and_does_not_reach_for_it():
    x, y = np.random.default_rng(0).normal(size=(2, 600))
    result = discover(pd.DataFrame({"x": x, "y": y + np.roll(x, 9)}), "lpcmci", time="rows")
    assert "'x' foretells 'y' 9 steps later, which `max_lag` does not reach." in result.notes
