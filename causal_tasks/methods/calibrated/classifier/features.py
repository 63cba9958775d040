"""This module builds the inputs of the networks, each in the pair layout of `PairMeasurements`.

The shipped weights record the features' names and order. To change a feature, or any constant here, train new weights.
"""

import numpy as np
from scipy.special import logit

from causal_tasks.independence.pair_evidence.pairs import MARGINAL_LEVEL
from causal_tasks.methods.calibrated.classifier.measurements import (
    SIGNIFICANT_Z,
    VIEWS,
    WEAK_SIZE,
    PairMeasurements,
    read_both_ways,
    read_effects,
)
from causal_tasks.methods.calibrated.expert_noise import MIN_STATED_PROBABILITY, ExpertNoiseModel
from causal_tasks.priors.constraints import find_reachable

EdgeFeatures = dict[str, np.ndarray]

# These measurements are features just as they are.
_TEST_FEATURES = (
    "tested",
    "unrelated",
    "explained",
    "alone size",
    "weakest size",
    "weakest bound",
    "weakest z",
    "given all size",
    "given all z",
)
_MARGIN_FEATURES = ("ties", "non-normal margin", "autocorrelation", "log rows")
_TABLE_FEATURES = ("categorical", "foretells", "serial")
_SERIES_FEATURES = ("steady", "non-normal noise", "bursts", "long memory", "changing spread")
# Probabilities are kept this far from 0 and 1, so that their log odds are finite.
_PROBABILITY_MARGIN = 3e-3
# This is added to a column's largest dependence before dividing by it, since that may be 0.
_SIZE_OFFSET = 0.02


def build_data_features(measurements: PairMeasurements, is_series: bool) -> EdgeFeatures:
    """Return what the data show of each pair, of its two columns and of their neighbours. No claim is among it."""
    pairs = measurements.pairs
    features = {name: measurements[name] for name in (*_TEST_FEATURES, *_MARGIN_FEATURES)}
    features["no marginal dependence"] = (measurements["marginal p"] > MARGINAL_LEVEL).astype(float)
    for name in ("alone size", "weakest size"):
        largest_by_effect = measurements.to_matrix(measurements[name]).max(axis=0)
        largest = read_effects(largest_by_effect, pairs)
        features[f"{name}, of the largest"] = measurements[name] / (largest + _SIZE_OFFSET)
    is_weak = (measurements["weakest z"] > SIGNIFICANT_Z) & (measurements["weakest size"] < WEAK_SIZE)
    features["weak partners"] = _count_other_causes(measurements.to_matrix(is_weak), pairs)
    for view in VIEWS:
        joined = _compute_join_probabilities(measurements, view)
        features[f"{view} alone"] = measurements[f"{view} alone"]
        features[f"{view} joined, log odds"] = _to_log_odds(read_both_ways(joined, pairs))
        features[f"{view} neighbours"] = _count_other_causes(joined, pairs)
        features[f"{view} shared neighbours"] = np.log1p(read_both_ways(joined @ joined, pairs))
    if is_series:
        return features | _build_series_features(measurements)
    return features | _build_table_features(measurements)


def build_prior_features(
    measurements: PairMeasurements, noise_model: ExpertNoiseModel, is_series: bool
) -> EdgeFeatures:
    """Return what the prior says of each pair and around it, and how far the data bear that out."""
    pairs = measurements.pairs
    columns = measurements.columns
    required = noise_model.constraints.required
    claims = np.maximum(noise_model.stated_edges, required)[:columns, :columns]
    is_covered = (noise_model.is_covered | required | required.T)[:columns, :columns]
    stated = (claims >= MIN_STATED_PROBABILITY).astype(float)
    has_stated_path = find_reachable(stated) & ~np.eye(columns, dtype=bool)
    matrices = {
        "claim": claims,
        "claim, log odds": _to_log_odds(claims),
        "heard": is_covered,
        "stated path": np.minimum(stated @ has_stated_path, 1),
        "stated common cause": np.minimum(stated.T @ stated, 1),
        "stated common effect": np.minimum(stated @ stated.T, 1),
    }
    features = {name: read_both_ways(matrix, pairs) for name, matrix in matrices.items()}
    features["stated parents"] = _count_other_causes(claims, pairs)
    features["stated children"] = _count_other_causes(claims.T, pairs)
    features["strength if strongest"] = measurements["strength if strongest"]

    claimed = np.minimum(claims + claims.T, 1)
    for view in VIEWS:
        joined = _compute_join_probabilities(measurements, view) * is_covered
        agreed = (joined * claimed).sum()
        features[f"{view} unclaimed neighbours"] = _count_other_causes(joined * (1 - claimed), pairs)
        # These are the prior's precision and recall against the view, shrunk towards 3/4 and 1/2.
        features[f"{view} claims found"] = np.full(pairs.shape, (agreed + 1.5) / (claimed.sum() + 2))
        features[f"{view} edges claimed"] = np.full(pairs.shape, (agreed + 1) / (joined.sum() + 2))
    if is_series:
        return features
    return features | _build_guided_search_features(measurements)


def _build_table_features(measurements: PairMeasurements) -> EdgeFeatures:
    features = {name: measurements[name] for name in _TABLE_FEATURES}
    for view in VIEWS:
        for check in ("curvature", "varying_noise", "non_normality", "explained"):
            features[f"{view} {check}"] = np.sqrt(measurements[f"{view} {check}"])
    return features


def _build_guided_search_features(measurements: PairMeasurements) -> EdgeFeatures:
    """Return the features of a table's graphs as they are sampled under the prior."""
    features = {"closes cycle": measurements["closes cycle"], "asymmetry": _squash(measurements["asymmetry"])}
    for view in VIEWS:
        features[f"{view} with prior"] = measurements[f"{view} with prior"]
        features[f"{view} with prior, log odds"] = _to_log_odds(measurements[f"{view} with prior"])
        features[f"{view} gain"] = _squash(measurements[f"{view} gain"])
    return features


def _build_series_features(measurements: PairMeasurements) -> EdgeFeatures:
    features = {name: measurements[name] for name in _SERIES_FEATURES}
    for name in ("leads by tails", "leads by skew"):
        features[name] = _squash(measurements[name])
    for view in VIEWS:
        for name in ("lagged", "within", "lagged size", "size within"):
            features[f"{view} {name}"] = measurements[f"{view} {name}"]
        features[f"{view} lagged gain"] = _squash(measurements[f"{view} lagged gain"])
    return features


def _compute_join_probabilities(measurements: PairMeasurements, view: str) -> np.ndarray:
    """Return a symmetric matrix of each pair's probability of an edge, in one view of the data alone."""
    directed = measurements.to_matrix(measurements[f"{view} alone"])
    return np.asarray(np.minimum(directed + directed.T, 1))


def _count_other_causes(matrix: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return log(1 + n) for each edge, where n sums the effect's column of the matrix without the cause's entry."""
    others = read_effects(matrix.sum(axis=0), pairs) - read_both_ways(matrix, pairs)
    return np.log1p(np.maximum(others, 0))


def _to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(logit(np.clip(probabilities, _PROBABILITY_MARGIN, 1 - _PROBABILITY_MARGIN)))


def _squash(nats: np.ndarray) -> np.ndarray:
    """Put evidence on a logarithmic scale, because it grows with the rows whether or not its model is right."""
    return np.asarray(np.arcsinh(nats / 2))
