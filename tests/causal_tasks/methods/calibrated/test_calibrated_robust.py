"""`calibrated` on data that break its assumptions: what it sees, says and finds."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from causal_tasks import discover, score
from causal_tasks.data.loading.frames import build_dataset
from causal_tasks.data.preprocessing.row_dependence import count_effective_rows, find_row_structure
from causal_tasks.data.preprocessing.row_order import settle_row_order
from causal_tasks.methods.calibrated.decision import compute_f1_threshold
from causal_tasks.methods.calibrated.notes import describe_changes
from causal_tasks.priors.prior import Disagreement
from causal_tasks.priors.simulated_expert import SimulatedExpert
from causal_tasks.scores.linear_score import LinearScore, compute_squared_partial_correlations
from causal_tasks.scores.marginal_likelihood import MarginalLikelihoodScore
from tests.examples import frame_of, graph, random_dag

DAG = random_dag(7, 8, 11)
EXPERT = SimulatedExpert(precision=0.8, recall=0.8, errors="llm_like")


def table(dag=DAG, seed=0, **strengths):
    return frame_of(dag, seed, weights={"kind": "uniform", "low": 0.4, "high": 1}, scale="per_node", **strengths)


def rows_of(frame):
    return find_row_structure(settle_row_order(build_dataset(frame)).dataset, 0)


@pytest.mark.parametrize("carried", [0, 0.5, 0.9])
def test_effective_rows_are_bartletts_for_autoregressive_columns(carried):
    values = lfilter([1], [1, -carried], np.random.default_rng(0).normal(size=(20_000, 6)), axis=0)
    assert count_effective_rows(values) == pytest.approx(20_000 * (1 - carried**2) / (1 + carried**2), rel=0.08)


@pytest.mark.parametrize("settings", [{}, {"skew": 1}, {"mechanism": "mlp"}, {"varying_noise": 1}], ids=str)
def test_independent_rows_raise_no_alarm(settings):
    for seed in range(3):
        found = rows_of(table(seed=seed, **settings))
        assert (found.effective_rows, found.is_autocorrelated, found.batches, found.clusters) == (1000, False, 1, 1)


def test_batches_are_found_in_any_order_and_a_sorted_table_is_no_series():
    batched = table(batch_effects=1.5)
    assert (rows_of(batched).batches, rows_of(batched).is_autocorrelated) == (5, False)
    assert rows_of(batched.sample(frac=1, random_state=0)).clusters >= 4
    assert rows_of(table().sort_values(DAG.nodes[0])).effective_rows == 1000


def test_scores_from_the_covariance_equal_those_from_the_rows():
    dataset = build_dataset(table(rows=200))
    quick, plain = LinearScore(dataset), MarginalLikelihoodScore(dataset, flexible=False)
    for parents in (0, 0b10, 0b10110):
        assert quick._score_numeric_family(0, parents) == pytest.approx(
            plain._score_numeric_family(0, parents), abs=1e-6
        )
    covariance = np.cov(dataset.values.T)
    precision = np.linalg.inv(covariance[:4, :4])
    expected = precision[0, 1] ** 2 / (precision[0, 0] * precision[1, 1])
    assert compute_squared_partial_correlations(covariance, np.array([2, 3]), 0)[1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("strengths", "note"),
    [
        ({"autocorrelation": 0.9}, "The rows are autocorrelated: counted as 1"),
        ({"batch_effects": 1}, "about 5 runs with different means"),
        ({"skew": 1}, "columns are skewed or heavy-tailed"),
        ({"varying_noise": 1.5}, "Noise depends on the parents"),
        ({"outliers": 0.04}, "rows are outliers"),
    ],
    ids=str,
)
def test_a_broken_assumption_is_named_and_does_not_outvote_a_good_prior(strengths, note):
    frame, prior = table(**strengths), EXPERT.draw(DAG, 0)
    robust, trusting = (discover(frame, "calibrated", prior, robust=each, samples=30) for each in (True, False))
    assert note in " ".join(robust.notes)
    assert score(robust.graph, DAG).values["f1"] > max(0.84, score(trusting.graph, DAG).values["f1"])


def test_clean_data_get_no_note_but_on_the_prior():
    (note,) = discover(table(), "calibrated", DAG.arrows).notes
    assert note == "What the data alone say about the prior's edges: 9 supported, 2 undecided."


def test_notes_tell_what_the_data_overruled_from_what_a_dag_cannot_hold():
    stated = [("a", "b"), ("b", "a"), ("b", "c"), ("c", "d")]
    chances = dict.fromkeys([(a, b) for a in "abcd" for b in "abcd"], 0) | {("a", "b"): 0.5, ("b", "a"): 0.4}
    verdicts = {("b", "a"): "reversed", ("b", "c"): "rejected", ("c", "d"): "reversed", ("a", "d"): "added"}
    disputed = [Disagreement(*pair, verdict, 1, 0) for pair, verdict in verdicts.items()]
    assert describe_changes(stated, disputed, graph("a-->b d-->c a---d"), chances | {("d", "c"): 0.9}, 0.5) == [
        "The data overruled 2 of the prior's 4 edges: 'b' --> 'c', 'c' --> 'd' (reversed).",
        "To avoid cycles, the graph leaves out 1 of the prior's edges: 'b' --> 'a' (reversed).",
        "The data added 1 edge: 'a' --- 'd'.",
    ]


def test_only_a_series_keeps_the_feedback_that_its_prior_states():
    truth, values = graph("a-->b b-->a b-->c c-->b c-->d"), np.random.default_rng(0).normal(size=(600, 4))
    for row in range(1, len(values)):
        values[row] += values[row - 1] @ (0.3 * np.eye(4) + 0.4 * np.eye(4, k=1) + np.diag([0.4, 0.4, 0], -1))
    frame, prior = pd.DataFrame(values, columns=[*"abcd"]), truth.arrows
    kept = discover(frame, "calibrated", prior, samples=30)
    assert set(prior) <= set(kept.graph.arrows)
    assert "keeps feedback" in kept.notes[-1]
    assert not discover(frame, "calibrated", prior, samples=30, feedback=False).graph.has_cycle
    assert not discover(frame.sample(frac=1, random_state=0), "calibrated", prior, samples=30).graph.has_cycle


def test_the_chosen_threshold_gives_the_best_expected_f1_of_all_graphs():
    chances = np.triu(np.random.default_rng(0).uniform(0.2, 1, (5, 5)), 1)
    listed = chances[chances > 0]
    best = max(product([0, 1], repeat=10), key=lambda kept: listed @ kept / (sum(kept) + listed.sum()))
    assert list(listed >= compute_f1_threshold(chances)) == list(best)
    assert compute_f1_threshold(chances / 100) == pytest.approx(1 / 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [6, 40, 400])
def test_awkward_columns_give_probabilities(rows):
    rng = np.random.default_rng(0)
    walk = rng.normal(size=rows).cumsum()
    columns = {"walk": walk, "near": walk + 1e-4 * rng.normal(size=rows), "rare": np.arange(rows) == 3}
    result = discover(pd.DataFrame(columns | {"huge": np.exp(8 * rng.normal(size=rows))}), "calibrated", samples=10)
    assert all(0 <= p <= 1 - result.probabilities.get(pair[::-1], 0) + 1e-5 for pair, p in result.probabilities.items())
    assert result.probabilities["walk", "near"] + result.probabilities["near", "walk"] > 0.5
