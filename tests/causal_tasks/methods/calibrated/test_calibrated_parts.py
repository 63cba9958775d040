"""The numerics of `calibrated`, against brute force and independent implementations."""

import math
from itertools import permutations, product
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.linear_model import LinearRegression, LogisticRegression

from causal_tasks import Dataset, Prior
from causal_tasks.discovery.context import Context
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel, build_rate_grid
from causal_tasks.methods.calibrated.method import calibrated
from causal_tasks.methods.calibrated.parameters import CalibratedParameters
from causal_tasks.methods.calibrated.tables import fitting
from causal_tasks.methods.calibrated.tables.single_score import sample_edge_probabilities
from causal_tasks.scores.column_sets import iterate_columns
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from causal_tasks.scores.regression.least_squares import compute_shape_evidence
from causal_tasks.search.exact_averaging import ExactSampler
from causal_tasks.search.order_sampling import OrderSampler
from tests.examples import frame_of, random_dag


def dataset(*columns, levels=None):
    return Dataset(tuple("abcdefghijk"[: len(columns)]), np.column_stack(columns), levels or {})


def simulated(nodes, edges, rows, seed=0):
    return dataset(*frame_of(random_dag(seed, nodes, edges), seed, rows=rows, scale="per_node").to_numpy().T)


def ordered_dags(size):
    """Each DAG, once for each order that it fits."""
    for order in permutations(range(size)):
        pairs = [(a, b) for i, a in enumerate(order) for b in order[i + 1 :]]
        for present in product([False, True], repeat=len(pairs)):
            graph = np.zeros((size, size), bool)
            graph[tuple(zip(*pairs, strict=True))] = present
            yield graph


def evidence_of(scores, graph):
    return sum(
        scores.score_family(node, int(column @ (1 << np.arange(len(graph))))) for node, column in enumerate(graph.T)
    )


def averaged(graphs, logs):
    return np.tensordot(np.exp(np.array(logs) - logsumexp(logs)), graphs, 1)


def test_dynamic_programming_equals_brute_force_and_its_draws_follow_it():
    scores, rng = MarginalLikelihoodScore(simulated(4, 3, 25)), np.random.default_rng(0)
    weights, graphs, exact = rng.normal(size=(4, 4)), list(ordered_dags(4)), ExactSampler(scores)
    expected = averaged(graphs, [evidence_of(scores, graph) + weights[graph].sum() for graph in graphs])
    assert exact.step(weights, rng)[1] == pytest.approx(expected, abs=1e-9)
    assert np.mean([exact.step(weights, rng)[0] for _ in range(2000)], axis=0) == pytest.approx(expected, abs=0.04)


def test_the_reliability_is_integrated_out_as_brute_force_does():
    def log_beta(*counts):
        return sum(map(math.lgamma, counts)) - math.lgamma(sum(counts))

    stated, scores, graphs = (
        [(0, 1), (2, 1), (3, 0)],
        MarginalLikelihoodScore(simulated(4, 3, 25)),
        list(ordered_dags(4)),
    )
    logs, (log_prior, chances) = [], build_rate_grid()
    assert pytest.approx(1) == np.exp(chances).T @ [[1, 0], [1, 0], [1, 0], [0, 2], [0, 1]]
    for graph in graphs:
        edges, right, backwards = graph.sum(), sum(graph[at] for at in stated), sum(graph.T[at] for at in stated)
        false = 3 - right - backwards
        report = logsumexp(
            log_prior + np.array([right, backwards, edges - right - backwards, false, 6 - edges - false]) @ chances
        )
        logs.append(evidence_of(scores, graph) + log_beta(1 + edges, 2 + 6 - edges) + report)
    noise_model = ExpertNoiseModel(Prior(tuple(("abcd"[a], "abcd"[b]) for a, b in stated)), "abcd", 1e6)
    found = sample_edge_probabilities(scores, noise_model, 3000, np.random.default_rng(0))
    assert found == pytest.approx(averaged(graphs, logs), abs=0.025)


@pytest.mark.parametrize("seed", range(3))
def test_search_and_sampling_come_near_the_exact_average(seed):
    scores, rng = MarginalLikelihoodScore(simulated(9, 11, 400, seed)), np.random.default_rng(0)
    weights, likely = np.full((9, 9), -1.0), OrderSampler(scores, range(9))
    for _ in range(6):
        likely.explore(weights, rng)
        likely.step(weights, rng)
    found = np.mean([likely.step(weights, rng)[1] for _ in range(600)], axis=0)
    errors = abs(found - ExactSampler(scores).step(weights, rng)[1])
    assert errors.mean() < 0.015
    assert errors.max() < 0.15


