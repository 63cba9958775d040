"""`calibrated` drops what the data rule out and joins what they show, however little the table looks like a model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.datasets
from scipy.signal import lfilter
from sklearn.datasets import load_wine

from causal_tasks import discover
from tests.examples import frame_of, graph


def calibrated(frame, prior=None, **settings):
    return discover(frame, "calibrated", prior, **{"samples": 30, **settings})


def joined(result):
    return {frozenset(edge[:2]) for edge in result.graph.edges}


def survey(name):
    return getattr(statsmodels.datasets, name).load_pandas().data


def shuffled(frame, seed=0):
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def standardised(column):
    return (column - column.mean()) / column.std()


@pytest.mark.parametrize(
    ("load", "source", "target"),
    [
        (lambda: survey("randhie").iloc[::5, :6], "lpi", "mdvis"),
        (lambda: survey("anes96").iloc[:, :7], "age", "PID"),
        (lambda: load_wine(as_frame=True).data.iloc[:, :7], "alcohol", "flavanoids"),
    ],
    ids=["randhie", "anes96", "wine"],
)
def test_on_a_real_table_a_stated_decoy_goes_and_planted_effects_are_joined(load, source, target):
    frame = shuffled(load())
    rng = np.random.default_rng(1)
    cause = standardised(frame[source].rank())
    frame["decoy"] = rng.permutation(frame[source])
    frame["line"] = standardised(frame[source]) + rng.normal(size=len(frame))
    frame["curve"] = standardised(cause**2) + rng.normal(size=len(frame))
    result = calibrated(frame, [("decoy", target, 0.9)])
    assert result.probabilities.get(("decoy", target), 0) <= 0.1
    assert result.evidence["decoy", target] == "contradicted"
    assert f"The data overruled 1 of the prior's 1 edges: 'decoy' --> '{target}'." in result.notes
    assert {frozenset((source, "line")), frozenset((source, "curve"))} <= joined(result)


def test_a_stated_edge_that_a_real_table_bears_out_stays_and_one_that_it_cannot_test_too():
    frame = shuffled(survey("anes96"))[["selfLR", "PID", "age", "educ"]]
    assert calibrated(frame, [("selfLR", "PID", 0.9)]).probabilities["selfLR", "PID"] > 0.85
    few = calibrated(frame[:25].assign(noise=np.random.default_rng(0).normal(size=25)), [("noise", "age", 0.9)])
    assert (("noise", "age") in few.graph.arrows, few.evidence["noise", "age"]) == (True, "untested")


def test_in_a_series_a_decoy_with_its_own_autocorrelation_goes():
    rng = np.random.default_rng(0)
    load, noise, decoy = np.exp(lfilter([1], [1, -0.9], 0.4 * rng.standard_t(4, (3, 900))))
    frame = pd.DataFrame({"load": load, "wait": np.roll(load, 1) * noise**0.3, "decoy": decoy})
    result = calibrated(frame, [("decoy", "wait", 0.9)], time="rows")
    assert joined(result) == {frozenset(("load", "wait"))}


def test_messy_columns_elsewhere_leave_a_pair_as_it_was():
    dag = graph("a-->c b-->c c-->d")
    clean = frame_of(dag, weights={"kind": "uniform", "low": 0.5, "high": 1}, scale="per_node")
    messy = shuffled(survey("fair"))[:1000]
    prior = [("a", "c"), ("d", "c"), ("a", "d")]
    beside = calibrated(pd.concat([clean, messy], axis=1), prior)
    assert calibrated(clean, prior).graph == dag
    assert [edge for edge in beside.graph.edges if not set(edge[:2]) <= set(messy)] == list(dag.edges)


def test_sorting_a_table_by_its_outcome_changes_nothing():
    frame = survey("fair")[["rate_marriage", "age", "yrs_married", "children", "religious", "affairs"]]
    as_shipped, mixed = calibrated(frame), calibrated(shuffled(frame))
    assert (as_shipped.graph, as_shipped.probabilities) == (mixed.graph, mixed.probabilities)
    assert "sorted by 'affairs'" in as_shipped.notes[0]
    assert frozenset(("age", "yrs_married")) in joined(mixed)


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_of_counts_with_many_zeros_is_found(seed):
    rng = np.random.default_rng(seed)
    columns = {"a": rng.poisson(4, 2000) * (rng.random(2000) < 0.2)}
    for cause, effect in ("ab", "bc", "cd"):
        columns[effect] = rng.poisson(0.5 + columns[cause])
    assert joined(calibrated(pd.DataFrame(columns))) == {frozenset(pair) for pair in ("ab", "bc", "cd")}


def test_determined_columns_are_joined_to_what_determines_them():
    rng = np.random.default_rng(0)
    a, b, noise, unrelated = rng.normal(size=(4, 500))
    frame = pd.DataFrame({"a": a, "b": b, "total": a + b, "y": a + b + noise, "copy": 2 * unrelated, "u": unrelated})
    stated = [("a", "total"), ("b", "total"), ("total", "y"), ("u", "copy")]
    assert calibrated(frame, [*stated, ("u", "y")]).graph.arrows == sorted(stated)
    smokes, infected = np.random.default_rng(1).random((2, 1500)) < 0.3
    shadow = np.where(rng.random(1500) < 0.9, smokes | infected, False)
    frame = pd.DataFrame({"s": smokes, "i": infected, "e": smokes | infected, "x": shadow})
    assert calibrated(frame).graph == graph("s-->e i-->e e-->x")


@pytest.mark.parametrize("robust", [True, False])
@pytest.mark.parametrize(
    ("truth", "prior", "expected"),
    [
        ("a-->b b-->c c-->d", None, "a---b b---c c---d"),
        ("a-->b a-->c a-->d a-->e a-->f", None, "a---b a---c a---d a---e a---f"),
        ("a-->c b-->c c-->d", None, "a-->c b-->c c-->d"),
        ("a-->b", [("a", "b", 0.7), ("b", "a", 0.7)], "a---b"),
        ("a-->b", [("b", "a", 0.9)], "b-->a"),
        ("a-->b b-->c", [("a", "b", 1, "required")], "a-->b b-->c"),
    ],
)
def test_an_arrow_needs_a_reason(truth, prior, expected, robust):
    frame = frame_of(graph(truth), weights={"kind": "uniform", "low": 0.6, "high": 1}, scale="per_node")
    assert calibrated(frame, prior, robust=robust).graph == graph(expected)


def test_an_edge_within_one_step_of_a_series_has_no_direction_without_a_reason():
    a, noise = np.random.default_rng(0).normal(size=(2, 1000))
    frame = pd.DataFrame({"a": a, "b": a + noise})
    result = calibrated(frame, time="rows")
    assert (result.graph, list(result.lags)) == (graph("a---b"), [("a", "b", 0), ("b", "a", 0)])
    assert calibrated(frame, [("a", "b")], time="rows").graph == graph("a-->b")
