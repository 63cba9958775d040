"""This module works out what an expert's answers say of each edge, given how reliable the expert seems."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

# An answer holds the probabilities that the expert gives to a pair's own direction and to the other. It is None if the
# expert could not say.
Answer = tuple[float, float] | None

# These map each rate of missing an edge, of reversing one and of inventing one to its prior probability.
_MISS_RATES = {0.03: 0.3, 0.1: 0.4, 0.25: 0.2, 0.5: 0.1}
_REVERSAL_RATES = {0.02: 0.45, 0.06: 0.35, 0.2: 0.15, 0.5: 0.05}
_INVENTION_RATES = {0.02: 0.3, 0.08: 0.4, 0.25: 0.2, 0.6: 0.1}
# No state of a pair is taken to be less likely than this, so that answers can always count against a sure edge.
_MIN_PROBABILITY = 1e-3
# Where its model is wrong the data's side is too sure, so answers count for more. This was chosen on random graphs.
_ANSWER_WEIGHT = 1.5
# This guards a division.
_MIN_TOTAL = 1e-300


class Habit(NamedTuple):
    """A `Habit` is a way of answering that owes nothing to the truth, such as repeating an earlier claim.

    Attributes:
        edge_probabilities: The probability that an answer from this habit states each edge, with causes in rows.
        rates: The shares of the answers that may come from the habit, all below 1, each with its prior probability.
    """

    edge_probabilities: np.ndarray
    rates: Mapping[float, float]


@cache
def _build_expert_types() -> tuple[np.ndarray, np.ndarray]:
    """Return the log prior of each combination of the three rates, and its confusion matrix.

    A confusion matrix has the true states in rows and the answers in columns. Both are forwards, backwards and none.
    """
    priors = []
    confusion_matrices = []
    for miss, reversal, invention in product(_MISS_RATES, _REVERSAL_RATES, _INVENTION_RATES):
        right = (1 - miss) * (1 - reversal)
        wrong = (1 - miss) * reversal
        without_edge = [invention / 2, invention / 2, 1 - invention]
        priors.append(_MISS_RATES[miss] * _REVERSAL_RATES[reversal] * _INVENTION_RATES[invention])
        confusion_matrices.append([[right, wrong, miss], [wrong, right, miss], without_edge])
    return np.log(priors), np.array(confusion_matrices)


def compute_likelihood_ratios(
    answers: Mapping[tuple[int, int], Answer],
    edge_probabilities: np.ndarray,
    is_series: bool,
    habits: Sequence[Habit] = (),
    weight: float = _ANSWER_WEIGHT,
) -> np.ndarray:
    """Return the factor by which the answers multiply each edge's odds against no edge, with causes in rows.

    The expert's rates of error are averaged by how well each fits the answers.

    Args:
        answers: The answer on each pair of columns' positions.
        edge_probabilities: The probability of each edge before any answer.
        is_series: Whether the data are a series, in which each direction is a question of its own.
        habits: The habits of which the expert may have one. An answer says little if a likely habit explains it.
        weight: The power to which the ratios are raised. At 1 they follow Bayes's rule.
    """
    ratios = np.ones(edge_probabilities.shape)
    answered = {pair: answer for pair, answer in answers.items() if answer}
    if not answered:
        return ratios
    a, b = np.array(list(answered)).T
    stated = np.array(list(answered.values()))
    log_priors, confusion_matrices = _build_expert_types()

    if is_series:
        causes = np.concatenate([a, b])
        effects = np.concatenate([b, a])
        hits = confusion_matrices[:, 0, 0]
        inventions = confusion_matrices[:, 2, 0]
        yes_or_no = np.array([[hits, 1 - hits], [inventions, 1 - inventions]]).transpose(2, 0, 1)
        edges = (causes[:, None], effects[:, None])
        likelihoods = _compute_state_likelihoods(
            stated.T.reshape(-1, 1), edges, edge_probabilities, log_priors, yes_or_no, habits
        )
        ratios[causes, effects] = likelihoods[:, 0] / likelihoods[:, -1]
    else:
        stated = stated / np.maximum(stated.sum(axis=1, keepdims=True), 1)
        edges = (np.column_stack([a, b]), np.column_stack([b, a]))
        likelihoods = _compute_state_likelihoods(
            stated, edges, edge_probabilities, log_priors, confusion_matrices, habits
        )
        ratios[a, b] = likelihoods[:, 0] / likelihoods[:, -1]
        ratios[b, a] = likelihoods[:, 1] / likelihoods[:, -1]
    return ratios**weight


def _compute_state_likelihoods(
    stated: np.ndarray,
    edges: tuple[np.ndarray, np.ndarray],
    edge_probabilities: np.ndarray,
    log_priors: np.ndarray,
    confusion_matrices: np.ndarray,
    habits: Sequence[Habit],
) -> np.ndarray:
    """Return the likelihood of each question's answer under each true state, of which the last is no edge.

    Args:
        stated: The expert's probabilities of all states but the last, with a row for each question.
        edges: The positions of the cause and of the effect of each of those states.
        edge_probabilities: The probability of each edge before any answer.
        log_priors: The log prior of each type of expert.
        confusion_matrices: Each type's probabilities of the answers, by true state.
        habits: The habits, of which each type of expert may have one.
    """
    stated = _add_last_state(stated)
    before = _add_last_state(edge_probabilities[edges])
    log_priors, log_likelihoods = _compute_type_likelihoods(stated, edges, log_priors, confusion_matrices, habits)
    log_joint = log_likelihoods + np.log(np.maximum(before, _MIN_PROBABILITY))
    type_posterior = softmax(log_priors + logsumexp(log_joint, axis=2).sum(axis=1))
    return np.tensordot(type_posterior, np.exp(log_likelihoods), 1)


def _add_last_state(probabilities: np.ndarray) -> np.ndarray:
    """Append to each row the probability that its other states leave."""
    return np.column_stack([probabilities, 1 - probabilities.sum(axis=1)])


def _compute_type_likelihoods(
    stated: np.ndarray,
    edges: tuple[np.ndarray, np.ndarray],
    log_priors: np.ndarray,
    confusion_matrices: np.ndarray,
    habits: Sequence[Habit],
) -> tuple[np.ndarray, np.ndarray]:
    """Return the log priors and log likelihoods of the types of expert, first without a habit and then with each.

    The likelihoods are indexed by type, question and state. A probability counts as that share of an answer.
    """
    without_habit = 1 - sum(sum(habit.rates.values()) for habit in habits)
    all_log_priors = [log_priors + np.log(without_habit)]
    all_log_likelihoods = [np.einsum("qa,tsa->tqs", stated, np.log(confusion_matrices))]
    for habit in habits:
        habitual_answers = _add_last_state(habit.edge_probabilities[edges]).clip(0, 1)
        for rate, prior in habit.rates.items():
            answer_probabilities = (1 - rate) * confusion_matrices[:, None] + rate * habitual_answers[:, None]
            all_log_priors.append(log_priors + np.log(prior))
            all_log_likelihoods.append(np.einsum("qa,tqsa->tqs", stated, np.log(answer_probabilities)))
    return np.concatenate(all_log_priors), np.concatenate(all_log_likelihoods)


def apply_likelihood_ratios(edge_probabilities: np.ndarray, likelihood_ratios: np.ndarray) -> np.ndarray:
    """Apply Bayes's rule to each pair of a table by itself. An edge of probability 1 is a constraint, and stays."""
    with_edge = edge_probabilities * likelihood_ratios
    # Two directions that sum to more than 1 are feedback, and then they do not compete.
    is_feedback = edge_probabilities + edge_probabilities.T > 1 + _MIN_PROBABILITY
    no_edge_or_reversed = np.maximum(1 - edge_probabilities - edge_probabilities.T, 0) + with_edge.T
    without_edge = np.where(is_feedback, 1 - edge_probabilities, no_edge_or_reversed)
    return np.asarray(with_edge / np.maximum(with_edge + without_edge, _MIN_TOTAL))
