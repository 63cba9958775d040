"""This module models a prior as the report of an expert whose reliability is unknown.

The expert has three rates. They know each true edge at one rate, reverse a known edge at another, and guess an edge on
any other pair at a third. These give a normalised likelihood of the report given a graph, so trust in the expert is
weighed by marginal likelihood, with no partition function to compute. A probability counts as that share of a claim.
"""

import hashlib
from collections.abc import Sequence
from copy import copy
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from causal_tasks.data.dataset import Dataset
from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

# A prior states an edge if it gives it at least this probability.
MIN_STATED_PROBABILITY = 0.5
# Evidence grows with the rows, so the log weight of a hard constraint must grow with them to outweigh it.
CONSTRAINT_NATS_PER_ROW = 1e3

# Before any data are seen, the expert knows nothing with this probability.
_IGNORANCE_PROBABILITY = 0.2
# These map each rate of reversed edges to its prior probability. The second serves where directions are trusted.
_REVERSAL_RATES = {0: 0.5, 0.05: 0.1, 0.1: 0.1, 0.2: 0.1, 0.35: 0.05, 0.5: 0.05, 0.8: 0.05, 1: 0.05}
_TRUSTED_REVERSAL_RATES = {0.02: 0.7, 0.08: 0.24, 0.2: 0.06}
# The graph's density has a Beta prior, with these counts of pairs with and without an edge.
_DENSITY_PRIOR_COUNTS = np.array([1.0, 2.0])
# A point of the grid is never drawn if its log posterior is this far below the best.
_NEGLIGIBLE_NATS = 25


class RateGrid(NamedTuple):
    """A `RateGrid` lists the combinations of the expert's three rates that are considered.

    Attributes:
        log_prior: The log prior weight of each combination, up to a constant.
        log_likelihoods: The log probabilities of five outcomes, in rows, under each combination. On a true edge the
            expert is right, backwards or silent. On a pair without an edge they claim a given direction, or are silent.
    """

    log_prior: np.ndarray
    log_likelihoods: np.ndarray


@cache
def build_rate_grid(trust_directions: bool = False) -> RateGrid:
    """Return the grid of the expert's rates. With `trust_directions`, it holds only low rates of reversal."""
    reversal_rates = _TRUSTED_REVERSAL_RATES if trust_directions else _REVERSAL_RATES
    knowledge_rates = expit(np.arange(-4, 5.1, 0.25))
    guess_rates = expit(np.arange(-11, 3.1, 0.25))

    # These priors are uniform and Beta(1, 3), on grids that are evenly spaced in log odds.
    knowledge_prior = knowledge_rates * (1 - knowledge_rates)
    guess_prior = guess_rates * (1 - guess_rates) ** 3
    knowledge_prior = (1 - _IGNORANCE_PROBABILITY) * knowledge_prior / knowledge_prior.sum()
    knowledge_prior = np.append(_IGNORANCE_PROBABILITY, knowledge_prior)
    knowledge_rates = np.append(0, knowledge_rates)
    joint_prior = np.einsum("k,r,g->krg", knowledge_prior, list(reversal_rates.values()), guess_prior)

    # A guess goes either way, so `guess` is the probability of one given direction.
    knowledge, reversal, guess = np.ix_(knowledge_rates, np.array(list(reversal_rates)), guess_rates / 2)
    right = knowledge * (1 - reversal) + (1 - knowledge) * guess
    backwards = knowledge * reversal + (1 - knowledge) * guess
    silent_on_edge = (1 - knowledge) * (1 - 2 * guess)
    silent_without_edge = 1 - 2 * guess
    likelihoods = np.broadcast_arrays(right, backwards, silent_on_edge, guess, silent_without_edge)
    return RateGrid(np.log(joint_prior).ravel(), np.log(likelihoods).reshape(len(likelihoods), -1))


