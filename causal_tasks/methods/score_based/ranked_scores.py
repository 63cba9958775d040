"""A score at one penalty, for the searches over orders."""

import math

import numpy as np

from causal_tasks.discovery.context import Context
from causal_tasks.methods.score_based.local_scores import Fits, shared_fits
from causal_tasks.methods.score_based.parameters import ScoreParameters
from causal_tasks.scores.linear_gaussian import LinearGaussian
from causal_tasks.scores.marginal_likelihood import LocalScores
from causal_tasks.scores.regression.features import members
from causal_tasks.search.family_table import FamilyTable


class RankedScores(LocalScores):
    """A further parent is promising exactly if it raises the score."""

    def __init__(self, fits: Fits, penalty: float) -> None:
        self.columns, self._fits, self._penalty = fits.columns, fits, penalty

    def of(self, node: int, parents: int) -> float:
        return self._fits.score(node, list(members(parents)), self._penalty)

    def promising(self, node: int, parents: int, faintly: bool = False) -> list[int]:
        others = [other for other in range(self.columns) if other != node and not parents >> other & 1]
        gains = np.array([self.of(node, parents | 1 << other) for other in others]) - self.of(node, parents)
        return [others[at] for at in np.argsort(-gains, kind="stable") if gains[at] > 0]

    def linear_gaussian(self) -> LinearGaussian | None:
        if self._fits.covariance is None:
            return None
        rows, price = self._fits.rows, self._fits.price(self._penalty)
        least = -math.expm1(-2 * price / rows)
        return LinearGaussian(self._fits.covariance, rows, price, 1, 0, least, least)


def shared_table(parameters: ScoreParameters, context: Context) -> FamilyTable:
    """Only the last penalty's is kept, since a search over penalties would otherwise keep hundreds."""
    fits, tables = shared_fits(parameters, context), context.shared("family tables", dict[object, FamilyTable])
    if (label := (parameters.score, parameters.penalty)) not in tables:
        tables.clear()
        tables[label] = FamilyTable(RankedScores(fits, parameters.penalty))
    return tables[label]
