"""The inputs of the networks, in the layout of `Measures`. Changing one calls for new weights."""

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.special import logit

from causal_tasks.independence.pair_evidence.pairs import MARGINAL_LEVEL
from causal_tasks.methods.calibrated.classifier.measures import Measures, read_both_ways, read_effects
from causal_tasks.methods.calibrated.expert_noise import Witness

Features = dict[str, np.ndarray]

_VIEWS = ("ranks", "values")
_STATED = 0.5
_LEAST_PROBABILITY = 3e-3
# A dependence is weak if it is significant at 1% and yet smaller than this.
_SIGNIFICANT_Z = 2.6
_WEAK_SIZE = 0.2
_OF_TESTS = (
    *("tested", "unrelated", "explained"),
    *("alone size", "weakest size", "weakest bound", "weakest z", "given all size", "given all z"),
)
_OF_MARGINS = ("ties", "non-normal margin", "autocorrelation", "log rows")
_OF_SERIES = ("steady", "non-normal noise", "bursts", "long memory", "changing spread")


def build_data_features(measures: Measures, is_series: bool) -> Features:
    """Return what the data show of each pair, of its two columns and of their neighbours. No claim is among it."""
    pairs = measures.pairs
    features = {name: measures[name] for name in (*_OF_TESTS, *_OF_MARGINS)}
    features["no marginal dependence"] = (measures["marginal p"] > MARGINAL_LEVEL) * 1.0
    for name in ("alone size", "weakest size"):
        largest = read_effects(measures.to_matrix(measures[name]).max(axis=0), pairs)
        features[f"{name}, of the largest"] = measures[name] / (largest + 0.02)
    is_weak = (measures["weakest z"] > _SIGNIFICANT_Z) & (measures["weakest size"] < _WEAK_SIZE)
    features["weak partners"] = _count_others(measures.to_matrix(is_weak), pairs)
    for view in _VIEWS:
        joined = _find_joined(measures, view)
        features[f"{view} alone"] = measures[f"{view} alone"]
        features[f"{view} joined, log odds"] = _to_log_odds(read_both_ways(joined, pairs))
        features[f"{view} neighbours"] = _count_others(joined, pairs)
        features[f"{view} shared neighbours"] = np.log1p(read_both_ways(joined @ joined, pairs))
    return features | (_describe_series(measures) if is_series else _describe_table(measures))


def build_prior_features(measures: Measures, witness: Witness, is_series: bool) -> Features:
    """Return what the prior says of each pair and around it, and how the data bear that out."""
    pairs = measures.pairs
    columns = measures.columns
    said = np.maximum(witness.said, witness.constraints.required)[:columns, :columns]
    heard = (witness.heard | witness.constraints.required | witness.constraints.required.T)[:columns, :columns]
    stated = (said >= _STATED) * 1.0
    reached = np.isfinite(shortest_path(stated, unweighted=True)) & ~np.eye(columns, dtype=bool)
    matrices = {
        "claim": said,
        "claim, log odds": _to_log_odds(said),
        "heard": heard,
        "stated path": np.minimum(stated @ reached, 1),
        "stated common cause": np.minimum(stated.T @ stated, 1),
        "stated common effect": np.minimum(stated @ stated.T, 1),
    }
    features = {name: read_both_ways(matrix, pairs) for name, matrix in matrices.items()}
    features["stated parents"] = _count_others(said, pairs)
    features["stated children"] = _count_others(said.T, pairs)
    features["strength if strongest"] = measures["strength if strongest"]
    claimed = np.minimum(said + said.T, 1)
    for view in _VIEWS:
        joined = _find_joined(measures, view) * heard
        agreed = (joined * claimed).sum()
        features[f"{view} unclaimed neighbours"] = _count_others(joined * (1 - claimed), pairs)
        features[f"{view} claims found"] = np.full(pairs.shape, (agreed + 1.5) / (claimed.sum() + 2))
        features[f"{view} edges claimed"] = np.full(pairs.shape, (agreed + 1) / (joined.sum() + 2))
    return features if is_series else features | _describe_guided_search(measures)


def _describe_table(measures: Measures) -> Features:
    features = {name: measures[name] for name in ("categorical", "foretells", "serial")}
    for view in _VIEWS:
        for check in ("curvature", "varying_noise", "non_normality", "explained"):
            features[f"{view} {check}"] = np.sqrt(measures[f"{view} {check}"])
    return features


def _describe_guided_search(measures: Measures) -> Features:
    features = {"closes cycle": measures["closes cycle"], "asymmetry": _squash(measures["asymmetry"])}
    for view in _VIEWS:
        features[f"{view} with prior"] = measures[f"{view} with prior"]
        features[f"{view} with prior, log odds"] = _to_log_odds(measures[f"{view} with prior"])
        features[f"{view} gain"] = _squash(measures[f"{view} gain"])
    return features


def _describe_series(measures: Measures) -> Features:
    features = {name: measures[name] for name in _OF_SERIES}
    features |= {name: _squash(measures[name]) for name in ("leads by tails", "leads by skew")}
    for view in _VIEWS:
        for name in ("lagged", "within", "lagged size", "size within"):
            features[f"{view} {name}"] = measures[f"{view} {name}"]
        features[f"{view} lagged gain"] = _squash(measures[f"{view} lagged gain"])
    return features


def _find_joined(measures: Measures, view: str) -> np.ndarray:
    directed = measures.to_matrix(measures[f"{view} alone"])
    return np.asarray(np.minimum(directed + directed.T, 1))


def _count_others(matrix: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Return the log of one more than the sum of each effect's column of the matrix, without the cause's entry."""
    return np.log1p(np.maximum(read_effects(matrix.sum(axis=0), pairs) - read_both_ways(matrix, pairs), 0))


def _to_log_odds(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(logit(np.clip(probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)))


def _squash(nats: np.ndarray) -> np.ndarray:
    """Evidence grows with the rows whether or not its model is right, so it counts by its logarithm."""
    return np.asarray(np.arcsinh(nats / 2))
