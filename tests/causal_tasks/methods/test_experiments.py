"""Rows in which a variable was set, and the choice of the next experiment."""

import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, Result, discover, score
from causal_tasks.data.design.columns import DesignColumns
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.simulation.from_graph import simulate
from causal_tasks.data.simulation.settings import Simulation
from causal_tasks.graphs.network import Network
from tests.examples import frame_of, graph, random_dag

STRONG = {"weights": {"kind": "uniform", "low": 0.6, "high": 1.2}}
METHODS = {"pc": {"alpha": 0.005}, "gies": {}, "calibrated": {}, "not robust": {"robust": False}}


def run(frame, method, **settings):
    return discover(
        frame, method.replace("not robust", "calibrated"), intervened="intervened", **METHODS[method], **settings
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("text", ["a-->b b-->c", "c-->b b-->a", "b-->a b-->c"])
def test_experiments_tell_equivalent_graphs_apart(method, text):
    assert run(frame_of(graph(text), intervened=0.6, **STRONG), method).graph == graph(text)


@pytest.mark.parametrize("method", METHODS)
def test_one_experiment_is_enough_even_if_it_keeps_the_usual_distribution(method):
    a, b, c, other = np.random.default_rng(0).normal(size=(4, 1500))
    is_set = np.arange(1500) % 3 == 0
    b = np.where(is_set, 2**0.5 * other, a + b)
    frame = pd.DataFrame({"a": a, "b": b, "c": b + c, "intervened": np.where(is_set, "B", None)})
    assert run(frame, method).graph == graph("a-->b b-->c")


def test_without_observational_rows():
    frame = frame_of(graph("b-->a"), intervened=1, **STRONG)
    assert [run(frame, method).graph.arrows for method in METHODS] == [[("b", "a")]] * 4


def test_categories_can_be_set():
    copy = {"levels": ["no", "yes"], "probabilities": [[0.95, 0.05], [0.2, 0.8]]}
    nodes = {"z": {"levels": ["no", "yes"], "probabilities": [[0.8, 0.2]]}, "y": {**copy, "given": ["z"]}}
    network = Network.model_validate({"nodes": nodes})
    frame = simulate(network.to_graph(), Simulation(mechanism="network", intervened=0.5), 0, network).to_frame()
    assert (frame.y[frame.intervened == "y"] == "yes").mean() == pytest.approx(0.5, abs=0.1)
    assert run(frame, "pc", test="chisq").graph == run(frame, "calibrated").graph == network.to_graph()


def test_the_simulator_cuts_a_target_from_its_causes_and_leaves_other_rows_as_they_were():
    dag = graph("a-->b b-->c")
    plain, frame = frame_of(dag, rows=4000, **STRONG), frame_of(dag, rows=4000, intervened=0.75, **STRONG)
    assert frame.intervened.value_counts().tolist() == [1000] * 4
    pd.testing.assert_frame_equal(frame[:1000].drop(columns="intervened"), plain[:1000])
    of_b = frame[frame.intervened == "b"]
    assert abs(of_b.a.corr(of_b.b)) < 0.1
    assert np.polyfit(of_b.b, of_b.c, 1)[0] == pytest.approx(np.polyfit(plain.b, plain.c, 1)[0], abs=0.08)
    assert frame_of(dag, intervened=0.5, targets=1).intervened.nunique() == 2


@pytest.mark.parametrize("blocks", [False, True])
def test_calibrated_withstands_side_effects_and_drugs_that_block_without_changing_a_level(blocks):
    dag, rng, batches = random_dag(5, 8, 10), np.random.default_rng(0), np.arange(2500) // 500
    targets, felt, measured = np.array(["", *dag.nodes[:4]])[batches], {}, {}
    for node in dag.causal_order():
        natural = sum(0.7 * felt[parent] for parent in dag.parents()[node]) + rng.normal(size=2500)
        natural = (natural + (not blocks) * rng.normal(size=5)[batches]) / natural.std()
        felt[node] = np.where(targets == node, rng.normal(2, 1, 2500), natural)
        measured[node] = natural if blocks else felt[node]
    frame = pd.DataFrame(measured).assign(intervened=targets)
    result = run(frame, "calibrated")
    found = score(result.graph, dag).values
    assert found["skeleton_f1"] >= 0.9
    assert set(result.graph.arrows).isdisjoint(pair[::-1] for pair in dag.arrows)
    # A drug that only blocks leaves several directions open.
    assert found["f1"] >= (0.75 if blocks else 0.85) > 0.7 > score(run(frame, "gies").graph, dag).values["f1"]
    assert any("side effect" in note for note in result.notes)


def test_the_column_names_one_variable_or_several():
    frame = frame_of(graph("a-->b b-->c"), rows=12).rename(columns={"c": "Na+"})[["a", "b", "Na+"]].assign(gone=1)
    cells = [None, "", "none", "A", " a + b", "Na+", "gone", *[None] * 5]
    data = build_dataset(frame.assign(do=cells), ["gone"], design_columns=DesignColumns(intervened="do"))
    assert np.argwhere(data.design.intervened).tolist() == [[3, 0], [4, 0], [4, 1], [5, 2]]
    with pytest.raises(InputError, match="Column 'do', in row 1, names 'bb', which the table lacks"):
        discover(frame.assign(do=["", "a+bb"] * 6), exclude="gone", intervened="do")
    with pytest.raises(InputError, match="'ges' takes all rows as observational"):
        discover(frame.assign(do=cells), "ges", exclude="gone", intervened="do")


def test_the_next_experiment_is_the_one_that_directs_most_edges():
    ranked = Result(graph("a---b b---c c---d d---e x-->y z-->y")).next_experiments()
    assert ranked[0][0] == "c"
    assert {name for name, _ in ranked} == set("abcde")
    assert 3 <= ranked[0][1] <= 4
    assert Result(graph("a---b a---c a---d")).next_experiments()[0] == ("a", 3)
    assert Result(graph("a---b a---c a---d")).next_experiments(["B"])[0][0] == "b"
    assert Result(graph("a-->b b-->a b-->c")).next_experiments() == []


def test_probabilities_make_edges_and_directions_uncertain():
    chances = {("a", "b"): 0.55, ("b", "a"): 0.45, ("c", "d"): 0.99, ("b", "e"): 0.4}
    assert Result(Graph("abcde", [("a", "b"), ("c", "d")]), chances).next_experiments() == [("b", 2), ("a", 1)]
