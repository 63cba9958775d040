"""This module measures how sure a method is of each edge, by its probability or by how often it was found."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from causal_tasks.graphs.algorithms.arrow_weights import compute_arrow_weights
from causal_tasks.graphs.edge_probabilities import compute_edge_probability
from causal_tasks.graphs.graph import Edge, Pair
from causal_tasks.records import TrialRecord
from dashboards.statistics.sweep_view import Configuration, Sweep


@dataclass(frozen=True)
class EdgeSupport:
    """An `EdgeSupport` holds a number between 0 and 1 for each edge of one trial.

    Attributes:
        kind: "probability", or "stability" for a share of seeds or of bootstrap resamples.
        values: The number for each (cause, effect), or None if the trial has no such numbers.
        fixed_pairs: The pairs that have no stability, because the method could not remove their edge.
    """

    kind: str
    values: Mapping[Pair, float] | None
    fixed_pairs: Collection[frozenset[str]] = ()

    def get_value(self, edge: Edge) -> float | None:
        """Return the edge's probability or stability, or None if it has none."""
        if frozenset((edge.source, edge.target)) in self.fixed_pairs:
            return None
        return compute_edge_probability(edge, self.values)


def compute_edge_frequencies(configuration: Configuration, forbidden: Collection[Pair] = ()) -> dict[Pair, float]:
    """Return the share of the configuration's graphs that have each (cause, effect).

    An edge without a direction counts half each way, as it does in the scores. If one of its directions is
    forbidden, it counts in full for the other.
    """
    graphs = configuration.graphs
    totals: dict[Pair, float] = {}
    for graph in graphs:
        for (cause, effect), weight in compute_arrow_weights(graph).items():
            if (cause, effect) not in forbidden:
                count = 1 if (effect, cause) in forbidden else weight
                totals[cause, effect] = totals.get((cause, effect), 0) + count
    return {pair: total / len(graphs) for pair, total in totals.items()}


def compute_edge_support(sweep: Sweep, configuration: Configuration, trial: TrialRecord) -> EdgeSupport:
    """Return the trial's own probabilities or bootstrap frequencies, or else each edge's share of the seeds."""
    if trial.outcome.probabilities is not None:
        values = {(cause, effect): probability for cause, effect, probability in trial.outcome.probabilities}
        if not configuration.settings.get("method.bootstrap"):
            return EdgeSupport("probability", values)
    elif configuration.statuses["ok"] > 1 and not configuration.has_random_graph:
        values = compute_edge_frequencies(configuration)
    else:
        return EdgeSupport("stability", values=None)
    return EdgeSupport("stability", values, find_fixed_pairs(sweep, trial))


def find_fixed_pairs(sweep: Sweep, trial: TrialRecord) -> set[frozenset[str]]:
    """Return the pairs that the method had to join: the required ones, and those that its settings protect."""
    prior = sweep.prior(trial.key) or sweep.constraints(trial.key)
    if prior is None:
        return set()
    pairs = list(prior.constrained("required"))
    if trial.labels.keeps_prior_from is not None:
        pairs += prior.stated(trial.labels.keeps_prior_from)
    return {frozenset(pair) for pair in pairs}
