"""This module lists the metrics of a discovery trial.

Each metric is a function of what is stored, so a new metric needs no trial to be run again.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from causal_tasks.evaluation.metrics import Scores, compute_scorable_weights, score
from causal_tasks.evaluation.probabilities import ProbabilityScores, score_probabilities
from causal_tasks.graphs.algorithms.arrow_weights import compute_arrow_weights
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.records import Outcome

# Neighbouring settings often give the same graph, and scoring it can take longer than finding it.
_score_with_cache = lru_cache(maxsize=64)(score)


@dataclass(frozen=True)
class Prediction:
    """A `Prediction` holds a method's graph and edge probabilities, and the edges that its prior stated, if any."""

    graph: Graph
    probabilities: Mapping[Pair, float] | None
    prior_edges: Collection[Pair] | None


def _score_graph(prediction: Prediction, truth: Graph | None) -> Scores:
    if truth is None:
        return Scores({"predicted_edges": len(prediction.graph.edges)}, {"f1": "the data set has no true graph"})
    return _score_with_cache(prediction.graph, truth)


def _score_prior(prediction: Prediction, truth: Graph | None) -> Scores:
    scores = Scores()
    if truth is not None and prediction.prior_edges is not None:
        stated = Graph(truth.nodes, prediction.prior_edges)
        scores.add_overlap("prior_", compute_scorable_weights(stated, truth), compute_arrow_weights(truth))
    return scores


def _score_edge_probabilities(prediction: Prediction, truth: Graph | None) -> Scores:
    if truth is None or prediction.probabilities is None:
        return Scores()
    return score_probabilities(prediction.probabilities, truth)


# An outcome records the labels that it was scored under. Raise a label's number when its values change.
METRICS: dict[str, Callable[[Prediction, Graph | None], Scores]] = {
    "graph 1": _score_graph,
    "prior 1": _score_prior,
    "probabilities 1": _score_edge_probabilities,
}


def is_fully_scored(outcome: Outcome) -> bool:
    """Return whether an outcome has every metric in its current version, or has no graph to score."""
    return outcome.graph is None or all(label in outcome.scored for label in METRICS)


def add_missing_scores(outcome: Outcome, prediction: Prediction, truth: Graph | None) -> Outcome:
    """Return the outcome with the metrics that it lacks.

    The new metrics come first, and replace whatever the method itself reported under their names.
    """
    new_scores = Scores()
    reliability = outcome.reliability
    for label, compute_scores in METRICS.items():
        if label in outcome.scored:
            continue
        scores = compute_scores(prediction, truth)
        new_scores.values |= scores.values
        new_scores.undefined |= scores.undefined
        if isinstance(scores, ProbabilityScores):
            reliability = scores.reliability
    new_names = {*new_scores.values, *new_scores.undefined}
    kept_values = {name: value for name, value in outcome.metrics.items() if name not in new_names}
    kept_reasons = {name: reason for name, reason in outcome.undefined.items() if name not in new_names}
    other_labels = [label for label in outcome.scored if label not in METRICS]
    return replace(
        outcome,
        metrics=new_scores.values | kept_values,
        undefined=new_scores.undefined | kept_reasons,
        reliability=reliability,
        scored=(*METRICS, *other_labels),
    )
