"""Decoy columns and planted effects."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import spearmanr

from causal_tasks import Graph, InputError, Prior
from causal_tasks.data.loading.user_table import make_user_table
from causal_tasks.evaluation.controls.columns import add_controls
from causal_tasks.evaluation.controls.scores import format_controls, score_controls

ROWS = 3000


def make_dataset(columns, **keys):
    return make_user_table(pd.DataFrame(columns), None, **keys).load_dataset()


def draw_normal(rows=ROWS, names="abc"):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=rows)
    return {name: shared + rng.normal(size=rows) for name in names}


def share_explained(effect, source):
    """Return the share of the effect's variance that lies between 30 bands of its source."""
    bands = pd.qcut(source.rank(method="min"), 30, duplicates="drop") if source.nunique() > 30 else source
    columns = effect.to_frame() if effect.dtype == float else pd.get_dummies(effect).astype(float)
    return columns.groupby(bands, observed=True).transform("mean").var().sum() / columns.var().sum()


def test_a_decoy_is_a_shuffled_copy_and_the_real_columns_stay():
    dataset = make_dataset(draw_normal())
    controls = add_controls(dataset, decoys=4, planted=0)
    frame = controls.dataset.to_frame()
    pd.testing.assert_frame_equal(frame[list("abc")], dataset.to_frame())
    for decoy in controls.decoys:
        assert sorted(frame[decoy.name]) == sorted(frame[decoy.copy_of])
        assert frame.corr()[decoy.name].drop(decoy.name).abs().max() < 0.07
        assert decoy.target in set("abc") - {decoy.copy_of}
    stated = controls.state_decoys(Prior([("a", "b", 0.6)])).stated(0)
    assert stated == {("a", "b"): 0.6} | dict.fromkeys(controls.decoy_edges, 0.9)


def test_the_seed_chooses_and_the_order_of_columns_does_not():
    dataset = make_dataset(draw_normal(100))
    first = add_controls(dataset, seed=1).dataset.to_frame()
    reordered = add_controls(dataset.select([2, 0, 1]), seed=1).dataset.to_frame()
    pd.testing.assert_frame_equal(first, reordered[first.columns])
    assert not first.equals(add_controls(dataset, seed=2).dataset.to_frame())
    assert {add_controls(dataset, 0, 1, seed).planted[0].shape for seed in range(3)} == {
        "linear",
        "curved",
        "categorical",
    }


@pytest.mark.parametrize(
    "transform",
    [
        lambda values: values,
        lambda values: np.exp(3 * values),
        lambda values: np.maximum(np.ceil(2 * values) - 2, 0),
        lambda values: np.array(list("wxyz"))[np.digitize(values, [-1, 0, 2])],
        lambda values: (values > 1).astype(float),
    ],
    ids=["normal", "skewed", "mostly zeros", "categories", "binary"],
)
def test_a_planted_column_is_half_signal_whatever_its_source(transform):
    controls = add_controls(make_dataset({name: transform(values) for name, values in draw_normal().items()}), 0, 6)
    frame = controls.dataset.to_frame()
    for planted in controls.planted:
        effect, source = frame[planted.name], frame[planted.source]
        assert share_explained(effect, source) == pytest.approx(0.5, abs=0.07), planted
        if planted.shape == "curved":
            assert abs(spearmanr(effect, source).statistic) < 0.3
        if planted.shape == "linear":
            assert abs(spearmanr(effect, source).statistic) > 0.4


def test_added_columns_keep_to_the_types_of_the_table():
    numbers = draw_normal(200)
    words = {name: np.where(values > 0, "high", "low") for name, values in numbers.items()}
    assert not add_controls(make_dataset(numbers), 3, 3).dataset.levels
    assert len(add_controls(make_dataset(words), 3, 3).dataset.levels) == 9
    mixed = add_controls(make_dataset({**numbers, "c": words["c"]}), 0, 3)
    assert [planted.name in mixed.dataset.levels for planted in mixed.planted] == [False, False, True]


def test_columns_that_can_show_no_edge_are_passed_over():
    columns = draw_normal(400, "abcde")
    rows = np.arange(400)
    columns["c"] = np.where(rows < 10, columns["c"], 0)
    columns["d"] = np.where(rows < 100, columns["d"], np.nan)
    columns["e"] = columns["e"] + 50 * (rows % 4)
    dataset = make_dataset({**columns, "site": rows % 4}, missing="testwise", group="site")
    for seed in range(5):
        controls = add_controls(dataset, 3, 3, seed)
        used = {name for edge in (*controls.decoy_edges, *controls.planted_edges) for name in edge}
        assert used - controls.added == {"a", "b"}


