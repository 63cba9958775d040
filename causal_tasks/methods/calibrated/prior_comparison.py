"""This module compares what `calibrated` found with its prior, once the graph is chosen."""

from collections.abc import Mapping

from causal_tasks.discovery.results.edge_probabilities import MIN_LISTED_PROBABILITY, PairMatrix, find_directions
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.methods.calibrated.expert_noise import MIN_STATED_PROBABILITY
from causal_tasks.priors.prior import Disagreement, Prior


def find_stated_edges(prior: Prior) -> dict[Pair, float]:
    """Return the edges that the prior states but does not require, with their probabilities."""
    required = set(prior.constrained("required"))
    stated = prior.stated(MIN_STATED_PROBABILITY)
    return {pair: probability for pair, probability in stated.items() if pair not in required}


def estimate_reliability(prior: Prior, edge_probabilities: PairMatrix) -> dict[str, float]:
    """Return the posterior expectation of the prior's precision, share of reversed edges and recall.

    Required edges are left out. So is the recall, if almost no other edge is expected.
    """
    stated = find_stated_edges(prior)
    if not stated:
        return {}
    expected_right = sum(edge_probabilities[pair] for pair in stated)
    expected_reversed = sum(
        edge_probabilities[effect, cause] for cause, effect in stated if (effect, cause) not in stated
    )
    expected_edges = float(edge_probabilities.matrix.sum()) - len(prior.constrained("required"))
    metrics = {
        "estimated_prior_precision": expected_right / len(stated),
        "estimated_prior_reversed": expected_reversed / len(stated),
    }
    if expected_edges > MIN_LISTED_PROBABILITY:
        metrics["estimated_prior_recall"] = min(expected_right / expected_edges, 1)
    return metrics


def find_disagreements(prior: Prior, graph: Graph, edge_probabilities: Mapping[Pair, float]) -> list[Disagreement]:
    """Return each stated edge that the graph rejects or reverses, and each edge that it adds, sorted by their ends."""
    stated = find_stated_edges(prior)
    directions = find_directions(graph)
    beliefs = {(belief.cause, belief.effect): belief.probability for belief in prior.beliefs}

    verdicts = {}
    for cause, effect in stated:
        if (cause, effect) not in directions:
            verdicts[cause, effect] = "reversed" if (effect, cause) in directions else "rejected"
    for cause, effect, _ in graph.edges:
        belief = beliefs.get((cause, effect), 0)
        is_denied = belief is not None and belief < MIN_STATED_PROBABILITY
        if is_denied and (effect, cause) not in stated:
            verdicts[cause, effect] = "added"
    return [
        Disagreement(*pair, verdicts[pair], beliefs.get(pair) or 0.0, edge_probabilities[pair])
        for pair in sorted(verdicts)
    ]
