"""A cautious estimate, for pairs whose data break the scores' assumptions.

It starts from the prior's claim, and moves only on evidence that needs no model. The data's directions and their weak
dependences are not such evidence: in real tables everything depends a little on everything.
"""

import numpy as np
from scipy.special import expit, logit

from causal_tasks.independence.pair_evidence.pairs import MARGINAL_LEVEL
from causal_tasks.methods.calibrated.classifier.measures import Measures

# The shares of pairs that are joined, before their data are seen.
_JOINED_IF_STATED = 0.8
_JOINED_IF_LEFT_OUT = 0.03
# Language models understate their middling beliefs. A claim of this probability counts as half a statement.
_HALF_STATED = 1 / 3
# Log likelihood ratios for an edge. A dependence that no neighbour explains counts by how far its size exceeds a
# weak one. In a series that counts for less, because causes that drift slowly are seldom all recorded.
_IF_UNRELATED = -4.0
_IF_EXPLAINED = -0.8
_IF_NOT_SIGNIFICANT = -0.3
_WEAK_SIZE = 0.2
_PER_UNIT_OF_SIZE = 10.0
_PER_UNIT_OF_SIZE_IN_A_SERIES = 3.5
_SIGNIFICANT_Z = 2.6
# A series has enough rows to call a pair unrelated if the confidence bound is within this of the size.
_NARROW_MARGIN = 0.175
# The weight of a direction that the prior does not state, beside 1 for one that it is sure of.
_REVERSALS = 0.03
# Directions that only the data give are right little more often than not on real tables.
_TRUST_IN_DIRECTIONS = 0.3


def estimate_cautiously(measures: Measures, claims: np.ndarray, is_series: bool) -> np.ndarray:
    """Return each pair's probabilities of no edge, a --> b alone, b --> a alone, and both.

    Args:
        measures: The pairs' tests.
        claims: The prior's probability of each edge, in the same layout.
        is_series: Whether the data are a time series.
    """
    strengths = _count_claim(claims.max(axis=1))
    by_claim = _JOINED_IF_LEFT_OUT + (_JOINED_IF_STATED - _JOINED_IF_LEFT_OUT) * strengths
    joined = expit(logit(by_claim) + _weigh_tests(measures, is_series))
    both = _JOINED_IF_STATED * _count_claim(claims.min(axis=1))
    weights = claims + _REVERSALS
    if is_series:
        # A cause comes before its effect, which tells a direction where the prior does not.
        weights = claims + _REVERSALS / 2 * (1 + 3 * measures["ranks lagged"])
    one_way = (joined * (1 - both))[:, None] * weights / weights.sum(axis=1, keepdims=True)
    return np.column_stack([1 - joined, one_way, joined * both])


def soften_directions(states: np.ndarray, measures: Measures) -> np.ndarray:
    """Return each pair's four probabilities with its directions nearer even, unless an experiment set one end."""
    softened = states.copy()
    even = states[:, 1:3].mean(axis=1, keepdims=True)
    softened[:, 1:3] = even + _TRUST_IN_DIRECTIONS * (states[:, 1:3] - even)
    return np.where(measures["intervened"].any(axis=1, keepdims=True), states, softened)


def _count_claim(probabilities: np.ndarray) -> np.ndarray:
    """Return the share of a statement that each claim counts as."""
    return np.asarray(expit(2 * (logit(probabilities) - logit(_HALF_STATED))))


def _weigh_tests(measures: Measures, is_series: bool) -> np.ndarray:
    is_marginal = measures["marginal p"] <= MARGINAL_LEVEL
    is_unrelated = measures["unrelated"] > 0
    if is_series:
        # Only the marginal test keeps its level on a real series, so the others cannot save a pair from it.
        is_unrelated |= ~is_marginal & (measures["alone bound"] - measures["alone size"] < _NARROW_MARGIN)
    is_significant = is_marginal & (measures["weakest z"] > _SIGNIFICANT_Z)
    slope = _PER_UNIT_OF_SIZE_IN_A_SERIES if is_series else _PER_UNIT_OF_SIZE
    by_direction = np.select(
        [measures["tested"] == 0, is_unrelated, is_significant, measures["explained"] > 0],
        [0, _IF_UNRELATED, slope * np.maximum(measures["weakest size"] - _WEAK_SIZE, 0), _IF_EXPLAINED],
        _IF_NOT_SIGNIFICANT,
    )
    return np.asarray(by_direction.max(axis=1))