def test_an_effect_is_missing_with_its_source_and_is_never_set():
    columns = draw_normal(names="ab")
    rows = np.arange(ROWS)
    columns["a"][rows % 5 == 0] = np.nan
    columns["b"][rows % 5 == 1] = np.nan
    dataset = make_dataset({**columns, "set": np.where(rows % 5 == 2, "a", "")}, missing="testwise", intervened="set")
    controls = add_controls(dataset, 2, 2)
    frame = controls.dataset.to_frame()
    assert set(frame["intervened"]) == {"", "a"}
    assert frame[["decoy_1", "decoy_2"]].notna().all(axis=None)
    for planted in controls.planted:
        assert frame[planted.name].isna().equals(frame[planted.source].isna())


def draw_series(rows):
    return {name: lfilter([1], [1, -0.8], values) for name, values in draw_normal(rows).items()}


def test_in_a_series_a_decoy_keeps_its_autocorrelation_but_not_the_trend_or_the_season():
    steps = np.arange(1200)
    pattern = 2 * np.sin(2 * np.pi * steps / 12) + steps / 200
    dataset = make_dataset({name: values + pattern for name, values in draw_series(1200).items()}, time="rows")
    for seed in range(3):
        frame = add_controls(dataset, 2, 0, seed).dataset.to_frame()
        assert frame["decoy_1"].autocorr() == pytest.approx(0.8, abs=0.05)
        for other in ("a", "b", "c", "time", "decoy_2"):
            assert max(abs(frame["decoy_1"].corr(frame[other].shift(lag))) for lag in range(-6, 7)) < 0.2


def test_among_several_series_a_decoy_does_not_follow_the_shocks_that_they_share():
    rows = np.arange(1200)
    shocks = 3 * np.random.default_rng(1).normal(size=30)[rows % 30]
    columns = {name: values + shocks for name, values in draw_series(1200).items()}
    dataset = make_dataset({**columns, "site": rows // 30, "day": rows % 30}, time="day", group="site")
    for seed in range(30):
        frame = add_controls(dataset, 1, 0, seed).dataset.to_frame()
        assert abs(frame["decoy_1"].corr(frame["a"])) < 0.4


def test_names_never_clash_with_real_ones():
    controls = add_controls(make_dataset(draw_normal(50, ["Decoy_1", "planted_1", "planted_2"])), 1, 1)
    assert controls.added == {"decoy_2", "planted_3"}


@pytest.mark.parametrize(
    ("counts", "message"), [((0, 0), "above 0"), ((-1, 2), "decoys"), ((1.5, 2), "integer"), ((9, 9), "too few")]
)
def test_impossible_counts_are_refused(counts, message):
    with pytest.raises(InputError, match=message):
        add_controls(make_dataset(draw_normal(20)), *counts)


def test_only_a_graph_that_drops_the_decoys_and_finds_the_effects_scores_well():
    controls = add_controls(make_dataset(draw_normal(50)), 2, 2)
    nodes = controls.dataset.names

    def score(edges):
        return list(score_controls(Graph(nodes, edges), controls).values.values())

    assert score([]) == [0, 0, 0]
    assert score(controls.decoy_edges) == [1, 0, 0]
    assert score([(a, b, "---") for a in nodes for b in nodes if a < b]) == [1, 1, pytest.approx(4 / 20)]
    assert score([("a", "b"), *(edge[::-1] for edge in controls.planted_edges)]) == [0, 1, 1]
    assert score([(*controls.decoy_edges[0], "<->"), controls.planted_edges[0]]) == [0.5, 0.5, 0.5]
    listed = format_controls(Graph(nodes, [("decoy_1", "planted_1")]), None, controls).splitlines()
    assert listed[-1] == "decoy_1,planted_1,false edge,yes,"


def test_a_score_without_its_columns_is_absent_with_the_reason():
    controls = add_controls(make_dataset(draw_normal(50)), decoys=1, planted=0)
    scores = score_controls(Graph(controls.dataset.names), controls)
    assert scores.values == {"decoys_kept": 0}
    assert scores.undefined == dict.fromkeys(["planted_found", "control_f1"], "the table has no planted effects")