def test_the_linear_score_is_bic_and_the_same_for_equivalent_graphs():
    data = simulated(4, 5, 2000)
    scores, values = MarginalLikelihoodScore(data, flexible=False), data.values
    explained = LinearRegression().fit(values[:, 1:], values[:, 0]).score(values[:, 1:], values[:, 0])
    assert scores.score_family(0, 0b1110) == pytest.approx(
        -1000 * math.log(1 - explained) - 1.5 * math.log(2000), abs=0.05
    )
    assert scores.score_family(0, 0b10) + scores.score_family(1, 0) == pytest.approx(
        scores.score_family(1, 0b01) + scores.score_family(0, 0)
    )


@pytest.mark.parametrize(
    "mean",
    [
        lambda a, b: 2 * a - b,
        lambda a, b: 2 * abs(a) + 3 * np.tanh(b),
        lambda a, b: 4 * np.maximum(a + 2 * b - 0.4, 0),
        lambda a, b: 3 * np.tanh(2 * a - b),
    ],
    ids=["linear", "additive", "hinge", "sigmoid"],
)
def test_each_form_of_mean_nears_the_true_likelihood_on_held_out_rows(mean):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 4000))
    effect = mean(a, b) + noise
    found = MarginalLikelihoodScore(dataset(a, b, effect), rows=2000).compute_held_out_log_likelihood(2, 0b11)
    assert found - math.log(effect[:2000].std()) == pytest.approx(norm.logpdf(noise[2000:]).mean(), abs=0.025)


def test_a_noise_density_gains_about_its_negentropy():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=20_000), rng.laplace(size=20_000), rng.uniform(-1, 1, 20_000)
    gains = [compute_shape_evidence(each, 5.0) / 20_000 for each in draws]
    assert gains[:2] == pytest.approx([0, 0.072], abs=0.015)
    # Smoothing rounds off the uniform's corners.
    assert 0.1 < gains[2] < 0.177


def test_a_table_scores_what_predicting_each_row_from_those_before_it_does():
    cause, effect = np.random.default_rng(0).integers(0, [[3], [2]], (2, 60))
    shares, totals = (np.bincount(effect) + 0.5) / 61, []
    for strength in np.geomspace(0.3, 1000, 7):
        counts, total = np.tile(strength * shares, (3, 1)), 0
        for row in zip(cause, effect, strict=True):
            total += math.log(counts[row] / counts[row[0]].sum())
            counts[row] += 1
        totals.append(total)
    assert MarginalLikelihoodScore(dataset(cause, effect, levels={"a": "xyz", "b": "xy"})).score_family(
        1, 1
    ) == pytest.approx(max(totals))


def test_continuous_parents_of_a_category_agree_with_logistic_regression():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(3000, 2))
    level = (numbers @ rng.normal(size=(2, 3)) + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    peer = LogisticRegression(C=100).fit(numbers[:2000], level[:2000]).predict_log_proba(numbers[2000:])
    scores = MarginalLikelihoodScore(dataset(*numbers.T, level, levels={"c": "xyz"}), rows=2000)
    assert scores.compute_held_out_log_likelihood(2, 0b11) == pytest.approx(
        peer[range(1000), level[2000:]].mean(), abs=1e-3
    )


def test_members_are_the_set_bits():
    assert list(iterate_columns(1 << 200 | 0b101)) == [0, 2, 200]


def test_thresholds_share_the_sampling_under_a_prior_and_other_priors_and_seeds_do_not(monkeypatch):
    table = simulated(nodes=3, edges=2, rows=60)
    right = Prior([("a", "b", 0.9), ("b", "c", 0.9)])
    wrong = Prior([("c", "a", 0.9)])
    runs = [(right, 0.3, 0), (right, 0.7, 0), (wrong, 0.7, 0), (wrong, 0.7, 1)]

    def run(prior, threshold, seed, work):
        parameters = CalibratedParameters(edge_threshold=threshold, samples=10)
        return calibrated(table, prior, parameters, Context(table, seed, work))

    alone = [run(*arguments, {}) for arguments in runs]
    measure_table = Mock(wraps=fitting.measure_table)
    monkeypatch.setattr(fitting, "measure_table", measure_table)
    work = {}
    assert [run(*arguments, work) for arguments in runs] == alone
    assert measure_table.call_count == 3
