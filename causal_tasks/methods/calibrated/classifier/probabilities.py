"""Each edge's probability, from the networks, the cautious estimate, two firm rules and the prior's constraints."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.special import expit, logit

from causal_tasks.independence.pair_evidence.pairs import MARGINAL_LEVEL
from causal_tasks.methods.calibrated.classifier.cautious import estimate_cautiously, soften_directions
from causal_tasks.methods.calibrated.classifier.features import Features, build_data_features, build_prior_features
from causal_tasks.methods.calibrated.classifier.measures import Measures, read_both_ways, read_effects
from causal_tasks.methods.calibrated.classifier.network import load_network
from causal_tasks.methods.calibrated.expert_noise import Witness

# The cautious estimate takes over where a pair is this likely to break many assumptions, and this sharply.
_DOUBTFUL = 0.35
_SHARPNESS = 3
_MOST_IF_UNSUPPORTED = 0.3
# The two firm rules. An unrelated pair is at most this likely to be joined.
_MOST_IF_UNRELATED = 0.1
# A column without any likely edge is at least this likely to be joined to its strongest partner, from this strength.
_LEAST_IF_STRONG = 0.8
_STRONG = 0.45
_STRONG_IN_A_SERIES = 0.25
_SURE = 0.95
_LIKELY = 0.5
# The pairs that neither the prior nor a search proposes share about this many edges for each column.
_UNPROPOSED_EDGES_PER_COLUMN = 0.1


class EdgeProbabilities(NamedTuple):
    """Matrices with causes in rows.

    Args:
        edges: The probability of each edge.
        two_way: The probability that a pair has an edge each way.
        doubt: The weight of the cautious estimate in each measured pair.
    """

    edges: np.ndarray
    two_way: np.ndarray
    doubt: np.ndarray


def estimate_edges(
    measures: Measures, witness: Witness, is_series: bool, feedback: np.ndarray, penalty: float = 1
) -> EdgeProbabilities:
    """Weigh the prior's claim about each pair against that pair's data.

    Args:
        measures: What the data show of the pairs that the prior or a search proposes.
        witness: The prior. Its required and forbidden edges are hard.
        is_series: Whether the data are a time series, whose summary graph may have any cycle.
        feedback: The edges that may lie on a cycle. Unless both of a pair's may, they sum to at most 1.
        penalty: Divides the odds of every edge, since the networks would make up for a stricter score.
    """
    pairs = measures.pairs
    data_features = build_data_features(measures, is_series)
    features = data_features | build_prior_features(measures, witness, is_series)
    sharp = _limit_unsupported(load_network("edges", is_series).predict_states(features), features, is_series)
    cautious = estimate_cautiously(measures, read_both_ways(witness.said, pairs), is_series)
    doubt = expit(_SHARPNESS * (load_network("doubt", is_series).predict_log_odds(data_features) - logit(_DOUBTFUL)))
    # Where the prior says nothing there is no claim to fall back on.
    without_claim = sharp if is_series else soften_directions(sharp, measures)
    cautious = np.where(witness.heard[*pairs.T][:, None], cautious, without_claim)
    weight = doubt[:, None]
    states = _apply_firm_rules((1 - weight) * sharp + weight * cautious, measures, witness, is_series)

    odds = states[:, 1:] / np.maximum(states[:, :1], 1e-9)
    alone = witness.said / 2 + _UNPROPOSED_EDGES_PER_COLUMN / measures.columns
    alone[pairs, pairs[:, ::-1]] = odds[:, :2]
    both = measures.to_matrix(odds[:, 2:])
    edges, two_way = _apply_constraints(alone / penalty, both / penalty, witness, feedback, is_series)
    return EdgeProbabilities(edges.round(6), two_way, measures.to_matrix(doubt[:, None]))


def _limit_unsupported(states: np.ndarray, features: Features, is_series: bool) -> np.ndarray:
    """Keep a pair unlikely if neither the prior nor the scores propose it, whatever else the network read into it."""
    averaged = "alone" if is_series else "with prior"
    by_scores = (features[f"ranks {averaged}"] + features[f"values {averaged}"]).sum(axis=1) / 2
    support = np.maximum(by_scores, features["claim"].sum(axis=1))
    return _set_joined(states, np.minimum(states[:, 1:].sum(axis=1), np.maximum(2 * support, _MOST_IF_UNSUPPORTED)))


def _set_joined(states: np.ndarray, joined: np.ndarray) -> np.ndarray:
    """Give each pair that probability of being joined, and keep the shares of its directions."""
    shares = states[:, 1:] / states[:, 1:].sum(axis=1, keepdims=True)
    return np.column_stack([1 - joined, joined[:, None] * shares])


def _apply_firm_rules(states: np.ndarray, measures: Measures, witness: Witness, is_series: bool) -> np.ndarray:
    """Bound each pair's probability by the two kinds of evidence that hold on any table, whatever a network says."""
    pairs = measures.pairs
    joined = states[:, 1:].sum(axis=1)
    joined = np.where(measures["unrelated"].all(axis=1), np.minimum(joined, _MOST_IF_UNRELATED), joined)

    likeliest = np.maximum(
        measures.to_matrix(joined[:, None]), witness.constraints.required | witness.constraints.required.T
    ).max(axis=0)
    is_isolated = read_effects(likeliest, pairs) < _LIKELY
    is_strong = measures["strength alone if strongest"] >= (_STRONG_IN_A_SERIES if is_series else _STRONG)
    if is_series:
        # A column's own past, and taking out its trend, can hide most of the strength of a sure effect.
        is_strong |= measures["values alone"] >= _SURE
    is_partner = (is_isolated & is_strong & (measures["marginal p"] <= MARGINAL_LEVEL)).any(axis=1)
    return _set_joined(states, np.where(is_partner, np.maximum(joined, _LEAST_IF_STRONG), joined))


def _apply_constraints(
    alone: np.ndarray, both: np.ndarray, witness: Witness, feedback: np.ndarray, is_series: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Turn the odds of each edge alone, and of edges both ways, into probabilities that keep to the constraints."""
    is_allowed = ~witness.constraints.forbidden & ~np.eye(len(alone), dtype=bool)
    if not is_series:
        # An edge that closes a cycle of required ones is as good as forbidden.
        is_allowed &= ~np.isfinite(shortest_path(witness.constraints.required * 1.0, unweighted=True)).T
    may_feed_back = feedback & feedback.T
    # With one way ruled out, what spoke for feedback speaks for the other way.
    odds = (alone + np.where(may_feed_back, both, both / 2)) * is_allowed
    both = both * (may_feed_back & is_allowed & is_allowed.T)
    total = 1 + odds + odds.T - both
    edges = np.where(witness.constraints.required.T, both / np.maximum(odds.T, 1e-30), odds / total)
    edges = np.where(witness.constraints.required, 1, edges)
    return edges, np.where(witness.constraints.required | witness.constraints.required.T, edges * edges.T, both / total)
