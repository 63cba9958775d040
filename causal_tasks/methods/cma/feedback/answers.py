"""This module weighs the LLM's answers to direct questions.

`calibrated` weighs an expert's answers as fresh evidence. These answers need not be: the same LLM has already given its
view in the draft and the tables, and it has been told what the data show. If it only repeats either, counting its
answer would count that twice. So the answers are also explained by those habits, and by guessing.
"""

from collections.abc import Sequence

import numpy as np

from causal_tasks.discovery.context import Context
from causal_tasks.discovery.edge_evidence import share_pair_tests
from causal_tasks.graphs.verdicts import SUPPORTED
from causal_tasks.independence.pair_evidence.pairs import PairEvidence, PairTests
from causal_tasks.methods.calibrated.classifier.measurements import WEAK_SIZE
from causal_tasks.methods.calibrated.expert_noise import MIN_STATED_PROBABILITY
from causal_tasks.methods.calibrated.questions.evidence import Habit, compute_likelihood_ratios
from causal_tasks.methods.cma.feedback.findings import VIOLATION
from causal_tasks.methods.cma.feedback.interview import AskedPair
from causal_tasks.methods.cma.parameters import CmaParameters

# These map the share of the answers that come from a habit to its prior probability. No habit has the rest.
_REPEATING_RATES = {0.5: 0.1, 0.8: 0.1, 0.99: 0.2}
_AGREEING_RATES = {0.5: 0.05, 0.99: 0.1}
_GUESSING_RATES = {0.5: 0.05, 0.99: 0.1}
# Where the rows have not checked a claim, it is taken to be a mere guess with this probability.
_UNCHECKED_DOUBT = 0.4


def weigh_answers(
    asked_pairs: Sequence[AskedPair],
    edge_probabilities: np.ndarray,
    stated: np.ndarray,
    parameters: CmaParameters,
    context: Context,
) -> np.ndarray:
    """Return the factor by which the answers multiply each edge's odds. All matrices have causes in rows.

    Args:
        asked_pairs: The questions with their answers.
        edge_probabilities: The probability of each edge before any answer.
        stated: The probability of each edge by the tables and the proposals alone.
        parameters: The agent's parameters, which say how a series is read.
        context: The context of the table or the series, without images.
    """
    is_series = context.dataset.design.steps is not None
    positions = {name: position for position, name in enumerate(context.dataset.names)}
    answers = {(positions[a], positions[b]): answer for (a, b), _, answer in asked_pairs}

    repeating = _predict_repeated_answers(stated, is_series)
    agreeing = repeating.copy()
    for finding in (asked.finding for asked in asked_pairs if asked.finding):
        x, y = (positions[name] for name in finding.pair)
        if finding.kind != VIOLATION:
            agreeing[x, y] = agreeing[y, x] = 0
        elif finding.lag:
            agreeing[x, y] = 1
        elif not repeating[x, y] + repeating[y, x]:
            agreeing[x, y] = agreeing[y, x] = 0.5
    habits = [
        Habit(repeating, _REPEATING_RATES),
        Habit(agreeing, _AGREEING_RATES),
        Habit(np.full(stated.shape, _compute_guess(is_series)), _GUESSING_RATES),
    ]
    # Many of these pairs are ones that the data are sure of, so the answers get no more than their own weight.
    ratios = compute_likelihood_ratios(answers, edge_probabilities, is_series, habits, weight=1)

    pair_tests = share_pair_tests(parameters, context)
    for a, b in answers:
        # In a series each direction is a question of its own.
        for edges in ([(a, b)], [(b, a)]) if is_series else ([(a, b), (b, a)],):
            _defer_to_evidence(ratios, edges, edge_probabilities, pair_tests)
    return ratios


def soften_claims(stated: np.ndarray, is_series: bool) -> np.ndarray:
    """Return probabilities of edges from the stated ones, for an agent that has not checked them against the rows."""
    claims = stated if is_series else stated / np.maximum(stated + stated.T, 1)
    return np.asarray((1 - _UNCHECKED_DOUBT) * claims + _UNCHECKED_DOUBT * _compute_guess(is_series))


def _compute_guess(is_series: bool) -> float:
    """Return the probability that a random answer states a given edge."""
    return 1 / 2 if is_series else 1 / 3


def _predict_repeated_answers(stated: np.ndarray, is_series: bool) -> np.ndarray:
    """Return 1 for each edge that an LLM would state if it kept to its likeliest claim, or 1/2 for a tie."""
    if is_series:
        return (stated >= MIN_STATED_PROBABILITY).astype(float)
    is_joined = stated + stated.T >= MIN_STATED_PROBABILITY
    return np.asarray(is_joined * (1 + np.sign(stated - stated.T)) / 2)


def _defer_to_evidence(
    ratios: np.ndarray, edges: Sequence[tuple[int, int]], edge_probabilities: np.ndarray, pair_tests: PairTests
) -> None:
    """Scale one question's ratios in place, so that its answer does not count against a clear verdict of the data.

    An LLM can be right on most pairs and still believe firmly in an edge that is not there, so its record is no reason
    to let it overrule the rows. What it says of the direction still counts.
    """
    cells = tuple(np.transpose(edges))
    weights = np.maximum(edge_probabilities[cells], np.finfo(float).eps)
    ratio_for_joining = np.average(ratios[cells], weights=weights)
    evidence = [pair_tests.test(*edge) for edge in edges]
    if ratio_for_joining > 1:
        # A dependence that other columns only explain away may be a weak edge, on which an answer is worth most.
        is_overruled = all(each.is_unrelated for each in evidence)
    else:
        is_overruled = all(map(_is_clearly_supported, evidence))
    if is_overruled:
        ratios[cells] /= ratio_for_joining


def _is_clearly_supported(evidence: PairEvidence) -> bool:
    """Return whether the data support an edge, with a dependence that is more than weak."""
    return evidence.verdict == SUPPORTED and evidence.weakest is not None and evidence.weakest.size >= WEAK_SIZE
