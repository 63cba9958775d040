"""Scores of edge probabilities, and the baseline that averages them."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, brier_score_loss, roc_auc_score

from causal_tasks import Graph, discover
from causal_tasks.evaluation.probabilities import score_probabilities
from tests.examples import frame_of, graph, random_dag


@pytest.mark.parametrize("seed", range(5))
def test_scores_agree_with_scikit_learn_ties_and_unlisted_pairs_included(seed):
    dag, rng = random_dag(seed), np.random.default_rng(seed)
    pairs = list(permutations(dag.nodes, 2))
    true = np.array([pair in dag.arrows for pair in pairs])
    chances = (0.4 * true + rng.uniform(-0.4, 0.7, len(pairs))).clip(0, 1).round(1)
    scores = score_probabilities({pair: each for pair, each in zip(pairs, chances, strict=True) if each}, dag)
    peers = {"auroc": roc_auc_score, "auprc": average_precision_score, "brier": brier_score_loss}
    assert {name: scores.values[name] for name in peers} == pytest.approx(
        {k: f(true, chances) for k, f in peers.items()}
    )
    assert np.sum(scores.reliability, axis=0) == pytest.approx([len(pairs), chances.sum(), true.sum()])
    assert scores.values["confident_edges"] == (chances >= 0.9).sum()


def test_a_partial_truth_judges_only_the_pairs_that_it_names():
    truth = Graph("abc", [("a", "b")], forbidden=[("b", "a")])
    values = score_probabilities({("a", "b"): 0.9, ("b", "a"): 0.1, ("a", "c"): 1}, truth).values
    assert values == pytest.approx(
        {"auroc": 1, "auprc": 1, "brier": 0.01, "confident_edges": 1, "confident_precision": 1}
    )


@pytest.mark.parametrize("chances", [{("a", "b"): 7}, {("a", "b"): np.nan}, {("a", "z"): 0.5}])
def test_impossible_probabilities_get_a_reason_and_no_score(chances):
    scores = score_probabilities(chances, graph("a-->b"))
    assert (scores.values, "from 0 to 1" in scores.undefined["brier"]) == ({}, True)


def test_prior_average_is_the_mean_of_the_prior_and_of_pcs_bootstrap():
    frame = frame_of(random_dag(0, 5, 6), rows=150)
    a, b, c, d, _ = frame
    prior = [(a, b, 0.8), (b, c, 0.3), (c, d, None), (a, d, 0, "forbidden"), (b, d, 1, "required")]
    found = discover(frame, "prior_average", prior, resamples=20).probabilities
    frequencies = discover(frame, "pc", prior[3:], bootstrap=20).probabilities
    expected = {pair: frequencies.get(pair, 0) / 2 for pair in permutations(frame, 2)}
    expected[a, b] += 0.4
    expected[b, c] += 0.15
    expected[c, d] *= 2
    expected |= {(a, d): 0, (b, d): 1, (d, b): 0}
    assert {pair: found.get(pair, 0) for pair in expected} == pytest.approx(expected)
