"""A prior as the testimony of a witness whose reliability is unknown.

The witness knows each true edge at one rate, gets the direction of those wrong at another, and guesses an edge on
any other pair at a third. That is a normalised likelihood for its testimony given a graph, so trust is weighed by
marginal likelihood with no partition function to compute. A probability counts as that share of a claim.
"""

from collections.abc import Sequence
from copy import copy
from functools import cache

import numpy as np
from scipy.special import expit

from causal_tasks.priors.constraints import Constraints
from causal_tasks.priors.prior import Prior

# Before any data: the chance that it knows nothing, and that of each rate of wrong directions.
_IGNORANT = 0.2
_CONFUSIONS = {0: 0.5, 0.05: 0.1, 0.1: 0.1, 0.2: 0.1, 0.35: 0.05, 0.5: 0.05, 0.8: 0.05, 1: 0.05}
_RARE_CONFUSIONS = {0.02: 0.7, 0.08: 0.24, 0.2: 0.06}
_DENSITY = np.array([1.0, 2.0])
_NEGLIGIBLE = 25


@cache
def kinds_of_witness(trust_directions: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Over a grid of the three rates: the log prior, and the log chances of each of five kinds of testimony.

    On an edge those are right, backwards and silent; on a pair without one, a claim one way, and silent.
    """
    confusions = _RARE_CONFUSIONS if trust_directions else _CONFUSIONS
    knowing, guessing = expit(np.arange(-4, 5.1, 0.25)), expit(np.arange(-11, 3.1, 0.25))
    # Uniform and Beta(1, 3), on a grid that is even in log odds.
    on_knowing, on_guessing = knowing * (1 - knowing), guessing * (1 - guessing) ** 3
    on_knowing = np.append(_IGNORANT, (1 - _IGNORANT) * on_knowing / on_knowing.sum())
    known, confused, guess = np.ix_(np.append(0, knowing), np.array([*confusions]), guessing / 2)
    chances = np.broadcast_arrays(
        known * (1 - confused) + (1 - known) * guess,
        known * confused + (1 - known) * guess,
        (1 - known) * (1 - 2 * guess),
        guess,
        1 - 2 * guess,
    )
    masses = np.einsum("k,c,g->kcg", on_knowing, list(confusions.values()), on_guessing)
    return np.log(masses).ravel(), np.log(chances).reshape(5, -1)


class Witness:
    """Matrices have causes in rows. `certainty` is the log weight of a hard constraint, beyond any evidence.

    With `trust_directions` it is taken to turn few edges round, whatever the data say.
    """

    def __init__(
        self, prior: Prior | None, names: Sequence[str], certainty: float, trust_directions: bool = False
    ) -> None:
        self._kinds = kinds_of_witness(trust_directions)
        self.constraints = Constraints(prior, names)
        self._hard = certainty * (self.constraints.required.astype(float) - self.constraints.forbidden)
        size = len(names)
        position = {name: i for i, name in enumerate(names)}
        said = np.zeros((size, size))
        unheard = np.full((size, size), prior is None or (trust_directions and prior.is_only_constraints))
        for cause, effect, probability, constraint in prior.beliefs if prior else ():
            at = position[cause], position[effect]
            said[at] = 0 if constraint else probability or 0
            unheard[at] = bool(constraint) or probability is None
        if trust_directions:
            # Silence on a pair is testimony as long as one direction is open, as it is between tiers.
            unheard &= ~(self.constraints.forbidden & ~self.constraints.forbidden.T)
        self.said, claimed = said, said + said.T
        self.heard = ~((unheard | unheard.T) & (claimed == 0)) & ~np.eye(size, dtype=bool)
        self.claims = said / np.maximum(claimed, 1)
        self._testimony = np.array([self.claims, self.claims.T, 1 - self.claims - self.claims.T]) * self.heard
        self._totals = self._testimony.sum(axis=(1, 2)) / 2

    def with_evidence(self, ratios: np.ndarray) -> "Witness":
        """The same, where other evidence multiplies each edge's odds by these."""
        other = copy(self)
        other._hard = self._hard + np.log(ratios)
        return other

    def sceptical_weights(self) -> np.ndarray:
        """Log weights of edges that ignore the testimony, for about one edge a node."""
        return self._hard - np.log(max(len(self._hard) / 2 - 1, 1))

    def draw_weights(self, graph: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Log weights of edges, under a density and rates drawn from their posterior given this adjacency matrix."""
        edges, pairs = np.flatnonzero(graph), len(graph) * (len(graph) - 1) // 2
        dense, sparse = rng.dirichlet(_DENSITY + np.array([len(edges), pairs - len(edges)]))
        weights, testimony = self._hard + np.log(dense / sparse), self._testimony.reshape(3, -1)
        if not self._totals.any():
            return np.asarray(weights)
        on_edges = testimony[:, edges].sum(axis=1)
        right, backwards, silent = self._totals - on_edges
        log_prior, logs = self._kinds
        posterior = log_prior + np.array([*on_edges, right + backwards, silent]) @ logs
        likely = np.flatnonzero(posterior > posterior.max() - _NEGLIGIBLE)
        cumulative = np.cumsum(np.exp(posterior[likely] - posterior.max()))
        drawn = logs[:, likely[np.searchsorted(cumulative, rng.random() * cumulative[-1])]]
        return np.asarray(weights + ((drawn[:3] - drawn[[3, 3, 4]]) @ testimony).reshape(graph.shape))
