import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import t

from causal_tasks import Dataset, Graph
from causal_tasks.data.dataset import split_rows
from causal_tasks.evaluation.held_out import HeldOutScorer
from causal_tasks.graphs.algorithms.equivalence import compute_cpdag, extend_to_dag
from causal_tasks.scores.regression.student_noise import compute_mean_log_density
from tests.examples import graph, random_dag


def as_dag(found):
    parents = extend_to_dag(found, found.nodes)
    return Graph(found.nodes, [(parent, child) for child in parents for parent in parents[child]])


@pytest.mark.parametrize("seed", range(20))
def test_a_dag_is_kept_and_a_class_gives_one_of_its_members(seed):
    dag = random_dag(seed)
    assert as_dag(dag) == dag
    assert compute_cpdag(as_dag(compute_cpdag(dag))) == compute_cpdag(dag)


def test_cycles_and_other_marks_keep_their_skeleton():
    found = as_dag(graph("a-->b b-->c c-->a c<->d do-oe e-->f f-->e"))
    assert (found.is_dag, len(found.edges)) == (True, 6)


def collider(rows):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    return Dataset(("a", "b", "c"), np.column_stack([a, b, a + b + noise]))


def test_the_scores_are_the_known_information():
    scores = HeldOutScorer(*split_rows(collider(20_000), 0.5, 0)).score_graph
    assert scores(graph("a-->c b-->c")) == pytest.approx(
        {"held_out_likelihood": math.log(3) / 2, "oct": (math.log(3) + 2 * math.log(2)) / 6}, abs=0.015
    )
    assert scores(graph("", "abc")) == {"held_out_likelihood": 0, "oct": 0}


def test_what_holds_only_in_the_fitted_rows_scores_below_nothing():
    fitted, later = split_rows(collider(1000), 0.2, 0)
    assert (fitted.rows, later.rows, set(fitted.values[:, 0]) & set(later.values[:, 0])) == (800, 200, set())
    scores = HeldOutScorer(fitted, replace(later, values=later.values * [1, 1, -1])).score_graph(graph("a-->c b-->c"))
    assert max(scores.values()) < 0


def test_heavy_tailed_noise_nears_its_true_density_and_one_outlier_decides_nothing():
    fitted, later = 3 + 2 * np.random.default_rng(0).standard_t(4, (2, 5000))
    expected = t.logpdf(later, 4, 3, 2).mean()
    assert compute_mean_log_density(fitted, later) == pytest.approx(expected, abs=0.003)
    assert compute_mean_log_density(fitted, np.append(later, 1e6)) == pytest.approx(expected, abs=0.02)
