"""This module holds the BDeu score of discrete columns."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from causal_tasks.scores.penalised_score import FamilyFit, PenalisedScore


class BdeuScore(PenalisedScore):
    """This is the BDeu score with an equivalent sample size of 1, plus a prior that expects one parent for each node.

    The likelihood is already marginal, so the penalty has no effect. From three columns up the score equals
    causal-learn's. With two columns, causal-learn's prior makes the edge certain, and this one gives it even odds.

    Args:
        values: The data, as rows by columns. Each distinct value of a column is a level.
    """

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(rows=values.shape[0], columns=values.shape[1])
        self._codes = [np.unique(column, return_inverse=True)[1] for column in values.T]
        self._levels = [int(codes.max()) + 1 for codes in self._codes]
        self._edge_probability = 1 / max(self.columns - 1, 2)

    def fit_family(self, node: int, parents: Sequence[int]) -> FamilyFit:
        """Return the family's log marginal likelihood plus its log prior, with no parameters to penalise."""
        non_parents = self.columns - 1 - len(parents)
        score = self._compute_log_marginal_likelihood(node, parents)
        score += len(parents) * math.log(self._edge_probability)
        score += non_parents * math.log1p(-self._edge_probability)
        return FamilyFit(score, parameters=0)

    def _compute_log_marginal_likelihood(self, node: int, parents: Sequence[int]) -> float:
        """Return the Dirichlet-multinomial log-likelihood. A stratum is one combination of the parents' levels."""
        strata = np.zeros_like(self._codes[node])
        for parent in parents:
            strata = np.unique(strata * self._levels[parent] + self._codes[parent], return_inverse=True)[1]
        levels = self._levels[node]
        stratum_counts = np.bincount(strata)
        cell_counts = np.unique(strata * levels + self._codes[node], return_counts=True)[1]
        stratum_prior = 1 / math.prod(self._levels[parent] for parent in parents)
        cell_prior = stratum_prior / levels
        log_likelihood = (gammaln(stratum_prior) - gammaln(stratum_counts + stratum_prior)).sum()
        log_likelihood += (gammaln(cell_counts + cell_prior) - gammaln(cell_prior)).sum()
        return float(log_likelihood)
