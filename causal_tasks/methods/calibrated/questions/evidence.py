"""What an expert's answers say of each edge, given how reliable they seem."""

from collections.abc import Mapping
from functools import cache
from itertools import product

import numpy as np
from scipy.special import logsumexp, softmax

# The probabilities that the expert gives to a pair's own direction and to the other; None if it could not say.
Answer = tuple[float, float] | None
# Each rate with its weight before any answer: of missing an edge, of turning one round, and of inventing one.
_MISSES = {0.03: 0.3, 0.1: 0.4, 0.25: 0.2, 0.5: 0.1}
_REVERSALS = {0.02: 0.45, 0.06: 0.35, 0.2: 0.15, 0.5: 0.05}
_INVENTIONS = {0.02: 0.3, 0.08: 0.4, 0.25: 0.2, 0.6: 0.1}
# No edge is ever so sure that answers cannot count against it.
_LEAST = 1e-3
# Where its model is wrong the data's side is too sure, so answers count for more. Chosen on random graphs.
_WEIGHT = 1.5


@cache
def _kinds_of_expert() -> tuple[np.ndarray, np.ndarray]:
    """Their log weights, and each one's chances by state and then by answer: forwards, backwards and none."""
    weights, tables = [], []
    for miss, turn, invention in product(_MISSES, _REVERSALS, _INVENTIONS):
        right, wrong = (1 - miss) * (1 - turn), (1 - miss) * turn
        weights.append(_MISSES[miss] * _REVERSALS[turn] * _INVENTIONS[invention])
        tables.append([[right, wrong, miss], [wrong, right, miss], [invention / 2, invention / 2, 1 - invention]])
    return np.log(weights), np.array(tables)


def likelihood_ratios(answers: Mapping[tuple[int, int], Answer], chances: np.ndarray, is_series: bool) -> np.ndarray:
    """By how much the answers multiply each edge's odds against none, with causes in rows.

    The expert's rates of error are averaged over how well each fits the answers, given `chances` from before them.
    In a series each direction is a question of its own.
    """
    ratios, given = np.ones(chances.shape), {pair: answer for pair, answer in answers.items() if answer}
    if not given:
        return ratios
    (a, b), said = np.array(list(given)).T, np.array(list(given.values()))
    log_weights, tables = _kinds_of_expert()
    if is_series:
        a, b, said = np.r_[a, b], np.r_[b, a], said.T.reshape(-1, 1)
        hit, guess, before = tables[:, 0, 0], tables[:, 2, 0], chances[a, b][:, None]
        tables = np.array([[hit, 1 - hit], [guess, 1 - guess]]).transpose(2, 0, 1)
    else:
        said, before = said / np.maximum(said.sum(axis=1, keepdims=True), 1), np.c_[chances[a, b], chances[b, a]]
    said, before = (np.c_[each, 1 - each.sum(axis=1)] for each in (said, before))
    # By kind of expert, question and state. A probability counts as that share of an answer.
    logs = np.einsum("qa,ksa->kqs", said, np.log(tables))
    fits = logsumexp(logs + np.log(np.maximum(before, _LEAST)), axis=2).sum(axis=1)
    likelihoods = np.tensordot(softmax(log_weights + fits), np.exp(logs), 1)
    ratios[a, b] = likelihoods[:, 0] / likelihoods[:, -1]
    if not is_series:
        ratios[b, a] = likelihoods[:, 1] / likelihoods[:, -1]
    return ratios**_WEIGHT


def updated(chances: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Bayes's rule for each pair by itself. An edge of probability 1 is a constraint, and stays."""
    raised = chances * ratios
    # Feedback is what a table's two directions have beyond 1.
    is_alone = chances + chances.T > 1 + _LEAST
    others = np.where(is_alone, 1 - chances, np.maximum(1 - chances - chances.T, 0) + raised.T)
    return np.asarray(raised / np.maximum(raised + others, 1e-300))
