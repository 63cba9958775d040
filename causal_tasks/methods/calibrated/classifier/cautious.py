"""This module makes the cautious estimate, which serves pairs whose data break the scores' assumptions.

The estimate starts from the prior's claim, and moves only on evidence that needs no model. The data's directions and
their weak dependences are not such evidence: in real tables everything depends a little on everything.
"""

import numpy as np
from scipy.special import expit, logit

from causal_tasks.independence.pair_evidence.pairs import MARGINAL_LEVEL
from causal_tasks.methods.calibrated.classifier.measurements import SIGNIFICANT_Z, WEAK_SIZE, PairMeasurements

# Before its data are seen, a pair is joined with these probabilities.
_JOINED_IF_STATED = 0.8
_JOINED_IF_LEFT_OUT = 0.03
# Language models understate their middling beliefs, so a claim of this probability counts as half a statement.
_HALF_STATED = 1 / 3

# The outcomes of the tests add these log likelihood ratios for an edge.
_NATS_IF_UNRELATED = -4.0
_NATS_IF_EXPLAINED = -0.8
_NATS_IF_NOT_SIGNIFICANT = -0.3
# A dependence that no neighbour explains counts by how far its size exceeds a weak one. In a series that counts for
# less, because causes that drift slowly are seldom all recorded.
_NATS_PER_UNIT_OF_SIZE = 10.0
_SERIES_NATS_PER_UNIT_OF_SIZE = 3.5
# A series has enough rows to call a pair unrelated if the confidence bound is within this of the size.
_NARROW_MARGIN = 0.175

# A direction that the prior does not state has this weight, beside 1 for one that it is sure of.
_UNSTATED_DIRECTION_WEIGHT = 0.03
# In a series, a sure lagged effect multiplies that weight by one more than this.
_LAG_BONUS = 3
# Directions that only the data give are right little more often than not on real tables.
_TRUST_IN_DIRECTIONS = 0.3


def estimate_cautiously(measurements: PairMeasurements, claims: np.ndarray, is_series: bool) -> np.ndarray:
    """Return each pair's probabilities of no edge, a --> b alone, b --> a alone, and both.

    Args:
        measurements: The measurements of the pairs, of which the independence tests are used.
        claims: The prior's probability of each edge, in the pair layout.
        is_series: Whether the data are a time series.
    """
    claim_strengths = _compute_claim_strengths(claims.max(axis=1))
    joined_before_tests = _JOINED_IF_LEFT_OUT + (_JOINED_IF_STATED - _JOINED_IF_LEFT_OUT) * claim_strengths
    joined = expit(logit(joined_before_tests) + _weigh_tests(measurements, is_series))
    two_way_share = _JOINED_IF_STATED * _compute_claim_strengths(claims.min(axis=1))

    if is_series:
        # A cause comes before its effect, which tells a direction where the prior does not.
        weights = claims + _UNSTATED_DIRECTION_WEIGHT / 2 * (1 + _LAG_BONUS * measurements["ranks lagged"])
    else:
        weights = claims + _UNSTATED_DIRECTION_WEIGHT
    either_way = joined * (1 - two_way_share)
    one_way = either_way[:, None] * weights / weights.sum(axis=1, keepdims=True)
    return np.column_stack([1 - joined, one_way, joined * two_way_share])


def soften_directions(states: np.ndarray, measurements: PairMeasurements) -> np.ndarray:
    """Return each pair's four probabilities with its directions nearer even, unless an experiment set one end."""
    one_way = states[:, 1:3]
    even = one_way.mean(axis=1, keepdims=True)
    softened = states.copy()
    softened[:, 1:3] = even + _TRUST_IN_DIRECTIONS * (one_way - even)
    has_experiment = measurements["intervened"].any(axis=1, keepdims=True)
    return np.where(has_experiment, states, softened)


def _compute_claim_strengths(probabilities: np.ndarray) -> np.ndarray:
    """Return the share of a statement that each claim counts as."""
    return np.asarray(expit(2 * (logit(probabilities) - logit(_HALF_STATED))))


def _weigh_tests(measurements: PairMeasurements, is_series: bool) -> np.ndarray:
    """Return the log likelihood ratio for an edge in each pair, from the tests of its more favourable direction."""
    is_dependent = measurements["marginal p"] <= MARGINAL_LEVEL
    is_unrelated = measurements["unrelated"] > 0
    if is_series:
        # Only the marginal test keeps its level on a real series, so the others cannot save a pair from it.
        has_enough_rows = measurements["alone bound"] - measurements["alone size"] < _NARROW_MARGIN
        is_unrelated |= ~is_dependent & has_enough_rows
    is_untested = measurements["tested"] == 0
    is_significant = is_dependent & (measurements["weakest z"] > SIGNIFICANT_Z)
    is_explained = measurements["explained"] > 0

    slope = _SERIES_NATS_PER_UNIT_OF_SIZE if is_series else _NATS_PER_UNIT_OF_SIZE
    nats_if_significant = slope * np.maximum(measurements["weakest size"] - WEAK_SIZE, 0)
    nats_by_direction = np.select(
        [is_untested, is_unrelated, is_significant, is_explained],
        [0, _NATS_IF_UNRELATED, nats_if_significant, _NATS_IF_EXPLAINED],
        default=_NATS_IF_NOT_SIGNIFICANT,
    )
    return np.asarray(nats_by_direction.max(axis=1))
