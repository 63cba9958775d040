"""This module gives each edge its probability, from the networks, the cautious estimate and the prior's constraints."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from causal_tasks.independence.pair_evidence.pairs import MARGINAL_LEVEL
from causal_tasks.methods.calibrated.classifier.cautious import estimate_cautiously, soften_directions
from causal_tasks.methods.calibrated.classifier.features import EdgeFeatures, build_data_features, build_prior_features
from causal_tasks.methods.calibrated.classifier.measurements import PairMeasurements, read_both_ways, read_effects
from causal_tasks.methods.calibrated.classifier.network import EDGE_ROLE, MISFIT_ROLE, load_classifier
from causal_tasks.methods.calibrated.decision import LIKELY
from causal_tasks.methods.calibrated.expert_noise import ExpertNoiseModel
from causal_tasks.priors.constraints import Constraints

# The cautious estimate takes over where a pair is this likely to break many assumptions.
_MISFIT_THRESHOLD = 0.35
# It does so along a logistic curve with this slope in log odds.
_TAKEOVER_SLOPE = 3
# The edge network gives at most this probability to a pair that neither the prior nor the scores propose.
_MAX_IF_UNSUPPORTED = 0.3

# The first fixed bound is that an unrelated pair is at most this likely to be joined.
_MAX_IF_UNRELATED = 0.1
# The second is that a column without any likely edge is at least this likely to be joined to a strong partner.
_MIN_IF_STRONG = 0.8
# A column's strongest partner is strong from this size of dependence.
_STRONG_SIZE = 0.45
_SERIES_STRONG_SIZE = 0.25
# In a series, so is a cause to which the view of values gives this probability.
_SURE_PROBABILITY = 0.95

# The pairs that neither the prior nor a posterior proposes share about this many edges for each column.
_UNPROPOSED_EDGES_PER_COLUMN = 0.1
# These guard divisions by a probability and by odds that may be 0.
_MIN_PROBABILITY = 1e-9
_MIN_ODDS = 1e-30


class EdgeEstimates(NamedTuple):
    """`EdgeEstimates` holds the classifier's results, as matrices with causes in rows.

    Attributes:
        edge_probabilities: The probability of each edge.
        two_way: The probability that a pair has an edge each way.
        caution_weights: The weight of the cautious estimate in each measured pair.
    """

    edge_probabilities: np.ndarray
    two_way: np.ndarray
    caution_weights: np.ndarray


def estimate_edges(
    measurements: PairMeasurements,
    noise_model: ExpertNoiseModel,
    *,
    is_series: bool,
    feedback: np.ndarray,
    penalty: float = 1,
) -> EdgeEstimates:
    """Weigh the prior's claim about each pair against that pair's data.

    Args:
        measurements: The measurements of the pairs that the prior or the data propose.
        noise_model: The model of the prior. Its required and forbidden edges are hard.
        is_series: Whether the data are a time series, whose summary graph may have any cycle.
        feedback: A mask of the edges that may lie on a cycle. Unless both of a pair's may, they sum to at most 1.
        penalty: The divisor of every edge's odds. Without it, the networks would make up for a stricter score.
    """
    states, caution_weights = _mix_estimates(measurements, noise_model, is_series)
    states = _apply_fixed_bounds(states, measurements, noise_model.constraints, is_series)

    # All odds are against the state without an edge.
    odds = states[:, 1:] / np.maximum(states[:, :1], _MIN_PROBABILITY)
    pairs = measurements.pairs
    one_way_odds = noise_model.stated_edges / 2 + _UNPROPOSED_EDGES_PER_COLUMN / measurements.columns
    one_way_odds[pairs, pairs[:, ::-1]] = odds[:, :2]
    two_way_odds = measurements.to_matrix(odds[:, 2:])
    edge_probabilities, two_way = _apply_constraints(
        one_way_odds / penalty, two_way_odds / penalty, noise_model.constraints, feedback, is_series
    )
    return EdgeEstimates(edge_probabilities.round(6), two_way, measurements.to_matrix(caution_weights))


def _mix_estimates(
    measurements: PairMeasurements, noise_model: ExpertNoiseModel, is_series: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each pair's states as a mixture of the sharp and the cautious estimate, and the weight of the latter."""
    pairs = measurements.pairs
    data_features = build_data_features(measurements, is_series)
    features = data_features | build_prior_features(measurements, noise_model, is_series)
    sharp = load_classifier(EDGE_ROLE, is_series).predict_states(features)
    sharp = _cap_unsupported(sharp, features, is_series)

    cautious = estimate_cautiously(measurements, read_both_ways(noise_model.stated_edges, pairs), is_series)
    # Where the prior has no view there is no claim to fall back on.
    without_claim = sharp if is_series else soften_directions(sharp, measurements)
    is_covered = noise_model.is_covered[*pairs.T]
    cautious = np.where(is_covered[:, None], cautious, without_claim)

    misfit_log_odds = load_classifier(MISFIT_ROLE, is_series).predict_log_odds(data_features)
    caution_weights = expit(_TAKEOVER_SLOPE * (misfit_log_odds - logit(_MISFIT_THRESHOLD)))[:, None]
    return (1 - caution_weights) * sharp + caution_weights * cautious, caution_weights