class ExpertNoiseModel:
    """An `ExpertNoiseModel` turns a prior into log weights of edges, by how reliable the prior seems beside a graph.

    All matrices have causes in rows.

    Args:
        prior: The prior. Without one, only the graph's density is left to learn.
        names: The names of the columns.
        constraint_weight: The log weight of a hard constraint, which should be beyond any evidence.
        trust_directions: Whether the expert is taken to reverse few edges, whatever the data say.

    Attributes:
        constraints: The prior's required and forbidden edges.
        stated_edges: The prior's probability of each edge. It is 0 where the edge is unknown or constrained.
        is_covered: A symmetric mask of the pairs on which the prior has a view, even if that is "no edge".
    """

    def __init__(
        self, prior: Prior | None, names: Sequence[str], constraint_weight: float, trust_directions: bool = False
    ) -> None:
        self.constraints = Constraints(prior, names)
        required = self.constraints.required
        forbidden = self.constraints.forbidden
        self._fixed_weights = constraint_weight * (required.astype(float) - forbidden)
        self._rate_grid = build_rate_grid(trust_directions)

        self.stated_edges, is_unknown = _read_beliefs(prior, names, trust_directions)
        if trust_directions:
            # Leaving a pair out is a claim as long as one direction is allowed, as it is between tiers.
            is_unknown &= ~(forbidden & ~forbidden.T)
        stated_pairs = self.stated_edges + self.stated_edges.T
        has_no_view = (is_unknown | is_unknown.T) & (stated_pairs == 0)
        self.is_covered = ~has_no_view & ~np.eye(len(names), dtype=bool)

        # For each edge, these are the shares of its pair's report that state it, state its reverse, and state neither.
        claims = self.stated_edges / np.maximum(stated_pairs, 1)
        self._report_shares = np.array([claims, claims.T, 1 - claims - claims.T]) * self.is_covered
        self._report_totals = self._report_shares.sum(axis=(1, 2)) / 2

    def compute_label(self) -> str:
        """Return a hash of all that the model knows of its prior, for the names of work that several runs share."""
        matrices = (self.stated_edges, self.is_covered, self._fixed_weights)
        return hashlib.sha256(b"".join(matrix.tobytes() for matrix in matrices)).hexdigest()

    def add_evidence(self, likelihood_ratios: np.ndarray) -> "ExpertNoiseModel":
        """Return a copy in which further evidence multiplies each edge's odds by these ratios."""
        updated = copy(self)
        updated._fixed_weights = self._fixed_weights + np.log(likelihood_ratios)
        return updated

    def compute_initial_weights(self) -> np.ndarray:
        """Return log weights of edges that ignore the prior's beliefs, and expect about one edge for each node."""
        nodes = len(self._fixed_weights)
        return self._fixed_weights - np.log(max(nodes / 2 - 1, 1))

    def draw_weights(self, graph: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the density and the expert's rates given an adjacency matrix, and return the log weights of edges."""
        edges = np.flatnonzero(graph)
        pairs = len(graph) * (len(graph) - 1) // 2
        density, sparsity = rng.dirichlet(_DENSITY_PRIOR_COUNTS + np.array([len(edges), pairs - len(edges)]))
        weights = self._fixed_weights + np.log(density / sparsity)
        if not self._report_totals.any():
            return np.asarray(weights)

        report_shares = self._report_shares.reshape(3, -1)
        counts_on_edges = report_shares[:, edges].sum(axis=1)
        false_forwards, false_backwards, rightly_silent = self._report_totals - counts_on_edges
        outcome_counts = np.array([*counts_on_edges, false_forwards + false_backwards, rightly_silent])
        right, backwards, silent, guess, silent_without_edge = self._draw_log_likelihoods(outcome_counts, rng)
        # Each ratio compares a report's probability if the edge is there with that if the pair has no edge.
        log_ratios = np.array([right - guess, backwards - guess, silent - silent_without_edge])
        return np.asarray(weights + (log_ratios @ report_shares).reshape(graph.shape))

    def _draw_log_likelihoods(self, outcome_counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw rates given how often each of the five outcomes occurred, and return the outcomes' log likelihoods."""
        log_prior, log_likelihoods = self._rate_grid
        log_posterior = log_prior + outcome_counts @ log_likelihoods
        plausible = np.flatnonzero(log_posterior > log_posterior.max() - _NEGLIGIBLE_NATS)
        cumulative = np.cumsum(np.exp(log_posterior[plausible] - log_posterior.max()))
        drawn = plausible[np.searchsorted(cumulative, rng.random() * cumulative[-1])]
        return log_likelihoods[:, drawn]


def build_noise_model(prior: Prior | None, dataset: Dataset, trust_directions: bool) -> ExpertNoiseModel:
    """Return the model of a prior over a data set's columns, with constraints that its rows cannot outweigh."""
    return ExpertNoiseModel(prior, dataset.names, CONSTRAINT_NATS_PER_ROW * dataset.rows, trust_directions)


def _read_beliefs(prior: Prior | None, names: Sequence[str], trust_directions: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the prior's probability of each edge, and a mask of the edges that are unknown or constrained."""
    shape = (len(names), len(names))
    stated_edges = np.zeros(shape)
    if prior is None:
        return stated_edges, np.ones(shape, bool)

    is_unknown = np.full(shape, trust_directions and prior.is_only_constraints)
    positions = {name: position for position, name in enumerate(names)}
    for cause, effect, probability, constraint in prior.beliefs:
        edge = positions[cause], positions[effect]
        is_unknown[edge] = bool(constraint) or probability is None
        stated_edges[edge] = 0 if is_unknown[edge] else probability
    return stated_edges, is_unknown
