"""Small, sparse and plain tables on which the textbook forms of tests and searches go wrong."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from causallearn.score.LocalScoreFunction import local_score_BDeu
from scipy import stats

from causal_tasks import Graph, discover
from causal_tasks.independence import make_test
from causal_tasks.scores.bdeu import BdeuScore
from tests.examples import graph


def copying(rng, parent, levels, share):
    return np.where(rng.random(len(parent)) < share, parent, rng.integers(levels, size=len(parent)))


@pytest.mark.parametrize("test", ["gsq", "chisq"])
def test_a_chain_of_many_levels_is_found(test):
    rng = np.random.default_rng(0)
    b = copying(rng, a := rng.integers(12, size=500), 12, 0.6)
    frame = pd.DataFrame({"a": a, "b": b, "c": copying(rng, b, 12, 0.6)})
    assert discover(frame, test=test, alpha=0.01).graph == graph("a---b b---c")


@pytest.mark.parametrize(
    ("test", "levels", "rows", "given"), [("gsq", 20, 400, []), ("gsq", 4, 150, [2, 3]), ("chisq", 4, 150, [2, 3, 4])]
)
def test_sparse_tables_are_rejected_at_the_stated_level(test, levels, rows, given):
    rng = np.random.default_rng(0)
    found = np.array([make_test(test, rng.integers(levels, size=(rows, 5))).p_value(0, 1, given) for _ in range(100)])
    assert (np.mean(found < 0.05) <= 0.1, 0.35 < np.mean(found < 0.5) < 0.65) == (True, True)


def test_a_sparse_two_by_two_table_has_the_hypergeometric_mid_p():
    rows = np.repeat([(1, 1), (1, 0), (0, 1), (0, 0)], [2, 3, 5, 90], axis=0)
    exact = stats.hypergeom.sf(2, 100, 5, 7) + stats.hypergeom.pmf(2, 100, 5, 7) / 2
    assert make_test("chisq", rows).p_value(0, 1) == pytest.approx(exact, abs=0.008)


@pytest.mark.parametrize("parents", [[], [1], [3, 1, 2]])
def test_bdeu_equals_causal_learns(parents):
    values = np.random.default_rng(0).integers([2, 3, 4, 2], size=(200, 4))
    assert BdeuScore(values)(0, parents) == pytest.approx(local_score_BDeu(values, 0, parents))


@pytest.mark.parametrize("method", ["ges", "boss"])
@pytest.mark.parametrize(("share", "edges"), [(0.8, 1), (0, 0)])
def test_bdeu_on_two_columns(method, share, edges):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": (a := rng.integers(2, size=500)), "b": copying(rng, a, 2, share)})
    assert discover(frame, method, score="bdeu").graph == Graph("ab", [("a", "b", "---")] * edges)


def test_boss_finds_a_collider_whatever_the_columns_are_called():
    values = np.random.default_rng(0).normal(size=(3000, 4))
    values[:, 2] += values[:, 0] + values[:, 1]
    values[:, 3] += values[:, 2]
    for seed, (a, b, c, d) in enumerate(permutations("abcd")):
        found = discover(pd.DataFrame(values, columns=[a, b, c, d]), "boss", seed=seed).graph
        assert found == Graph("abcd", [(a, c), (b, c), (c, d)])


def test_boss_ends_when_a_resample_leaves_a_column_constant():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"]).eval("b = a + b / 2")
    assert discover(frame.assign(rare=[1] + [0] * 59), "boss", bootstrap=10).graph.edges == graph("a---b").edges