def _cap_unsupported(states: np.ndarray, features: EdgeFeatures, is_series: bool) -> np.ndarray:
    """Keep a pair unlikely if neither the prior nor the scores propose it, whatever else the network read into it."""
    posterior = "alone" if is_series else "with prior"
    score_support = (features[f"ranks {posterior}"] + features[f"values {posterior}"]).sum(axis=1) / 2
    support = np.maximum(score_support, features["claim"].sum(axis=1))
    cap = np.maximum(2 * support, _MAX_IF_UNSUPPORTED)
    return _set_join_probabilities(states, np.minimum(states[:, 1:].sum(axis=1), cap))


def _apply_fixed_bounds(
    states: np.ndarray, measurements: PairMeasurements, constraints: Constraints, is_series: bool
) -> np.ndarray:
    """Bound each pair's probability by the two kinds of evidence that hold on any table, whatever a network says."""
    joined = states[:, 1:].sum(axis=1)
    is_unrelated = measurements["unrelated"].all(axis=1)
    joined = np.where(is_unrelated, np.minimum(joined, _MAX_IF_UNRELATED), joined)

    is_required = constraints.required | constraints.required.T
    likeliest_by_column = np.maximum(measurements.to_matrix(joined[:, None]), is_required).max(axis=0)
    is_isolated = read_effects(likeliest_by_column, measurements.pairs) < LIKELY
    strong_size = _SERIES_STRONG_SIZE if is_series else _STRONG_SIZE
    is_strong = measurements["strength alone if strongest"] >= strong_size
    if is_series:
        # A column's own past, and taking out its trend, can hide most of the strength of a sure effect.
        is_strong |= measurements["values alone"] >= _SURE_PROBABILITY
    is_dependent = measurements["marginal p"] <= MARGINAL_LEVEL
    must_join = (is_isolated & is_strong & is_dependent).any(axis=1)
    joined = np.where(must_join, np.maximum(joined, _MIN_IF_STRONG), joined)
    return _set_join_probabilities(states, joined)


def _set_join_probabilities(states: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """Give each pair that probability of being joined, and keep the shares of its directions."""
    shares = states[:, 1:] / states[:, 1:].sum(axis=1, keepdims=True)
    return np.column_stack([1 - joined, joined[:, None] * shares])


def _apply_constraints(
    one_way_odds: np.ndarray, two_way_odds: np.ndarray, constraints: Constraints, feedback: np.ndarray, is_series: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities of each edge, and of edges both ways, that these odds give within the constraints."""
    required = constraints.required
    is_allowed = ~constraints.forbidden & ~np.eye(len(one_way_odds), dtype=bool)
    if not is_series:
        # An edge that closes a cycle of required ones is as good as forbidden.
        is_allowed &= constraints.allowed
    may_be_two_way = feedback & feedback.T

    # With one way ruled out, what spoke for feedback speaks for the other way.
    edge_odds = (one_way_odds + np.where(may_be_two_way, two_way_odds, two_way_odds / 2)) * is_allowed
    two_way_odds = two_way_odds * (may_be_two_way & is_allowed & is_allowed.T)
    total = 1 + edge_odds + edge_odds.T - two_way_odds

    given_reverse_edge = two_way_odds / np.maximum(edge_odds.T, _MIN_ODDS)
    edge_probabilities = np.where(required.T, given_reverse_edge, edge_odds / total)
    edge_probabilities = np.where(required, 1, edge_probabilities)
    two_way = np.where(required | required.T, edge_probabilities * edge_probabilities.T, two_way_odds / total)
    return edge_probabilities, two_way
