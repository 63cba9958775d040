"""This module holds the base of the scores that are a log-likelihood less a multiple of BIC's penalty."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple, Self

import numpy as np

from causal_tasks.scores.column_sets import iterate_columns
from causal_tasks.scores.local_score import LocalScore


class FamilyFit(NamedTuple):
    """A `FamilyFit` holds a family's log-likelihood, and the number of parameters that the penalty applies to."""

    log_likelihood: float
    parameters: int


class PenalisedScore(LocalScore):
    """A `PenalisedScore` is `log_likelihood - penalty * parameters * log(rows) / 2`.

    A subclass implements `fit_family`. Each family is fitted once, and the fit does not depend on the penalty. The
    penalty starts at 1, and `copy_with_penalty` gives the score at another one without fitting anything again.

    Args:
        rows: The number of rows in the data.
        columns: The number of columns in the data.
    """

    def __init__(self, rows: int, columns: int) -> None:
        self.rows = rows
        self.columns = columns
        self._price = self._compute_price(penalty=1)
        self._fits: dict[tuple[int, int], FamilyFit] = {}

    @abstractmethod
    def fit_family(self, node: int, parents: Sequence[int]) -> FamilyFit:
        """Fit a node to a list of parents."""

    def copy_with_penalty(self, penalty: float) -> Self:
        """Return this score at another multiple of BIC's penalty. The two share all their fits, past and future."""
        other = copy(self)
        other._price = self._compute_price(penalty)
        return other

    def score_family(self, node: int, parents: int) -> float:
        """Return the family's log-likelihood less the price of its parameters."""
        fit = self._fits.get((node, parents))
        if fit is None:
            fit = self.fit_family(node, list(iterate_columns(parents)))
            self._fits[node, parents] = fit
        return fit.log_likelihood - fit.parameters * self._price

    def find_candidates(self, node: int, parents: int, include_weak: bool = False) -> list[int]:
        """Return exactly the columns that raise the score as a further parent, best first. None of them is weak."""
        family = parents | 1 << node
        others = [column for column in range(self.columns) if not family >> column & 1]
        scores = np.array([self.score_family(node, parents | 1 << column) for column in others])
        gains = scores - self.score_family(node, parents)
        return [others[position] for position in np.argsort(-gains, kind="stable") if gains[position] > 0]

    def _compute_price(self, penalty: float) -> float:
        """Return the cost of one parameter, in nats."""
        return penalty * math.log(self.rows) / 2
