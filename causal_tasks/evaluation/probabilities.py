"""Scores of edge probabilities against the truth."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from causal_tasks.evaluation.metrics import Scores
from causal_tasks.graphs.algorithms.arrow_weights import arrow_weights
from causal_tasks.graphs.graph import Graph, Pair

CONFIDENT = 0.9
# The lower ends of all bins but the first.
BIN_EDGES = (0.1, 0.3, 0.5, 0.7, CONFIDENT)
_NAMES = ("auroc", "auprc", "brier", "confident_edges", "confident_precision")


@dataclass
class ProbabilityScores(Scores):
    """`reliability` has, for each bin, its ordered pairs, the sum of their probabilities, and the true ones."""

    reliability: list[tuple[float, float, float]] = field(default_factory=list)


def score_probabilities(probabilities: Mapping[Pair, float], truth: Graph) -> ProbabilityScores:
    """Score every ordered pair that the truth speaks of.

    Pairs of equal probability are scored together, since most are 0: scikit-learn, which gives the same figures,
    needs them listed and takes longer than a quick trial.

    Args:
        probabilities: By (cause, effect). A pair that is left out has probability 0.
        truth: An edge of it without a direction counts half each way. If it is partial, only its edges and its
            forbidden pairs count.

    Returns:
        `auroc`, `auprc` (average precision), `brier`, and the number and the precision of the edges with
        probability 0.9 or more; or the reason why each is undefined.
    """
    scores, true, nodes = ProbabilityScores(), arrow_weights(truth), set(truth.nodes)
    if not all(0 <= chance <= 1 and {*pair} <= nodes for pair, chance in probabilities.items()):
        scores.leave_out(_NAMES, "the probabilities are not all from 0 to 1, or not all of the graph's nodes")
        return scores
    known = {*true, *(truth.forbidden or ())}
    listed = list(known if truth.is_partial else known | {(a, b) for a, b in probabilities if a != b})
    unlisted = 0 if truth.is_partial else len(nodes) * (len(nodes) - 1) - len(listed)
    levels, at = np.unique([0.0, *(probabilities.get(pair, 0.0) for pair in listed)], return_inverse=True)
    pairs = np.bincount(at, [unlisted, *[1] * len(listed)])
    edges = np.bincount(at, [0, *(true.get(pair, 0) for pair in listed)])
    others = pairs - edges
    # Ties count half.
    beaten = float(edges @ (np.cumsum(others) - others / 2))
    scores.add_ratio("auroc", beaten, float(edges.sum() * others.sum()), "the truth lacks edges, or lacks absent ones")
    precisions = np.cumsum(edges[::-1]) / np.maximum(np.cumsum(pairs[::-1]), 1)
    scores.add_ratio("auprc", float(edges[::-1] @ precisions), float(edges.sum()), "the truth has no edges")
    errors = float(edges @ (1 - levels) ** 2 + others @ levels**2)
    scores.add_ratio("brier", errors, float(pairs.sum()), "the truth speaks of no pair")
    bins = np.digitize(levels, BIN_EDGES)
    totals = (np.bincount(bins, each, len(BIN_EDGES) + 1).tolist() for each in (pairs, pairs * levels, edges))
    scores.reliability = list(zip(*totals, strict=True))
    confident, _, right = scores.reliability[-1]
    scores.values["confident_edges"] = int(confident)
    scores.add_ratio("confident_precision", right, confident, f"no edge has a probability of {CONFIDENT} or more")
    return scores
