"""This module scores edge probabilities against the true graph."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.algorithms.arrow_weights import compute_arrow_weights
from causal_tasks.graphs.graph import Graph, Pair

# An edge counts as confident from this probability up.
MIN_CONFIDENT_PROBABILITY = 0.9
# These are the lower ends of all reliability bins but the first.
BIN_EDGES = (0.1, 0.3, 0.5, 0.7, MIN_CONFIDENT_PROBABILITY)
_METRIC_NAMES = ("auroc", "auprc", "brier", "confident_edges", "confident_precision")


@dataclass
class ProbabilityScores(Scores):
    """These scores also hold the figures of a reliability diagram.

    For each bin, `reliability` has the number of ordered pairs, the sum of their probabilities, and the true edges.
    """

    reliability: list[tuple[float, float, float]] = field(default_factory=list)


class _Tally(NamedTuple):
    """A `_Tally` counts the ordered pairs, and the true edges among them, at each distinct probability from 0 up."""

    probabilities: np.ndarray
    pairs: np.ndarray
    edges: np.ndarray

    @property
    def non_edges(self) -> np.ndarray:
        """These are the counts of the pairs that are not true edges."""
        return np.asarray(self.pairs - self.edges)


def score_probabilities(probabilities: Mapping[Pair, float], truth: Graph) -> ProbabilityScores:
    """Score the probability of every ordered pair about which the truth says something.

    Pairs of equal probability are scored together, since most are 0. scikit-learn gives the same figures, but needs
    every pair listed and takes longer than a quick trial.

    Args:
        probabilities: The probability of each (cause, effect). A pair that is left out has probability 0.
        truth: The true graph. An edge without a direction counts half each way. If the graph is partial, only its
            edges and its forbidden pairs count.

    Returns:
        `auroc`, `auprc` (average precision), `brier`, and the number and the precision of the edges with
        probability 0.9 or more. A metric that is undefined is absent, with the reason.
    """
    scores = ProbabilityScores()
    nodes = set(truth.nodes)
    if not all(0 <= probability <= 1 and set(pair) <= nodes for pair, probability in probabilities.items()):
        scores.leave_out(_METRIC_NAMES, "the probabilities are not all from 0 to 1, or not all of the graph's nodes")
        return scores
    tally = _tally_pairs(probabilities, truth)
    _add_ranking_scores(scores, tally)
    _add_calibration_scores(scores, tally)
    return scores


def _tally_pairs(probabilities: Mapping[Pair, float], truth: Graph) -> _Tally:
    true_weights = compute_arrow_weights(truth)
    settled_pairs = {*true_weights, *(truth.forbidden or ())}
    if truth.is_partial:
        listed_pairs = list(settled_pairs)
        unlisted_count = 0
    else:
        listed_pairs = list(settled_pairs | {(a, b) for a, b in probabilities if a != b})
        unlisted_count = len(truth.nodes) * (len(truth.nodes) - 1) - len(listed_pairs)
    # The first entry stands for all the unlisted pairs, which have probability 0 and are not edges.
    entry_probabilities = [0.0, *(probabilities.get(pair, 0.0) for pair in listed_pairs)]
    entry_pairs = [unlisted_count] + [1] * len(listed_pairs)
    entry_edges = [0, *(true_weights.get(pair, 0) for pair in listed_pairs)]
    distinct, groups = np.unique(entry_probabilities, return_inverse=True)
    return _Tally(distinct, np.bincount(groups, weights=entry_pairs), np.bincount(groups, weights=entry_edges))


def _add_ranking_scores(scores: Scores, tally: _Tally) -> None:
    # An edge outranks the non-edges of lower probability, and half of those that tie with it.
    outranked = np.cumsum(tally.non_edges) - tally.non_edges / 2
    comparisons = float(tally.edges.sum() * tally.non_edges.sum())
    scores.add_ratio(
        "auroc", float(tally.edges @ outranked), comparisons, "the truth lacks edges, or lacks absent ones"
    )
    edges_from_top = tally.edges[::-1]
    precisions = np.cumsum(edges_from_top) / np.maximum(np.cumsum(tally.pairs[::-1]), 1)
    scores.add_ratio("auprc", float(edges_from_top @ precisions), float(tally.edges.sum()), "the truth has no edges")


def _add_calibration_scores(scores: ProbabilityScores, tally: _Tally) -> None:
    squared_error = float(tally.edges @ (1 - tally.probabilities) ** 2 + tally.non_edges @ tally.probabilities**2)
    scores.add_ratio("brier", squared_error, float(tally.pairs.sum()), "the truth speaks of no pair")
    bins = np.digitize(tally.probabilities, BIN_EDGES)
    bin_totals = [
        np.bincount(bins, weights=amounts, minlength=len(BIN_EDGES) + 1).tolist()
        for amounts in (tally.pairs, tally.pairs * tally.probabilities, tally.edges)
    ]
    scores.reliability = list(zip(*bin_totals, strict=True))
    confident_pairs, _, correct_pairs = scores.reliability[-1]
    scores.values["confident_edges"] = int(confident_pairs)
    reason = f"no edge has a probability of {MIN_CONFIDENT_PROBABILITY} or more"
    scores.add_ratio("confident_precision", correct_pairs, confident_pairs, reason)
