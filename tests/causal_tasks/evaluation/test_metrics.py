import gadjid
import networkx as nx
import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from causal_tasks import Graph, score
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag
from causal_tasks.graphs.builtin_graphs import load_graph
from tests.examples import as_networkx, graph, random_dag


def some(scores, *names):
    return tuple(scores.values[name] for name in names)


@pytest.mark.parametrize("seed", range(10))
def test_directed_scores_equal_independent_implementations(seed):
    truth, predicted = random_dag(seed, 7, 12), random_dag(seed + 50, 7, 9)
    true, guess = (nx.to_numpy_array(as_networkx(dag), truth.nodes, np.int8) for dag in (truth, predicted))
    scores = score(predicted, truth)
    for prefix, a, b in [("", true, guess), ("skeleton_", true + true.T, guess + guess.T)]:
        expected = precision_recall_fscore_support(a.ravel(), b.ravel(), average="binary")[:3]
        assert some(scores, f"{prefix}precision", f"{prefix}recall", f"{prefix}f1") == pytest.approx(expected)
    assert (
        scores.values["shd"]
        == gadjid.shd(true, guess)[1]
        == sum(some(scores, "reversed_edges", "extra_edges", "missing_edges"))
    )
    assert some(scores, "nhd", "bhd", "nhd_ratio") == pytest.approx(
        ((true != guess).mean(), 21 / 49, 1 - scores.values["f1"])
    )


@pytest.mark.parametrize(
    ("predicted", "true_positives", "f1", "shd"),
    [
        ("a-->b", 1, 1, 0),
        ("ao->b", 1, 1, 0),
        ("b-->a", 0, 0, 1),
        ("a---b", 0.5, 0.5, 1),
        ("ao-ob", 0.5, 0.5, 1),
        ("a<->b", 0, 0, 1),
    ],
)
def test_how_each_mark_counts(predicted, true_positives, f1, shd):
    scores = score(graph(predicted), graph("a-->b"))
    assert some(scores, "true_positives", "f1", "shd", "skeleton_f1") == (true_positives, f1, shd, 1)


def test_an_empty_prediction_has_f1_zero_and_no_precision():
    scores = score(graph("", isolated="ab"), graph("a-->b"))
    assert some(scores, "f1", "recall", "shd") == (0, 0, 1)
    assert "precision" in scores.undefined.keys() - scores.values.keys()


def test_equivalent_graphs_are_perfect_at_the_cpdag_level():
    truth = graph("a-->b b-->c")
    for predicted in (graph("c-->b b-->a"), compute_cpdag(truth), graph("b-->a b---c")):
        assert some(score(predicted, truth), "cpdag_f1", "cpdag_shd") == (1, 0)
    assert some(score(graph("a-->b c-->b"), truth), "cpdag_f1", "cpdag_shd") == (0.5, 2)


def test_sid_has_the_right_arguments_and_direction():
    # Adjusting for an extra non-descendant is harmless; missing a confounder is not.
    sparse, dense = graph("a-->b a-->c"), graph("a-->b a-->c b-->c")
    assert score(dense, sparse).values["sid"] == 0
    assert score(sparse, dense).values["sid"] == 1
    assert score(graph("a-->b b-->c", "d"), graph("a-->b", "cd")).values["sid"] == 0
    assert score(graph("a-->c", "b"), graph("a-->c b-->c")).values["sid"] == 1


def test_adjustment_distances_need_a_dag_or_a_valid_cpdag():
    truth = graph("a-->b b-->c")
    valid, invalid = score(compute_cpdag(truth), truth), score(graph("a-->b b---c"), truth)
    assert valid.values["parent_aid"] == 6
    assert "sid" in valid.undefined
    assert "valid CPDAG" in invalid.undefined["parent_aid"]


def test_a_cyclic_truth_counts_each_direction():
    truth = load_graph("arctic_sea_ice").graph
    assert some(score(truth, truth), "f1", "shd") == (1, 0)
    scores = score(graph("a-->b"), graph("a-->b b-->a"))
    assert some(scores, "precision", "recall", "shd") == (1, 0.5, 1)
    assert "cycle" in scores.undefined["sid"]


def test_a_partial_truth_scores_only_required_and_forbidden_edges():
    truth = Graph("abcd", [("a", "b"), ("b", "c")], forbidden=[("a", "d")])
    scores = score(graph("a-->b a-->d c-->d a-->c c-->b"), truth)
    assert some(scores, "precision", "recall", "false_positives") == (0.5, 0.5, 1)
    assert scores.undefined["shd"] == "the truth is partial"


def test_every_metric_is_either_finite_or_absent_with_a_reason():
    graphs = [graph(text, "abc") for text in ("", "a-->b", "a---b b---c", "a-->b b-->a", "a<->b bo->c")]
    names = set(score(graphs[1], graphs[1]).values)
    for predicted in graphs:
        for truth in [*graphs, Graph("abc", [], [("a", "b")])]:
            scores = score(predicted, truth)
            assert np.isfinite(list(scores.values.values())).all()
            of_pags = ["endpoint_f1", "endpoint_precision", "endpoint_recall"] * (truth == graphs[-1])
            assert sorted([*scores.values, *scores.undefined]) == sorted([*names, *of_pags])
