import numpy as np
import pandas as pd
import pytest

from causal_tasks import Graph, InputError, discover, score
from causal_tasks.priors.simulated_expert import SimulatedExpert
from tests.examples import frame_of, graph, random_dag

CHAIN = graph("a-->b b-->c c-->d d-->e")
small_and_large = pytest.mark.parametrize("nodes", [7, 14])


def calibrated(frame, prior=None, **settings):
    return discover(frame, "calibrated", prior, **{"samples": 30, **settings})


def strong(dag, seed=0, **settings):
    return frame_of(dag, seed, weights={"kind": "uniform", "low": 0.5, "high": 1}, scale="per_node", **settings)


def f1(result, dag):
    return score(result.graph, dag).values["f1"]


def test_a_prior_settles_what_the_data_cannot():
    frame = strong(CHAIN)
    alone, helped = calibrated(frame), calibrated(frame, CHAIN.arrows[1:])
    assert 0.25 < alone.probabilities["b", "c"] < 0.75
    assert alone.probabilities["b", "c"] + alone.probabilities["c", "b"] == pytest.approx(1, abs=0.05)
    assert helped.probabilities["b", "c"] > alone.probabilities["b", "c"] + 0.2
    assert set(CHAIN.arrows[1:]) <= set(helped.graph.arrows)


@small_and_large
@pytest.mark.slow
def test_a_wrong_prior_is_found_out_and_does_no_harm(nodes):
    dag = random_dag(1, nodes, 2 * nodes - 2)
    frame = frame_of(dag, mechanism="mlp", scale="per_node")
    alone = f1(calibrated(frame), dag)
    assert alone > 0.9
    backwards = calibrated(frame, [pair[::-1] for pair in dag.arrows], robust=False)
    assert backwards.metrics["estimated_prior_reversed"] > 0.9
    assert f1(backwards, dag) >= alone - 0.02
    assert f1(calibrated(frame, dag.arrows), dag) >= alone
    for precision in (0.25, 0.75):
        result = calibrated(frame, SimulatedExpert(precision=precision, recall=0.25).draw(dag, 0))
        assert f1(result, dag) >= alone - 0.05
        assert result.metrics["estimated_prior_precision"] == pytest.approx(precision, abs=0.12)
        assert result.metrics["estimated_prior_recall"] == pytest.approx(0.25, abs=0.08)


def test_disagreements_name_each_edge_and_leave_out_what_the_prior_did_not_know():
    dag = graph("a-->e b-->e c-->e d-->e")
    result = calibrated(strong(dag), [("a", "e"), ("e", "b", 0.8), ("a", "b"), ("c", "e", 0.2), ("d", "e", None)])
    assert [each[:4] for each in result.disagreements] == [
        ("a", "b", "rejected", 1),
        ("c", "e", "added", 0.2),
        ("e", "b", "reversed", 0.8),
    ]
    assert [round(each.probability) for each in result.disagreements] == [0, 1, 0]


def test_a_prior_that_knows_nothing_is_no_prior():
    frame = strong(CHAIN)
    unknown = [(a, b, None) for a in frame for b in frame if a != b]
    assert calibrated(frame, unknown).probabilities == calibrated(frame).probabilities


@small_and_large
@pytest.mark.parametrize("threshold", [0.01, 1])
def test_hard_constraints_hold_against_the_data(nodes, threshold):
    dag = random_dag(2, nodes, 2 * nodes)
    backwards = dag.causal_order()[::-1]
    required = [(backwards[0], backwards[3]), (backwards[3], backwards[-1])]
    forbidden = [*dag.arrows[:4], dag.arrows[0][::-1]]
    prior = [(*pair, 1, "required") for pair in required]
    prior += [(*pair, 0, "forbidden") for pair in forbidden if pair not in required]
    result = calibrated(strong(dag, rows=300), prior, edge_threshold=threshold)
    assert not result.graph.has_cycle
    assert [result.probabilities[pair] for pair in required] == [1, 1]
    assert set(required) <= set(result.graph.arrows)
    assert set(forbidden).difference(required).isdisjoint([*result.graph.arrows, *result.probabilities])


def test_required_edges_in_a_cycle_are_refused():
    with pytest.raises(InputError, match="No DAG has all"):
        calibrated(strong(CHAIN), [(a, b, 1, "required") for a, b in ("ab", "bc", "ca")])


def test_non_gaussian_noise_gives_directions_and_not_backwards():
    assert calibrated(frame_of(CHAIN, noise={"kind": "uniform", "low": -2, "high": 2}, scale="per_node")).graph == CHAIN


@pytest.mark.parametrize("padding", [0, 9])
@pytest.mark.parametrize("categories", ["abcde", "ac", "be"])
def test_discrete_and_mixed_data(categories, padding):
    rng, columns = np.random.default_rng(0), {}
    dag = Graph([*"abcde", *map(str, range(padding))], ["ac", "bc", "cd", "de"])
    for name, parents in dag.parents().items():
        values = rng.normal(size=1500) + sum(1.5 * columns[parent] for parent in parents)
        columns[name] = np.digitize(values / values.std(), [-0.5, 0.5]) - 1 if name in categories else values
    result = calibrated(pd.DataFrame(columns), types=dict.fromkeys(categories, "categorical"))
    assert result.graph == dag


@pytest.mark.parametrize(
    "coded", [np.sign, np.round, lambda values: np.maximum(values, 0)], ids=["0/1", "scale", "floor"]
)
def test_a_column_with_few_values_can_be_an_effect(coded):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 3000))
    frame = pd.DataFrame({"a": a, "b": b, "c": coded(0.4 * a + 0.4 * b + 0.8 * noise)})
    assert calibrated(frame).graph == graph("a-->c b-->c")


@small_and_large
def test_noise_gives_few_edges_however_few_the_rows(nodes):
    for rows in (nodes + 2, 500):
        assert len(calibrated(pd.DataFrame(np.random.default_rng(0).normal(size=(rows, nodes)))).graph.edges) <= 2


def test_units_do_not_matter():
    frame = frame_of(random_dag(0, 6, 8), mechanism="mlp", rows=300)
    first, second = calibrated(frame), calibrated(frame * np.logspace(-6, 9, 6) + 1e3 * np.logspace(-6, 9, 6))
    assert first.graph == second.graph
    assert first.probabilities == pytest.approx(second.probabilities, abs=1e-3)


def test_the_command_tells_how_the_prior_fared(cli, tmp_path):
    strong(graph("a-->c b-->c")).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "p.csv").write_text("cause,effect\na,c\nc,b\n")
    status, out, err = cli("discover", tmp_path / "t.csv", "--method", "calibrated", "--prior", tmp_path / "p.csv")
    assert (status, out.splitlines()[0], len(out.splitlines())) == (0, "source,target,mark,probability,evidence", 3)
    assert "reversed: 'c' --> 'b'" in err
