"""How sure a method is of each edge: its probability, or how often it came."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from causal_tasks.graphs.algorithms.arrow_weights import compute_arrow_weights
from causal_tasks.graphs.edge_probabilities import compute_edge_probability
from causal_tasks.graphs.graph import Edge, Pair
from causal_tasks.priors.prior import Prior
from causal_tasks.records import TrialRecord
from dashboards.statistics.sweep_view import Cell, Sweep


@dataclass(frozen=True)
class Support:
    """A figure for each edge of one trial.

    Args:
        kind: `probability` or `stability`.
        chances: By (cause, effect), or None if the trial has no such figure.
        fixed: The pairs that have no stability, because the method could not remove them.
    """

    kind: str
    chances: Mapping[Pair, float] | None
    fixed: Collection[frozenset[str]] = ()

    def of(self, edge: Edge) -> float | None:
        """Return the edge's figure, or None if it has none."""
        return None if self.is_fixed(edge) else compute_edge_probability(edge, self.chances)

    def is_fixed(self, edge: Edge) -> bool:
        """Return whether the edge would have come whatever the data were."""
        return frozenset(edge[:2]) in self.fixed


def edge_shares(cell: Cell, forbidden: Collection[Pair] = ()) -> dict[Pair, float]:
    """An edge without a direction counts half each way, as in the scores, or whole in the only one allowed."""
    found, totals = [trial.outcome.graph for trial in cell.trials if trial.outcome.graph], dict[Pair, float]()
    for graph in found:
        for (a, b), weight in compute_arrow_weights(graph).items():
            if (a, b) not in forbidden:
                totals[a, b] = totals.get((a, b), 0) + (1 if (b, a) in forbidden else weight)
    return {pair: total / len(found) for pair, total in totals.items()}


def edge_support(sweep: Sweep, cell: Cell, trial: TrialRecord) -> Support:
    """Return the trial's own probabilities or bootstrap frequencies, or else each edge's share of the seeds."""
    if trial.outcome.probabilities is not None:
        chances = {(a, b): chance for a, b, chance in trial.outcome.probabilities}
        if not cell.configuration.get("method.bootstrap"):
            return Support("probability", chances)
    elif cell.statuses["ok"] > 1 and "graph.random.nodes" not in cell.configuration:
        chances = edge_shares(cell)
    else:
        return Support("stability", None)
    return Support("stability", chances, find_fixed_pairs(sweep, cell, trial))


def find_fixed_pairs(sweep: Sweep, cell: Cell, trial: TrialRecord) -> set[frozenset[str]]:
    """Return the pairs that the method had to join: the required ones, and those that its settings protect."""
    prior = sweep.prior(trial.key) or sweep.constraints(trial.key)
    if prior is None:
        return set()
    return {frozenset(pair) for pair in (*prior.constrained("required"), *_find_protected(cell, prior))}


def find_stated(cell: Cell, prior: Prior) -> dict[Pair, float]:
    """Return the edges that the prior states, at the method's own threshold if it has one."""
    return prior.stated(cell.configuration.get("method.prior_threshold", 0.5))


def _find_protected(cell: Cell, prior: Prior) -> Collection[Pair]:
    threshold = cell.labels.keeps_prior_from
    return () if threshold is None else prior.stated(threshold)
