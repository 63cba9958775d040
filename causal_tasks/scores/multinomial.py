"""This module holds the BIC of discrete columns, with a table of probabilities for each node."""

import math
from collections.abc import Sequence

import numpy as np

from causal_tasks.scores.penalised_score import FamilyFit, PenalisedScore


class MultinomialScore(PenalisedScore):
    """This is the BIC of a discrete Bayesian network.

    A node has a free probability for each of its levels but one, in each combination of its parents' levels.

    Args:
        values: The data, as rows by columns. Each distinct value of a column is a level.
    """

    def __init__(self, values: np.ndarray) -> None:
        super().__init__(rows=values.shape[0], columns=values.shape[1])
        self._codes = [np.unique(column, return_inverse=True)[1] for column in values.T]
        self._levels = [int(codes.max()) + 1 for codes in self._codes]

    def fit_family(self, node: int, parents: Sequence[int]) -> FamilyFit:
        """Return the log-likelihood at the observed frequencies, and the number of free probabilities."""
        log_likelihood = self._sum_log_counts([*parents, node]) - self._sum_log_counts(parents)
        combinations = math.prod(self._levels[parent] for parent in parents)
        return FamilyFit(log_likelihood, (self._levels[node] - 1) * combinations)

    def _sum_log_counts(self, columns: Sequence[int]) -> float:
        """Return the sum, over the rows, of the log of the number of rows with the same values in these columns."""
        cells = np.zeros(self.rows, int)
        for column in columns:
            cells = cells * self._levels[column] + self._codes[column]
            if cells.max() >= self.rows:
                # Numbering only the cells that occur keeps the table as small as the data.
                cells = np.unique(cells, return_inverse=True)[1]
        counts = np.bincount(cells)
        counts = counts[counts > 0]
        return float(counts @ np.log(counts))
