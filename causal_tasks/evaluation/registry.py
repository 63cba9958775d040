"""The metrics of a discovery trial. Each is a function of what is stored, so a new one needs no trial run again."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from causal_tasks.evaluation.metrics import Scores, scorable_weights, score
from causal_tasks.evaluation.probabilities import score_probabilities
from causal_tasks.graphs.algorithms.arrow_weights import arrow_weights
from causal_tasks.graphs.graph import Graph, Pair
from causal_tasks.records import Outcome

# Neighbouring settings often give the same graph, and scoring it can take longer than finding it.
_score = lru_cache(64)(score)


@dataclass(frozen=True)
class Prediction:
    """A method's graph and edge probabilities, and the edges that its prior stated, if it had one."""

    graph: Graph
    probabilities: Mapping[Pair, float] | None
    prior_edges: Collection[Pair] | None


def _of_the_graph(prediction: Prediction, truth: Graph | None) -> Scores:
    if truth is None:
        return Scores({"predicted_edges": len(prediction.graph.edges)}, {"f1": "the data set has no true graph"})
    return _score(prediction.graph, truth)


def _of_the_prior(prediction: Prediction, truth: Graph | None) -> Scores:
    scores = Scores()
    if truth is not None and prediction.prior_edges is not None:
        stated = Graph(truth.nodes, prediction.prior_edges)
        scores.add_overlap("prior_", scorable_weights(stated, truth), arrow_weights(truth))
    return scores


def _of_the_probabilities(prediction: Prediction, truth: Graph | None) -> Scores:
    if truth is None or prediction.probabilities is None:
        return Scores()
    return score_probabilities(prediction.probabilities, truth)


# An outcome records the names that it was scored under. Raise a name's number when its values change.
METRICS: dict[str, Callable[[Prediction, Graph | None], Scores]] = {
    "graph 1": _of_the_graph,
    "prior 1": _of_the_prior,
    "probabilities 1": _of_the_probabilities,
}


def is_fully_scored(outcome: Outcome) -> bool:
    return outcome.graph is None or all(name in outcome.scored for name in METRICS)


def with_scores(outcome: Outcome, prediction: Prediction, truth: Graph | None) -> Outcome:
    """Add the metrics that it lacks. They come first, and replace what the method said of itself under their names."""
    found, reliability = Scores(), outcome.reliability
    for scores in (metric(prediction, truth) for name, metric in METRICS.items() if name not in outcome.scored):
        found.values |= scores.values
        found.undefined |= scores.undefined
        reliability = getattr(scores, "reliability", reliability)
    asked_for = [name for name in outcome.scored if name not in METRICS]
    taken = {*found.values, *found.undefined}
    metrics = found.values | {name: value for name, value in outcome.metrics.items() if name not in taken}
    undefined = found.undefined | {name: why for name, why in outcome.undefined.items() if name not in taken}
    return replace(
        outcome, metrics=metrics, undefined=undefined, reliability=reliability, scored=(*METRICS, *asked_for)
    )
